"""KITTI's object, tracking and raw labels, as boxes in the LiDAR's frame."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.kitti import KittiCalibration
from lidar_sim2real.formats.text import Row, read_rows
from lidar_sim2real.geometry.boxes import Boxes, wrap_angle
from lidar_sim2real.geometry.poses import transform_points

# In KITTI a "Person" is sitting; everywhere else the word means a pedestrian.
_RENAMED = dict.fromkeys(["Person", "Person (sitting)"], "Person_sitting")


@dataclass(frozen=True, eq=False)
class Visibility:
    """How well the camera sees each label, which decides its difficulty. Each field is (N,)."""

    truncation: np.ndarray  # the share outside the image; tracking labels give a level, 0 to 2
    occlusion: np.ndarray  # 0 fully visible, 1 partly, 2 largely occluded, 3 unknown
    height_px: np.ndarray  # of the 2D box


@dataclass(frozen=True, eq=False)
class KittiLabels:
    boxes: Boxes = field(default_factory=Boxes.of)
    dont_care: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))  # left, top, right, bottom in the image
    visibility: Visibility | None = None  # tracklets have no 2D boxes


def read_object_labels(path: str | Path, calibration: KittiCalibration) -> KittiLabels:
    """`label_2/NNNNNN.txt`, or results in that format with a score."""
    return _labels(read_rows(path, [15, 16]), calibration, type_column=0)


def read_tracking_labels(path: str | Path, calibration: KittiCalibration) -> dict[int, KittiLabels]:
    """`label_02/NNNN.txt`, or results in that format, by frame. Frames without objects are absent."""
    frames: dict[int, list[Row]] = {}
    for row in read_rows(path, [17, 18]):
        frames.setdefault(row.integer(0), []).append(row)
    return {number: _labels(frames[number], calibration, type_column=2) for number in sorted(frames)}


def read_tracklets(path: str | Path) -> dict[int, KittiLabels]:
    """A raw drive's `tracklet_labels.xml`, by frame. It is already in the LiDAR's frame."""
    frames: dict[int, list[Boxes]] = {}
    content = read_bytes(path)
    try:
        for track_id, tracklet in enumerate(ElementTree.fromstring(content).iterfind("tracklets/item")):
            name = tracklet.findtext("objectType", "").strip()
            first, length, width, height = child_numbers(tracklet, "first_frame", "l", "w", "h")
            for number, pose in enumerate(tracklet.iterfind("poses/item"), int(first)):
                x, y, bottom, heading = child_numbers(pose, "tx", "ty", "tz", "rz")
                box = [x, y, bottom + height / 2, length, width, height, heading]
                frames.setdefault(number, []).append(Boxes.of(box, [_RENAMED.get(name, name)], ids=[track_id]))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is not a KITTI tracklet file: {error}.") from error
    return {number: KittiLabels(Boxes.join(frames[number])) for number in sorted(frames)}


def child_numbers(element: ElementTree.Element, *tags: str) -> list[float]:
    numbers = [float(element.findtext(tag, "nan")) for tag in tags]
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"an item lacks a number for one of {', '.join(tags)}")
    return numbers


def _labels(rows: list[Row], calibration: KittiCalibration, type_column: int) -> KittiLabels:
    objects = [row for row in rows if row.fields[type_column] != "DontCare"]
    regions = [row.numbers(type_column + 4, type_column + 8) for row in rows if row.fields[type_column] == "DontCare"]
    table = np.array([[*row.numbers(type_column + 8), 1.0][:8] for row in objects]).reshape(-1, 8)
    height, width, length, x, bottom, z, rotation, score = table.T
    centres = transform_points(np.column_stack([x, bottom - height / 2, z]), np.linalg.inv(calibration.velo_to_camera))
    headings = wrap_angle(calibration.camera_yaw - rotation - np.pi / 2)
    boxes = Boxes.of(
        np.column_stack([centres, length, width, height, headings]),
        [_RENAMED.get(row.fields[type_column], row.fields[type_column]) for row in objects],
        score,
        [row.integer(1) for row in objects] if type_column else None,
    )
    return KittiLabels(boxes, np.reshape(regions, (-1, 4)), _visibility(objects, type_column))


def _visibility(objects: list[Row], type_column: int) -> Visibility:
    levels = np.reshape([row.numbers(type_column + 1, type_column + 3) for row in objects], (-1, 2))
    image_boxes = np.reshape([row.numbers(type_column + 4, type_column + 8) for row in objects], (-1, 4))
    return Visibility(levels[:, 0], levels[:, 1], image_boxes[:, 3] - image_boxes[:, 1])
