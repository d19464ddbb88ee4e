"""The backbones of PointPillars (Lang et al. 2019) and SECOND (Yan et al. 2018), which end in a dense grid.

The constructors' defaults are those of stored checkpoints that don't state them. The configs have the published ones.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from lidar_sim2real.detection.backbones import Backbone
from lidar_sim2real.detection.blocks import ConvNormAct, dense_conv_norm_act
from lidar_sim2real.detection.config import Area, CellSize, Reach, Width, Widths
from lidar_sim2real.errors import InputError
from lidar_sim2real.sparse.layers import StridedConv, SubmanifoldConv
from lidar_sim2real.sparse.tensor import SparseTensor

MAX_MAP_VALUES = 2**28  # in one dense feature map of one frame: 1 GB of float32

Layers = Annotated[int, Field(ge=0, le=16)]  # of a level, after its first


class _Level(NamedTuple):
    width: int
    stride: int
    layers: int


class _Pyramid(nn.Module):
    """The papers' 2D network: levels of falling resolution, each upsampled to the first one's, and concatenated.

    `upsampling` makes the result finer than that. With an `out_width`, one more layer narrows it.
    """

    def __init__(
        self,
        in_channels: int,
        levels: Sequence[_Level],
        upsampled_width: int,
        out_width: int | None,
        max_side: float,
        upsampling: int = 1,
    ) -> None:
        super().__init__()
        joined_width = upsampled_width * len(levels)
        self.out_channels = out_width or joined_width
        out_side = max_side / levels[0].stride * upsampling
        widest = max(joined_width, levels[0].width, self.out_channels)
        if max(max_side**2 * in_channels, out_side**2 * widest) > MAX_MAP_VALUES:
            raise InputError(
                f"A dense grid of {max_side:.0f} × {max_side:.0f} cells needs over 1 GB for one layer of one frame. "
                "The model needs a larger cell_m or a smaller reach_m."
            )
        self.blocks = nn.ModuleList()
        self.up = nn.ModuleList()
        for index, (width, stride, layers) in enumerate(levels):
            convolutions = [nn.Conv2d(in_channels, width, 3, stride, padding=1, bias=False)]
            convolutions += [nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(layers)]
            self.blocks.append(nn.Sequential(*map(dense_conv_norm_act, convolutions)))
            factor = upsampling * 2**index
            self.up.append(dense_conv_norm_act(nn.ConvTranspose2d(width, upsampled_width, factor, factor, bias=False)))
            in_channels = width
        self.shared: nn.Module = nn.Identity()
        if out_width:
            self.shared = dense_conv_norm_act(nn.Conv2d(joined_width, out_width, 1, bias=False))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> SparseTensor:
        levels = []
        for block, up in zip(self.blocks, self.up, strict=True):
            image = block(image)
            levels.append(up(image))
        return SparseTensor.from_dense(self.shared(torch.cat(levels, dim=1)))


def _padded(grid: SparseTensor, multiple: int) -> SparseTensor:
    """Dense kernels are tuned anew for each shape, so frames without a fixed area should have few different ones."""
    sides = [side + -side % multiple for side in grid.shape[:2]]
    return SparseTensor(grid.features, grid.coordinates, (*sides, *grid.shape[2:]), grid.batch_size)


class PointPillars(Backbone):
    """The pillars, scattered into an image, and three levels of the first three `widths`."""

    stride = 2
    tile = 8

    def __init__(
        self,
        in_channels: int,
        widths: Widths,
        cell_m: CellSize,
        reach_m: Reach,
        area_m: Area | None = None,
        layers: tuple[Layers, Layers, Layers] = (3, 5, 5),
        upsampled_width: Width = 128,
        out_width: Width | None = 64,
    ) -> None:
        super().__init__()
        levels = [_Level(width, 2, count) for width, count in zip(widths, layers, strict=False)]
        self.pyramid = _Pyramid(in_channels, levels, upsampled_width, out_width, max_side=2 * reach_m / cell_m)
        self.out_channels = self.pyramid.out_channels
        self.padding = self.tile if area_m else 4 * self.tile

    def forward(self, grid: SparseTensor) -> SparseTensor:
        return self.pyramid(_padded(grid, self.padding).dense())


class Second(Backbone):
    """A sparse 3D encoder with the first three `widths`, whose layers along z become the channels of an image.

    Its last layer has `voxel_width` channels. The 2D network has a level for each of `bev_widths`.
    """

    tile = 8  # the 3D encoder's stride
    takes_voxels = True

    def __init__(
        self,
        in_channels: int,
        in_layers: int,
        widths: Widths,
        cell_m: CellSize,
        reach_m: Reach,
        area_m: Area | None = None,
        voxel_width: Width = 128,
        bev_widths: Annotated[tuple[Width, ...], Field(min_length=1, max_length=4)] = (128, 256),
        bev_layers: Layers = 5,
        upsampled_width: Width = 128,
        upsampling: Literal[1, 2, 4] = 1,
        out_width: Width | None = 64,
    ) -> None:
        super().__init__()
        widths = (*widths[:3], widths[2])
        convolutions: list[SubmanifoldConv | StridedConv]
        convolutions = [SubmanifoldConv(width, widths[0], dims=3) for width in (in_channels, widths[0])]
        for fine, coarse in pairwise(widths):
            convolutions.append(StridedConv(fine, coarse, kernel_size=3, stride=2, padding=1, dims=3))
            convolutions += [SubmanifoldConv(coarse, coarse, dims=3) for _ in range(2)]
        convolutions.append(StridedConv(widths[-1], voxel_width, kernel_size=(1, 1, 3), stride=(1, 1, 2), dims=3))
        self.encoder = nn.Sequential(*map(ConvNormAct, convolutions))
        shape: tuple[int, ...] = (self.tile, self.tile, in_layers)
        for convolution in convolutions:
            shape = convolution.window.output_shape(shape)
        if not shape[2]:
            raise InputError(f"SECOND's strides leave nothing of {in_layers} layers of voxels. It needs 17 or more.")
        levels = [_Level(width, 2 if index else 1, bev_layers) for index, width in enumerate(bev_widths)]
        max_side = 2 * reach_m / cell_m / self.tile
        self.pyramid = _Pyramid(voxel_width * shape[2], levels, upsampled_width, out_width, max_side, upsampling)
        self.out_channels = self.pyramid.out_channels
        self.stride = self.tile // upsampling
        self.padding = self.tile * (2 ** (len(levels) - 1) if area_m else 8)

    def forward(self, grid: SparseTensor) -> SparseTensor:
        voxels = self.encoder(_padded(grid, self.padding)).dense()
        return self.pyramid(voxels.movedim(1, -1).flatten(3).movedim(-1, 1))
