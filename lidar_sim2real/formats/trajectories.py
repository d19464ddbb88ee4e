"""A sensor's poses in text files: the Apollo contest's lines, TUM's, and the matrices of KITTI's odometry set."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import filterfalse
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import exists, in_zips, list_files
from lidar_sim2real.formats.bag_storage import ending_of
from lidar_sim2real.formats.cloud_search import SUFFIXES
from lidar_sim2real.formats.frame_ids import FrameId, frame_numbers
from lidar_sim2real.formats.sequences import by_sequence, sequence_of
from lidar_sim2real.formats.text import Row, read_rows
from lidar_sim2real.geometry.poses import pose_from_quaternion, quaternion_of

MAX_COORDINATE_M = 1e7
_TUM, _APOLLO, _KITTI, _MATRIX = 8, 9, 12, 16  # values on a line
_FRAME_FILE = re.compile(r"(.*[0-9].*)_pose", re.IGNORECASE)
_SEQUENCE_FILE = re.compile(r"pose|.*poses.*|.*trajectory.*", re.IGNORECASE)
_UNIT_TOLERANCE = 0.02
_STEEPEST_DEG = 50.0  # the steepest tilt that frames are levelled from, on a slope
_SUSPECT_TILT_DEG = 10.0
_SHORTEST_DRIVE_M = 0.5
_CAMERA_FROM_LIDAR = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])  # right, down, forward


@dataclass(frozen=True, eq=False)
class Trajectory:
    source: Path
    poses: np.ndarray  # (N, 4, 4) float64, sensor to world
    times: np.ndarray | None = None  # (N,) in the file's own unit
    numbers: list[Decimal] | None = None  # of the frames that the poses belong to, where the files say


def read_trajectories(source: str | Path) -> dict[str, Trajectory]:
    """By sequence: from a `233_pose.txt` for each frame, or from one file with a line for each. There may be none."""
    files = list(filterfalse(ending_of, list_files(source)))
    is_in_parts = not any(path.suffix.lower() in SUFFIXES for path in files)
    return _trajectories_in(files, source) or (_trajectories_in(in_zips(files), source) if is_in_parts else {})


def _trajectories_in(files: list[Path], source: str | Path) -> dict[str, Trajectory]:
    per_frame = []
    found: list[tuple[str, Trajectory]] = []
    for path in files:
        is_text = path.suffix.lower() == ".txt"
        if is_text and (own := _FRAME_FILE.fullmatch(path.stem)) and path != Path(source):
            per_frame.append((path, sequence_of(path), FrameId(own[1]), _only_row(path)))
        elif is_text and path.stem.isdecimal() and path.absolute().parent.name == "poses":  # KITTI's poses/00.txt
            found.append((path.stem, _read_file(path)))
        elif path == Path(source) or (is_text and _SEQUENCE_FILE.fullmatch(path.stem)):
            found.append((sequence_of(path), _read_file(path)))
    for name, rows in by_sequence(per_frame).items():
        found.append((name, replace(_parse(list(rows.values())), numbers=frame_numbers(list(rows)))))

    trajectories: dict[str, Trajectory] = {}
    for name, trajectory in found:
        if (other := trajectories.setdefault(name, trajectory)) is not trajectory:
            raise InputError(f"Both {other.source} and {trajectory.source} hold the poses of {name}. Name one of them.")
    return trajectories


def _rows(path: Path) -> list[Row]:
    if not (rows := read_rows(path, [_TUM, _APOLLO, _KITTI, _MATRIX])):
        raise InputError(f"{path} holds no poses.")
    return rows


def _only_row(path: Path) -> Row:
    rows = _rows(path)
    if len(rows) > 1:
        raise InputError(f"{path} must hold one line, `index time x y z qx qy qz qw`, not {len(rows)}.")
    return rows[0]


def _read_file(path: Path) -> Trajectory:
    rows = _rows(path)
    trajectory = _parse(rows)
    if len(rows[0].fields) == _APOLLO:
        numbers: dict[Decimal, Row] = {}
        for row in rows:
            if numbers.setdefault(Decimal(row.fields[0]), row) is not row:
                raise row.error(f"frame {row.fields[0]} is given twice.")
        return replace(trajectory, numbers=list(numbers))
    if trajectory.times is None and (times_file := _beside(path, "times.txt")):
        times = np.array([row.numbers()[0] for row in read_rows(times_file, [1])])
        if len(times) != len(rows):
            raise InputError(f"{path} has {len(rows)} poses, but {times_file} has {len(times)} times.")
        trajectory = replace(trajectory, times=times)
    return trajectory


def _parse(rows: Sequence[Row]) -> Trajectory:
    width = len(rows[0].fields)
    for row in rows:
        if len(row.fields) != width:
            raise row.error(f"expected {width} values, as on line {rows[0].line} of {rows[0].path.name}.")
    source = rows[0].path
    has_quaternions = width in (_TUM, _APOLLO)
    poses = np.array([_quaternion_pose(row) if has_quaternions else _matrix_pose(row) for row in rows])
    if _are_a_cameras(poses, has_quaternions):
        poses = _in_lidar_axes(poses, source)
    _check_upright(poses, source, has_quaternions)
    return Trajectory(source, poses, np.array([row.numbers()[-8] for row in rows]) if has_quaternions else None)


def _quaternion_pose(row: Row) -> np.ndarray:
    values = np.array(row.numbers()[-7:])
    if np.abs(values).max() > MAX_COORDINATE_M or abs(np.linalg.norm(values[3:]) - 1) > _UNIT_TOLERANCE:
        raise row.error("expected `[index] time x y z qx qy qz qw`, in metres and with a quaternion of length 1.")
    return pose_from_quaternion(values[:3], values[3:])


def _matrix_pose(row: Row, start: int = 0) -> np.ndarray:
    values = np.array(row.numbers(start))
    pose = np.concatenate([values, np.eye(4).ravel()[len(values) :]]).reshape(4, 4)
    rotation = pose[:3, :3]
    is_rigid = (
        np.abs(pose).max() <= MAX_COORDINATE_M
        and np.allclose(rotation @ rotation.T, np.eye(3), atol=_UNIT_TOLERANCE)
        and np.linalg.det(rotation) > 0
        and np.allclose(pose[3], (0, 0, 0, 1))
    )
    if not is_rigid:
        raise row.error("expected a rigid 3×4 or 4×4 transform in metres, row by row.")
    return pose


def _beside(path: Path, name: str) -> Path | None:
    """KITTI keeps `poses/00.txt` apart from `sequences/00/times.txt`."""
    folder = path.absolute().parent
    return next(filter(exists, (folder / name, folder.parent / "sequences" / path.stem / name)), None)


def _are_a_cameras(poses: np.ndarray, has_quaternions: bool) -> bool:
    """KITTI's odometry poses are its camera's, which drives along its own z. As quaternions, they start at zero."""
    is_like_kitti = not has_quaternions or np.allclose(poses[0], np.eye(4), atol=1e-3)
    return is_like_kitti and _drives_along(poses, axis=2)


def _in_lidar_axes(poses: np.ndarray, source: Path) -> np.ndarray:
    camera_from_lidar = _CAMERA_FROM_LIDAR
    if calibration := _beside(source, "calib.txt"):
        for row in read_rows(calibration):
            if row.fields[0] == "Tr:" and len(row.fields) == 1 + _KITTI:
                camera_from_lidar = _matrix_pose(row, start=1)
    return np.linalg.inv(camera_from_lidar) @ poses @ camera_from_lidar


def _drives_along(poses: np.ndarray, axis: int) -> bool:
    """Whether the sensor mostly moves forwards along this axis of its own."""
    travel_m = np.einsum("nji,nj->i", poses[:-1, :3, :3], np.diff(poses[:, :3, 3], axis=0))
    return bool(travel_m[axis] > max(_SHORTEST_DRIVE_M, 0.9 * float(np.linalg.norm(travel_m))))


def _tilt_deg(poses: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.median(poses[:, 2, 2]).clip(-1, 1))))


def _check_upright(poses: np.ndarray, source: Path, has_quaternions: bool) -> None:
    """Read with w last, a quaternion that has it first turns the sensor's heading into a roll."""
    tilt_deg = _tilt_deg(poses)
    if tilt_deg < _SUSPECT_TILT_DEG:
        return
    is_upright = tilt_deg <= _STEEPEST_DEG
    question = "Do they lead from the sensor to a world whose z is up?"
    if has_quaternions:
        swapped = np.array([pose_from_quaternion(pose[:3, 3], np.roll(quaternion_of(pose), -1)) for pose in poses])
        if _tilt_deg(swapped) < tilt_deg / 2:
            question = "Does w come first in its quaternions? The order must be qx qy qz qw."
            is_upright &= _drives_along(poses, axis=0) or not _drives_along(swapped, axis=0)
    if not is_upright:
        raise InputError(f"The poses in {source} leave the sensor far from upright, at {tilt_deg:.0f}°. {question}")
