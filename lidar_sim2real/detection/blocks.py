"""The building blocks of backbones and heads."""

from typing import Self

import torch
from torch import nn

from lidar_sim2real.sparse.folded import FoldedConv
from lidar_sim2real.sparse.layers import SparseConv, SubmanifoldConv
from lidar_sim2real.sparse.norm import NormAct
from lidar_sim2real.sparse.tensor import SparseTensor


class ConvNormAct(nn.Module):
    """A convolution, batch normalisation and a ReLU, with an optional skip added before the ReLU."""

    def __init__(self, convolution: SparseConv) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm = NormAct(len(convolution.weight))
        self._folded: FoldedConv | None = None

    def fold(self, dtype: torch.dtype) -> None:
        """From now on detect in one pass on the CPU, with a copy of the present weights. `train()` ends that."""
        self._folded = FoldedConv.of(self.convolution, self.norm, dtype)

    def train(self, mode: bool = True) -> Self:
        self._folded = None
        return super().train(mode)

    def forward(self, grid: SparseTensor, skip: SparseTensor | None = None) -> SparseTensor:
        if self._folded and self._folded.takes(grid):
            return self._folded(grid, skip)
        grid = self.convolution(grid)
        return grid.with_features(self.norm(grid.features, None if skip is None else skip.features))


class ResidualBlock(nn.Module):
    def __init__(self, width: int, layers: int = 2) -> None:
        super().__init__()
        self.first = nn.Sequential(*(ConvNormAct(SubmanifoldConv(width, width)) for _ in range(layers - 1)))
        self.last = ConvNormAct(SubmanifoldConv(width, width))

    def forward(self, grid: SparseTensor) -> SparseTensor:
        return self.last(self.first(grid), skip=grid)


def dense_conv_norm_act(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    norm = nn.BatchNorm2d(convolution.out_channels, eps=1e-3, momentum=0.05)
    return nn.Sequential(convolution, norm, nn.ReLU(inplace=True))
