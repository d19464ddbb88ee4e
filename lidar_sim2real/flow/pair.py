"""Two consecutive scans, in the forms that the models read."""

from functools import cached_property
from typing import Protocol

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.motion import SceneMotion, estimate_motion
from lidar_sim2real.formats.flow_grid import MAX_RANGE_M, as_grid, grid_to_scan, scan_to_grid


class Observed(Protocol):
    @property
    def motion(self) -> SceneMotion: ...

    @property
    def grids(self) -> np.ndarray:
        """(2, 64, 384, 2): each scan's range and reflectivity."""


class ScanPair:
    """Each scan is (N, 3) or (N, 4) points, or the benchmark's grid. Only what is asked for is worked out."""

    def __init__(self, first: np.ndarray, second: np.ndarray, grid_only: bool = False, deskew: bool = True) -> None:
        self._scans = [_checked(np.asarray(scan)) for scan in (first, second)]
        # Two scans are matched like with like: a grid's beams are nominal, a scan's are measured.
        self._grid_only = grid_only or any(scan.ndim == 3 for scan in self._scans)
        self._deskew = deskew

    @cached_property
    def grids(self) -> np.ndarray:
        return np.stack([scan if scan.ndim == 3 else scan_to_grid(scan) for scan in self._scans])

    @cached_property
    def motion(self) -> SceneMotion:
        first, second = map(grid_to_scan, self.grids) if self._grid_only else self._scans
        return estimate_motion(first, second, self._deskew)


def _checked(scan: np.ndarray) -> np.ndarray:
    if scan.ndim == 3:
        return as_grid(scan)
    if scan.ndim != 2 or scan.shape[1] < 3:
        raise InputError(f"A scan is (N, 3) or (N, 4) points, or a (64, 384, 2) grid; this one is {scan.shape}.")
    usable = np.abs(scan) < MAX_RANGE_M  # also false for NaN
    return scan if usable.all() else np.nan_to_num(scan[usable[:, :3].all(axis=1)])
