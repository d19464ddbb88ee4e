"""The backbones of PointPillars (Lang et al. 2019) and SECOND (Yan et al. 2018), which end in a dense grid."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lidar_sim2real.detection.backbones import Backbone
from lidar_sim2real.detection.blocks import ConvNormAct
from lidar_sim2real.detection.config import CellSize, Reach, Widths
from lidar_sim2real.errors import InputError
from lidar_sim2real.sparse.layers import StridedConv, SubmanifoldConv
from lidar_sim2real.sparse.tensor import SparseTensor

MAX_MAP_VALUES = 2**28  # in one dense feature map of one frame: 1 GB of float32
_UPSAMPLED_WIDTH = 128
_OUT_CHANNELS = 64


class _Level(NamedTuple):
    width: int
    stride: int
    layers: int  # after the strided one


def _conv_norm_act(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    norm = nn.BatchNorm2d(convolution.out_channels, eps=1e-3, momentum=0.05)
    return nn.Sequential(convolution, norm, nn.ReLU(inplace=True))


class _Pyramid(nn.Module):
    """The papers' 2D network: levels of falling resolution, each upsampled to the first one's, and concatenated."""

    def __init__(self, in_channels: int, levels: Sequence[_Level], max_side: float) -> None:
        super().__init__()
        joined_width = _UPSAMPLED_WIDTH * len(levels)
        first_side = max_side / levels[0].stride
        if max(max_side**2 * in_channels, first_side**2 * max(joined_width, levels[0].width)) > MAX_MAP_VALUES:
            raise InputError(
                f"A dense grid of {max_side:.0f} × {max_side:.0f} cells needs over 1 GB for one layer of one frame. "
                "The model needs a larger cell_m or a smaller reach_m."
            )
        self.blocks = nn.ModuleList()
        self.up = nn.ModuleList()
        for index, (width, stride, layers) in enumerate(levels):
            convolutions = [nn.Conv2d(in_channels, width, 3, stride, padding=1, bias=False)]
            convolutions += [nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(layers)]
            self.blocks.append(nn.Sequential(*map(_conv_norm_act, convolutions)))
            self.up.append(_conv_norm_act(nn.ConvTranspose2d(width, _UPSAMPLED_WIDTH, 2**index, 2**index, bias=False)))
            in_channels = width
        self.shared = _conv_norm_act(nn.Conv2d(joined_width, _OUT_CHANNELS, 1, bias=False))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> SparseTensor:
        levels = []
        for block, up in zip(self.blocks, self.up, strict=True):
            image = block(image)
            levels.append(up(image))
        return SparseTensor.from_dense(self.shared(torch.cat(levels, dim=1)))


def _padded(grid: SparseTensor, multiple: int) -> SparseTensor:
    """Dense kernels are tuned anew for each shape, so frames should have few different ones."""
    sides = [side + -side % multiple for side in grid.shape[:2]]
    return SparseTensor(grid.features, grid.coordinates, (*sides, *grid.shape[2:]), grid.batch_size)


class PointPillars(Backbone):
    """The pillars, scattered into an image, and three levels of the first three `widths`."""

    out_channels = _OUT_CHANNELS
    stride = 2
    tile = 8

    def __init__(self, in_channels: int, widths: Widths, cell_m: CellSize, reach_m: Reach) -> None:
        super().__init__()
        levels = [_Level(width, 2, layers) for width, layers in zip(widths, (3, 5, 5), strict=False)]
        self.pyramid = _Pyramid(in_channels, levels, max_side=2 * reach_m / cell_m)

    def forward(self, grid: SparseTensor) -> SparseTensor:
        return self.pyramid(_padded(grid, 4 * self.tile).dense())


class Second(Backbone):
    """A sparse 3D encoder with the first three `widths`, whose layers along z become the channels of an image."""

    out_channels = _OUT_CHANNELS
    stride = 8
    tile = 8
    takes_voxels = True

    def __init__(self, in_channels: int, in_layers: int, widths: Widths, cell_m: CellSize, reach_m: Reach) -> None:
        super().__init__()
        widths = (*widths[:3], widths[2])
        convolutions: list[SubmanifoldConv | StridedConv]
        convolutions = [SubmanifoldConv(width, widths[0], dims=3) for width in (in_channels, widths[0])]
        for fine, coarse in pairwise(widths):
            convolutions.append(StridedConv(fine, coarse, kernel_size=3, stride=2, padding=1, dims=3))
            convolutions += [SubmanifoldConv(coarse, coarse, dims=3) for _ in range(2)]
        convolutions.append(StridedConv(widths[-1], 128, kernel_size=(1, 1, 3), stride=(1, 1, 2), dims=3))
        self.encoder = nn.Sequential(*map(ConvNormAct, convolutions))
        shape: tuple[int, ...] = (self.tile, self.tile, in_layers)
        for convolution in convolutions:
            shape = convolution.window.output_shape(shape)
        if not shape[2]:
            raise InputError(f"SECOND's strides leave nothing of {in_layers} layers of voxels. It needs 17 or more.")
        levels = [_Level(128, 1, 5), _Level(256, 2, 5)]
        self.pyramid = _Pyramid(128 * shape[2], levels, max_side=2 * reach_m / cell_m / self.stride)

    def forward(self, grid: SparseTensor) -> SparseTensor:
        voxels = self.encoder(_padded(grid, 8 * self.tile)).dense()
        return self.pyramid(voxels.movedim(1, -1).flatten(3).movedim(-1, 1))
