"""The motion of vehicles and riders whose boxes are known.

A box says which points belong together, and that they can only drive along its heading. Both scans are matched with
each other: a van that enters the view leaves no place empty, and only shows its motion where it arrives.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lidar_sim2real.flow.align import HIDDEN_MISFIT, misfits
from lidar_sim2real.flow.clusters import fit_freely
from lidar_sim2real.flow.driving import claim, driven, inside, refine, search
from lidar_sim2real.flow.matching import MIN_POINTS, MOVING, SLACK_M, Fit, Matching, confidence_of, sample
from lidar_sim2real.flow.scan import OUT_OF_VIEW, Scan
from lidar_sim2real.geometry.boxes import Boxes

MIN_SCORE = 0.3
TYRE_M = 0.04  # from this height, what counts as ground is a vehicle's own if it lies in its box
TYRE_MARGIN = 0.4  # as a share of the usual margin around a box
ADVANCES_M = np.arange(-22, 23) * 0.2  # along the heading, either way: at 10 Hz, 44 m/s
DRIFT_M = 0.2  # to either side of the heading
HYPOTHESES = 3
EXAMINED_POINTS = 800
SEARCH_POINTS = 24
ROUGH_POINTS = 60
FINE_POINTS = 160  # that changed, and as many that didn't
CHANGED = 0.5  # the misfit at rest from which a point has left its place, or is new there
LEAST_CHANGE = 0.01  # a vehicle with a smaller share of such points isn't searched for
ROUGH_SCALES_M = np.array([0.25, 0.15, 0.1])
FINE_SCALES_M = np.array([0.1, 0.07, 0.05, 0.05])
COST_PER_M = 0.01  # of two motions that fit alike, the shorter is taken
# What a wrong motion can gain by chance: a share of all its gains and losses, and a little for each point.
CHANCE_OF_CHANGES = 0.25
CHANCE_PER_POINT = 0.003
POOR_MISFIT = 0.25
CLEARLY_BETTER = 0.65  # as a ratio of misfits
LEFT_BEHIND_MISFIT = 0.6  # of a point of the second scan that is still where the vehicle is said to have left
# The most that a point counts against a motion, by its visibility afterwards: in sight, hidden, out of view.
GREATEST_LOSS = np.array([1, 0.2, 0.03])


class Vehicles(NamedTuple):
    boxes: np.ndarray  # (V, 7)
    owners: np.ndarray  # (M,) for each of the scan's `points`, its box or -1
    tyre_owners: np.ndarray  # (N,) the same for those of its `source` that are too low to tell from the ground

    @classmethod
    def among(cls, detections: Boxes, scan: Scan) -> Self:
        drives = np.isin(detections.categories, ("vehicle", "cyclist"))
        boxes = detections.values[drives & (detections.scores >= MIN_SCORE)]
        owners = np.full(len(scan.points), -1)
        owners[~scan.ground] = claim(scan.points[~scan.ground], boxes, 1.0)
        low = np.append(scan.ground, False)[scan.voxel] & (scan.height_m > TYRE_M)
        tyre_owners = np.full(len(scan.source), -1)
        tyre_owners[low] = claim(scan.source[low], boxes, TYRE_MARGIN)
        return cls(boxes, owners, tyre_owners)


def fit_vehicles(matching: Matching, vehicles: Vehicles) -> list[Fit]:
    """A fit for each of the first scan's vehicles that has enough points."""
    raised = matching.second.points[~matching.second.ground]
    members = ((box, np.flatnonzero(vehicles.owners == index)) for index, box in enumerate(vehicles.boxes))
    fits = (_fit(matching, raised, box, rows) for box, rows in members if len(rows) >= MIN_POINTS)
    return [_or_free(matching, fit) for fit in fits]


def _or_free(matching: Matching, fit: Fit) -> Fit:
    """A box may point the wrong way. If nothing along its heading fits, any direction is tried."""
    if min(fit.static_misfit, fit.moving_misfit) < POOR_MISFIT:
        return fit
    free = fit_freely(matching, fit.rows)
    return free if free.confidence > MOVING and free.moving_misfit < CLEARLY_BETTER * fit.moving_misfit else fit


class _Witnesses(NamedTuple):
    """A sample of one scan's points. Those that changed come first, and are favoured, since only they show motion."""

    points: np.ndarray
    at_rest: np.ndarray  # their misfits if nothing moves
    weights: np.ndarray  # how many points each stands for
    changed: int

    @classmethod
    def among(cls, points: np.ndarray, other: Scan, ego: np.ndarray) -> Self:
        examined = sample(points, EXAMINED_POINTS)
        at_rest = misfits(other, examined, ego, SLACK_M)[0]
        groups = np.flatnonzero(at_rest > CHANGED), np.flatnonzero(at_rest <= CHANGED)
        kept = [sample(group, FINE_POINTS) for group in groups]
        shares = [len(group) / max(len(rows), 1) for group, rows in zip(groups, kept, strict=True)]
        weights = np.repeat(shares, [len(rows) for rows in kept]) * len(points) / max(len(examined), 1)
        rows = np.concatenate(kept)
        return cls(examined[rows], at_rest[rows], weights, len(kept[0]))

    def few(self, count: int) -> np.ndarray:
        return np.vstack([sample(part, count // 2) for part in np.split(self.points, [self.changed])])


@dataclass(frozen=True, eq=False)
class _Trial:
    """Weighs motions of one vehicle against its standing still."""

    matching: Matching
    box: np.ndarray
    own: _Witnesses  # of the first scan, in the box
    others: _Witnesses  # of the second, wherever the box can get to

    def gains(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much better than at rest each point that the pose concerns fits, and its weight."""
        first, second, _, inverse_ego, _ = self.matching
        own, others = self.own, self.others
        carried = self.carried(pose)
        left_behind = inside(others.points, inverse_ego, self.box) & ~carried
        gains = (
            _gains(second, own.points, own.at_rest, pose),
            _gains(first, others.points[carried], others.at_rest[carried], np.linalg.inv(pose)),
            np.minimum(others.at_rest[left_behind] - LEFT_BEHIND_MISFIT, 0),
        )
        weights = own.weights, others.weights[carried], others.weights[left_behind]
        return np.concatenate(gains), np.concatenate(weights)

    def carried(self, pose: np.ndarray) -> np.ndarray:
        """Which of the `others` are in the box after the pose."""
        return inside(self.others.points, np.linalg.inv(pose), self.box)

    def shift_m(self, pose: np.ndarray) -> float:
        return float(np.linalg.norm((pose - self.matching.ego)[:2] @ np.append(self.box[:3], 1)))

    def merit(self, pose: np.ndarray) -> float:
        total = np.dot(*self.gains(pose))
        return total - abs(total) * COST_PER_M * self.shift_m(pose)

    def confidence(self, pose: np.ndarray) -> float:
        """A paired test, so that a long side which fits either way doesn't drown the few points that tell."""
        gains, weights = self.gains(pose)
        noise = np.sqrt(weights @ gains**2)
        chance = 1 + noise + CHANCE_OF_CHANGES * weights @ np.abs(gains) + CHANCE_PER_POINT * self.own.weights.sum()
        return confidence_of(weights @ gains / chance, self.shift_m(pose))

    def best_pose(self) -> np.ndarray:
        matching, box, own, others = self.matching, self.box, self.own, self.others
        arrived = sample(others.points[: others.changed], SEARCH_POINTS)
        costs = search(matching, box, own.few(SEARCH_POINTS), arrived, ADVANCES_M)
        starts = (driven(matching, box, advance_m) for advance_m in _lowest_dips(costs))
        few = own.few(ROUGH_POINTS), others.few(ROUGH_POINTS)
        best = max((refine(matching, box, *few, start, ROUGH_SCALES_M) for start in starts), key=self.merit)
        return refine(matching, box, own.points, others.points, best, FINE_SCALES_M)


def _fit(matching: Matching, raised: np.ndarray, box: np.ndarray, rows: np.ndarray) -> Fit:
    """`raised` are the second scan's points off the ground."""
    first, second, ego, inverse_ego, _ = matching
    reach = box + 2 * np.array([0, 0, 0, ADVANCES_M[-1], DRIFT_M, 0, 0])
    own = _Witnesses.among(first.points[rows], second, ego)
    others = _Witnesses.among(raised[inside(raised, inverse_ego, reach)], first, inverse_ego)
    static = own.weights @ own.at_rest / len(rows)
    if own.weights[: own.changed].sum() + others.weights[: others.changed].sum() < LEAST_CHANGE * len(rows):
        return Fit(rows, ego, static, static)
    trial = _Trial(matching, box, own, others)
    pose = trial.best_pose()
    moving = own.weights @ misfits(second, own.points, pose, SLACK_M)[0] / len(rows)
    carried_weights = others.weights * trial.carried(pose)
    novelty = carried_weights @ others.at_rest / max(carried_weights.sum(), 1)
    return Fit(rows, pose, static, moving, novelty, trial.shift_m(pose), trial.confidence(pose))


def _gains(scan: Scan, points: np.ndarray, at_rest: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """A point that leaves the view speaks for the pose only if its old place is seen to be empty."""
    moving, _, visibility = misfits(scan, points, pose, SLACK_M)
    greatest_gain = np.where(visibility == OUT_OF_VIEW, np.maximum(at_rest - HIDDEN_MISFIT, 0), 1)
    return np.clip(at_rest - moving, -GREATEST_LOSS[visibility.astype(int)], greatest_gain)


def _lowest_dips(costs: np.ndarray) -> np.ndarray:
    """The advances at the deepest local minima."""
    costs = costs + COST_PER_M * np.abs(ADVANCES_M)
    padded = np.pad(costs, 1, constant_values=np.inf)
    dips = np.flatnonzero((costs <= padded[:-2]) & (costs <= padded[2:]))
    return ADVANCES_M[dips[np.argsort(costs[dips])[:HYPOTHESES]]]
