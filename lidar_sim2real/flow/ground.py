"""The local height of the ground."""

import numpy as np

from lidar_sim2real.jit import kernel

SIDE = 180  # cells of one metre
SLOPE = 0.12


@kernel
def height_above_ground(points: np.ndarray) -> np.ndarray:
    """The ground is the highest surface under the points that is nowhere steeper than a road."""
    cells = np.empty((len(points), 2), np.int16)
    floor = np.full((SIDE, SIDE), 1e3, np.float32)
    for i in range(len(points)):
        x, y = int(min(max(points[i, 0] + SIDE / 2, 2), SIDE - 3)), int(min(max(points[i, 1] + SIDE / 2, 2), SIDE - 3))
        cells[i, 0], cells[i, 1] = x, y
        floor[x, y] = min(floor[x, y], points[i, 2])
    # Reflections in glass and puddles lie under the road: a cell is no lower than a few of its neighbours.
    ground = floor.copy()
    for x in range(2, SIDE - 2):
        for y in range(2, SIDE - 2):
            if floor[x, y] < 1e3:
                known = as_low = 0
                for near_x in range(x - 2, x + 3):
                    for near_y in range(y - 2, y + 3):
                        known += floor[near_x, near_y] < 1e3
                        as_low += floor[near_x, near_y] < floor[x, y] + 0.25
                if 3 * as_low < known and as_low < 5:
                    ground[x, y] = 1e3
    for step in (1, -1):
        for x in np.arange(1, SIDE - 1)[::step]:
            for y in np.arange(1, SIDE - 1)[::step]:
                straight = min(ground[x - step, y], ground[x, y - step]) + SLOPE
                diagonal = min(ground[x - step, y - 1], ground[x - step, y + 1]) + 1.41 * SLOPE
                ground[x, y] = min(ground[x, y], straight, diagonal)
    heights = np.empty(len(points), np.float32)
    for i in range(len(points)):
        heights[i] = points[i, 2] - ground[cells[i, 0], cells[i, 1]]
    return heights
