"""What the sensor can see around a proposal.

Where an object's points end, either the object ends or something nearer hides the rest. The points nearby can't tell
which, but the returns along the same bearings can.
"""

import math

import numpy as np

from lidar_sim2real.detection.roi_features import RoiGrid
from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.jit import inner_kernel, kernel

_BEARINGS = 720
_OWN_VEHICLE_M = 2.5  # nearer returns are passed over
_GROUND_M, _LOW_M, _HIGH_M = 0.3, 1.1, 2.0  # the top of each band of heights
_NEAREST_LOW, _NEAREST_HIGH, _FURTHEST_GROUND, _FURTHEST_LOW = range(4)
_RANGES = 4
_PLACES_ALONG, _PLACES_ACROSS = 10, 4
_SOFTNESS_M = 1.5
CHANNELS = _PLACES_ALONG * _PLACES_ACROSS * _RANGES


def planar_scan(points: np.ndarray, ground: HeightField) -> np.ndarray:
    """(bearings, 4) ranges of the nearest obstacles and of the furthest returns, seen from the origin."""
    squared_ranges = np.zeros((_BEARINGS, _RANGES))
    squared_ranges[:, [_NEAREST_LOW, _NEAREST_HIGH]] = 1e6
    x0, y0 = map(float, ground.origin)
    _scan(points, ground.heights, x0, y0, float(ground.cell_m), squared_ranges)
    return np.sqrt(squared_ranges)


def sight_features(scan: np.ndarray, boxes: np.ndarray, grid: RoiGrid) -> np.ndarray:
    """(N, CHANNELS): at places around each of (N, 7) boxes, from -1 to 1, how far each range reaches past the place."""
    features = np.empty((len(boxes), _PLACES_ALONG, _PLACES_ACROSS, _RANGES), np.float32)
    _compare(scan, np.ascontiguousarray(boxes, np.float64), grid, features)
    return features.reshape(len(boxes), CHANNELS)


@inner_kernel
def _bearing(x: float, y: float) -> int:
    """Sectors that are even along a diamond, which is far quicker than an arctangent."""
    share = y / (abs(x) + abs(y) + 1e-9)
    quarters = 1 + share if x >= 0 else 3 - share
    return int(quarters * (_BEARINGS / 4)) if 0 <= quarters < 4 else 0  # a diverged network's boxes may be NaN


@kernel
def _scan(points: np.ndarray, ground: np.ndarray, x0: float, y0: float, cell_m: float, scan: np.ndarray) -> None:
    for row in range(len(points)):
        x, y = float(points[row, 0]), float(points[row, 1])
        squared = x * x + y * y
        height = points[row, 2] - ground[int((x - x0) / cell_m + 0.5), int((y - y0) / cell_m + 0.5)]
        if squared < _OWN_VEHICLE_M**2 or height > _HIGH_M:
            continue
        line = _bearing(x, y)
        if height < _GROUND_M:
            scan[line, _FURTHEST_GROUND] = max(scan[line, _FURTHEST_GROUND], squared)
        elif height < _LOW_M:
            scan[line, _NEAREST_LOW] = min(scan[line, _NEAREST_LOW], squared)
            scan[line, _FURTHEST_LOW] = max(scan[line, _FURTHEST_LOW], squared)
        else:
            scan[line, _NEAREST_HIGH] = min(scan[line, _NEAREST_HIGH], squared)


@kernel
def _compare(scan: np.ndarray, boxes: np.ndarray, grid: RoiGrid, features: np.ndarray) -> None:
    for box in range(len(boxes)):
        cos, sin = math.cos(boxes[box, 6]), math.sin(boxes[box, 6])
        length = boxes[box, 3] * grid.length_scale + 2 * grid.margin_m
        width = boxes[box, 4] + 2 * grid.margin_m
        for i in range(_PLACES_ALONG):
            for j in range(_PLACES_ACROSS):
                along = ((i + 0.5) / _PLACES_ALONG - 0.5) * length
                across = grid.handedness * ((j + 0.5) / _PLACES_ACROSS - 0.5) * width
                x = boxes[box, 0] + along * cos - across * sin
                y = boxes[box, 1] + along * sin + across * cos
                line = _bearing(x, y)
                distance = math.sqrt(x * x + y * y)
                for column in range(_RANGES):
                    past = scan[line, column] - distance
                    features[box, i, j, column] = past / (abs(past) + _SOFTNESS_M)
