"""The features of `HeightBinEncoder`'s pillars."""

import math

import numpy as np

from lidar_sim2real.jit import inner_kernel, kernel

_BINS = 16
_BIN_M = 0.2
_DOUBLE_BINS_FROM_M = 2.4  # above cars and people, bins are twice as tall
_GROUND_PATCH = 4  # cells along the side of a patch in which the ground was seen, or not

# Where each group of features starts.
_OCCUPANCY = 0  # for each bin
_OFFSET_X = 16  # for each bin, the mean place of its points in the cell
_OFFSET_Y = 32
_COUNT = 48
_BOTTOM = 49
_TOP = 50
_BEARING = 51  # its cosine and sine
_RANGE = 53  # plain and as a logarithm
_GROUND_SEEN = 55  # in the 3 × 3 patches around the pillar
CHANNELS = 64  # the means of the points' extra channels follow


def height_bin_features(
    points: np.ndarray,
    heights: np.ndarray,
    origin: np.ndarray,
    cell_m: float,
    span_m: tuple[float, float],
    sensor_at_origin: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """(M, 2) cells in rising order and their (M, CHANNELS + E) features, from (N, 3 + E) points.

    Only points whose (N,) heights above the ground lie within `span_m` make pillars. Lower ones are the ground.
    """
    point_cells = [((points[:, axis] - origin[axis]) / cell_m).astype(np.int32) for axis in range(2)]
    rows, columns = (int(indices.max(initial=0)) + 1 for indices in point_cells)
    occupied = np.zeros((rows, columns), bool)
    ground_seen = np.zeros((rows // _GROUND_PATCH + 3, columns // _GROUND_PATCH + 3), bool)
    _mark(point_cells[0], point_cells[1], heights, span_m, occupied, ground_seen)

    keys = np.flatnonzero(occupied)
    cells = np.column_stack(np.divmod(keys.astype(np.int32), columns))
    pillar_at = np.empty((rows, columns), np.int32)
    pillar_at.ravel()[keys] = np.arange(len(keys))
    features = np.zeros((len(cells), CHANNELS + points.shape[1] - 3), np.float32)
    features[:, _BOTTOM] = span_m[1]
    _add_points(points, point_cells[0], point_cells[1], heights, origin, cell_m, span_m, pillar_at, features)
    _finish(cells, origin, cell_m, sensor_at_origin, ground_seen, features)
    return cells, features


@kernel
def _mark(
    rows: np.ndarray,
    columns: np.ndarray,
    heights: np.ndarray,
    span_m: tuple[float, float],
    occupied: np.ndarray,
    ground_seen: np.ndarray,
) -> None:
    """Mark the cells that make pillars and, in a coarser grid with a border, those where ground was seen."""
    for point in range(len(heights)):
        if heights[point] < span_m[0]:
            ground_seen[rows[point] // _GROUND_PATCH + 1, columns[point] // _GROUND_PATCH + 1] = True
        elif heights[point] < span_m[1]:
            occupied[rows[point], columns[point]] = True


@kernel
def _add_points(
    points: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    heights: np.ndarray,
    origin: np.ndarray,
    cell_m: float,
    span_m: tuple[float, float],
    pillar_at: np.ndarray,
    features: np.ndarray,
) -> None:
    lowest_m, highest_m = span_m
    for point in range(len(points)):
        height = heights[point]
        if not lowest_m <= height < highest_m:
            continue
        pillar = features[pillar_at[rows[point], columns[point]]]
        level = int((height - lowest_m - max(height - _DOUBLE_BINS_FROM_M, 0.0) / 2) / _BIN_M)
        level = min(max(level, 0), _BINS - 1)
        pillar[_OCCUPANCY + level] += 1
        pillar[_OFFSET_X + level] += (points[point, 0] - origin[0]) / cell_m - rows[point] - 0.5
        pillar[_OFFSET_Y + level] += (points[point, 1] - origin[1]) / cell_m - columns[point] - 0.5
        pillar[_COUNT] += 1
        pillar[_BOTTOM] = min(pillar[_BOTTOM], height)
        pillar[_TOP] = max(pillar[_TOP], height)
        for channel in range(points.shape[1] - 3):
            pillar[CHANNELS + channel] += points[point, 3 + channel]


@kernel
def _finish(
    cells: np.ndarray,
    origin: np.ndarray,
    cell_m: float,
    sensor_at_origin: bool,
    ground_seen: np.ndarray,
    features: np.ndarray,
) -> None:
    for row in range(len(cells)):
        pillar = features[row]
        i, j = cells[row, 0], cells[row, 1]
        _normalise(pillar)
        if sensor_at_origin:
            _add_viewpoint(pillar, origin[0] + (i + 0.5) * cell_m, origin[1] + (j + 0.5) * cell_m)
        for patch in range(9):
            seen = ground_seen[i // _GROUND_PATCH + patch // 3, j // _GROUND_PATCH + patch % 3]
            pillar[_GROUND_SEEN + patch] = seen * 0.5


@inner_kernel
def _normalise(pillar: np.ndarray) -> None:
    """Turn sums into means, and bring all values near 1."""
    for level in range(_BINS):
        count = pillar[_OCCUPANCY + level]
        if count:
            pillar[_OFFSET_X + level] *= 2 / count
            pillar[_OFFSET_Y + level] *= 2 / count
            pillar[_OCCUPANCY + level] = 1.3 - 0.5 / count
    for channel in range(CHANNELS, len(pillar)):
        pillar[channel] /= pillar[_COUNT]
    pillar[_COUNT] = math.log(pillar[_COUNT]) / 2
    pillar[_BOTTOM] = pillar[_BOTTOM] / 2 - 0.5
    pillar[_TOP] = pillar[_TOP] / 2 - 0.5


@inner_kernel
def _add_viewpoint(pillar: np.ndarray, x: float, y: float) -> None:
    distance = math.hypot(x, y) + 1e-3
    pillar[_BEARING] = x / distance
    pillar[_BEARING + 1] = y / distance
    pillar[_RANGE] = distance / 30 - 1
    pillar[_RANGE + 1] = math.log(distance / 20 + 0.05)
