"""A backbone of your own."""

from pydantic import PositiveInt
from torch import nn

from lidar_sim2real.detection.backbones import Backbone
from lidar_sim2real.detection.blocks import ConvNormAct, ResidualBlock
from lidar_sim2real.sparse.layers import StridedConv
from lidar_sim2real.sparse.tensor import SparseTensor


class ShallowBackbone(Backbone):
    """Two strided convolutions, then residual blocks. The network supplies `in_channels`, and the config the rest."""

    stride = 4
    tile = 4

    def __init__(self, in_channels: int, width: PositiveInt = 64, blocks: PositiveInt = 2) -> None:
        super().__init__()
        self.out_channels = width
        self.layers = nn.Sequential(
            ConvNormAct(StridedConv(in_channels, width)),
            ConvNormAct(StridedConv(width, width)),
            *(ResidualBlock(width) for _ in range(blocks)),
        )

    def forward(self, grid: SparseTensor) -> SparseTensor:
        return self.layers(grid)
