"""The default network: at each pixel it weighs the flows that geometry offers.

It never sees a flow, only depths, gaps and evidence of motion. So what it learns holds at any speed, and it has no
way to invent a motion that the scans do not show.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lidar_sim2real.flow.candidates import CANDIDATES, FEATURES, SIDEWAYS, STRIDE, blend, enlarge, features_and_flows
from lidar_sim2real.flow.networks.base import Arrays, FlowNetwork, convolution, initialise, weighted_mean
from lidar_sim2real.flow.pair import Observed
from lidar_sim2real.formats.flow import BENCHMARK_HEIGHT, tolerance_px
from lidar_sim2real.geometry.projection import Camera

WINDOW_ROWS = BENCHMARK_HEIGHT // STRIDE
WINDOW_COLUMNS = 128
LOSS_ROW_STRIDE = 3  # the loss costs more than the network does, and neighbouring rows teach the same
CROSS_ENTROPY_WEIGHT = 0.035
SHARPNESS = 1.5  # undoes the hedging that cross-entropy teaches


class Selector(FlowNetwork):
    reads_motion = True

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(FEATURES, widths[0], 2, 2), nn.ReLU(inplace=True))
        self.down = nn.ModuleList(
            nn.Sequential(convolution(fine, coarse, stride=2), convolution(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(convolution(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4 * len(CANDIDATES), 1)
        initialise(self)
        with torch.no_grad():
            self.head.weight *= 0.1
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """(B, h, w, FEATURES) to each candidate's logit, (B, h, w, len(CANDIDATES))."""
        count, height, width, _ = features.shape
        if height % 2 or width % 2:
            features = functional.pad(features, (0, 0, 0, width % 2, 0, height % 2))
        levels = [self.stem(features.permute(0, 3, 1, 2))]
        for down in self.down:
            levels.append(down(levels[-1]))
        merged = levels.pop()
        for narrow, up in reversed(list(zip(self.narrow, self.up, strict=True))):
            skip = levels.pop()
            merged = up(skip + functional.interpolate(narrow(merged), skip.shape[2:]))
        blocks = self.head(merged).permute(0, 2, 3, 1).unflatten(3, (2, -1)).transpose(2, 3)
        return blocks.reshape(count, *features.shape[1:3], len(CANDIDATES))[:, :height, :width]

    @staticmethod
    def example(pair: Observed, camera: Camera, flow: np.ndarray, rng: np.random.Generator) -> Arrays:
        rows, columns = np.maximum(flow.shape[:2], (WINDOW_ROWS, WINDOW_COLUMNS))
        top = rows - WINDOW_ROWS if rng.random() < 0.8 else rng.integers(rows - WINDOW_ROWS + 1)
        left = np.clip(rng.integers(columns) - WINDOW_COLUMNS // 2, 0, columns - WINDOW_COLUMNS)
        target = np.full((WINDOW_ROWS, WINDOW_COLUMNS, 2), np.nan, np.float32)
        part = flow[top : top + WINDOW_ROWS, left : left + WINDOW_COLUMNS]
        target[: part.shape[0], : part.shape[1]] = part
        shift = rng.normal(0, 0.7, 2)  # pixels: no calibration is perfect
        u, v = STRIDE * np.array([left, top]) + shift
        features, flows = features_and_flows(
            pair.motion, camera.cropped(u, v, STRIDE * WINDOW_COLUMNS, BENCHMARK_HEIGHT)
        )
        if rng.random() < 0.5:  # flows are only compared with one another, so they keep their sign
            features[..., SIDEWAYS] *= -1
            features = features[:, ::-1]
            flows = flows[:, ::-1]
            target = target[:, ::-1]
        flows = flows[::LOSS_ROW_STRIDE]
        target = target[::LOSS_ROW_STRIDE]
        known = np.isfinite(target[..., 0])
        target = np.nan_to_num(target)
        tolerance = tolerance_px(target)[..., None]
        errors_u, errors_v = ((flows[..., axis] - target[..., axis, None]) / tolerance for axis in (0, 1))
        return features, errors_u, errors_v, known.astype(np.float32)

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        """Errors are in units of KITTI's tolerance."""
        features, errors_u, errors_v, known = batch
        logits = self(features)[:, ::LOSS_ROW_STRIDE].float()
        odds = (logits - logits.detach().amax(-1, keepdim=True)).exp()
        weights = odds / odds.sum(-1, keepdim=True)
        squared_error = (weights * errors_u).sum(-1) ** 2 + (weights * errors_v).sum(-1) ** 2
        robust_error = squared_error / (1 + squared_error) + 0.7 * torch.log1p((squared_error + 1e-3).sqrt())
        # On its own, that settles on geometry's answer and stays. Cross-entropy keeps every good candidate in play.
        soft_targets = 1 / (0.1 + errors_u**2 + errors_v**2) ** 2 + 1e-6
        cross_entropy = -(soft_targets * (weights + 1e-12).log()).sum(-1) / soft_targets.sum(-1)
        return weighted_mean(robust_error + CROSS_ENTROPY_WEIGHT * cross_entropy, known)

    def estimate(self, pair: Observed, camera: Camera, window: tuple[int, int, int, int]) -> np.ndarray:
        view = camera.cropped(*window)
        features, flows = features_and_flows(pair.motion, view)
        logits = self(self.tensor(features[None]))[0].float()
        odds = (logits - logits.amax(-1, keepdim=True)).mul_(SHARPNESS).exp_()
        return enlarge(blend(flows, odds.cpu().numpy()), view)
