"""How the static world moves in the sensor's frame between two scans, with no earlier speed to start from."""

import numpy as np
from scipy.ndimage import maximum_filter

from lidar_sim2real.flow.align import align, misfits
from lidar_sim2real.flow.scan import BEV_SIDE, Scan, bev_cell, layer_bit
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.jit import kernel

ADVANCES_M = np.arange(-10, 43) * 0.1  # between scans: at 10 Hz, 10 m/s in reverse to 42 m/s
TURNS = np.radians(np.arange(-20, 21) * 0.3)
AXLE_TO_SENSOR_M = 0.8
HYPOTHESES = 4
TRAFFIC_WEIGHT = 0.1
ASIDE_WEIGHT = 0.25
GROUND_WEIGHT = 4  # its voxels average more returns
ROUGH_POINTS = 500
ROUGH_GROUND_POINTS = 140
FINE_POINTS = 3500
FINE_GROUND_POINTS = 2000
ROUGH_SCALES_M = np.array([0.4, 0.25, 0.15, 0.1, 0.07])
FINE_SCALES_M = np.array([0.08, 0.06, 0.05, 0.04])
STIFFNESS = np.array([0.02, 0.02, 0.02, 1.0, 1.0, 1.0])
SLACK_M = 0.12


def estimate_ego_motion(first: Scan, second: Scan, in_vehicle: np.ndarray) -> np.ndarray:
    """The (4, 4) pose that takes static points from the first scan's axes to the second's.

    Traffic that keeps pace looks like a sensor at rest, so the best few hypotheses of a full search are each refined,
    and then judged mostly by clusters that are not shaped like vehicles, and are not `in_vehicle`, which is (M,).
    """
    clustered = np.flatnonzero(first.clusters >= 0)
    clusters = first.clusters[clustered]
    trust = np.ones(len(first.points))
    trust[clustered] = np.where(_could_be_traffic(first.points, first.clusters), TRAFFIC_WEIGHT, 1)[clusters]
    trust[in_vehicle] = TRAFFIC_WEIGHT
    # A post says more about the motion than an equal piece of a long wall does.
    salience = np.zeros(len(first.points))
    salience[clustered] = np.bincount(clusters)[clusters] ** -0.5
    near_ground = first.ground / (1 + np.maximum(*np.abs(first.points[:, :2].T)) / 10) ** 2

    voters = _subsample(salience * trust, ROUGH_POINTS)
    rough = first.points[np.r_[voters, _subsample(near_ground, ROUGH_GROUND_POINTS)]]
    starts = _search(second, first.points[voters[::2]])
    hypotheses = [_refine(second, rough, np.ones(len(rough)), start, ROUGH_SCALES_M) for start in starts]
    best = min(hypotheses, key=lambda pose: misfits(second, first.points[voters], pose, SLACK_M)[0].sum())

    # The car pitches within a sweep, and only what lies ahead is scanned as the camera exposes.
    focus = np.where(first.points[:, 0] > 0.7 * np.abs(first.points[:, 1]), 1, ASIDE_WEIGHT)
    fine_raised = _subsample(np.sqrt(salience) * trust * focus, FINE_POINTS)
    fine = np.r_[fine_raised, _subsample(near_ground * focus, FINE_GROUND_POINTS)]
    weights = focus[fine] * np.where(first.ground[fine], GROUND_WEIGHT, 1)
    return _refine(second, first.points[fine], weights, best, FINE_SCALES_M)


def driven_pose(advance_m: float, turn: float) -> np.ndarray:
    """The (4, 4) pose of a car's sensor after an arc, in its axes before it."""
    return make_pose((advance_m, turn * (AXLE_TO_SENSOR_M + advance_m / 2), 0), turn)


def _search(scan: Scan, points: np.ndarray) -> list[np.ndarray]:
    """The poses at the highest peaks of the votes."""
    votes = _vote(scan.bev, points, ADVANCES_M, TURNS)
    votes -= 1e-3 * (np.abs(ADVANCES_M) + 10 * np.abs(TURNS)[:, None])  # with nothing to go by, stand still
    peaks = np.argwhere(votes == maximum_filter(votes, (7, 5)))
    peaks = peaks[np.argsort(-votes[tuple(peaks.T)])[:HYPOTHESES]]
    return [np.linalg.inv(driven_pose(ADVANCES_M[advance], TURNS[turn])) for turn, advance in peaks]


def _refine(scan: Scan, points: np.ndarray, weights: np.ndarray, pose: np.ndarray, scales_m: np.ndarray) -> np.ndarray:
    return align(scan, points, weights, pose, np.zeros(3), STIFFNESS, scales_m, SLACK_M)


def _subsample(weights: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct indices, evenly spread in proportion to their weights."""
    running = np.cumsum(weights)
    if not len(running) or running[-1] == 0:
        return np.zeros(0, np.int64)
    return np.unique(np.searchsorted(running, (np.arange(count) + 0.5) * running[-1] / count))


@kernel
def _vote(bev: np.ndarray, points: np.ndarray, advances_m: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """For each turn and advance, how many points land on something of their own height."""
    votes = np.zeros((len(turns), len(advances_m)))
    for i in range(len(points)):
        bit = layer_bit(points[i, 2])
        layers = bit | bit << 1 | bit >> 1
        for turn in range(len(turns)):
            cos, sin = 1 - turns[turn] ** 2 / 2, turns[turn]
            for advance in range(len(advances_m)):
                x = points[i, 0] - advances_m[advance]
                y = points[i, 1] - sin * (AXLE_TO_SENSOR_M + advances_m[advance] / 2)
                row, column = bev_cell(cos * x + sin * y - 0.1, cos * y - sin * x - 0.1)  # the first of four around it
                row, column = min(row, BEV_SIDE - 2), min(column, BEV_SIDE - 2)
                near = bev[row, column] | bev[row + 1, column] | bev[row, column + 1] | bev[row + 1, column + 1]
                votes[turn, advance] += (near & layers) != 0
    return votes


@kernel
def _could_be_traffic(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """For each cluster, whether it has the size of a vehicle, or of its back or side."""
    count = max(clusters.max() + 1, 0) if len(clusters) else 0
    low, high = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    for i in range(len(points)):
        for axis in range(3 if clusters[i] >= 0 else 0):
            low[clusters[i], axis] = min(low[clusters[i], axis], points[i, axis])
            high[clusters[i], axis] = max(high[clusters[i], axis], points[i, axis])
    traffic = np.empty(count, np.bool_)
    for cluster in range(count):
        length = high[cluster, 0] - low[cluster, 0]
        width = high[cluster, 1] - low[cluster, 1]
        aside_m = max(low[cluster, 1], -high[cluster, 1])
        has_the_size = 0.9 < max(length, width) < 20 and min(length, width) < 6 and high[cluster, 2] < 2.6
        traffic[cluster] = has_the_size and aside_m < 12
    return traffic
