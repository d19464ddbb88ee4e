"""Sparse building blocks."""

from torch import nn

from lidar_sim2real.sparse.layers import SparseConv, SubmanifoldConv
from lidar_sim2real.sparse.norm import NormAct
from lidar_sim2real.sparse.tensor import SparseTensor


class Layer(nn.Module):
    """A convolution, normalised, with an optional skip added before the ReLU."""

    def __init__(self, convolution: SparseConv) -> None:
        super().__init__()
        self.convolution, self.norm = convolution, NormAct(len(convolution.weight))

    def forward(self, tensor: SparseTensor, skip: SparseTensor | None = None) -> SparseTensor:
        tensor = self.convolution(tensor)
        return tensor.with_features(self.norm(tensor.features, None if skip is None else skip.features))


class Residual(nn.Module):
    def __init__(self, width: int, layers: int = 2) -> None:
        super().__init__()
        self.first = nn.Sequential(*(Layer(SubmanifoldConv(width, width)) for _ in range(layers - 1)))
        self.last = Layer(SubmanifoldConv(width, width))

    def forward(self, tensor: SparseTensor) -> SparseTensor:
        return self.last(self.first(tensor), tensor)
