"""Sparse building blocks."""

from torch import nn

from lidar_sim2real.sparse.layers import SparseConv, SubmanifoldConv
from lidar_sim2real.sparse.norm import NormAct
from lidar_sim2real.sparse.tensor import SparseTensor


class ConvNormAct(nn.Module):
    """A convolution, batch normalisation and a ReLU, with an optional skip added before the ReLU."""

    def __init__(self, convolution: SparseConv) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm = NormAct(len(convolution.weight))

    def forward(self, grid: SparseTensor, skip: SparseTensor | None = None) -> SparseTensor:
        grid = self.convolution(grid)
        return grid.with_features(self.norm(grid.features, None if skip is None else skip.features))


class ResidualBlock(nn.Module):
    def __init__(self, width: int, layers: int = 2) -> None:
        super().__init__()
        self.first = nn.Sequential(*(ConvNormAct(SubmanifoldConv(width, width)) for _ in range(layers - 1)))
        self.last = ConvNormAct(SubmanifoldConv(width, width))

    def forward(self, grid: SparseTensor) -> SparseTensor:
        return self.last(self.first(grid), skip=grid)
