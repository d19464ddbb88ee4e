"""A cloud's points by their square metre of ground, for kernels that look inside boxes."""

import numpy as np

from lidar_sim2real.jit import kernel

CELLS = 256  # of a metre each, along x and along y. The grid wraps round, so it covers any place
FURTHEST_M = 1e6
END = -1


def link_by_cell(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A linked list of each cell's points, which is far quicker to build than a sorted index.

    Gives each cell's first row as (CELLS, CELLS), and the (N,) row that follows each, or END.
    """
    first = np.full((CELLS, CELLS), END, np.int32)
    following = np.empty(len(points), np.int32)
    _link(points, first, following)
    return first, following


@kernel
def _link(points: np.ndarray, first: np.ndarray, following: np.ndarray) -> None:
    for row in range(len(points)):
        x, y = points[row, 0], points[row, 1]
        if abs(x) < FURTHEST_M and abs(y) < FURTHEST_M:
            u, v = int(np.floor(x)) % CELLS, int(np.floor(y)) % CELLS
            following[row] = first[u, v]
            first[u, v] = row
