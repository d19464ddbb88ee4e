"""The default network: at each pixel it weighs the flows that geometry offers.

It never sees a flow, only depths, gaps and evidence of motion. So what it learns holds at any speed, and it has no
way to invent a motion that the scans do not show.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lidar_sim2real.flow.candidates import CANDIDATES, FEATURES, STRIDE, blend, describe, enlarge
from lidar_sim2real.flow.networks.base import Arrays, FlowNetwork, convolution, initialise, weighted_mean
from lidar_sim2real.flow.pair import Observed
from lidar_sim2real.formats.flow import BENCHMARK_HEIGHT
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.metrics.flow import OUTLIER_PX, OUTLIER_SHARE

WINDOW_ROWS, WINDOW_COLUMNS = BENCHMARK_HEIGHT // STRIDE, 128
SIDEWAYS_FEATURE = 3


class Selector(FlowNetwork):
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
        with torch.no_grad():  # start from geometry's own answer
            self.head.weight *= 0.1
            self.get_parameter("head.bias")[:: len(CANDIDATES)] = 3
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """(B, h, w, FEATURES) to each candidate's weight, (B, h, w, len(CANDIDATES))."""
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
        logits = blocks.reshape(count, *features.shape[1:3], len(CANDIDATES))[:, :height, :width].float()
        odds = logits.clamp(-30, 30).exp()  # torch's softmax is several times slower over so short an axis
        return odds / odds.sum(-1, keepdim=True)

    def example(self, pair: Observed, camera: Camera, flow: np.ndarray, rng: np.random.Generator) -> Arrays:
        rows, columns = np.maximum(flow.shape[:2], (WINDOW_ROWS, WINDOW_COLUMNS))
        top = rows - WINDOW_ROWS if rng.random() < 0.8 else rng.integers(rows - WINDOW_ROWS + 1)
        left = np.clip(rng.integers(columns) - WINDOW_COLUMNS // 2, 0, columns - WINDOW_COLUMNS)
        target = np.full((WINDOW_ROWS, WINDOW_COLUMNS, 2), np.nan, np.float32)
        part = flow[top : top + WINDOW_ROWS, left : left + WINDOW_COLUMNS]
        target[: part.shape[0], : part.shape[1]] = part
        shift = rng.normal(0, 0.7, 2)  # pixels: no calibration is perfect
        corner = STRIDE * np.array([left, top]) + shift
        features, flows = describe(pair.motion, camera.cropped(*corner, STRIDE * WINDOW_COLUMNS, BENCHMARK_HEIGHT))
        if rng.random() < 0.5:  # flows are only compared with one another, so they keep their sign
            features[..., SIDEWAYS_FEATURE] *= -1
            features, flows, target = (np.ascontiguousarray(a[:, ::-1]) for a in (features, flows, target))
        known = np.isfinite(target[..., 0])
        target = np.nan_to_num(target)
        tolerance = np.maximum(np.hypot(target[..., 0], target[..., 1]) * OUTLIER_SHARE, OUTLIER_PX)
        errors = (flows - target[:, :, None]) / tolerance[..., None, None]
        return features, errors[..., 0].copy(), errors[..., 1].copy(), known.astype(np.float32)

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        """Errors are in units of KITTI's tolerance. One term counts outliers softly, and one follows the EPE."""
        features, errors_u, errors_v, known = batch
        weights = self(features)
        squared = (weights * errors_u).sum(-1) ** 2 + (weights * errors_v).sum(-1) ** 2
        # Judging each candidate on its own as well keeps the choice sharp, and has no flat regions to get stuck on.
        own = errors_u**2 + errors_v**2
        expected = (weights * (own / (1 + own))).sum(-1)
        return weighted_mean(
            squared / (1 + squared) + 0.5 * torch.log1p((squared + 1e-3).sqrt()) + 0.3 * expected, known
        )

    def estimate(self, pair: Observed, camera: Camera, window: tuple[int, int, int, int]) -> np.ndarray:
        view = camera.cropped(*window)
        features, flows = describe(pair.motion, view)
        return enlarge(blend(flows, self(self.batch_of_one(features))[0].cpu().numpy()), view)
