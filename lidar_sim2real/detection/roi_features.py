"""RoI features: the points around a proposal, on a small grid of pillars that turns and stretches with it."""

import math
from typing import NamedTuple

import numpy as np

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.jit import inner_kernel, kernel

_BINS = 16  # of height, for occupancy
_BANDS = 4  # of height, for finer features
_BUCKET_M = 1.0

# Where each group of features starts.
_OCCUPANCY = 0  # for each bin
_OFFSET_ALONG = 16  # for each band, the mean place of its points in the cell
_OFFSET_ACROSS = 20
_COUNT = 24  # for each band
_TOP = 28
_BOTTOM = 29
_PLACE = 30  # of the cell in the grid, along and across
CHANNELS = 32


class RoiGrid(NamedTuple):
    """The region that is looked at around a box."""

    size: int  # cells along each side
    length_scale: float  # the box's length is the least certain of its sizes
    margin_m: float  # on all four sides
    below_m: float
    above_m: float
    handedness: float = 1.0  # -1 mirrors the region about the box's length axis


class Buckets(NamedTuple):
    """Points sorted by square of ground, so that a box need only visit those near it."""

    points: np.ndarray  # (N, 3)
    starts: np.ndarray  # the first row of each square's points, and the end of the last square's
    x: float  # of the first square's corner
    y: float
    rows: int
    columns: int


def roi_features(buckets: Buckets, boxes: np.ndarray, grid: RoiGrid) -> tuple[np.ndarray, np.ndarray]:
    """The (M, 3) occupied cells `[box, along, across]` around (N, 7) boxes, and their (M, CHANNELS) features."""
    cells = np.empty((len(boxes) * grid.size**2, 3), np.int32)
    features = np.empty((len(cells), CHANNELS), np.float32)
    sums = np.zeros((grid.size, grid.size, CHANNELS), np.float32)
    count = pool(buckets, np.ascontiguousarray(boxes, np.float64), grid, sums, cells, features)
    return cells[:count], features[:count]


def into_buckets(points: np.ndarray, ground: HeightField) -> Buckets:
    """From (N, 3 or more) float32 points that all lie over `ground`."""
    x, y = map(float, ground.origin)
    rows, columns = (math.ceil(side * ground.cell_m / _BUCKET_M) for side in ground.heights.shape)
    squares = np.empty(len(points), np.intp)
    starts = np.zeros(rows * columns + 1, np.intp)
    buckets = Buckets(np.empty((len(points), 3), np.float32), starts, x, y, rows, columns)
    _sort_by_square(points, squares, buckets)
    return buckets


@kernel
def _sort_by_square(points: np.ndarray, squares: np.ndarray, buckets: Buckets) -> None:
    """A counting sort. Each square is filled from its end, which leaves `starts` at its start."""
    ordered, starts, x, y, _, columns = buckets
    for point in range(len(points)):
        squares[point] = int((points[point, 0] - x) / _BUCKET_M) * columns + int((points[point, 1] - y) / _BUCKET_M)
        starts[squares[point]] += 1
    for square in range(1, len(starts)):
        starts[square] += starts[square - 1]
    for point in range(len(points) - 1, -1, -1):
        starts[squares[point]] -= 1
        for axis in range(3):
            ordered[starts[squares[point]], axis] = points[point, axis]


@kernel
def pool(
    buckets: Buckets, boxes: np.ndarray, grid: RoiGrid, sums: np.ndarray, cells: np.ndarray, features: np.ndarray
) -> int:
    count = 0
    for box in range(len(boxes)):
        _accumulate(buckets, boxes[box], grid, sums)
        for i in range(grid.size):
            for j in range(grid.size):
                if sums[i, j, _TOP] > 0:
                    cells[count, 0], cells[count, 1], cells[count, 2] = box, i, j
                    _summarise(sums, i, j, features, count)
                    count += 1
    return count


@inner_kernel
def _accumulate(buckets: Buckets, box: np.ndarray, grid: RoiGrid, sums: np.ndarray) -> None:
    """Add the points of one box's region to the sums of its cells."""
    points, starts, first_x, first_y, rows, columns = buckets
    x, y, z = box[0], box[1], box[2]
    box_length, box_width, box_height = box[3], box[4], box[5]
    cos, sin = math.cos(box[6]), math.sin(box[6])
    length = box_length * grid.length_scale + 2 * grid.margin_m
    width = box_width + 2 * grid.margin_m
    height = box_height + grid.below_m + grid.above_m
    bottom = z - box_height / 2 - grid.below_m
    first_row, end_row = _squares(x - first_x, (abs(cos) * length + abs(sin) * width) / 2, rows)
    first_column, end_column = _squares(y - first_y, (abs(sin) * length + abs(cos) * width) / 2, columns)
    for row in range(first_row, end_row):
        for point in range(starts[row * columns + first_column], starts[row * columns + end_column]):
            dx, dy = points[point, 0] - x, points[point, 1] - y
            along = ((dx * cos + dy * sin) / length + 0.5) * grid.size
            across = (grid.handedness * (dy * cos - dx * sin) / width + 0.5) * grid.size
            up = (points[point, 2] - bottom) / height
            if not (0 <= along < grid.size and 0 <= across < grid.size and 0 <= up < 1):
                continue
            i, j = int(along), int(across)
            level = up * (_BINS - 1)
            sums[i, j, _OCCUPANCY + int(level)] += 1 - (level - int(level))
            sums[i, j, _OCCUPANCY + int(level) + 1] += level - int(level)
            band = int(up * _BANDS)
            sums[i, j, _OFFSET_ALONG + band] += along - i - 0.5
            sums[i, j, _OFFSET_ACROSS + band] += across - j - 0.5
            sums[i, j, _COUNT + band] += 1
            sums[i, j, _TOP] = max(sums[i, j, _TOP], up + 1e-6)
            sums[i, j, _BOTTOM] = max(sums[i, j, _BOTTOM], 1 - up)


@inner_kernel
def _squares(middle_m: float, reach_m: float, count: int) -> tuple[int, int]:
    """The range of squares that an interval touches, along one axis."""
    first = int((middle_m - reach_m) / _BUCKET_M)
    end = int((middle_m + reach_m) / _BUCKET_M) + 1
    return min(max(first, 0), count), min(max(end, 0), count)


@inner_kernel
def _summarise(sums: np.ndarray, i: int, j: int, features: np.ndarray, row: int) -> None:
    """Turn a cell's sums into features near 1, and clear it for the next box."""
    for level in range(_OCCUPANCY, _OCCUPANCY + _BINS):
        features[row, level] = 1.5 * sums[i, j, level] / (sums[i, j, level] + 0.7)
    for band in range(_BANDS):
        count = sums[i, j, _COUNT + band]
        features[row, _OFFSET_ALONG + band] = 2 * sums[i, j, _OFFSET_ALONG + band] / max(count, 1)
        features[row, _OFFSET_ACROSS + band] = 2 * sums[i, j, _OFFSET_ACROSS + band] / max(count, 1)
        features[row, _COUNT + band] = math.log(1 + count) / 3 if count else 0
    features[row, _TOP] = sums[i, j, _TOP]
    features[row, _BOTTOM] = sums[i, j, _BOTTOM]
    features[row, _PLACE] = (i + 0.5) * 2 / len(sums) - 1
    features[row, _PLACE + 1] = (j + 0.5) * 2 / len(sums) - 1
    for channel in range(CHANNELS):
        sums[i, j, channel] = 0
