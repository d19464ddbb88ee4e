"""The rigid motion of each cluster in view, with the evidence that it moves at all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lidar_sim2real.flow.align import align, misfits, moved
from lidar_sim2real.flow.scan import BEV_M, BEV_SIDE, Scan, bev_cell, layer_bit
from lidar_sim2real.jit import kernel

MIN_POINTS = 4
MAX_EXTENT_M = 26.0
STATIC_MISFIT = 0.06  # a cluster that fits better at rest isn't searched for
# Cells of the bird's-eye view, either way: at 10 Hz, 44 m/s along the road and 24 m/s across it.
SEARCH_X = 22
SEARCH_Y = 12
HYPOTHESES = 4
ROUGH_POINTS = 50
FINE_POINTS = 200
ROUGH_SCALES_M = np.array([0.35, 0.2, 0.12, 0.08])
FINE_SCALES_M = np.array([0.12, 0.08, 0.06, 0.06])
STIFFNESS = np.array([0.03, 0.03, 25.0, 1e4, 1e4, 6.0])
SLACK_M = 0.05
SPLIT_POINTS = 250  # a cluster is tried in parts from this size
SPLIT_MISFIT = 0.17  # and from this misfit
SPLIT_CELL_M = 0.1
FRAGMENT_GAP_M = 2.5
LEAST_CONFIDENCE = 0.05  # below it, a motion isn't even offered to the network
MOVING = 0.5  # the confidence above which geometry alone takes a cluster to move
MAX_POSES = 256
EVIDENCE = ("static misfit", "moving misfit", "novelty", "points", "shift", "confidence")
CONFIDENCE = EVIDENCE.index("confidence")


@dataclass(frozen=True, eq=False)
class ObjectMotions:
    poses: (
        np.ndarray
    )  # (K, 4, 4) the first scan's axes to the second's, if the object moves; the ego motion comes first
    evidence: np.ndarray  # (K, len(EVIDENCE)), each of order one
    owner: np.ndarray  # (M,) for each of the first `Scan`'s points, its pose


class _Fit(NamedTuple):
    rows: np.ndarray
    pose: np.ndarray
    static_misfit: float  # the mean, at rest
    moving_misfit: float  # and with the pose
    novelty: float  # how little the first scan had where the cluster arrives
    shift_m: float

    @property
    def confidence(self) -> float:
        """From 0 to 1: the fit must improve by more than chance allows a cluster of this size."""
        chance = 0.02 + 0.35 * self.moving_misfit + 0.6 / len(self.rows) ** 0.5 + 0.04 * self.shift_m
        gain = (self.static_misfit - self.moving_misfit) / chance
        if self.shift_m > 0.4:
            gain *= min(1.0, 0.3 + 1.5 * self.novelty / max(self.static_misfit, 0.05))
        return 0.0 if gain <= 0 or self.shift_m < 0.02 else gain**2 / (1 + gain**2)

    @property
    def evidence(self) -> tuple[float, ...]:
        size = np.log(len(self.rows)) / 6
        return self.static_misfit, self.moving_misfit, self.novelty, size, self.shift_m**0.5, self.confidence


def estimate_object_motions(first: Scan, second: Scan, ego: np.ndarray) -> ObjectMotions:
    """`ego` is the (4, 4) pose that takes static points from the first scan's axes to the second's."""
    inverse_ego = np.linalg.inv(ego)
    first_backwards = first._replace(sweep=-first.sweep)
    gradient = _road_gradient(first)

    def fit(rows: np.ndarray) -> _Fit:
        points = first.points[_sample(rows, FINE_POINTS)]
        return _Fit(rows, *_fit(first_backwards, second, points, ego, inverse_ego, gradient))

    ahead = np.flatnonzero((first.clusters >= 0) & (first.points[:, 0] > np.abs(first.points[:, 1]) - 4))
    fits = []
    for whole in map(fit, _grouped(ahead, first.clusters[ahead])):
        fits += _split(whole, first.points, fit)

    poses = [ego]
    evidence = [(0.0,) * len(EVIDENCE)]
    owner = np.zeros(len(first.points), np.int32)
    for fitted in sorted(fits, key=lambda fitted: -len(fitted.rows)):
        if fitted.confidence > LEAST_CONFIDENCE and len(poses) < MAX_POSES:
            owner[fitted.rows] = len(poses)
            poses.append(fitted.pose)
            evidence.append(fitted.evidence)
    motions = ObjectMotions(np.array(poses), np.array(evidence, np.float32), owner)
    _adopt_fragments(first, second, [fitted.rows for fitted in fits], motions)
    return motions


def _grouped(rows: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(labels[order])) + 1) if len(rows) else []


def _split(whole: _Fit, points: np.ndarray, fit: Callable[[np.ndarray], _Fit]) -> list[_Fit]:
    """A car that brushes past another, or a hedge, is one cluster with it. If no motion suits it, try its parts."""
    if len(whole.rows) < SPLIT_POINTS or whole.moving_misfit < SPLIT_MISFIT:
        return [whole]
    cells = (points[whole.rows, :2] / SPLIT_CELL_M).astype(np.int32)
    x, y = (cells - cells.min(axis=0)).T
    occupied = np.zeros((x.max() + 1, y.max() + 1), np.uint8)
    occupied[x, y] = 1
    pieces = _grouped(whole.rows, cv2.connectedComponents(occupied)[1][x, y])
    parts = [fit(rows) for rows in sorted(pieces, key=len)[-5:] if 50 < len(rows) < 0.95 * len(whole.rows)]
    # Only a part that clearly moves, and otherwise than the whole, is reason to part them.
    if not any(part.confidence > 0.75 and part.moving_misfit < 0.75 * whole.moving_misfit for part in parts):
        return [whole]
    large_parts = [part for part in parts if len(part.rows) > 150]
    if whole.confidence > MOVING and all(np.abs(part.pose - whole.pose).max() < 0.15 for part in large_parts):
        return [whole]
    fitted = {part.rows[0] for part in parts}
    at_rest = whole._replace(moving_misfit=whole.static_misfit)
    return parts + [at_rest._replace(rows=rows) for rows in pieces if rows[0] not in fitted]


def _road_gradient(scan: Scan) -> float:
    """Rise per metre ahead, by ridge regression. Traffic follows the road, not the sensor's own level."""
    x, y, z = scan.points[scan.ground, :3].T
    road = (np.abs(y) < 5) & (x > -12) & (x < 25)
    terms = np.stack([x[road], y[road], np.ones(road.sum())], axis=1)
    return float(np.linalg.solve(terms.T @ terms + np.diag([300, 30, 1e-3]), terms.T @ z[road])[0])


def _adopt_fragments(first: Scan, second: Scan, clusters: list[np.ndarray], motions: ObjectMotions) -> None:
    """A roof, a seat or a side seen edge-on is often cut off from its vehicle, and too plain to match alone."""
    if not clusters:
        return
    sizes = np.array([len(rows) for rows in clusters])
    centres = np.add.reduceat(first.points[np.concatenate(clusters), :3], np.cumsum(sizes) - sizes) / sizes[:, None]
    settled = np.zeros(len(clusters), bool)
    for index in np.argsort(-sizes):
        mover = motions.owner[clusters[index][0]]
        if settled[index] or motions.evidence[mover, CONFIDENCE] <= MOVING:
            continue
        settled[index] = True
        body = first.points[clusters[index], :3]
        margin = np.array([FRAGMENT_GAP_M * (2 if len(body) > 100 else 1), 0.6, 1.0])
        beside = ((centres > body.min(axis=0) - margin) & (centres < body.max(axis=0) + margin)).all(axis=1)
        for fragment in np.flatnonzero(beside & ~settled & (sizes < sizes[index])):
            rows = clusters[fragment]
            points = _sample(first.points[rows], 40)
            adopted_misfit, static_misfit, own_misfit = (
                misfits(second, points, motions.poses[pose], SLACK_M)[0].mean()
                for pose in (mover, 0, motions.owner[rows[0]])
            )
            if adopted_misfit < static_misfit + 0.03 and adopted_misfit < own_misfit + 0.2:
                motions.owner[rows] = mover
                settled[fragment] = True


@kernel
def _sample(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[:: (len(rows) + count - 1) // count].copy()


@kernel
def _fit(
    first: Scan, second: Scan, points: np.ndarray, ego: np.ndarray, inverse_ego: np.ndarray, gradient: float
) -> tuple[np.ndarray, float, float, float, float]:
    """The best pose, the misfit at rest and with that pose, how new the matched points are, and the shift."""
    static = misfits(second, points, ego, SLACK_M)[0]
    extent_m = max(np.ptp(points[:, 0]), np.ptp(points[:, 1]))
    if static.mean() < STATIC_MISFIT or len(points) < MIN_POINTS or extent_m > MAX_EXTENT_M:
        return ego, static.mean(), static.mean(), 0.0, 0.0
    centre = np.array([points[:, 0].mean(), points[:, 1].mean(), points[:, 2].mean()])
    at_rest = np.array(moved(ego, centre))
    few = _sample(points, ROUGH_POINTS)
    departed = _sample(points[static > 0.5], ROUGH_POINTS) if (static > 0.5).any() else few
    shifts = _likely_shifts(second.bev, few, departed, ego)
    best = ego
    best_cost = np.inf
    for k in range(len(shifts)):
        shifts[k, 2] = gradient * shifts[k, 0]
        start = ego.copy()
        start[:3, 3] += shifts[k]
        pose = align(second, few, np.ones(len(few)), start, at_rest + shifts[k], STIFFNESS, ROUGH_SCALES_M, SLACK_M)
        shift = np.array(moved(pose, centre)) - at_rest
        cost = misfits(second, points, pose, SLACK_M)[0].mean() + 0.01 * abs(shift[0]) + 0.03 * abs(shift[1])
        if cost < best_cost:
            best = pose
            best_cost = cost
    if best_cost > static.mean():
        return ego, static.mean(), static.mean(), 0.0, 0.0
    pivot = np.array(moved(best, centre))
    best = align(second, points, np.ones(len(points)), best, pivot, STIFFNESS, FINE_SCALES_M, SLACK_M)
    moving, matches = misfits(second, points, best, SLACK_M)
    # Where an object has really arrived, the first scan had nothing.
    arrived = second.points[matches[(matches >= 0) & (moving < 0.5)]]
    novelty = misfits(first, arrived, inverse_ego, SLACK_M)[0].mean() if len(arrived) else 0.0
    shift = np.array(moved(best, centre)) - at_rest
    return best, static.mean(), moving.mean(), novelty, np.sqrt(shift[0] ** 2 + shift[1] ** 2)


@kernel
def _likely_shifts(bev: np.ndarray, points: np.ndarray, departed: np.ndarray, ego: np.ndarray) -> np.ndarray:
    """No shift, then those that land most points on something. Points that have left their place vote again."""
    votes = np.zeros((2 * SEARCH_X + 1, 2 * SEARCH_Y + 1), np.int32)
    for voters in (points, departed):
        for i in range(len(voters)):
            x, y, z = moved(ego, voters[i])
            row, column = bev_cell(x - SEARCH_X * BEV_M, y - SEARCH_Y * BEV_M)
            layer = layer_bit(z)
            near_layers = layer * 7 // 2
            for a in range(min(len(votes), BEV_SIDE - row - 1)):
                for b in range(min(votes.shape[1], BEV_SIDE - column)):
                    here = bev[row + a, column + b]
                    votes[a, b] += (here & layer != 0) + ((here | bev[row + a + 1, column + b]) & near_layers != 0)
    shifts = np.zeros((HYPOTHESES, 3))
    enough = max(votes.max() // 2, 1)
    for k in range(1, len(shifts)):
        a, b = divmod(int(votes.argmax()), votes.shape[1])
        if votes[a, b] < enough:
            return shifts[:k]
        shifts[k, 0] = (a - SEARCH_X) * BEV_M
        shifts[k, 1] = (b - SEARCH_Y) * BEV_M
        votes[max(a - 2, 0) : a + 3, max(b - 2, 0) : b + 3] = 0
    return shifts
