"""From a frame's own axes to those that a detector expects: the ground level, and the points near the origin."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.ground_plane import Plane
from lidar_sim2real.geometry.plausibility import FEWEST_POINTS, ImplausiblePoints, check_points, check_precision
from lidar_sim2real.geometry.points import crop, viewpoint_of, without_null_returns
from lidar_sim2real.geometry.poses import make_pose, tilt_deg, transform_points

LEVEL_DEG = 4.5  # roads slope this much under a level sensor, and detectors cope with it
_LEAST_SUPPORT = 0.03  # a plane with less is no reason to turn a frame
_SAMPLE_POINTS = 8000
_EVEN_SPACING_M = 0.25
_BLOCK_POINTS = 8000  # too few to wake the threads of BLAS
_FURTHEST_M = 1e12  # leaves out NaN, and the huge numbers that some drivers write for a missing return
_OFF_CENTRE_M = 32.0
_CENTRE_STEP_M = 16.0  # whole cells of the usual grids, so that centring moves no point to another voxel


@dataclass(frozen=True, eq=False)
class Levelling:
    """A rigid transform from a frame's own axes to level, centred ones. `Levelling()` changes nothing."""

    pose: np.ndarray = field(default_factory=lambda: np.eye(4))

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.pose, np.eye(4))

    @property
    def up(self) -> np.ndarray:
        """(3,) the level axes' z, in the frame's own."""
        return self.pose[2, :3]

    @property
    def tilt_deg(self) -> float:
        return tilt_deg(self.up)

    def points(self, points: np.ndarray) -> np.ndarray:
        """(N, 3 or more) points in the level axes, as float32. Rows, further channels and null returns are kept."""
        points = np.asarray(points)
        if self.is_identity:
            return points.astype(np.float32, copy=False)
        with np.errstate(invalid="ignore", over="ignore"):
            level = points.astype(np.float32)
            for start in range(0, len(points), _BLOCK_POINTS):
                block = slice(start, start + _BLOCK_POINTS)
                level[block, :3] = transform_points(points[block], self.pose)
        level[(points[:, 0] == 0) & (points[:, 1] == 0) & (points[:, 2] == 0), :3] = 0
        return level

    def frame_points(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) level points back in the frame's own axes. They are float64, unless nothing changes."""
        return points[:, :3] if self.is_identity else transform_points(points, np.linalg.inv(self.pose))

    def to_frame(self, boxes: Boxes) -> Boxes:
        """Level boxes in the frame's own axes. A heading is then that of the box's length, seen along that z."""
        if self.is_identity:
            return boxes
        return _moved(boxes, np.linalg.inv(self.pose), _forwards(boxes))

    def to_level(self, boxes: Boxes) -> Boxes:
        """The inverse of `to_frame`."""
        if self.is_identity:
            return boxes
        forwards = _forwards(boxes)
        forwards[:, 2] = -(forwards @ self.up) / self.up[2]  # along the ground
        return _moved(boxes, self.pose, forwards)


def find_levelling(points: np.ndarray, sensor_at_origin: bool) -> Levelling:
    """The levelling of (N, 3 or more) points, or `ImplausiblePoints`. A level or nearly empty frame gets the identity.

    With `sensor_at_origin`, the frame is turned about its sensor. Without, it is also centred if it lies far out.
    """
    sample = _sample(points)
    if len(sample) < FEWEST_POINTS:
        return Levelling()
    check_precision(sample)
    viewpoint = viewpoint_of(points)
    if viewpoint is not None:
        # A sensor may lie on its side in a level map, and some tools state a pose for points in the sensor's own axes.
        for sensor_pose in (viewpoint, make_pose(viewpoint[:3, 3])):
            with suppress(ImplausiblePoints):
                to_sensor = np.linalg.inv(sensor_pose)
                return Levelling(_level_pose(transform_points(sample, to_sensor), sensor_at_origin) @ to_sensor)
    return Levelling(_level_pose(sample, sensor_at_origin))


def _sample(points: np.ndarray) -> np.ndarray:
    """(M, 3) float64 real returns, in a random order that is the same each time."""
    rows = np.random.default_rng(0).choice(len(points), min(len(points), _SAMPLE_POINTS), replace=False)
    sample = without_null_returns(np.asarray(points).take(rows, axis=0)[:, :3].astype(np.float64))
    return crop(sample, (-_FURTHEST_M,) * 3 + (_FURTHEST_M,) * 3)


def _level_pose(sample: np.ndarray, sensor_at_origin: bool) -> np.ndarray:
    ground = _ground(sample, sensor_at_origin)
    pose = ground.rotation if _is_tilted(ground) else np.eye(4)
    if not sensor_at_origin:
        middle = np.median(transform_points(sample, pose), axis=0)
        if np.abs(middle).max() > _OFF_CENTRE_M:
            pose[:3, 3] = -np.round(middle / _CENTRE_STEP_M) * _CENTRE_STEP_M
    return pose


def _ground(sample: np.ndarray, sensor_at_origin: bool) -> Plane:
    """In a queue, a slice through the nearest cars can hold more points than the ground, though it has less area.

    So a frame is neither refused nor turned if its ground is level once the points are spread evenly.
    """
    try:
        ground = check_points(sample, sensor_at_origin)
    except ImplausiblePoints:
        if level := _level_ground_by_area(sample, sensor_at_origin):
            return level
        raise
    return (_level_ground_by_area(sample, sensor_at_origin) or ground) if _is_tilted(ground) else ground


def _level_ground_by_area(sample: np.ndarray, sensor_at_origin: bool) -> Plane | None:
    x, y, z = np.floor((sample - sample[0]) / _EVEN_SPACING_M).T
    _, first_in_voxel = np.unique((x * 2**16 + y) * 2**16 + z, return_index=True)
    with suppress(ImplausiblePoints):
        if len(first_in_voxel) >= FEWEST_POINTS:
            ground = check_points(sample[np.sort(first_in_voxel)], sensor_at_origin)
            if ground.tilt_deg <= LEVEL_DEG and ground.support > _LEAST_SUPPORT:
                return ground
    return None


def _is_tilted(ground: Plane) -> bool:
    return ground.tilt_deg > LEVEL_DEG and ground.support > _LEAST_SUPPORT


def _forwards(boxes: Boxes) -> np.ndarray:
    headings = boxes.values[:, 6]
    return np.column_stack([np.cos(headings), np.sin(headings), np.zeros(len(boxes))])


def _moved(boxes: Boxes, pose: np.ndarray, forwards: np.ndarray) -> Boxes:
    moved = boxes.transformed(pose)
    x, y, _ = pose[:3, :3] @ forwards.T
    return replace(moved, values=np.column_stack([moved.values[:, :6], np.arctan2(y, x)]))
