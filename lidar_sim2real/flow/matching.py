"""What the searches for vehicles and for clusters share: the scans that they compare, and what they find."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lidar_sim2real.flow.scan import Scan
from lidar_sim2real.jit import kernel

SLACK_M = 0.05
MIN_POINTS = 4
LEAST_SHIFT_M = 0.02
MOVING = 0.5  # the confidence above which geometry takes an object to move
EVIDENCE = ("static misfit", "moving misfit", "novelty", "points", "shift", "confidence")
CONFIDENCE = EVIDENCE.index("confidence")


class Matching(NamedTuple):
    first: Scan  # with time running backwards, as the second scan's points see it
    second: Scan
    ego: np.ndarray  # (4, 4), which takes static points from the first scan's axes to the second's
    inverse_ego: np.ndarray
    gradient: float  # the road's rise per metre ahead. Traffic follows the road, not the sensor's own level

    @classmethod
    def of(cls, first: Scan, second: Scan, ego: np.ndarray) -> Self:
        return cls(first._replace(sweep=-first.sweep), second, ego, np.linalg.inv(ego), _road_gradient(first))


@dataclass(frozen=True, eq=False)
class Fit:
    """The best motion of some of the first scan's points."""

    rows: np.ndarray
    pose: np.ndarray
    static_misfit: float  # the mean, at rest
    moving_misfit: float  # and with the pose
    novelty: float = 0  # how little the first scan had where the object arrives
    shift_m: float = 0
    confidence: float = 0  # that it moves, from 0 to 1

    @property
    def evidence(self) -> tuple[float, ...]:
        size = np.log(len(self.rows)) / 6
        return self.static_misfit, self.moving_misfit, self.novelty, size, self.shift_m**0.5, self.confidence


def confidence_of(gain: float, shift_m: float) -> float:
    """From 0 to 1, for an improvement of the fit in units of what chance allows."""
    return gain**2 / (1 + gain**2) if gain > 0 and shift_m >= LEAST_SHIFT_M else 0.0


@kernel
def sample(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the rows, evenly spaced."""
    return rows[:: max((len(rows) + count - 1) // count, 1)].copy()


def _road_gradient(scan: Scan) -> float:
    """By ridge regression."""
    x, y, z = scan.points[scan.ground, :3].T
    road = (np.abs(y) < 5) & (x > -12) & (x < 25)
    terms = np.stack([x[road], y[road], np.ones(road.sum())], axis=1)
    return float(np.linalg.solve(terms.T @ terms + np.diag([300, 30, 1e-3]), terms.T @ z[road])[0])
