"""How the static world moves in the sensor's frame between two scans, with no earlier speed to start from."""

import numpy as np
from scipy.ndimage import maximum_filter

from lidar_sim2real.flow.align import align, misfits
from lidar_sim2real.flow.scan import PLAN_SIDE, Scan, layer_bit, plan_cell
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.jit import kernel

ADVANCES_M = np.arange(-10, 43) * 0.1  # between scans: at 10 Hz, 10 m/s in reverse to 42 m/s
TURNS = np.radians(np.arange(-20, 21) * 0.3)
AXLE_TO_SENSOR_M = 0.8
TRAFFIC_WEIGHT = 0.1
ASIDE_WEIGHT = 0.25
GROUND_WEIGHT = 4  # its voxels average more returns
GUESSES = 4
SLACK_M = 0.12
ROUGH_SCALES_M = np.array([0.4, 0.25, 0.15, 0.1, 0.07])
FINE_SCALES_M = np.array([0.08, 0.06, 0.05, 0.04])
STIFFNESS = np.array([0.02, 0.02, 0.02, 1.0, 1.0, 1.0])


def estimate_ego_motion(first: Scan, second: Scan) -> np.ndarray:
    """The pose that takes static points from the first scan's frame to the second's.

    Traffic that keeps pace looks like a sensor at rest, so the best few guesses of a full search are each refined,
    and then judged mostly by things that are not shaped like vehicles.
    """
    raised = np.flatnonzero(first.things >= 0)
    trust = np.ones(len(first.points))
    trust[raised] = np.where(_could_be_traffic(first.points, first.things), TRAFFIC_WEIGHT, 1)[first.things[raised]]
    # A post says more about the motion than an equal piece of a long wall does.
    share = np.zeros(len(trust))
    share[raised] = np.bincount(first.things[raised])[first.things[raised]] ** -0.5
    road = first.ground / (1 + np.maximum(*np.abs(first.points[:, :2].T)) / 10) ** 2
    voters = _draw(share * trust, 500)

    votes = _vote(second.plan, first.points[voters[::2]], ADVANCES_M, TURNS)
    votes -= 1e-3 * (np.abs(ADVANCES_M) + 10 * np.abs(TURNS)[:, None])  # with nothing to go by, stand still
    peaks = np.argwhere(votes == maximum_filter(votes, (7, 5)))
    peaks = peaks[np.argsort(-votes[tuple(peaks.T)])[:GUESSES]]
    rough = first.points[np.r_[voters, _draw(road, 140)]]
    starts = [np.linalg.inv(driven_pose(ADVANCES_M[a], TURNS[t])) for t, a in peaks]
    guesses = [_refine(second, rough, np.ones(len(rough)), start, ROUGH_SCALES_M) for start in starts]
    best = min(guesses, key=lambda pose: misfits(second, first.points[voters], pose, SLACK_M)[0].sum())
    # The car pitches within a sweep, and only what lies ahead is scanned as the camera exposes.
    focus = np.where(first.points[:, 0] > 0.7 * np.abs(first.points[:, 1]), 1, ASIDE_WEIGHT)
    fine = np.r_[_draw(np.sqrt(share) * trust * focus, 3500), _draw(road * focus, 2000)]
    weights = focus[fine] * np.where(first.ground[fine], GROUND_WEIGHT, 1)
    return _refine(second, first.points[fine], weights, best, FINE_SCALES_M)


def _refine(scan: Scan, points: np.ndarray, weights: np.ndarray, pose: np.ndarray, scales_m: np.ndarray) -> np.ndarray:
    return align(scan, points, weights, pose, np.zeros(3), STIFFNESS, scales_m, SLACK_M)


def _draw(weights: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct indices, evenly spread in proportion to their weights."""
    running = np.cumsum(weights)
    if not len(running) or running[-1] == 0:
        return np.zeros(0, np.int64)
    return np.unique(np.searchsorted(running, (np.arange(count) + 0.5) * running[-1] / count))


def driven_pose(advance_m: float, turn: float) -> np.ndarray:
    """Where a car takes its sensor along an arc."""
    return make_pose((advance_m, turn * (AXLE_TO_SENSOR_M + advance_m / 2), 0), turn)


@kernel
def _vote(plan: np.ndarray, points: np.ndarray, advances_m: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """For each turn and advance, how many points land on something of their own height."""
    votes = np.zeros((len(turns), len(advances_m)))
    for i in range(len(points)):
        bit = layer_bit(points[i, 2])
        layers = bit | bit << 1 | bit >> 1
        for t in range(len(turns)):
            cos, sin = 1 - turns[t] ** 2 / 2, turns[t]
            for a in range(len(advances_m)):
                x, y = points[i, 0] - advances_m[a], points[i, 1] - sin * (AXLE_TO_SENSOR_M + advances_m[a] / 2)
                row, column = plan_cell(cos * x + sin * y - 0.1, cos * y - sin * x - 0.1)
                row, column = min(row, PLAN_SIDE - 2), min(column, PLAN_SIDE - 2)
                near = plan[row, column] | plan[row + 1, column] | plan[row, column + 1] | plan[row + 1, column + 1]
                votes[t, a] += (near & layers) != 0
    return votes


@kernel
def _could_be_traffic(points: np.ndarray, things: np.ndarray) -> np.ndarray:
    """For each thing, whether it has the size of a vehicle, or of its back or side."""
    count = max(things.max() + 1, 0) if len(things) else 0
    low, high = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    for i in range(len(points)):
        for axis in range(3 if things[i] >= 0 else 0):
            low[things[i], axis] = min(low[things[i], axis], points[i, axis])
            high[things[i], axis] = max(high[things[i], axis], points[i, axis])
    traffic = np.empty(count, np.bool_)
    for thing in range(count):
        length, width = high[thing, 0] - low[thing, 0], high[thing, 1] - low[thing, 1]
        aside = max(low[thing, 1], -high[thing, 1])
        traffic[thing] = max(length, width) > 0.9 and length < 20 and width < 6 and aside < 12 and high[thing, 2] < 2.6
    return traffic
