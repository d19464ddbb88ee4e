"""Point clouds in any supported format, on disk or in a zip."""

import io
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import list_files, read_bytes, shallowest
from lidar_sim2real.formats.pcd import parse_pcd
from lidar_sim2real.formats.ply import parse_ply
from lidar_sim2real.formats.raw import parse_raw
from lidar_sim2real.formats.records import Fields, check_count, check_length

SUFFIXES = (".bin", ".npy", ".pcd", ".ply")
_INTENSITY_NAMES = ("intensity", "reflectivity", "reflectance", "scalar_intensity", "remission", "i")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrameFile:
    """A point cloud file, with all that is needed to read it."""

    path: Path
    columns: int | None = None  # of a `.bin`, where the user has stated them

    @property
    def name(self) -> str:
        return frame_name(self.path)

    def read(self) -> np.ndarray:
        """The points, as `read_cloud` gives them."""
        return read_cloud(self.path, self.columns)


def find_frames(source: str | Path, columns: int | None = None) -> list[FrameFile]:
    """The clouds that `find_clouds` finds, ready to be read."""
    return [FrameFile(path, columns) for path in find_clouds(source)]


def read_cloud(path: str | Path, columns: int | None = None) -> np.ndarray:
    """Finite float32 points: (N, 3), or (N, 4) with reflectivity from 0 to 1. `columns` describes a `.bin`."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a point cloud: the known endings are {', '.join(SUFFIXES)}.")
    if columns is not None and columns < 3:
        raise InputError(f"columns must be at least 3, not {columns}.")
    content = read_bytes(path)
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            if suffix == ".bin":
                return _assemble(_named(parse_raw(content, path, columns)))
            return _assemble({".npy": _parse_npy, ".pcd": parse_pcd, ".ply": parse_ply}[suffix](content))
    except ValueError as error:
        raise InputError(f"{path} can't be read: {error}.") from error


def find_clouds(source: str | Path) -> list[Path]:
    """The clouds of a folder or zip in natural order, from the first level that has any; or one file."""
    everything = [path for path in list_files(source) if path.suffix.lower() in SUFFIXES]
    if not everything:
        raise InputError(f"{source} holds no point clouds ({', '.join(SUFFIXES)}).")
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
    """The content of a `.bin`."""
    return np.ascontiguousarray(points[:, :columns], "<f4").tobytes()


def without_null_returns(points: np.ndarray) -> np.ndarray:
    """Some sensors store a ray that hit nothing as (0, 0, 0)."""
    hit = (points[:, 0] != 0) | (points[:, 1] != 0) | (points[:, 2] != 0)
    return points if hit.all() else points[hit]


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
    intensity = next((fields[name] for name in _INTENSITY_NAMES if name in fields), None)
    points = np.empty((check_count(len(fields["x"])), 3 if intensity is None else 4), np.float32)
    for column, axis in enumerate("xyz"):
        points[:, column] = fields[axis]
    if intensity is not None:
        points[:, 3] = _reflectivity(intensity)
    if np.isfinite(points).all():
        return points
    return points[np.isfinite(points).all(axis=1)]


def _reflectivity(intensity: np.ndarray) -> np.ndarray:
    """Divided by the first usual full scale that holds every value."""
    values = intensity.astype(np.float32)
    values[~(np.isfinite(values) & (values > 0))] = 0
    peak = float(values.max(initial=0))
    scales = (1, 255, 65535) if intensity.dtype.kind == "f" else (255, 65535)
    return values / np.float32(next((scale for scale in scales if peak <= scale), peak))
