"""Features on the occupied cells of a grid."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from lidar_sim2real.processes import unlocked_cached_property
from lidar_sim2real.sparse import device_neighbours
from lidar_sim2real.sparse.neighbours import Window, find_neighbours, output_sites, transpose
from lidar_sim2real.sparse.transfers import to_device, to_host


class Neighbours:
    """For each tap and output row, the input row that it reads, or -1."""

    def __init__(self, table: np.ndarray, input_count: int) -> None:
        self.table = table
        self.input_count = input_count

    @unlocked_cached_property
    def padded_rows(self) -> Tensor:
        """The table as (outputs, taps) rows of features that start with a row of zeros."""
        return torch.from_numpy(self.table).T.contiguous() + 1

    @unlocked_cached_property
    def transposed(self) -> "Neighbours":
        return Neighbours(transpose(self.table, self.input_count), self.table.shape[1])


class DeviceNeighbours(Neighbours):
    """Those of sites on a GPU, which has no use for a `table` on the host."""

    def __init__(self, padded_rows: Tensor, input_count: int) -> None:
        self.padded_rows = padded_rows
        self.input_count = input_count

    @unlocked_cached_property
    def transposed(self) -> Neighbours:
        return DeviceNeighbours(device_neighbours.transpose(self.padded_rows, self.input_count), len(self.padded_rows))


class Sites:
    """Occupied cells, and what layers have already worked out about them."""

    def __init__(
        self, coordinates: Tensor, shape: tuple[int, ...], batch_size: int, origin: "tuple[Sites, Window] | None" = None
    ) -> None:
        self.coordinates = coordinates
        self.shape = shape
        self.batch_size = batch_size
        self.origin = origin  # the finer sites that a strided layer made these from
        self.spconv_pairs: dict[str, Any] = dict(origin[0].spconv_pairs) if origin else {}
        self._within: dict[Window, Neighbours] = {}
        # Weak, since coarser sites point back here and a cycle would keep a batch's tables alive.
        self._coarser: WeakValueDictionary[Window, Sites] = WeakValueDictionary()

    @unlocked_cached_property
    def cells(self) -> np.ndarray:
        cells = to_host(self.coordinates)[0].numpy()
        sizes = self.batch_size, *self.shape
        is_outside = (axis.min() < 0 or axis.max() >= size for axis, size in zip(cells.T, sizes, strict=True))
        if self.origin is None and len(cells) and any(is_outside):
            raise ValueError(f"Coordinates lie outside {self.batch_size} grids of shape {self.shape}.")
        return cells

    def within(self, window: Window) -> Neighbours:
        """Neighbours among these sites, for a layer that keeps them."""
        if window not in self._within:
            self._within[window] = self._read_by(self, window)
        return self._within[window]

    def coarser(self, window: Window) -> "Sites":
        sites = self._coarser.get(window)
        if sites is None:
            coordinates = to_device(output_sites(self.cells, self.shape, window), self.coordinates.device)
            sites = Sites(coordinates, window.output_shape(self.shape), self.batch_size, (self, window))
            self._coarser[window] = sites
        return sites

    @unlocked_cached_property
    def from_finer(self) -> Neighbours:
        """The neighbours of the strided layer that made these sites."""
        assert self.origin is not None
        finer, window = self.origin
        return finer._read_by(self, window)

    def _read_by(self, outputs: "Sites", window: Window) -> Neighbours:
        count = len(self.coordinates)
        if self.coordinates.is_cpu:
            return Neighbours(find_neighbours(self.cells, self.shape, self.batch_size, outputs.cells, window), count)
        rows = device_neighbours.find_neighbours(self.coordinates, self.shape, outputs.coordinates, window)
        return DeviceNeighbours(rows, count)


class SparseTensor:
    """(N, C) features at distinct (N, 1+D) integer coordinates `[batch, *cell]`, in any order."""

    def __init__(self, features: Tensor, coordinates: Tensor, shape: Sequence[int], batch_size: int) -> None:
        if features.ndim != 2 or coordinates.shape != (len(features), 1 + len(shape)):
            raise ValueError(
                f"Expected (N, C) features and (N, {1 + len(shape)}) coordinates, "
                f"not {tuple(features.shape)} and {tuple(coordinates.shape)}."
            )
        self.features = features
        self.sites = Sites(coordinates.int().contiguous(), tuple(map(int, shape)), batch_size)

    @classmethod
    def from_dense(cls, grid: Tensor) -> "SparseTensor":
        """Every cell of a (batch, C, *shape) tensor."""
        batch_size, _, *shape = grid.shape
        cells = np.stack([axis.ravel() for axis in np.indices((batch_size, *shape), np.int32)], axis=1)
        return cls(grid.movedim(1, -1).flatten(0, -2), to_device(cells, grid.device), shape, batch_size)

    @property
    def coordinates(self) -> Tensor:
        return self.sites.coordinates

    @property
    def batch_indices(self) -> Tensor:
        """(N,) int64: the first column of the coordinates, which the host can read again without waiting."""
        return to_device(self.sites.cells[:, 0].astype(np.int64), self.coordinates.device)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sites.shape

    @property
    def batch_size(self) -> int:
        return self.sites.batch_size

    def with_features(self, features: Tensor, sites: Sites | None = None) -> "SparseTensor":
        """New features on the same sites, sharing their neighbour tables."""
        result = object.__new__(type(self))
        result.features = features
        result.sites = sites or self.sites
        if features.shape[0] != result.coordinates.shape[0]:
            raise ValueError(f"Got {len(features)} rows of features for {len(result.coordinates)} sites.")
        return result

    def dense(self) -> Tensor:
        """(batch, C, *shape), zero at empty cells."""
        grid = self.features.new_zeros(self.batch_size, *self.shape, self.features.shape[1])
        grid[tuple(self.coordinates.long().T)] = self.features
        return grid.movedim(-1, 1)
