"""What training and inference need from a flow network."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import nn

from lidar_sim2real.flow.pair import Observed
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.sparse.precision import best_precision
from lidar_sim2real.sparse.transfers import to_device

Arrays = tuple[np.ndarray, ...]


class FlowNetwork(nn.Module, ABC):
    """Training flow is at every second pixel, (h, w, 2) in full-size pixels, and NaN where it is unknown."""

    reads_motion = False  # whether it starts from what geometry makes of a pair, and so gains from a detector

    @staticmethod
    @abstractmethod
    def example(pair: Observed, camera: Camera, flow: np.ndarray, rng: np.random.Generator) -> Arrays:
        """The arguments of `loss` for one augmented view of a pair. Their shapes never vary."""

    @abstractmethod
    def loss(self, *batch: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def estimate(self, pair: Observed, camera: Camera, window: tuple[int, int, int, int]) -> np.ndarray:
        """(height, width, 2) flow for the left, top, width and height of a window of the camera's image."""

    def losses(self, batch: Arrays) -> dict[str, torch.Tensor]:
        return {"flow": self.loss(*(self.tensor(array) for array in batch))}

    def infer(self, pair: Observed, camera: Camera, window: tuple[int, int, int, int]) -> np.ndarray:
        with torch.inference_mode(), best_precision(self._device()):
            return self.estimate(pair, camera, window)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return to_device(array, self._device())

    def _device(self) -> torch.device:
        return next(self.parameters()).device


def convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.ReLU(inplace=True))


def initialise(network: nn.Module) -> None:
    """He's initialisation, which keeps a deep stack without normalisation alive."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)


def weighted_mean(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
