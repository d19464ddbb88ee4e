"""What a backbone is, and our own: a sparse U-Net."""

from abc import ABC, abstractmethod
from itertools import pairwise

from torch import nn

from lidar_sim2real.detection.blocks import ConvNormAct, ResidualBlock
from lidar_sim2real.detection.config import Depth, Widths
from lidar_sim2real.sparse.layers import InverseConv, StridedConv, SubmanifoldConv
from lidar_sim2real.sparse.tensor import SparseTensor


class Backbone(nn.Module, ABC):
    """From the encoder's grid to bird's-eye-view features. Its constructor may ask for `in_channels`."""

    out_channels: int
    stride: int = 1  # input cells along the side of an output cell
    tile: int = 1  # the input grid's sides are multiples of this, which is usually the coarsest level's stride
    takes_voxels: bool = False  # a 3D grid, instead of pillars

    @abstractmethod
    def forward(self, grid: SparseTensor) -> SparseTensor:
        """`out_channels` features on a 2D grid. Its occupied cells are the *sites* at which the head predicts."""


class SparseUNet(Backbone):
    """Each level halves the grid. The way up ends at the second level, with a stride of 2."""

    stride = 2

    def __init__(self, in_channels: int, widths: Widths, depth: Depth) -> None:
        super().__init__()
        self.out_channels = widths[1]
        self.tile = 2 ** (len(widths) - 1)
        self.stem = nn.Sequential(ConvNormAct(SubmanifoldConv(in_channels, widths[0])), ResidualBlock(widths[0], 1))
        self.down = nn.ModuleList(
            nn.Sequential(ConvNormAct(StridedConv(fine, coarse)), *(ResidualBlock(coarse) for _ in range(depth)))
            for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(ConvNormAct(InverseConv(coarse, fine)) for fine, coarse in pairwise(widths[1:]))
        self.merge = nn.ModuleList(ResidualBlock(width, 1) for width in widths[1:-1])

    def forward(self, grid: SparseTensor) -> SparseTensor:
        grid = self.stem(grid)
        skips = []
        for down in self.down:
            grid = down(grid)
            skips.append(grid)
        for up, merge, skip in reversed(list(zip(self.up, self.merge, skips[:-1], strict=True))):
            grid = merge(up(grid, skip))
        return grid
