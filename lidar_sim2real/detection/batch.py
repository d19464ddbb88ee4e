"""Frames that are ready for a network, and batches of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lidar_sim2real.detection.roi_features import Buckets, into_buckets
from lidar_sim2real.detection.structures import Labels
from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.processes import unlocked_cached_property
from lidar_sim2real.sparse.tensor import SparseTensor
from lidar_sim2real.sparse.transfers import joined_on_device, to_device

_HOST = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class PreparedFrame:
    points: np.ndarray  # (N, 3 + extra channels) float32, all finite and within reach
    ground: HeightField
    origin: np.ndarray  # (2,) x and y of the corner of cell (0, 0)
    shape: tuple[int, ...]  # of the grid, in cells
    cells: np.ndarray  # (M, 2 or 3) int32, from the encoder
    features: np.ndarray  # (M, C) float32, from the encoder
    boxes: np.ndarray  # (L, 7) labels
    classes: np.ndarray  # (L,) their indices into the network's classes
    scan: np.ndarray  # from `planar_scan`

    @unlocked_cached_property
    def buckets(self) -> Buckets:
        """The points, sorted so that those near a box are quickly found."""
        return into_buckets(self.points, self.ground)


@dataclass(frozen=True, eq=False)
class Batch:
    """Frames as NumPy arrays, which leave a loader's worker cheaply, and their tensors on `device`."""

    frames: Sequence[PreparedFrame]
    proposals: int = 28  # for each frame, that a second stage learns from
    seed: int = 0  # of whatever the losses draw at random
    device: torch.device = _HOST

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """The same batch, with its tensors on `device`. Each is copied there once, when it is first used."""
        return replace(self, device=torch.device(device))

    @unlocked_cached_property
    def grid(self) -> SparseTensor:
        """The encoder's cells and features."""
        shape = np.max([frame.shape for frame in self.frames], axis=0)
        cells = [frame.cells for frame in self.frames]
        coordinates = np.column_stack([frame_indices(cells).astype(np.int32), np.concatenate(cells)])
        features = joined_on_device([frame.features for frame in self.frames], self.device)
        return SparseTensor(features, self.tensor(coordinates), shape.tolist(), len(self.frames))

    @unlocked_cached_property
    def labels(self) -> Labels:
        return Labels(
            boxes=self.tensor(np.concatenate([frame.boxes for frame in self.frames])),
            classes=self.tensor(np.concatenate([frame.classes for frame in self.frames])),
            frames=self.tensor(frame_indices([frame.boxes for frame in self.frames])),
        )

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)

    def positions(self, coordinates: Tensor, cell_m: float) -> Tensor:
        """(N, 3) float64 places on the ground, under the middles of cells with (N, 3) coordinates `[frame, i, j]`."""
        frames = coordinates[:, 0].long()
        origins = self.tensor(np.array([frame.origin for frame in self.frames]))
        xy = origins[frames] + (coordinates[:, 1:].double() + 0.5) * cell_m
        return torch.column_stack([xy, self.ground_heights(frames, xy)])

    def ground_heights(self, frames: Tensor, xy: Tensor) -> Tensor:
        """(N,) heights of the ground at (N, 2) float64 places in (N,) frames."""
        heights, layouts = self._ground
        layout = layouts[frames]
        cells = torch.column_stack([frames, (xy - layout[:, :2]) / layout[:, 2:]])
        last_cells = self.tensor(np.maximum(np.array(heights.shape) - 1.0, 1))
        places = (2 * cells / last_cells - 1).flip(1).view(1, 1, 1, -1, 3)
        return functional.grid_sample(heights[None, None], places, padding_mode="border", align_corners=True).flatten()

    @unlocked_cached_property
    def _ground(self) -> tuple[Tensor, Tensor]:
        """(frames, rows, columns) heights, and each frame's x and y of the first one and their spacing."""
        grounds = [frame.ground for frame in self.frames]
        shape = np.max([ground.heights.shape for ground in grounds], axis=0)
        heights = [np.pad(each.heights, [(0, gap) for gap in shape - each.heights.shape], "edge") for each in grounds]
        layouts = np.array([(*ground.origin, ground.cell_m) for ground in grounds], np.float64)
        return self.tensor(np.stack(heights)), self.tensor(layouts)


def frame_indices(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """For each row of the arrays once they are concatenated, the index of the array that it came from."""
    return np.repeat(np.arange(len(arrays)), [len(array) for array in arrays])
