"""What a backbone gives the head, and our own: a sparse U-Net over pillars."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from lidar_sim2real.detection.blocks import Layer, Residual
from lidar_sim2real.detection.cloud import Cloud, crop, stack
from lidar_sim2real.detection.config import Model
from lidar_sim2real.detection.pillars import CHANNELS, pillars
from lidar_sim2real.sparse.layers import InverseConv, StridedConv, SubmanifoldConv


class Backbone(nn.Module):
    width: int  # of the features
    stride_m: float  # between the sites that they are given at
    dense = False  # whether there is a site everywhere, and so at each object's centre

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    @staticmethod
    def prepare(model: Model, points: np.ndarray) -> Cloud:
        """The part of the work that has no weights, and so can be done by the loader."""
        raise NotImplementedError

    def forward(self, clouds: Sequence[Cloud], device: torch.device) -> tuple[Tensor, np.ndarray]:
        """(N, width) features, and the frame and two cell indices of each."""
        raise NotImplementedError


class SparseUNet(Backbone):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        widths = model.widths
        self.width, self.stride_m = widths[1], model.cell_m * 2
        self.stem = nn.Sequential(Layer(SubmanifoldConv(CHANNELS, widths[0])), Residual(widths[0], 1))
        self.down = nn.ModuleList(
            nn.Sequential(Layer(StridedConv(fine, coarse)), *(Residual(coarse) for _ in range(model.depth)))
            for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(Layer(InverseConv(coarse, fine)) for fine, coarse in pairwise(widths[1:]))
        self.merge = nn.ModuleList(Residual(width, 1) for width in widths[1:-1])

    @staticmethod
    def prepare(model: Model, points: np.ndarray) -> Cloud:
        points, ground, origin = crop(points, model.reach_m, model.cell_m * 2 ** (len(model.widths) - 1))
        heights = points[:, 2] - ground.at(points)
        return Cloud(points, ground, origin, *pillars(points, heights, origin, model.cell_m, model.sensor_at_origin))

    def forward(self, clouds: Sequence[Cloud], device: torch.device) -> tuple[Tensor, np.ndarray]:
        tensor, levels = self.stem(stack(clouds, 2 ** len(self.down), device)), []
        for down in self.down:
            tensor = down(tensor)
            levels.append(tensor)
        for up, merge, skip in reversed(list(zip(self.up, self.merge, levels[:-1], strict=True))):
            tensor = merge(up(tensor, skip))
        return tensor.features, tensor.sites.cells
