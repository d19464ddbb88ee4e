"""The network of Vaquero et al. 2018 (arXiv:1808.10542), written from its description.

It reads the two grids alone, so it learns one camera. Its losses are not published: here, the end-point error at each
of its image-shaped outputs.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lidar_sim2real.flow.candidates import STRIDE
from lidar_sim2real.flow.networks.base import Arrays, FlowNetwork, convolution, initialise, weighted_mean
from lidar_sim2real.flow.pair import Observed
from lidar_sim2real.formats.flow import BENCHMARK_HEIGHT, BENCHMARK_WIDTH, benchmark_window
from lidar_sim2real.geometry.projection import Camera

FLOW_UNIT_PX = 20.0  # as in FlowNet
RANGE_UNIT_M = 20.0


class LidarFlow(nn.Module):
    """FlowNet's encoder and decoder: each level enlarges the features and the flow of the one below."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = convolution(4, widths[0])
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(convolution(a, b, stride=2), convolution(b, b)) for a, b in steps)
        merged = [2 * width + 2 for width in widths[:-1]] + [widths[-1]]
        self.up = nn.ModuleList(_deconvolution(below, width) for below, width in zip(merged[1:], widths, strict=False))
        self.predict = nn.ModuleList(nn.Conv2d(width, 2, 3, padding=1) for width in merged)

    def forward(self, grids: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(grids)]
        for down in self.down:
            levels.append(down(levels[-1]))
        merged = levels.pop()
        for level in reversed(range(len(levels))):
            flow = _doubled(self.predict[level + 1](merged))
            merged = torch.cat([levels[level], self.up[level](merged), flow], dim=1)
        return self.predict[0](merged)


class DomainBlock(nn.Module):
    """Five 3×5 convolutions beside one 3×25. Unpadded sideways, three blocks narrow 384 columns to 306."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        layers = (nn.Conv2d(width if k else inputs, width, (3, 5), padding=(1, 0)) for k in range(5))
        self.detail = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU(inplace=True))))
        self.context = nn.Sequential(nn.Conv2d(5 * inputs, width, (3, 5), padding=(1, 0)), nn.ReLU(inplace=True))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        # The 3×25 kernel as five 3×5 side by side: the same sum, but torch's CPU gradient is 100 times faster.
        shifted = torch.cat([features[..., start : features.shape[-1] - 20 + start] for start in range(0, 25, 5)], 1)
        return (self.detail(features)[..., 3:-3] + self.context(shifted)[..., 1:-1]) / 2


class PaperNetwork(FlowNetwork):
    def __init__(self, widths: tuple[int, ...], block_width: int) -> None:
        super().__init__()
        self.lidar_flow = LidarFlow(widths)
        self.to_image = nn.Sequential(*(DomainBlock(inputs, block_width) for inputs in (6, block_width, block_width)))
        half = block_width // 2
        quarter = block_width // 4
        self.enlarge = nn.ModuleList([_deconvolution(block_width, half), _deconvolution(half, quarter)])
        self.predict = nn.ModuleList(nn.Conv2d(width, 2, 3, padding=1) for width in (block_width, half, quarter))
        self.refine = nn.ModuleList(
            nn.Sequential(convolution(2, quarter), nn.Conv2d(quarter, 2, 3, padding=1)) for _ in range(5)
        )
        initialise(self)
        with torch.no_grad():  # start near no flow, and with refinement that changes little
            for layer in (*self.predict, *(step.get_submodule("1") for step in self.refine)):
                layer.get_parameter("weight").mul_(0.05)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, grids: torch.Tensor) -> list[torch.Tensor]:
        """(B, 4, 64, 384) to flow in pixels at a quarter, a half and all of 256 × 1224."""
        features = self.to_image(torch.cat([grids, self.lidar_flow(grids)], dim=1))
        flows = [self.predict[0](features).float()]
        for level, enlarge in enumerate(self.enlarge, 1):
            features = enlarge(features)
            flows.append(_doubled(flows[-1]) + self.predict[level](features))
        for step in self.refine:
            flows[-1] = flows[-1] + step(flows[-1])
        return [FLOW_UNIT_PX * flow for flow in flows]

    @staticmethod
    def example(pair: Observed, camera: Camera, flow: np.ndarray, rng: np.random.Generator) -> Arrays:
        left, top, width, height = (value // STRIDE for value in benchmark_window(camera.width, camera.height))
        target = np.full((BENCHMARK_HEIGHT // STRIDE, BENCHMARK_WIDTH // STRIDE, 2), np.nan, np.float32)
        target[:height, :width] = flow[top : top + height, left : left + width]
        return (
            _stacked(pair.grids),
            np.nan_to_num(target).transpose(2, 0, 1),
            np.isfinite(target[..., 0]) * np.float32(1),
        )

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        grids, target, known = batch
        flows = torch.stack([functional.interpolate(flow, known.shape[1:], mode="bilinear") for flow in self(grids)])
        errors = ((flows - target).square().sum(2) + 1e-4).sqrt()
        return weighted_mean(0.25 * (errors[0] + errors[1]) + 0.5 * errors[2], known)

    def estimate(self, pair: Observed, camera: Camera, window: tuple[int, int, int, int]) -> np.ndarray:
        """Beyond its 256 × 1224 pixels, the border is repeated."""
        flow = self(self.tensor(_stacked(pair.grids)[None]))[-1][0].permute(1, 2, 0).cpu().numpy()
        own_left, own_top, _, _ = benchmark_window(camera.width, camera.height)
        left, top, width, height = window
        rows, columns = np.arange(height) + top - own_top, np.arange(width) + left - own_left
        return flow.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def _stacked(grids: np.ndarray) -> np.ndarray:
    return np.concatenate(list(grids / np.array([RANGE_UNIT_M, 1], np.float32)), axis=-1).transpose(2, 0, 1)


def _deconvolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1), nn.ReLU(inplace=True))


def _doubled(flow: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(flow, scale_factor=2, mode="bilinear")
