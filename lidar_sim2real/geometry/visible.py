"""The part of each box that a frame's points show."""

import numpy as np

from lidar_sim2real.geometry.cells import CELLS, END, FURTHEST_M, link_by_cell
from lidar_sim2real.jit import kernel

_SLACK_M = 0.15  # points this far outside a box are still taken for its object's


def visible_spans(points: np.ndarray, boxes: np.ndarray, clearance_m: float = 0) -> np.ndarray:
    """(N, 3, 3) the lowest, mean and highest coordinates of the points in each of the (N, 7) boxes, in its own axes.

    They are NaN for a box without points. Points under `clearance_m` above a box's bottom are taken for ground.
    """
    spans = np.zeros((len(boxes), 3, 3))
    spans[:, 0] = np.inf
    spans[:, 2] = -np.inf
    points = np.ascontiguousarray(points, np.float32)
    first, following = link_by_cell(points)
    _extend_spans(points, first, following, np.ascontiguousarray(boxes, np.float64), float(clearance_m), spans)
    spans[np.isinf(spans[:, 0, 0])] = np.nan
    return spans


@kernel
def _extend_spans(
    points: np.ndarray, first: np.ndarray, following: np.ndarray, boxes: np.ndarray, clearance: float, spans: np.ndarray
) -> None:
    for box in range(len(boxes)):
        x, y, z = boxes[box, 0], boxes[box, 1], boxes[box, 2]
        half_length, half_width = boxes[box, 3] / 2 + _SLACK_M, boxes[box, 4] / 2 + _SLACK_M
        bottom, top = clearance - boxes[box, 5] / 2, boxes[box, 5] / 2 + _SLACK_M
        cos, sin = np.cos(boxes[box, 6]), np.sin(boxes[box, 6])
        reach_x = min(abs(cos) * half_length + abs(sin) * half_width, CELLS / 2)
        reach_y = min(abs(sin) * half_length + abs(cos) * half_width, CELLS / 2)
        if not abs(x) + abs(y) + half_length + half_width + abs(cos) < FURTHEST_M:  # NaN fails this too
            continue
        count = 0
        for u in range(int(np.floor(x - reach_x)), int(np.floor(x + reach_x)) + 1):
            for v in range(int(np.floor(y - reach_y)), int(np.floor(y + reach_y)) + 1):
                row = first[u % CELLS, v % CELLS]
                while row != END:
                    dx, dy = points[row, 0] - x, points[row, 1] - y
                    local = (dx * cos + dy * sin, dy * cos - dx * sin, points[row, 2] - z)
                    if abs(local[0]) <= half_length and abs(local[1]) <= half_width and bottom <= local[2] <= top:
                        count += 1
                        for axis in range(3):
                            spans[box, 0, axis] = min(spans[box, 0, axis], local[axis])
                            spans[box, 1, axis] += (local[axis] - spans[box, 1, axis]) / count
                            spans[box, 2, axis] = max(spans[box, 2, axis], local[axis])
                    row = following[row]
