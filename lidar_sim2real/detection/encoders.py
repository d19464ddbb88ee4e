"""Point encoders: from a frame's points to features on a sparse grid of pillars or voxels."""

from abc import ABC, abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn

from lidar_sim2real.detection.config import CellSize, Width
from lidar_sim2real.detection.height_bins import CHANNELS, height_bin_features
from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.sparse.norm import NormAct
from lidar_sim2real.sparse.precision import compute_dtype, full_precision
from lidar_sim2real.sparse.tensor import SparseTensor
from lidar_sim2real.sparse.transfers import to_device

# Features are divided by these, to bring them near 1.
_RANGE_UNIT_M = 30
_OFFSET_UNIT_M = 0.1


class Encoder(nn.Module, ABC):
    """`voxelise` runs in the loader's workers and may use no weights. `forward` runs on the device."""

    out_channels: int  # of the features that `forward` gives
    layers: int | None = None  # cells along z; none for pillars

    @abstractmethod
    def voxelise(self, points: np.ndarray, ground: HeightField, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(M, 2 or 3) int32 cells and their (M, C) float32 features, from (N, 3 + extra_channels) points.

        Cell (i, j) starts at `origin + cell_m * (i, j)`, and no point lies before `origin`.
        """

    def forward(self, grid: SparseTensor) -> SparseTensor:
        """The learnt half, if there is one. Cells may repeat in its input, but not in its output."""
        return grid


class HeightBinEncoder(Encoder):
    """Fixed features of what stands above the ground. Bare ground makes no pillar, which spares most of the work."""

    def __init__(
        self,
        cell_m: CellSize,
        sensor_at_origin: bool,
        extra_channels: int = 0,
        min_height_m: float = 0.2,
        max_height_m: float = 4.4,
    ) -> None:
        super().__init__()
        self.out_channels = CHANNELS + extra_channels
        self.cell_m = cell_m
        self.sensor_at_origin = sensor_at_origin
        self.height_span_m = (float(min_height_m), float(max_height_m))

    def voxelise(self, points: np.ndarray, ground: HeightField, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heights = points[:, 2] - ground.at(points)
        return height_bin_features(points, heights, origin, self.cell_m, self.height_span_m, self.sensor_at_origin)


class MeanVoxelEncoder(Encoder):
    """SECOND's: each voxel holds the mean of its points. The grid spans `span_m` of z, from `floor_m` up.

    With `max_points`, only so many of a voxel's points count: the first in the frame.
    """

    def __init__(
        self,
        cell_m: CellSize,
        extra_channels: int = 0,
        floor_m: float = -3.0,
        span_m: PositiveFloat = 6.0,
        layers: Annotated[int, Field(ge=1, le=128)] = 40,
        max_points: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.out_channels = 3 + extra_channels
        self.layers = layers
        self.max_points = max_points
        self.floor_m = floor_m
        self.voxel_m = np.array([cell_m, cell_m, span_m / layers])

    def voxelise(self, points: np.ndarray, ground: HeightField, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.layers
        points, cells = _binned(points, (*origin, self.floor_m), self.voxel_m, self.layers, self.max_points)
        cells, means, _ = _voxel_means(points, cells)
        means[:, :2] /= _RANGE_UNIT_M
        return cells, means


class PillarFeatureNet(Encoder):
    """PointPillars': a linear layer on each point and its offsets within its pillar, then the pillar's maximum.

    With `max_points`, only so many of a pillar's points count: the first in the frame. The paper gives a point's offset
    from the pillar's centre in x and y. `offset_in_z` adds the third, as OpenPCDet does.
    """

    def __init__(
        self,
        cell_m: CellSize,
        extra_channels: int = 0,
        floor_m: float = -3.0,
        span_m: PositiveFloat = 6.0,
        width: Width = 64,
        max_points: PositiveInt | None = None,
        offset_in_z: bool = False,
    ) -> None:
        super().__init__()
        self.out_channels = width
        self.floor_m = floor_m
        self.pillar_m = np.array([cell_m, cell_m, span_m])
        self.max_points = max_points
        self.offset_in_z = offset_in_z
        self.linear = nn.Linear(8 + offset_in_z + extra_channels, width, bias=False)
        self.norm = NormAct(width)

    def voxelise(self, points: np.ndarray, ground: HeightField, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """There is a row for each point, so cells repeat. A pillar's rows are together."""
        points, cells = _binned(points, (*origin, self.floor_m), self.pillar_m, layers=1, max_points=self.max_points)
        _, means, pillars = _voxel_means(points[:, :3], cells)
        position = points[:, :3] / (_RANGE_UNIT_M, _RANGE_UNIT_M, 1)
        from_mean = (points[:, :3] - means[pillars]) / (_OFFSET_UNIT_M, _OFFSET_UNIT_M, 1)
        from_centre = (points[:, :2] - origin - (cells[:, :2] + 0.5) * self.pillar_m[:2]) / _OFFSET_UNIT_M
        if self.offset_in_z:
            from_centre = np.column_stack([from_centre, points[:, 2] - self.floor_m - self.pillar_m[2] / 2])
        features = np.hstack([position, from_mean, from_centre, points[:, 3:]])
        order = np.argsort(pillars)
        return cells[:, :2].astype(np.int32).take(order, axis=0), features.astype(np.float32).take(order, axis=0)

    def forward(self, grid: SparseTensor) -> SparseTensor:
        device = grid.features.device
        keys = np.ravel_multi_index(grid.sites.cells.T, (grid.batch_size, *grid.shape))
        starts_pillar = np.diff(keys, prepend=-1) != 0
        coordinates = to_device(grid.sites.cells.compress(starts_pillar, axis=0), device)
        pillars = to_device(np.cumsum(starts_pillar) - 1, device)
        with full_precision(device):
            encoded = self.norm(self.linear(grid.features))
        pooled = encoded.new_zeros(len(coordinates), self.out_channels)
        pooled = pooled.scatter_reduce(0, pillars[:, None].expand_as(encoded), encoded, "amax")
        return SparseTensor(pooled.to(compute_dtype(pooled)), coordinates, grid.shape, grid.batch_size)


def _binned(
    points: np.ndarray, corner: tuple[float, ...], voxel_m: np.ndarray, layers: int, max_points: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The points that lie within the layers, up to `max_points` in a cell, and the (N, 3) cell of each."""
    cells = np.floor((points[:, :3] - corner) / voxel_m).astype(np.int64).clip((0, 0, -1))
    inside = (cells[:, 2] >= 0) & (cells[:, 2] < layers)
    rows = np.flatnonzero(inside)
    if max_points:
        keys, _ = _keys(cells.take(rows, axis=0))
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        is_surplus = np.zeros(len(keys), bool)
        is_surplus[max_points:] = keys[max_points:] == keys[:-max_points]
        rows = rows[order[~is_surplus]]
    return points.take(rows, axis=0), cells.take(rows, axis=0)


def _keys(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each of (N, 3) cells, and the shape of the grid that it counts through."""
    shape = np.array([axis.max(initial=0) + 1 for axis in cells.T])
    return np.ravel_multi_index(cells.T, shape), shape


def _voxel_means(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (M, 3) distinct cells, the (M, C) mean of their points, and the (N,) voxel of each point."""
    keys, shape = _keys(cells)
    keys, voxels, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(voxels, channel, len(keys)) / counts for channel in points.T], axis=1)
    distinct = np.stack(np.unravel_index(keys, shape), axis=1)
    return distinct.astype(np.int32), means.astype(np.float32), voxels
