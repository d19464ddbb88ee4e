"""Which points lie in which boxes."""

from collections.abc import Iterator

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes


def rows_inside(points: np.ndarray, boxes: Boxes) -> Iterator[np.ndarray]:
    """For each box, the rows of the (N, 3 or more) points in it, faces included. Both are in the same frame."""
    order = np.argsort(points[:, 0])
    xs = points[order, 0].astype(np.float64)
    ys = points[order, 1].astype(np.float64)
    for x, y, z, length, width, height, heading in boxes.values.tolist():
        reach = (length + width) / 2
        first, last = np.searchsorted(xs, (x - reach, x + reach))
        near = order[first:last][abs(ys[first:last] - y) <= reach]
        dx, dy, dz = (points[near, :3] - (x, y, z)).T
        along = dx * np.cos(heading) + dy * np.sin(heading)
        across = dy * np.cos(heading) - dx * np.sin(heading)
        yield near[(abs(along) <= length / 2) & (abs(across) <= width / 2) & (abs(dz) <= height / 2)]


def count_inside(points: np.ndarray, boxes: Boxes) -> np.ndarray:
    """(M,) how many of the points each box holds."""
    return np.array([len(rows) for rows in rows_inside(points, boxes)], np.int64)
