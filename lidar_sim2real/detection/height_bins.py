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


@kernel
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
    lowest_m, highest_m = span_m
    point_cells, pillar_at, ground_seen = _occupancy(points, heights, origin, cell_m, span_m)
    cells = _numbered(pillar_at)
    extra_channels = points.shape[1] - 3
    features = np.zeros((len(cells), CHANNELS + extra_channels), np.float32)
    features[:, _BOTTOM] = highest_m
    for point in range(len(points)):
        height = heights[point]
        if not lowest_m <= height < highest_m:
            continue
        i, j = point_cells[point, 0], point_cells[point, 1]
        row = pillar_at[i, j] - 1
        level = int((height - lowest_m - max(height - _DOUBLE_BINS_FROM_M, 0) / 2) / _BIN_M)
        level = min(max(level, 0), _BINS - 1)
        features[row, _OCCUPANCY + level] += 1
        features[row, _OFFSET_X + level] += (points[point, 0] - origin[0]) / cell_m - i - 0.5
        features[row, _OFFSET_Y + level] += (points[point, 1] - origin[1]) / cell_m - j - 0.5
        features[row, _COUNT] += 1
        features[row, _BOTTOM] = min(features[row, _BOTTOM], height)
        features[row, _TOP] = max(features[row, _TOP], height)
        for channel in range(extra_channels):
            features[row, CHANNELS + channel] += points[point, 3 + channel]
    for row in range(len(cells)):
        pillar = features[row]
        i, j = cells[row, 0], cells[row, 1]
        _normalise(pillar)
        if sensor_at_origin:
            _add_viewpoint(pillar, origin[0] + (i + 0.5) * cell_m, origin[1] + (j + 0.5) * cell_m)
        for patch in range(9):
            seen = ground_seen[i // _GROUND_PATCH + patch // 3, j // _GROUND_PATCH + patch % 3]
            pillar[_GROUND_SEEN + patch] = seen * 0.5
    return cells, features


@inner_kernel
def _occupancy(
    points: np.ndarray, heights: np.ndarray, origin: np.ndarray, cell_m: float, span_m: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's cell, a grid that is 1 at pillars, and a padded coarser one that is 1 where ground was seen."""
    point_cells = np.empty((len(points), 2), np.int32)
    rows = columns = 0
    for point in range(len(points)):
        point_cells[point, 0] = int((points[point, 0] - origin[0]) / cell_m)
        point_cells[point, 1] = int((points[point, 1] - origin[1]) / cell_m)
        rows = max(rows, point_cells[point, 0] + 1)
        columns = max(columns, point_cells[point, 1] + 1)
    occupied = np.zeros((rows, columns), np.int32)
    ground_seen = np.zeros((rows // _GROUND_PATCH + 3, columns // _GROUND_PATCH + 3), np.float32)
    for point in range(len(points)):
        i, j = point_cells[point, 0], point_cells[point, 1]
        if heights[point] < span_m[0]:
            ground_seen[i // _GROUND_PATCH + 1, j // _GROUND_PATCH + 1] = 1
        elif heights[point] < span_m[1]:
            occupied[i, j] = 1
    return point_cells, occupied, ground_seen


@inner_kernel
def _numbered(occupied: np.ndarray) -> np.ndarray:
    """Number the occupied cells from 1, in place, and list them."""
    cells = np.empty((occupied.sum(), 2), np.int32)
    count = 0
    for i in range(occupied.shape[0]):
        for j in range(occupied.shape[1]):
            if occupied[i, j]:
                cells[count, 0], cells[count, 1] = i, j
                count += 1
                occupied[i, j] = count
    return cells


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
