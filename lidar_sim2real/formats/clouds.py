"""Point clouds in any supported format, on disk, in a zip or in a bag."""

import io
import logging
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes, shallowest
from lidar_sim2real.formats.bag_storage import Message, ending_of
from lidar_sim2real.formats.bags import find_messages, read_message
from lidar_sim2real.formats.cloud_search import (
    KNOWN_ENDINGS,
    LAS_SUFFIXES,
    PCAP_SUFFIXES,
    SUFFIXES,
    TEXT_SUFFIXES,
    find_cloud_files,
    pcap_error,
)
from lidar_sim2real.formats.las import parse_las
from lidar_sim2real.formats.pcd import parse_pcd
from lidar_sim2real.formats.ply import parse_ply
from lidar_sim2real.formats.raw import parse_raw
from lidar_sim2real.formats.records import Fields, check_count, check_length
from lidar_sim2real.formats.text import decode
from lidar_sim2real.formats.text_clouds import parse_text
from lidar_sim2real.geometry.points import with_viewpoint

_INTENSITY_NAMES = ("intensity", "reflectivity", "reflectance", "scalar_intensity", "remission", "i")
_HEADERS = {
    ".pcd": re.compile(rb"(\xef\xbb\xbf)?(# \.PCD|VERSION\s|FIELDS\s)"),
    ".ply": re.compile(rb"(\xef\xbb\xbf)?ply\s+(format|comment)\s"),
    ".npy": re.compile(rb"\x93NUMPY"),
    ".las": re.compile(rb"LASF"),
}
_FLOAT32_REACH_M = 4096  # within which it keeps a quarter of a millimetre
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrameFile:
    """A point cloud in a file or a bag, with all that is needed to read it."""

    path: Path
    columns: int | None = None  # of a `.bin`, where the user has stated them
    message: Message | None = field(default=None, kw_only=True)  # in the bag that the path leads into

    @property
    def name(self) -> str:
        return frame_name(self.path)

    def read(self) -> np.ndarray:
        """The points, as `read_cloud` gives them. Any thread may read any frame, at any time."""
        if self.message is None:
            return read_cloud(self.path, self.columns)
        with _naming_faults(self.path):
            return _assemble(read_message(self.path, self.message))


def find_frames(source: str | Path, columns: int | None = None, topic: str | None = None) -> list[FrameFile]:
    """The clouds that `find_clouds` finds, or those in the bags that it finds, ready to be read."""
    return frames_in(find_clouds(source), columns, topic)


def frames_in(files: Sequence[Path], columns: int | None, topic: str | None) -> list[FrameFile]:
    """The frames of these cloud files, or of these bags."""
    if ending_of(files[0]):
        return [FrameFile(path, message=message) for path, message in find_messages(files, topic).items()]
    if topic is not None:
        raise InputError(f"topic= chooses among the clouds of a ROS bag, but {files[0]} is no bag.")
    return [FrameFile(path, columns) for path in files]


def read_cloud(path: str | Path, columns: int | None = None) -> np.ndarray:
    """Finite points in the file's own axes: (N, 3), or (N, 4) with reflectivity from 0 to 1.

    They are float32, or float64 where that would round map coordinates, and carry a PCD's `VIEWPOINT` with them.
    `columns` describes a `.bin`.
    """
    path = Path(path)
    if path.suffix.lower() in PCAP_SUFFIXES:
        raise pcap_error(path)
    if ending_of(path):
        raise InputError(f"{path} is a bag of many clouds, not one. Give it as frames=, or to find_frames in Python.")
    if path.suffix.lower() not in (*SUFFIXES, *LAS_SUFFIXES, *TEXT_SUFFIXES):
        raise InputError(f"{path} is not a point cloud: the known endings are {KNOWN_ENDINGS}.")
    if columns is not None and columns < 3:
        raise InputError(f"columns must be at least 3, not {columns}.")
    content = read_bytes(path)
    with _naming_faults(path):
        fields, viewpoint = _parse(content, path, columns)
        return with_viewpoint(_assemble(fields), viewpoint)


def find_clouds(source: str | Path) -> list[Path]:
    """The clouds of a folder or zip in natural order, from the first level that has any; or one file."""
    everything = find_cloud_files(source)
    clouds = shallowest(everything)
    if len(clouds) < len(everything):
        log.warning(
            "Using %d clouds of %s, not the %d in deeper folders.", len(clouds), source, len(everything) - len(clouds)
        )
    return clouds


def frame_name(path: Path) -> str:
    """The file's name without its ending, which is two endings for nuScenes."""
    return path.name[:-8] if path.name.lower().endswith(".pcd.bin") else path.stem


def cloud_bytes(points: np.ndarray, columns: int = 3) -> bytes:
    """The content of a `.bin`: the first `columns` of (N, C) points, as float32."""
    return np.ascontiguousarray(points[:, :columns], "<f4").tobytes()


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} can't be read: {error}.") from error


def _parse(content: bytes, path: Path, columns: int | None) -> tuple[Fields, np.ndarray | None]:
    """The fields, and any viewpoint. A header counts for more than an ending: converters leave files misnamed."""
    suffix = next((suffix for suffix, start in _HEADERS.items() if start.match(content)), path.suffix.lower())
    match suffix:
        case ".pcd":
            return parse_pcd(content)
        case ".ply":
            return parse_ply(content), None
        case ".npy":
            return _parse_npy(content), None
        case ".las" | ".laz":
            return parse_las(content), None
        case _ if suffix in TEXT_SUFFIXES:
            return parse_text(decode(content, path), _INTENSITY_NAMES), None
        case _:
            return _named(parse_raw(content, path, columns)), None


def _parse_npy(content: bytes) -> Fields:
    """Never unpickles, and checks the declared shape before anything is allocated."""
    stream = io.BytesIO(content)
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, fortran, dtype = read_header(stream)
    except (TokenError, SyntaxError, TypeError) as error:
        raise ValueError("its header is damaged") from error
    if dtype.hasobject or min(shape, default=-1) < 0 or not (dtype.names or dtype.kind in "fiu"):
        raise ValueError("it holds no array of numbers")
    check_length(memoryview(content)[stream.tell() :], math.prod(shape) * dtype.itemsize)
    array = np.ndarray(shape, dtype, content, stream.tell(), order="F" if fortran else "C")
    if dtype.names:
        return {name.lower(): array[name].ravel() for name in dtype.names if not dtype[name].shape}
    if array.ndim < 2 or not 3 <= shape[-1] <= 16:
        raise ValueError(f"its shape is {shape}, not a row of x, y, z for each point")
    return _named(array.reshape(-1, shape[-1]))


def _named(table: np.ndarray) -> Fields:
    return dict(zip(("x", "y", "z", "intensity"), table.T, strict=False))


def _assemble(fields: Fields) -> np.ndarray:
    if not {"x", "y", "z"} <= fields.keys():
        raise ValueError("it has no x, y and z fields")
    count = check_count(len(fields["x"]))
    columns = [fields[axis] for axis in "xyz"]
    dtype = np.float64 if any(map(_needs_float64, columns)) else np.float32
    if name := next((name for name in _INTENSITY_NAMES if name in fields), None):
        columns.append(_reflectivity(fields[name], name))
    points = np.empty((count, len(columns)), dtype)
    for index, column in enumerate(columns):
        points[:, index] = column
    if np.isfinite(points).all():
        return points
    return points[np.isfinite(points).all(axis=1)]


def _needs_float64(coordinates: np.ndarray) -> bool:
    if np.can_cast(coordinates.dtype, np.float32):
        return False
    sizes = np.abs(coordinates.astype(np.float64))
    return bool(((sizes > _FLOAT32_REACH_M) & (sizes < np.inf)).any())


def _reflectivity(intensity: np.ndarray, name: str) -> np.ndarray:
    """From 0 to 1. The scale follows from how the values are stored, so a frame's brightest point doesn't change it."""
    values = intensity.astype(np.float32)
    values[~(np.isfinite(values) & (values > 0))] = 0
    if intensity.dtype.kind == "u" and intensity.dtype.itemsize == 2 and name != "reflectivity":
        full_scale = 65535
    elif (values != np.round(values)).any() and (values > 1).mean() < 0.1:
        full_scale = 1
    else:
        full_scale = 255
    return np.minimum(values / np.float32(full_scale), 1)
