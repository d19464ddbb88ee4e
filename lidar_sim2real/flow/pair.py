"""Two consecutive scans, in the forms that the models read."""

import logging
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from threading import Lock
from typing import Protocol, Self

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.motion import SceneMotion, motion_ahead, scene_flow_of
from lidar_sim2real.flow.objects import ObjectMotions, estimate_object_motions, is_searched
from lidar_sim2real.flow.scan import REACH_M, SWEEP, Scan, prepare_scan
from lidar_sim2real.formats.flow_grid import MAX_RANGE_M, as_grid, grid_to_scan, scan_to_grid
from lidar_sim2real.formats.scene_flow import SceneFlow
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.plausibility import ImplausiblePoints
from lidar_sim2real.geometry.points import viewpoint_of
from lidar_sim2real.processes import unlocked_cached_property

Detect = Callable[[np.ndarray], Boxes]  # the road users among (N, 3) level points
MIN_VOXELS = 50
log = logging.getLogger(__name__)


class Observed(Protocol):
    @property
    def motion(self) -> SceneMotion: ...

    @property
    def grids(self) -> np.ndarray:
        """(2, 64, 384, 2): each scan's range and reflectivity."""


class InputScan:
    """(N, 3) or (N, 4) points in their sensor's axes, or the benchmark's grid. Two pairs of a drive share each one."""

    def __init__(self, scan: np.ndarray, levelling: Levelling | None = None) -> None:
        self._values, self.usable = _cleaned(np.asarray(scan))
        self.is_grid = self._values.ndim == 3
        self.levelling = levelling or Levelling()
        self._prepared: dict[Hashable, Scan] = {}
        self._lock = Lock()

    @classmethod
    def checked(cls, scan: np.ndarray, name: object) -> Self:
        """For a scan from outside: refuses one in the wrong units or axes, and allows for a tilted sensor."""
        return cls(*_in_sensor_axes(np.asanyarray(scan), name))

    @cached_property
    def grid(self) -> np.ndarray:
        return self._values if self.is_grid else scan_to_grid(self._values)

    def points(self, grid_only: bool) -> np.ndarray:
        return grid_to_scan(self.grid) if grid_only else self._values

    def prepared(self, levelling: Levelling, grid_only: bool, deskew: bool) -> Scan:
        key = (levelling.pose.tobytes(), grid_only, deskew)
        with self._lock:
            if key not in self._prepared:
                self._prepared[key] = prepare_scan(levelling.points(self.points(grid_only)), SWEEP * deskew)
        scan = self._prepared[key]
        return scan._replace(normals=scan.normals.copy())  # matching fills them in, and pairs run side by side


class ScanPair:
    """Only what is asked for is worked out. Both scans are levelled as the first one is."""

    def __init__(
        self,
        first: np.ndarray | InputScan,
        second: np.ndarray | InputScan,
        grid_only: bool = False,
        deskew: bool = True,
        all_round: bool = False,
        detect: Detect | None = None,
    ) -> None:
        self._first = first if isinstance(first, InputScan) else InputScan(first)
        self._second = second if isinstance(second, InputScan) else InputScan(second)
        # Two scans are matched like with like: a grid's beams are nominal, a scan's are measured.
        self._grid_only = grid_only or self._first.is_grid or self._second.is_grid
        self._deskew = deskew
        self._all_round = all_round
        self._detect = detect

    @property
    def grids(self) -> np.ndarray:
        return np.stack([self._first.grid, self._second.grid])

    @unlocked_cached_property
    def motion(self) -> SceneMotion:
        levelling = self._first.levelling
        motion = motion_ahead(*self._matched)
        return motion if levelling.is_identity else motion.transformed(np.linalg.inv(levelling.pose))

    @property
    def scene_flow(self) -> SceneFlow:
        """Of the first scan's points in their order or, if grids are matched, of its grid's returns."""
        scan, objects = self._matched
        to_level = self._first.levelling.pose
        points = np.array(self._first.points(self._grid_only)[:, :3], np.float32)
        poses = np.linalg.inv(to_level) @ objects.poses @ to_level
        searched = (is_searched(scan.source, self._all_round) & (scan.voxel >= 0)) | (objects.owner > 0)
        flow = scene_flow_of(points, poses, objects.followed, searched & self._can_match)
        return flow if self._grid_only else flow.spread(self._first.usable)

    @property
    def _can_match(self) -> bool:
        return min(len(scan.points) for scan in self._prepared) >= MIN_VOXELS

    @unlocked_cached_property
    def _prepared(self) -> tuple[Scan, Scan]:
        settings = self._first.levelling, self._grid_only, self._deskew
        with ThreadPoolExecutor(1) as pool:
            after = pool.submit(self._second.prepared, *settings)
            return self._first.prepared(*settings), after.result()

    @unlocked_cached_property
    def _matched(self) -> tuple[Scan, ObjectMotions]:
        before, after = self._prepared
        if not self._can_match:
            log.warning("A scan has almost no points between 2 and %.0f m, so its flow is given as zero.", REACH_M)
            return before, ObjectMotions.none(len(before.source))
        detections = Boxes.of()
        if self._detect:
            detections = self._detect(before.source[is_searched(before.source, self._all_round)])
        return before, estimate_object_motions(before, after, detections, self._all_round)


def _in_sensor_axes(scan: np.ndarray, name: object) -> tuple[np.ndarray, Levelling]:
    """The scan in the axes that the calibration speaks of, and the rotation that levels it."""
    if not _is_cloud(scan):
        return scan, Levelling()
    try:
        levelling = find_levelling(scan, sensor_at_origin=True)
    except ImplausiblePoints as error:
        raise ImplausiblePoints(f"{name}: {error}") from error
    viewpoint = viewpoint_of(scan)
    if viewpoint is not None and levelling.pose[:3, 3].any():  # the points are in a map's axes
        return Levelling(np.linalg.inv(viewpoint)).points(scan), Levelling(levelling.pose @ viewpoint)
    return scan, levelling


def _is_cloud(scan: np.ndarray) -> bool:
    return scan.ndim == 2 and scan.shape[1] >= 3


def _cleaned(scan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A grid, or a cloud's usable points with the mask that picked them."""
    if scan.ndim == 3:
        return as_grid(scan), np.zeros(0, bool)
    if not _is_cloud(scan):
        raise InputError(f"A scan is (N, 3) or (N, 4) points, or a (64, 384, 2) grid; this one is {scan.shape}.")
    in_range = np.abs(scan) < MAX_RANGE_M  # also false for NaN
    if in_range.all():
        return scan, np.ones(len(scan), bool)
    usable = in_range[:, :3].all(axis=1)
    return np.nan_to_num(scan[usable]), usable
