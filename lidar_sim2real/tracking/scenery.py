"""What stands still in a scan, seen from above, and the shift that lays one such plan on another."""

from typing import NamedTuple

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.geometry.ground import estimate_ground
from lidar_sim2real.geometry.points import crop, without_null_returns

REACH_M = 100.0
PLAN_REACH_M = 51.2
FEWEST_CELLS = 12
_OWN_VEHICLE_M = 2.5  # what is this near travels with the sensor
_LOWEST_M = 0.5
_LEAST_ROAD_USER_SCORE = 0.2
_ROAD_USER_MARGIN_M = 0.4


class Scenery(NamedTuple):
    """A scan without its road users, in level axes."""

    points: np.ndarray  # (N, 3)
    upright: np.ndarray  # (M, 3) those that are not the ground

    @classmethod
    def of(cls, points: np.ndarray, road_users: Boxes) -> "Scenery":
        points = crop(without_null_returns(points[:, :3]), REACH_M * np.repeat([-1, 1], 3))
        points = points[np.hypot(points[:, 0], points[:, 1]) > _OWN_VEHICLE_M]
        kept = np.ones(len(points), bool)
        grown = road_users[np.flatnonzero(road_users.scores >= _LEAST_ROAD_USER_SCORE)]
        grown.values[:, 3:6] += 2 * _ROAD_USER_MARGIN_M
        for rows in rows_inside(points, grown):
            kept[rows] = False
        is_upright = points[:, 2] - estimate_ground(points).at(points) > _LOWEST_M
        return cls(points[kept], points[kept & is_upright])


def plan_of(points: np.ndarray, cell_m: float) -> np.ndarray:
    """A square mask of the cells that (N, 2 or more) points lie in."""
    size = round(2 * PLAN_REACH_M / cell_m)
    cells = np.floor((points[:, :2] + PLAN_REACH_M) / cell_m).astype(int)
    plan = np.zeros((size, size), bool)
    plan[tuple(cells[((cells >= 0) & (cells < size)).all(axis=1)].T)] = True
    return plan


def shared_by_shift(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """At [i, j], how many cells two plans share once the second is moved by (i, j) cells. Shifts wrap around."""
    from scipy import fft

    spectra = fft.rfft2(np.stack([first, second]).astype(np.float32))
    return fft.irfft2(spectra[0] * spectra[1].conj()).round()
