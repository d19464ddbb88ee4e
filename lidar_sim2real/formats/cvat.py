"""CVAT's "Kitti Raw Format 1.0", as Datumaro reads and writes it for CVAT.

It has the tags of KITTI's tracklets, but other meanings: `h`, `w` and `l` are the sizes along the box's x, y and z,
and `tz` is its centre.
"""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.kitti_labels import child_numbers
from lidar_sim2real.formats.text import read_text
from lidar_sim2real.geometry.boxes import Boxes

TRACKLETS = "tracklet_labels.xml"
FRAME_LIST = "frame_list.txt"
CLOUDS = "velodyne_points/data"
_IN_VIEW, _ABSENT = 0, 2  # as `truncation`
_ABSENT_SPELLINGS = ("2", "99", "TruncationStates.OUT_IMAGE")  # Datumaro writes the last in a track's gaps


def tracklet_lines(frames: Sequence[Boxes]) -> Iterator[str]:
    """The lines of `tracklet_labels.xml`. A track has the size and class of its first box."""
    boxes = Boxes.join(frames)
    frame_rows = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    tracks = boxes.rows_by_id()
    yield '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n<!DOCTYPE boost_serialization>\n'
    yield '<boost_serialization signature="serialization::archive" version="9">\n'
    yield f'<tracklets class_id="0" tracking_level="0" version="0">{_tags(count=len(tracks), item_version=1)}\n'
    for rows in tracks:
        seen = frame_rows[rows]
        length, width, height = boxes.values[rows[0], 3:6].round(4)
        name = escape(boxes.names[rows[0]])
        yield f"<item>{_tags(objectType=name, h=length, w=width, l=height, first_frame=seen[0])}\n"
        yield f"<poses>{_tags(count=seen[-1] - seen[0] + 1, item_version=1)}\n"
        for frame in range(seen[0], seen[-1] + 1):
            latest = np.searchsorted(seen, frame, "right") - 1
            x, y, z, *_, heading = boxes.values[rows[latest]].round(4)
            truncation = _IN_VIEW if seen[latest] == frame else _ABSENT
            state = _tags(state=2, occlusion=0, occlusion_kf=0, truncation=truncation)
            yield f"<item>{_tags(tx=x, ty=y, tz=z, rx=0, ry=0, rz=heading)}{state}</item>\n"
        yield "</poses><finished>1</finished></item>\n"
    yield "</tracklets>\n</boost_serialization>\n"


def read_tracklets(path: Path) -> dict[int, Boxes]:
    """By frame number. Frames without objects are absent."""
    frames: dict[int, list[tuple[list[float], str, int]]] = {}
    track_id = 0
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(read_bytes(path))):
            if element.tag == "item" and element.find("poses") is not None:
                name = element.findtext("objectType", "").strip()
                for number, box in _track_boxes(element):
                    frames.setdefault(number, []).append((box, name, track_id))
                track_id += 1
                element.clear()
        if element.find("tracklets") is None:
            raise ValueError("it has no <tracklets>")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not a tracklet file from CVAT: {error}.") from error
    columns = {number: list(zip(*rows, strict=True)) for number, rows in frames.items()}
    return {number: Boxes.of(values, names, ids=ids) for number, (values, names, ids) in columns.items()}


def read_frame_list(path: Path) -> dict[str, int]:
    """Each frame's number, by its name in `velodyne_points/data`, which has no ending."""
    numbers = {}
    for line_number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if line and not line.startswith("#"):
            number, *name = line.split(maxsplit=1)
            if not (name and number.isdecimal()):
                raise InputError(f"{path}, line {line_number}: expected a frame's number and its name.")
            numbers[name[0].replace("\\", "/")] = int(number)
    return numbers


def _track_boxes(track: ElementTree.Element) -> Iterator[tuple[int, list[float]]]:
    first, *size = child_numbers(track, "first_frame", "h", "w", "l")
    for number, pose in enumerate(track.iterfind("poses/item"), int(first)):
        if pose.findtext("truncation", "").strip() not in _ABSENT_SPELLINGS:
            *centre, heading = child_numbers(pose, "tx", "ty", "tz", "rz")
            yield number, [*centre, *map(abs, size), heading]


def _tags(**values: object) -> str:
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())
