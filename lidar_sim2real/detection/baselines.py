"""PointPillars (Lang et al. 2019) and SECOND (Yan et al. 2018), at their published widths, for a centre head."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from lidar_sim2real.detection.backbone import Backbone
from lidar_sim2real.detection.blocks import Layer
from lidar_sim2real.detection.cloud import Cloud, crop, stack
from lidar_sim2real.detection.config import Model
from lidar_sim2real.sparse.layers import StridedConv, SubmanifoldConv
from lidar_sim2real.sparse.norm import NormAct
from lidar_sim2real.sparse.precision import best_dtype

_FLOOR_M, _LAYER_M, _LAYERS = -3.0, 0.15, 40
_UPSAMPLED, _STRIDE = 128, 8


def _voxelised(model: Model, points: np.ndarray, layers: int) -> tuple[Cloud, np.ndarray, np.ndarray]:
    """Voxels holding their points' mean; and those points, with the voxel of each."""
    points, ground, origin = crop(points, model.reach_m, model.cell_m * _STRIDE)
    size = np.array([model.cell_m, model.cell_m, _LAYER_M * _LAYERS / layers])
    cells = np.floor((points - (*origin, _FLOOR_M)) / size).astype(np.int64).clip((0, 0, -1))
    inside = (cells[:, 2] >= 0) & (cells[:, 2] < layers)
    shape = (*cells[:, :2].max(axis=0, initial=0) + 1, layers)
    keys, voxels, counts = np.unique(
        np.ravel_multi_index(cells[inside].T, shape), return_inverse=True, return_counts=True
    )
    means = np.stack([np.bincount(voxels, axis, len(keys)) / counts for axis in points[inside].T], axis=1)
    occupied = np.stack(np.unravel_index(keys, shape), axis=1).astype(np.int32)
    return Cloud(points, ground, origin, occupied, means.astype(np.float32)), points[inside], voxels


def _dense_layer(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels, 1e-3, 0.05), nn.ReLU(inplace=True))


class _Pyramid(nn.Module):
    """The dense 2D network that both end with: (width, stride, layers) for each block."""

    def __init__(self, width: int, blocks: Sequence[tuple[int, int, int]], out_width: int) -> None:
        super().__init__()
        self.blocks, self.up = nn.ModuleList(), nn.ModuleList()
        for level, (wider, stride, layers) in enumerate(blocks):
            shapes = [(width, stride), *[(wider, 1)] * layers]
            self.blocks.append(
                nn.Sequential(*(_dense_layer(nn.Conv2d(w, wider, 3, s, 1, bias=False)) for w, s in shapes))
            )
            self.up.append(_dense_layer(nn.ConvTranspose2d(wider, _UPSAMPLED, 2**level, 2**level, bias=False)))
            width = wider
        self.shared = _dense_layer(nn.Conv2d(_UPSAMPLED * len(blocks), out_width, 1, bias=False))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> tuple[Tensor, np.ndarray]:
        with torch.autocast(image.device.type, torch.bfloat16, best_dtype(image.device) == torch.bfloat16):
            levels = []
            for block, up in zip(self.blocks, self.up, strict=True):
                image = block(image)
                levels.append(up(image))
            features = self.shared(torch.cat(levels, dim=1)).movedim(1, -1)
        return features.flatten(0, 2), np.indices(features.shape[:3]).reshape(3, -1).T


class PointPillars(Backbone):
    dense = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.width, self.stride_m, first = 64, model.cell_m * 2, model.widths[0]
        self.encode, self.norm = nn.Linear(8, first, bias=False), NormAct(first)
        self.pyramid = _Pyramid(
            first, [(w, 2, 5 if level else 3) for level, w in enumerate(model.widths[:3])], self.width
        )

    @staticmethod
    def prepare(model: Model, points: np.ndarray) -> Cloud:
        """One row for each point, so pillars repeat among the cells."""
        cloud, points, pillar = _voxelised(model, points, 1)
        cells = cloud.cells[pillar, :2]
        offsets = points[:, :2] - cloud.origin - (cells + 0.5) * model.cell_m
        features = np.hstack([points / (30, 30, 1), (points - cloud.features[pillar]) * (10, 10, 1), offsets * 10])
        return Cloud(cloud.points, cloud.ground, cloud.origin, cells, features.astype(np.float32))

    def forward(self, clouds: Sequence[Cloud], device: torch.device) -> tuple[Tensor, np.ndarray]:
        points = stack(clouds, _STRIDE * 4, device)
        shape = (len(clouds), *points.shape)
        keys, pillar = np.unique(np.ravel_multi_index(points.sites.cells.T, shape), return_inverse=True)
        encoded = self.norm(self.encode(points.features.float()))
        index = torch.from_numpy(pillar).to(device)[:, None].expand_as(encoded)
        pooled = encoded.new_zeros(len(keys), encoded.shape[1]).scatter_reduce(0, index, encoded, "amax")
        image = points.features.new_zeros(int(np.prod(shape)), encoded.shape[1])
        image[torch.from_numpy(keys)] = pooled.to(image.dtype)
        return self.pyramid(image.view(*shape, -1).movedim(-1, 1))


class Second(Backbone):
    dense = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.width, self.stride_m, widths = 64, model.cell_m * _STRIDE, (*model.widths[:3], model.widths[2])
        layers = [Layer(SubmanifoldConv(width, widths[0], dims=3)) for width in (3, widths[0])]
        for fine, coarse in pairwise(widths):
            layers.append(Layer(StridedConv(fine, coarse, 3, 2, 1, dims=3)))
            layers += [Layer(SubmanifoldConv(coarse, coarse, dims=3)) for _ in range(2)]
        self.encoder = nn.Sequential(*layers, Layer(StridedConv(widths[-1], 128, (1, 1, 3), (1, 1, 2), dims=3)))
        self.pyramid = _Pyramid(256, [(128, 1, 5), (256, 2, 5)], self.width)

    @staticmethod
    def prepare(model: Model, points: np.ndarray) -> Cloud:
        cloud = _voxelised(model, points, _LAYERS)[0]
        cloud.features[:, :2] /= 30
        return cloud

    def forward(self, clouds: Sequence[Cloud], device: torch.device) -> tuple[Tensor, np.ndarray]:
        voxels = self.encoder(stack(clouds, _STRIDE * 8, device, (_LAYERS,))).dense()
        return self.pyramid(voxels.movedim(1, -1).flatten(3).movedim(-1, 1))
