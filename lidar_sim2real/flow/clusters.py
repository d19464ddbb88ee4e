"""The motion of clusters of points, whatever they are and whichever way they go."""

from dataclasses import replace

import cv2
import numpy as np

from lidar_sim2real.flow.align import align, misfits, moved
from lidar_sim2real.flow.matching import MIN_POINTS, MOVING, SLACK_M, Fit, Matching, confidence_of, sample
from lidar_sim2real.flow.scan import BEV_M, BEV_SIDE, bev_cell, layer_bit
from lidar_sim2real.jit import kernel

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
SPLIT_POINTS = 250  # a cluster is tried in parts from this size
SPLIT_MISFIT = 0.17  # and from this misfit
SPLIT_CELL_M = 0.1


def fit_clusters(matching: Matching, rows: np.ndarray) -> list[Fit]:
    """A fit for each cluster among these rows of the first scan's points, or for each of its parts."""
    wholes = (fit_freely(matching, cluster) for cluster in _grouped(rows, matching.first.clusters[rows]))
    return [part for whole in wholes for part in _split(matching, whole)]


def fit_freely(matching: Matching, rows: np.ndarray) -> Fit:
    """Of these rows of the first scan's points as one rigid body."""
    points = matching.first.points[sample(rows, FINE_POINTS)]
    pose, static, moving, novelty, shift_m = _best_motion(matching, points)
    # The fit must improve by more than chance allows a cluster of this size.
    chance = 0.02 + 0.35 * moving + 0.6 / len(rows) ** 0.5 + 0.04 * shift_m
    gain = (static - moving) / chance
    if shift_m > 0.4:
        gain *= min(1.0, 0.3 + 1.5 * novelty / max(static, 0.05))
    return Fit(rows, pose, static, moving, novelty, shift_m, confidence_of(gain, shift_m))


def _grouped(rows: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(labels[order])) + 1) if len(rows) else []


def _split(matching: Matching, whole: Fit) -> list[Fit]:
    """A car that brushes past another, or a hedge, is one cluster with it. If no motion suits it, try its parts."""
    if len(whole.rows) < SPLIT_POINTS or whole.moving_misfit < SPLIT_MISFIT:
        return [whole]
    cells = (matching.first.points[whole.rows, :2] / SPLIT_CELL_M).astype(np.int32)
    x, y = (cells - cells.min(axis=0)).T
    occupied = np.zeros((x.max() + 1, y.max() + 1), np.uint8)
    occupied[x, y] = 1
    pieces = _grouped(whole.rows, cv2.connectedComponents(occupied)[1][x, y])
    parts = [
        fit_freely(matching, rows) for rows in sorted(pieces, key=len)[-5:] if 50 < len(rows) < 0.95 * len(whole.rows)
    ]
    # Only a part that clearly moves, and otherwise than the whole, is reason to part them.
    if not any(part.confidence > 0.75 and part.moving_misfit < 0.75 * whole.moving_misfit for part in parts):
        return [whole]
    large_parts = [part for part in parts if len(part.rows) > 150]
    if whole.confidence > MOVING and all(np.abs(part.pose - whole.pose).max() < 0.15 for part in large_parts):
        return [whole]
    fitted = {part.rows[0] for part in parts}
    at_rest = Fit(whole.rows, matching.ego, whole.static_misfit, whole.static_misfit)
    return parts + [replace(at_rest, rows=rows) for rows in pieces if rows[0] not in fitted]


@kernel
def _best_motion(matching: Matching, points: np.ndarray) -> tuple[np.ndarray, float, float, float, float]:
    """The best pose, the misfit at rest and with that pose, how new the matched points are, and the shift."""
    first, second, ego, inverse_ego, gradient = matching
    static = misfits(second, points, ego, SLACK_M)[0]
    extent_m = max(np.ptp(points[:, 0]), np.ptp(points[:, 1]))
    if static.mean() < STATIC_MISFIT or len(points) < MIN_POINTS or extent_m > MAX_EXTENT_M:
        return ego, static.mean(), static.mean(), 0.0, 0.0
    centre = np.array([points[:, 0].mean(), points[:, 1].mean(), points[:, 2].mean()])
    at_rest = np.array(moved(ego, centre))
    few = sample(points, ROUGH_POINTS)
    departed = sample(points[static > 0.5], ROUGH_POINTS) if (static > 0.5).any() else few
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
    moving, matches, _ = misfits(second, points, best, SLACK_M)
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
