"""A frame made ready for a network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lidar_sim2real.geometry.ground import HeightField, estimate_ground
from lidar_sim2real.jit import kernel
from lidar_sim2real.sparse.precision import best_dtype
from lidar_sim2real.sparse.tensor import SparseTensor

TALLEST_M = 4.4


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray  # (N, 3) float32
    ground: HeightField
    origin: np.ndarray  # (2,) the corner of cell (0, 0)
    cells: np.ndarray  # (M, 2 or 3) int32
    features: np.ndarray  # (M, C) float32


@kernel
def _within(points: np.ndarray, reach_m: float) -> np.ndarray:
    kept, count = np.empty((len(points), 3), np.float32), 0
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        # NaN fails these tests, and some sensors store a missing return as the origin.
        if abs(x) < reach_m and abs(y) < reach_m and abs(z) < reach_m and (x != 0 or y != 0 or z != 0):
            kept[count, 0], kept[count, 1], kept[count, 2] = x, y, z
            count += 1
    return kept[:count]


def crop(points: np.ndarray, reach_m: float, tile_m: float) -> tuple[np.ndarray, HeightField, np.ndarray]:
    """The usable points, the ground under them, and a corner below them all that is a multiple of `tile_m`."""
    kept = _within(np.ascontiguousarray(points, np.float32), float(reach_m))
    ground = estimate_ground(kept)
    return kept, ground, np.floor(np.array(ground.origin) / tile_m) * tile_m


def as_sparse(
    cells: np.ndarray, features: np.ndarray, shape: Sequence[int], count: int, device: torch.device
) -> SparseTensor:
    values = torch.from_numpy(features).to(device, best_dtype(device))
    return SparseTensor(values, torch.from_numpy(cells).to(device), shape, count)


def stack(clouds: Sequence[Cloud], multiple: int, device: torch.device, layers: tuple[int, ...] = ()) -> SparseTensor:
    """One batch, on the smallest grid whose sides are multiples of `multiple`. `layers` is a 3D grid's height."""
    frames = np.repeat(np.arange(len(clouds), dtype=np.int32), [len(cloud.cells) for cloud in clouds])
    cells = np.column_stack([frames, np.concatenate([cloud.cells for cloud in clouds])])
    shape = [(int(axis.max(initial=0)) // multiple + 1) * multiple for axis in cells.T[1:3]] + list(layers)
    return as_sparse(cells, np.concatenate([cloud.features for cloud in clouds]), shape, len(clouds), device)
