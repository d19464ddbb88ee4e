"""The second stage: a close look at the points around each proposed box, in that box's own axes."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lidar_sim2real.detection.blocks import Layer, Residual
from lidar_sim2real.detection.cloud import Cloud, as_sparse
from lidar_sim2real.detection.coding import Head
from lidar_sim2real.jit import kernel
from lidar_sim2real.sparse.layers import StridedConv, SubmanifoldConv

_SIDE, _BINS, _CHANNELS, _HIDDEN, _FACTS = 24, 16, 32, 256, 8
_BANDS, _ALONG, _ACROSS, _HELD, _TOP, _BOTTOM, _PLACE = 4, 16, 20, 24, 28, 29, 30
_MARGIN_M, _BELOW_M, _ABOVE_M, _BUCKET_M = 0.9, 0.45, 0.8, 1.0


@kernel
def _bucketed(points: np.ndarray, origin: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The points sorted by square metre, and where each square's run starts."""
    keys, starts = np.empty(len(points), np.int32), np.zeros(rows * columns + 2, np.int32)
    for point in range(len(points)):
        keys[point] = int((points[point, 0] - origin[0]) / _BUCKET_M) * columns + int(
            (points[point, 1] - origin[1]) / _BUCKET_M
        )
        starts[keys[point] + 2] += 1
    starts, ordered = np.cumsum(starts), np.empty_like(points)
    for point in range(len(points)):
        place = starts[keys[point] + 1]
        starts[keys[point] + 1] += 1
        ordered[place, 0], ordered[place, 1], ordered[place, 2] = points[point, 0], points[point, 1], points[point, 2]
    return ordered, starts


@kernel
def _summarise(grid: np.ndarray, i: int, j: int, features: np.ndarray, row: int) -> None:
    """Turn a cell's sums into features, and clear it for the next box."""
    for level in range(_BINS):
        features[row, level] = 1.5 * grid[i, j, level] / (grid[i, j, level] + 0.7)
    for band in range(_BANDS):
        held = grid[i, j, _HELD + band]
        features[row, _ALONG + band] = 2 * grid[i, j, _ALONG + band] / max(held, 1)
        features[row, _ACROSS + band] = 2 * grid[i, j, _ACROSS + band] / max(held, 1)
        features[row, _HELD + band] = math.log(1 + held) / 3 if held else 0
    features[row, _TOP], features[row, _BOTTOM] = grid[i, j, _TOP], grid[i, j, _BOTTOM]
    features[row, _PLACE], features[row, _PLACE + 1] = (i + 0.5) * 2 / _SIDE - 1, (j + 0.5) * 2 / _SIDE - 1
    for channel in range(_CHANNELS):
        grid[i, j, channel] = 0


@kernel
def _close_ups(
    cloud: np.ndarray, origin: np.ndarray, squares: tuple[int, ...], boxes: np.ndarray, first_box: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each box's surroundings on a small grid that stretches with it: the occupied cells, and their features."""
    rows, columns = squares
    points, starts = _bucketed(cloud, origin, rows, columns)
    cells, features = (
        np.empty((len(boxes) * _SIDE**2, 3), np.int32),
        np.empty((len(boxes) * _SIDE**2, _CHANNELS), np.float32),
    )
    grid, count = np.zeros((_SIDE, _SIDE, _CHANNELS), np.float32), 0
    for index in range(len(boxes)):
        x, y, z, length, width, height, heading = boxes[index]
        cos, sin = math.cos(heading), math.sin(heading)
        long, wide = length * 1.15 + 2 * _MARGIN_M, width + 2 * _MARGIN_M
        bottom, tall = z - height / 2 - _BELOW_M, height + _BELOW_M + _ABOVE_M
        reach_x, reach_y = (abs(cos) * long + abs(sin) * wide) / 2, (abs(sin) * long + abs(cos) * wide) / 2
        first = min(max(int((y - reach_y - origin[1]) / _BUCKET_M), 0), columns)
        last = min(max(int((y + reach_y - origin[1]) / _BUCKET_M) + 1, 0), columns)
        for row in range(
            max(int((x - reach_x - origin[0]) / _BUCKET_M), 0),
            min(int((x + reach_x - origin[0]) / _BUCKET_M) + 1, rows),
        ):
            for point in range(starts[row * columns + first], starts[row * columns + last]):
                dx, dy, w = points[point, 0] - x, points[point, 1] - y, (points[point, 2] - bottom) / tall
                u, v = ((dx * cos + dy * sin) / long + 0.5) * _SIDE, ((dy * cos - dx * sin) / wide + 0.5) * _SIDE
                if 0 <= u < _SIDE and 0 <= v < _SIDE and 0 <= w < 1:
                    i, j, level, band = int(u), int(v), w * (_BINS - 1), int(w * _BANDS)
                    grid[i, j, int(level)] += 1 - level % 1
                    grid[i, j, int(level) + 1] += level % 1
                    grid[i, j, _ALONG + band] += u - i - 0.5
                    grid[i, j, _ACROSS + band] += v - j - 0.5
                    grid[i, j, _HELD + band] += 1
                    grid[i, j, _TOP], grid[i, j, _BOTTOM] = (
                        max(grid[i, j, _TOP], w + 1e-6),
                        max(grid[i, j, _BOTTOM], 1 - w),
                    )
        for i in range(_SIDE):
            for j in range(_SIDE):
                if grid[i, j, _TOP] > 0:
                    cells[count, 0], cells[count, 1], cells[count, 2] = first_box + index, i, j
                    _summarise(grid, i, j, features, count)
                    count += 1
    return cells[:count], features[:count]


class Refiner(nn.Module):
    def __init__(
        self, widths: tuple[int, int, int, int], context_width: int, class_count: int, sensor_at_origin: bool
    ) -> None:
        super().__init__()
        self.sensor_at_origin = sensor_at_origin
        self.encoder = nn.Sequential(
            Layer(SubmanifoldConv(_CHANNELS, widths[0])),
            Residual(widths[0], 1),
            Layer(StridedConv(widths[0], widths[1])),
            Residual(widths[1]),
            Layer(StridedConv(widths[1], widths[2])),
            Residual(widths[2], 1),
            Layer(StridedConv(widths[2], widths[3])),
        )
        self.mix = nn.Linear(widths[3] * (_SIDE // 8) ** 2, _HIDDEN)
        self.context = nn.Linear(context_width + _FACTS, _HIDDEN, bias=False)
        self.hidden = nn.Sequential(nn.LayerNorm(_HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU())
        self.head = Head(_HIDDEN, class_count, prior_logit=-1)

    def _facts(self, boxes: np.ndarray, clouds: Sequence[Cloud], per_cloud: Sequence[np.ndarray]) -> np.ndarray:
        """What the stretched grid hides: the size, the height above the ground, and where the sensor is."""
        ground = np.concatenate([cloud.ground.at(part) for cloud, part in zip(clouds, per_cloud, strict=True)])
        distance, bearing = np.hypot(*boxes.T[:2]), np.arctan2(boxes[:, 1], boxes[:, 0]) - boxes[:, 6]
        view = np.stack([np.cos(bearing), np.sin(bearing), distance / 30 - 1, np.log(distance / 20 + 0.05)], axis=1)
        clearance = np.clip(boxes[:, 2] - boxes[:, 5] / 2 - ground, -1, 1)
        return np.column_stack([np.log(boxes[:, 3:6] / 1.5), clearance * 2, view * self.sensor_at_origin]) * 2

    def forward(self, clouds: Sequence[Cloud], proposals: Sequence[np.ndarray], context: Tensor) -> Tensor:
        """`proposals` has each cloud's (N, 7) boxes, and `context` the first stage's features for them all."""
        boxes, firsts = np.concatenate(proposals), np.cumsum([0, *map(len, proposals)])
        views = [
            _close_ups(cloud.points, np.array(cloud.ground.origin, np.float64), cloud.ground.heights.shape, part, first)
            for cloud, part, first in zip(clouds, proposals, firsts, strict=False)
        ]
        cells, features = (np.concatenate(column) for column in zip(*views, strict=True))
        encoded = self.encoder(as_sparse(cells, features, (_SIDE, _SIDE), len(boxes), context.device))
        facts = torch.from_numpy(self._facts(boxes, clouds, proposals)).to(context.device, torch.float32)
        # Float32, since bfloat16 products are compiled anew for every number of rows.
        seen = encoded.dense().movedim(1, -1).flatten(1).float()
        return self.head(self.hidden(self.mix(seen) + self.context(torch.cat([context.float(), facts], dim=1))))
