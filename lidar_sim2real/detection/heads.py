"""Heads: from the backbone's features to a quality, a box and a class for each reference box."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from lidar_sim2real.detection.coders import BoxCoder
from lidar_sim2real.detection.structures import Predictions
from lidar_sim2real.sparse.precision import full_precision
from lidar_sim2real.sparse.tensor import SparseTensor
from lidar_sim2real.sparse.transfers import to_device

_INPUT_SCALE = 0.25  # slows the output layer's learning, as the optimiser's steps have one size for all layers


class Head(nn.Module, ABC):
    """Its constructor may ask for `in_channels`, `stride_m`, `classes` and the model's `coder`."""

    @abstractmethod
    def forward(self, features: SparseTensor, positions: Tensor) -> Predictions:
        """Any number of predictions for each site. `positions` is (sites, 3): x, y and the ground's height."""


def rows_of_sites(features: SparseTensor, count: int) -> tuple[Tensor, Tensor]:
    """The `frames` and `sites` of predictions, where each site has `count` in a row."""
    device = features.coordinates.device
    frames = features.sites.cells[:, 0].astype(np.int64)
    return to_device(np.repeat(frames, count), device), to_device(np.repeat(np.arange(len(frames)), count), device)


class OutputLayer(nn.Linear):
    """The last layer of either stage. It starts out predicting each reference box itself, at `prior_logit`."""

    def __init__(self, in_channels: int, class_count: int, coder: BoxCoder, prior_logit: float) -> None:
        super().__init__(in_channels, 1 + coder.size + class_count)
        self.coder = coder
        self.class_count = class_count
        unit_box = torch.tensor([[0.0, 0, 0, 1, 1, 1, 0]])
        with torch.no_grad():
            self.weight.mul_(0.1)
            self.bias.zero_()
            self.bias[0] = prior_logit
            self.bias[1 : 1 + coder.size] = coder.encode(unit_box, unit_box)[0]

    def predict(self, features: Tensor, references: Tensor, frames: Tensor, sites: Tensor) -> Predictions:
        """From (N, in_channels) features. Always in float32, since boxes need more digits than bfloat16 has."""
        with full_precision(features.device):
            outputs = self(features.float() * _INPUT_SCALE)
        quality_logits, box_codes, class_logits = outputs.split([1, self.coder.size, self.class_count], dim=1)
        return Predictions(references, quality_logits[:, 0], box_codes, class_logits, frames, sites, self.coder)


class AnchorFreeHead(Head):
    """One linear layer. Each site predicts a box relative to a cube that stands there, whatever the class."""

    def __init__(
        self,
        in_channels: int,
        classes: tuple[str, ...],
        coder: BoxCoder,
        prior_logit: float = -2.0,
        reference_size_m: PositiveFloat = 2.0,
        reference_height_m: float = 0.9,
    ) -> None:
        super().__init__()
        self.output = OutputLayer(in_channels, len(classes), coder, prior_logit)
        self.reference_size_m = reference_size_m
        self.reference_height_m = reference_height_m  # of the cube's centre, above the ground

    def forward(self, features: SparseTensor, positions: Tensor) -> Predictions:
        references = positions.new_zeros(len(positions), 7)
        references[:, :3] = positions
        references[:, 2] += self.reference_height_m
        references[:, 3:6] = self.reference_size_m
        sites = torch.arange(len(positions), device=positions.device)
        return self.output.predict(features.features, references, features.batch_indices, sites)
