"""Telling a moving sensor from a fixed one, by whether the scenery keeps its place in the scans."""

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.geometry.ground import estimate_ground
from lidar_sim2real.geometry.points import crop, without_null_returns

_REACH_M = 51.2
_CELL_M = 0.2
_CELLS = round(2 * _REACH_M / _CELL_M)
_OWN_VEHICLE_M = 2.5  # what is this near travels with the sensor
_LOWEST_M = 0.5
_LEAST_ROAD_USER_SCORE = 0.2
_ROAD_USER_MARGIN_M = 0.4
_FEWEST_CELLS = 12
_LEAST_KEPT_SHARE = 0.15  # a fixed sensor keeps 0.3, even where its scans are thinned at random


def scenery_plan(points: np.ndarray, road_users: Boxes) -> np.ndarray:
    """A square mask, from above, of what stands on the ground and is no road user. Both are in level axes."""
    points = crop(without_null_returns(points[:, :3]), _REACH_M * np.repeat([-1, 1], 3))
    scenery = points[:, 2] - estimate_ground(points).at(points) > _LOWEST_M
    points = points[scenery & (np.hypot(points[:, 0], points[:, 1]) > _OWN_VEHICLE_M)]
    grown = road_users[np.flatnonzero(road_users.scores >= _LEAST_ROAD_USER_SCORE)]
    grown.values[:, 3:6] += 2 * _ROAD_USER_MARGIN_M
    points = np.delete(points, np.concatenate([np.zeros(0, int), *rows_inside(points, grown)]), axis=0)
    plan = np.zeros((_CELLS, _CELLS), bool)
    plan[tuple(((points[:, :2] + _REACH_M) / _CELL_M).astype(int).clip(0, _CELLS - 1).T)] = True
    return plan


def has_moved(first: np.ndarray, second: np.ndarray) -> bool:
    """From two `scenery_plan`s. Without scenery nothing shows a motion.

    Either a shift makes the plans fit better, or hardly any scenery is still in its place.
    """
    sparser, denser = sorted((first, second), key=np.count_nonzero)  # traffic may hide part of the scenery
    if sparser.sum() < _FEWEST_CELLS:
        return False
    shared_by_shift = np.fft.irfft2(np.fft.rfft2(denser) * np.fft.rfft2(sparser).conj()).round()
    in_place = shared_by_shift[0, 0]
    return bool(in_place < shared_by_shift.max() or in_place < _LEAST_KEPT_SHARE * sparser.sum())
