"""The rigid motion of each thing in view, with the evidence that it moves at all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lidar_sim2real.flow.align import align, misfits, moved
from lidar_sim2real.flow.scan import PLAN_M, PLAN_SIDE, Scan, layer_bit, plan_cell
from lidar_sim2real.jit import kernel

MIN_POINTS, SAMPLE = 4, 200
MAX_EXTENT_M = 26.0
SEARCH_X, SEARCH_Y = 22, 12  # cells either way: at 10 Hz, 44 m/s along the road and 24 m/s across it
SLACK_M = 0.05
ROUGH_SCALES_M = np.array([0.35, 0.2, 0.12, 0.08])
FINE_SCALES_M = np.array([0.12, 0.08, 0.06, 0.06])
STIFFNESS = np.array([0.03, 0.03, 25.0, 1e4, 1e4, 6.0])
SPLIT_CELL_M = 0.1
FRAGMENT_GAP_M = 2.5
MOVING = 0.5  # the confidence above which geometry alone takes a thing to move
MAX_POSES = 256
EVIDENCE = ("static misfit", "moving misfit", "novelty", "points", "shift", "confidence")


@dataclass(frozen=True, eq=False)
class ObjectMotions:
    poses: np.ndarray  # (K, 4, 4) first frame to second, if the thing moves; the ego motion comes first
    evidence: np.ndarray  # (K, len(EVIDENCE)), each of order one
    owner: np.ndarray  # (M,) for each point of the first scan, its pose


class _Fit(NamedTuple):
    rows: np.ndarray
    pose: np.ndarray
    static: float  # mean misfit at rest
    moving: float  # and with the pose
    novelty: float  # how little the first scan had where the thing arrives
    shift_m: float

    @property
    def confidence(self) -> float:
        """From 0 to 1: the fit must improve by more than chance allows a thing of this size."""
        chance = 0.02 + 0.35 * self.moving + 0.6 / len(self.rows) ** 0.5 + 0.04 * self.shift_m
        gain = (self.static - self.moving) / chance
        gain *= min(1.0, 0.3 + 1.5 * self.novelty / max(self.static, 0.05)) if self.shift_m > 0.4 else 1.0
        return 0.0 if gain <= 0 or self.shift_m < 0.02 else gain**2 / (1 + gain**2)

    @property
    def evidence(self) -> tuple[float, ...]:
        return self.static, self.moving, self.novelty, np.log(len(self.rows)) / 6, self.shift_m**0.5, self.confidence


def estimate_object_motions(first: Scan, second: Scan, ego: np.ndarray) -> ObjectMotions:
    back, backwards, climb = np.linalg.inv(ego), first._replace(sweep=-first.sweep), _road_climb(first)

    def fit(rows: np.ndarray) -> _Fit:
        return _Fit(rows, *_fit(backwards, second, first.points[_sample(rows, SAMPLE)], ego, back, climb))

    ahead = np.flatnonzero((first.things >= 0) & (first.points[:, 0] > np.abs(first.points[:, 1]) - 4))
    fits = []
    for whole in map(fit, _grouped(ahead, first.things[ahead])):
        fits += _split(whole, first.points, fit)
    poses, evidence, owner = [ego], [(0.0,) * len(EVIDENCE)], np.zeros(len(first.points), np.int32)
    for thing in sorted(fits, key=lambda thing: -len(thing.rows)):
        if thing.confidence > 0.05 and len(poses) < MAX_POSES:
            owner[thing.rows] = len(poses)
            poses.append(thing.pose)
            evidence.append(thing.evidence)
    motions = ObjectMotions(np.array(poses), np.array(evidence, np.float32), owner)
    _adopt_fragments(first, second, [thing.rows for thing in fits], motions)
    return motions


def _grouped(rows: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(labels[order])) + 1) if len(rows) else []


def _split(whole: _Fit, points: np.ndarray, fit: Callable[[np.ndarray], _Fit]) -> list[_Fit]:
    """A car that brushes past another, or a hedge, is one group with it. If no motion suits it, try its parts."""
    if len(whole.rows) < 250 or whole.moving < 0.17:
        return [whole]
    cells = (points[whole.rows, :2] / SPLIT_CELL_M).astype(np.int32)
    x, y = (cells - cells.min(axis=0)).T
    plan = np.zeros((x.max() + 1, y.max() + 1), np.uint8)
    plan[x, y] = 1
    groups = _grouped(whole.rows, cv2.connectedComponents(plan)[1][x, y])
    parts = [fit(rows) for rows in sorted(groups, key=len)[-5:] if 50 < len(rows) < 0.95 * len(whole.rows)]
    kept = whole.pose if whole.confidence > MOVING else None
    # Only a part that clearly moves, and otherwise than the whole, is reason to part them.
    if not any(part.confidence > 0.75 and part.moving < 0.75 * whole.moving for part in parts):
        return [whole]
    if kept is not None and all(np.abs(part.pose - kept).max() < 0.15 for part in parts if len(part.rows) > 150):
        return [whole]
    fitted = {part.rows[0] for part in parts}
    return parts + [whole._replace(rows=rows, moving=whole.static) for rows in groups if rows[0] not in fitted]


def _road_climb(scan: Scan) -> float:
    """Rise per metre ahead. Traffic follows the road, not the sensor's own level."""
    x, y, z = scan.points[scan.ground, :3].T
    road = (np.abs(y) < 5) & (x > -12) & (x < 25)
    terms = np.stack([x[road], y[road], np.ones(road.sum())], axis=1)
    return float(np.linalg.solve(terms.T @ terms + np.diag([300, 30, 1e-3]), terms.T @ z[road])[0])


def _adopt_fragments(first: Scan, second: Scan, groups: list[np.ndarray], motions: ObjectMotions) -> None:
    """A roof, a seat or a side seen edge-on is often cut off from its vehicle, and too plain to match alone."""
    if not groups:
        return
    centres = np.add.reduceat(first.points[np.concatenate(groups), :3], np.cumsum([0, *map(len, groups[:-1])]))
    sizes = np.array([len(rows) for rows in groups])
    centres, taken = centres / sizes[:, None], np.zeros(len(groups), bool)
    for index in np.argsort(-sizes):
        mover = motions.owner[groups[index][0]]
        if taken[index] or motions.evidence[mover, -1] <= MOVING:
            continue
        taken[index] = True
        body = first.points[groups[index], :3]
        margin = np.array([FRAGMENT_GAP_M * (2 if len(body) > 100 else 1), 0.6, 1.0])
        beside = ((centres > body.min(axis=0) - margin) & (centres < body.max(axis=0) + margin)).all(axis=1)
        for other in np.flatnonzero(beside & ~taken & (sizes < sizes[index])):
            points = _sample(first.points[groups[other]], 40)
            along, static, own = (
                misfits(second, points, motions.poses[pose], SLACK_M)[0].mean()
                for pose in (mover, 0, motions.owner[groups[other][0]])
            )
            if along < static + 0.03 and along < own + 0.2:
                motions.owner[groups[other]], taken[other] = mover, True


@kernel
def _sample(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[:: (len(rows) + count - 1) // count].copy()


@kernel
def _fit(
    first: Scan, second: Scan, points: np.ndarray, ego: np.ndarray, back: np.ndarray, climb: float
) -> tuple[np.ndarray, float, float, float, float]:
    """The best pose, the misfit at rest and with that pose, how new the matched points are, and the shift."""
    static = misfits(second, points, ego, SLACK_M)[0]
    extent_m = max(np.ptp(points[:, 0]), np.ptp(points[:, 1]))
    if static.mean() < 0.06 or len(points) < MIN_POINTS or extent_m > MAX_EXTENT_M:
        return ego, static.mean(), static.mean(), 0.0, 0.0
    centre = np.array([points[:, 0].mean(), points[:, 1].mean(), points[:, 2].mean()])
    at_rest = np.array(moved(ego, centre))
    few = _sample(points, 50)
    shifts = _likely_shifts(second.plan, few, _sample(points[static > 0.5], 50) if (static > 0.5).any() else few, ego)
    best, best_cost = ego, np.inf
    for k in range(len(shifts)):
        shifts[k, 2] = climb * shifts[k, 0]
        start = ego.copy()
        start[:3, 3] += shifts[k]
        pose = align(second, few, np.ones(len(few)), start, at_rest + shifts[k], STIFFNESS, ROUGH_SCALES_M, SLACK_M)
        shift = np.array(moved(pose, centre)) - at_rest
        cost = misfits(second, points, pose, SLACK_M)[0].mean() + 0.01 * abs(shift[0]) + 0.03 * abs(shift[1])
        if cost < best_cost:
            best, best_cost = pose, cost
    if best_cost > static.mean():
        return ego, static.mean(), static.mean(), 0.0, 0.0
    pivot = np.array(moved(best, centre))
    best = align(second, points, np.ones(len(points)), best, pivot, STIFFNESS, FINE_SCALES_M, SLACK_M)
    moving, matches = misfits(second, points, best, SLACK_M)
    # Where a thing has really arrived, the first scan had nothing.
    arrived = second.points[matches[(matches >= 0) & (moving < 0.5)]]
    novelty = misfits(first, arrived, back, SLACK_M)[0].mean() if len(arrived) else 0.0
    shift = np.array(moved(best, centre)) - at_rest
    return best, static.mean(), moving.mean(), novelty, np.sqrt(shift[0] ** 2 + shift[1] ** 2)


@kernel
def _likely_shifts(plan: np.ndarray, points: np.ndarray, departed: np.ndarray, ego: np.ndarray) -> np.ndarray:
    """No shift, then those that land most points on something. Points that have left their place vote again."""
    votes = np.zeros((2 * SEARCH_X + 1, 2 * SEARCH_Y + 1), np.int32)
    for voters in (points, departed):
        for i in range(len(voters)):
            x, y, z = moved(ego, voters[i])
            row, column = plan_cell(x - SEARCH_X * PLAN_M, y - SEARCH_Y * PLAN_M)
            bit = layer_bit(z)
            for a in range(min(len(votes), PLAN_SIDE - row - 1)):
                for b in range(min(votes.shape[1], PLAN_SIDE - column)):
                    here = plan[row + a, column + b]
                    votes[a, b] += (here & bit != 0) + ((here | plan[row + a + 1, column + b]) & bit * 7 // 2 != 0)
    shifts = np.zeros((4, 3))
    enough = max(votes.max() // 2, 1)
    for k in range(1, len(shifts)):
        a, b = divmod(int(votes.argmax()), votes.shape[1])
        if votes[a, b] < enough:
            return shifts[:k]
        shifts[k, 0], shifts[k, 1] = (a - SEARCH_X) * PLAN_M, (b - SEARCH_Y) * PLAN_M
        votes[max(a - 2, 0) : a + 3, max(b - 2, 0) : b + 3] = 0
    return shifts
