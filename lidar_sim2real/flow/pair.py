"""Two consecutive scans, in the forms that the models read."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.motion import SceneMotion, estimate_motion
from lidar_sim2real.formats.flow_grid import MAX_RANGE_M, as_grid, grid_to_scan, scan_to_grid
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.plausibility import ImplausiblePoints
from lidar_sim2real.geometry.points import viewpoint_of


class Observed(Protocol):
    @property
    def motion(self) -> SceneMotion: ...

    @property
    def grids(self) -> np.ndarray:
        """(2, 64, 384, 2): each scan's range and reflectivity."""


class ScanPair:
    """Each scan is (N, 3) or (N, 4) points in its sensor's axes, or the benchmark's grid.

    Only what is asked for is worked out.
    """

    def __init__(
        self,
        first: np.ndarray,
        second: np.ndarray,
        grid_only: bool = False,
        deskew: bool = True,
        levelling: Levelling | None = None,
    ) -> None:
        self._scans = [_cleaned(np.asarray(scan)) for scan in (first, second)]
        # Two scans are matched like with like: a grid's beams are nominal, a scan's are measured.
        self._grid_only = grid_only or any(scan.ndim == 3 for scan in self._scans)
        self._deskew = deskew
        self._levelling = levelling or Levelling()

    @classmethod
    def checked(
        cls,
        first: np.ndarray,
        second: np.ndarray,
        grid_only: bool = False,
        deskew: bool = True,
        names: Sequence[object] = ("The first scan", "The second scan"),
    ) -> Self:
        """For scans from outside: refuses those in the wrong units or axes, and allows for a tilted sensor."""
        first, levelling = _in_sensor_axes(np.asanyarray(first), names[0])
        second, _ = _in_sensor_axes(np.asanyarray(second), names[1])
        return cls(first, second, grid_only, deskew, levelling)

    @cached_property
    def grids(self) -> np.ndarray:
        return np.stack([scan if scan.ndim == 3 else scan_to_grid(scan) for scan in self._scans])

    @cached_property
    def motion(self) -> SceneMotion:
        first, second = map(grid_to_scan, self.grids) if self._grid_only else self._scans
        levelling = self._levelling
        motion = estimate_motion(levelling.points(first), levelling.points(second), self._deskew)
        return motion if levelling.is_identity else motion.transformed(np.linalg.inv(levelling.pose))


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


def _cleaned(scan: np.ndarray) -> np.ndarray:
    if scan.ndim == 3:
        return as_grid(scan)
    if not _is_cloud(scan):
        raise InputError(f"A scan is (N, 3) or (N, 4) points, or a (64, 384, 2) grid; this one is {scan.shape}.")
    usable = np.abs(scan) < MAX_RANGE_M  # also false for NaN
    return scan if usable.all() else np.nan_to_num(scan[usable[:, :3].all(axis=1)])
