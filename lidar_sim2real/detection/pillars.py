"""Pillars that describe what stands above the ground. Bare ground makes none, which spares most of the work."""

import math

import numpy as np

from lidar_sim2real.detection.cloud import TALLEST_M
from lidar_sim2real.jit import kernel

CHANNELS = 64
_BINS, _LOWEST_M, _COARSE_FROM_M = 16, 0.2, 2.4
_COUNT, _BOTTOM, _TOP, _BEARING, _RANGE, _FLOOR = 48, 49, 50, 51, 53, 55
_FLOOR_CELLS = 4


@kernel
def pillars(
    points: np.ndarray, heights: np.ndarray, origin: np.ndarray, cell_m: float, sensor_at_origin: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Cells in rising order, and their features.

    For each height bin: whether it is occupied, and where in the cell. Then the number of points, the lowest and
    the highest, the sensor's bearing and range, and where nearby the ground itself was seen.
    """
    spots = np.empty((len(points), 2), np.int32)
    rows = columns = 0
    for point in range(len(points)):
        i, j = int((points[point, 0] - origin[0]) / cell_m), int((points[point, 1] - origin[1]) / cell_m)
        spots[point, 0], spots[point, 1], rows, columns = i, j, max(rows, i + 1), max(columns, j + 1)
    index = np.zeros((rows, columns), np.int32)
    floor = np.zeros((rows // _FLOOR_CELLS + 3, columns // _FLOOR_CELLS + 3), np.float32)
    count = 0
    for point in range(len(points)):
        i, j = spots[point, 0], spots[point, 1]
        if heights[point] < _LOWEST_M:
            floor[i // _FLOOR_CELLS + 1, j // _FLOOR_CELLS + 1] = 1
        elif heights[point] < TALLEST_M:
            count += 1 - index[i, j]
            index[i, j] = 1
    cells, features, count = np.empty((count, 2), np.int32), np.zeros((count, CHANNELS), np.float32), 0
    for i in range(rows):
        for j in range(columns):
            if index[i, j]:
                cells[count, 0], cells[count, 1], features[count, _BOTTOM] = i, j, TALLEST_M
                count += 1
                index[i, j] = count
    for point in range(len(points)):
        height, i, j = heights[point], spots[point, 0], spots[point, 1]
        if _LOWEST_M <= height < TALLEST_M:
            row = index[i, j] - 1
            level = min(int((height - _LOWEST_M - max(height - _COARSE_FROM_M, 0) / 2) / 0.2), _BINS - 1)
            features[row, level] += 1
            features[row, _BINS + level] += (points[point, 0] - origin[0]) / cell_m - i - 0.5
            features[row, 2 * _BINS + level] += (points[point, 1] - origin[1]) / cell_m - j - 0.5
            features[row, _COUNT] += 1
            features[row, _BOTTOM], features[row, _TOP] = (
                min(features[row, _BOTTOM], height),
                max(features[row, _TOP], height),
            )
    for row in range(count):
        feature, i, j = features[row], cells[row, 0], cells[row, 1]
        for level in range(_BINS):
            if feature[level]:
                feature[_BINS + level] *= 2 / feature[level]
                feature[2 * _BINS + level] *= 2 / feature[level]
                feature[level] = 1.3 - 0.5 / feature[level]
        feature[_COUNT] = math.log(feature[_COUNT]) / 2
        feature[_BOTTOM], feature[_TOP] = feature[_BOTTOM] / 2 - 0.5, feature[_TOP] / 2 - 0.5
        if sensor_at_origin:
            x, y = origin[0] + (i + 0.5) * cell_m, origin[1] + (j + 0.5) * cell_m
            distance = math.hypot(x, y) + 1e-3
            feature[_BEARING], feature[_BEARING + 1] = x / distance, y / distance
            feature[_RANGE], feature[_RANGE + 1] = distance / 30 - 1, math.log(distance / 20 + 0.05)
        for near in range(9):
            feature[_FLOOR + near] = floor[i // _FLOOR_CELLS + near // 3, j // _FLOOR_CELLS + near % 3] * 0.5
    return cells, features
