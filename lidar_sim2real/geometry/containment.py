"""Which points lie in which boxes."""

from collections.abc import Iterator

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes


def rows_inside(points: np.ndarray, boxes: Boxes) -> Iterator[np.ndarray]:
    """For each box, the rows of the points in it, faces included."""
    order = np.argsort(points[:, 0])
    xs = points[order, 0].astype(np.float64)
    for x, y, z, length, width, height, heading in boxes.values.tolist():
        first, last = np.searchsorted(xs, (x - (length + width) / 2, x + (length + width) / 2))
        dx, dy, dz = (points[order[first:last], :3] - (x, y, z)).T
        along, across = dx * np.cos(heading) + dy * np.sin(heading), dy * np.cos(heading) - dx * np.sin(heading)
        yield order[first:last][(abs(along) <= length / 2) & (abs(across) <= width / 2) & (abs(dz) <= height / 2)]
