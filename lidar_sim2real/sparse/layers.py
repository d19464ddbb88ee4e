"""Sparse convolutions in any number of dimensions, with weights in spconv's layout: (out, *kernel, in)."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import nn

from lidar_sim2real.sparse import spconv_backend
from lidar_sim2real.sparse.convolution import convolve
from lidar_sim2real.sparse.neighbours import Window
from lidar_sim2real.sparse.precision import compute_dtype
from lidar_sim2real.sparse.tensor import Neighbours, Sites, SparseTensor

Backend = Literal["auto", "native", "spconv"]
PerAxis = int | Sequence[int]


class SparseConv(nn.Module):
    """What the three layers share. Weights stay float32; the arithmetic follows the features, or autocast."""

    backend: Backend = "auto"

    def __init__(self, in_channels: int, out_channels: int, window: Window, bias: bool) -> None:
        super().__init__()
        self.window = window
        bound = 1 / math.sqrt(in_channels * math.prod(window.size))  # as torch's dense layers
        self.weight = nn.Parameter(torch.empty(out_channels, *window.size, in_channels).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound)) if bias else None

    def forward(self, tensor: SparseTensor) -> SparseTensor:
        features = tensor.features
        if (features.shape[1], len(tensor.shape)) != (self.weight.shape[-1], len(self.window.size)):
            raise ValueError(f"{self} got {features.shape[1]} channels on a {len(tensor.shape)}D grid.")
        tensor = tensor.with_features(features.to(compute_dtype(features)))
        if self.uses_spconv(tensor):
            output = self._through_spconv(tensor)
        else:
            neighbours, sites = self.neighbours(tensor.sites)
            output = tensor.with_features(convolve(tensor.features, self.weight, neighbours), sites)
        if self.bias is None:
            return output
        return output.with_features(output.features + self.bias.to(output.features.dtype))

    def extra_repr(self) -> str:
        return f"{self.weight.shape[-1]}, {len(self.weight)}, {self.window}"

    def neighbours(self, sites: Sites) -> tuple[Neighbours, Sites]:
        """The input rows that each output reads, and the output's sites."""
        raise NotImplementedError

    def _through_spconv(self, tensor: SparseTensor) -> SparseTensor:
        raise NotImplementedError

    def uses_spconv(self, tensor: SparseTensor) -> bool:
        # spconv raises on empty input, and reads one-tap weights in another layout.
        if not tensor.features.numel() or math.prod(self.window.size) == 1:
            return False
        if self.backend == "auto":
            return tensor.features.is_cuda and spconv_backend.supports_cuda()
        return self.backend == "spconv"


class SubmanifoldConv(SparseConv):
    """A centred convolution, evaluated only at the input's own sites, whose rows keep their order."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: PerAxis = 3, *, dims: int = 2, bias: bool = False
    ) -> None:
        size = _per_axis(kernel_size, dims)
        super().__init__(in_channels, out_channels, Window(size, (1,) * dims, tuple(k // 2 for k in size)), bias)

    def neighbours(self, sites: Sites) -> tuple[Neighbours, Sites]:
        return sites.within(self.window), sites

    def uses_spconv(self, tensor: SparseTensor) -> bool:
        return super().uses_spconv(tensor) and all(k % 2 for k in self.window.size)  # spconv has only odd kernels

    def _through_spconv(self, tensor: SparseTensor) -> SparseTensor:
        return spconv_backend.submanifold(tensor, self.weight, self.window)


class StridedConv(SparseConv):
    """A dense convolution's result at every output cell that sees a site.

    As in a dense layer, cells beyond the last whole window are dropped: pad, or use a grid that the stride divides.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 2,
        stride: PerAxis = 2,
        padding: PerAxis = 0,
        *,
        dims: int = 2,
        bias: bool = False,
    ) -> None:
        window = Window(_per_axis(kernel_size, dims), _per_axis(stride, dims), _per_axis(padding, dims))
        super().__init__(in_channels, out_channels, window, bias)

    def neighbours(self, sites: Sites) -> tuple[Neighbours, Sites]:
        coarser = sites.coarser(self.window)
        return coarser.from_finer, coarser

    def _through_spconv(self, tensor: SparseTensor) -> SparseTensor:
        return spconv_backend.strided(tensor, self.weight, self.window)


class InverseConv(SparseConv):
    """The transpose of the `StridedConv` that made the input's sites: back onto that layer's input rows, in order."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: PerAxis = 2, *, dims: int = 2, bias: bool = False
    ) -> None:
        super().__init__(in_channels, out_channels, Window(_per_axis(kernel_size, dims), (), ()), bias)

    def neighbours(self, sites: Sites) -> tuple[Neighbours, Sites]:
        finer, _ = self._origin(sites)
        return sites.from_finer.transposed, finer

    def _through_spconv(self, tensor: SparseTensor) -> SparseTensor:
        return spconv_backend.inverse(tensor, self.weight, *self._origin(tensor.sites))

    def _origin(self, sites: Sites) -> tuple[Sites, Window]:
        if sites.origin is None or sites.origin[1].size != self.window.size:
            raise ValueError(f"InverseConv needs sites made by a StridedConv with kernel size {self.window.size}.")
        return sites.origin


def set_backend(model: nn.Module, backend: Backend) -> None:
    """Override the choice of back end for every sparse layer in a model."""
    for module in model.modules():
        if isinstance(module, SparseConv):
            module.backend = backend


def _per_axis(value: PerAxis, dims: int) -> tuple[int, ...]:
    values = (value,) * dims if isinstance(value, int) else tuple(value)
    if len(values) != dims:
        raise ValueError(f"{value} doesn't give one value for each of dims={dims} axes.")
    return values
