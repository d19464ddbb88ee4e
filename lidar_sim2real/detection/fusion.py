"""Many guesses at each object, fused into one."""

import math

import numpy as np

from lidar_sim2real.detection.coding import Guesses
from lidar_sim2real.geometry.iou import pair_iou
from lidar_sim2real.jit import kernel

_AGREEING_IOU = 0.5


@kernel
def _fuse(
    boxes: np.ndarray, qualities: np.ndarray, overlap: float, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes come best first. Gives the leaders' rows, their voted boxes, and the leader that each box agrees with."""
    leaders, sums = np.empty(most, np.int64), np.zeros((most, 8))
    agrees, scratch, count = np.full(len(boxes), -1), np.empty((2, 16, 2)), 0
    near = np.empty((3, most), np.float32)
    for row in range(len(boxes)):
        box, best, nearest = boxes[row], overlap, -1
        x, y, radius = np.float32(box[0]), np.float32(box[1]), np.float32(math.hypot(box[3], box[4]) / 2)
        for place in range(count):
            if (near[0, place] - x) ** 2 + (near[1, place] - y) ** 2 < (near[2, place] + radius) ** 2:
                iou = pair_iou(boxes[leaders[place]], box, True, scratch)
                if iou > best:
                    best, nearest = iou, place
        if nearest < 0:
            if count == most:
                continue
            leaders[count], nearest, best = row, count, 1.0
            near[0, count], near[1, count], near[2, count] = x, y, radius
            count += 1
        if best >= _AGREEING_IOU:
            weight, agrees[row] = qualities[row] ** 2 + 1e-12, nearest
            turn = (box[6] - boxes[leaders[nearest], 6] + np.pi / 2) % np.pi - np.pi / 2
            for column in range(6):
                sums[nearest, column] += weight * box[column]
            sums[nearest, 6] += weight * (boxes[leaders[nearest], 6] + turn * (abs(turn) < 0.6))
            sums[nearest, 7] += weight
    return leaders[:count], sums[:count, :7] / sums[:count, 7:], agrees


def fuse(guesses: Guesses, overlap: float, most: int) -> tuple[Guesses, np.ndarray, np.ndarray]:
    """Suppress guesses whose footprints overlap a better one's, and let those that agree with it vote on its box.

    Also gives the row that each result came from, and for each guess the result that it agrees with, or -1.
    """
    order = np.argsort(-guesses.qualities, kind="stable")
    leaders, boxes, agrees = _fuse(guesses.boxes[order], guesses.qualities[order].astype(np.float64), overlap, most)
    rows = order[leaders]
    return Guesses(boxes, guesses.qualities[rows], guesses.classes[rows]), rows, agrees[np.argsort(order)]


def fuse_views(views: list[Guesses], overlap: float) -> Guesses:
    """Weighted box fusion: a view that misses an object lowers its quality."""
    pool = Guesses(*(np.concatenate(column) for column in zip(*(vars(view).values() for view in views), strict=True)))
    fused, _, agrees = fuse(pool, overlap, len(pool.boxes))
    voters = agrees >= 0
    votes = np.zeros(fused.classes.shape)
    np.add.at(votes, agrees[voters], pool.classes[voters] * pool.qualities[voters, None])
    total = votes.sum(axis=1)
    return Guesses(fused.boxes, np.minimum(total / len(views), fused.qualities), votes / (total[:, None] + 1e-12))
