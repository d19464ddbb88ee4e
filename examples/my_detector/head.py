"""A head of your own."""

import numpy as np
import torch
from torch import Tensor

from lidar_sim2real.detection.coders import BoxCoder
from lidar_sim2real.detection.heads import Head, OutputLayer
from lidar_sim2real.detection.structures import Predictions
from lidar_sim2real.sparse.tensor import SparseTensor
from lidar_sim2real.sparse.transfers import to_device


class CarAnchorHead(Head):
    """Each site predicts a box relative to one anchor, of a car's size, that stands on the ground there."""

    def __init__(
        self,
        in_channels: int,
        classes: tuple[str, ...],
        coder: BoxCoder,
        anchor_m: tuple[float, float, float] = (3.9, 1.6, 1.56),
        prior_logit: float = -2.0,
    ) -> None:
        super().__init__()
        self.anchor_m = anchor_m
        self.output = OutputLayer(in_channels, len(classes), coder, prior_logit)

    def forward(self, features: SparseTensor, positions: Tensor) -> Predictions:
        anchors = positions.new_zeros(len(positions), 7)
        anchors[:, :3] = positions
        anchors[:, 2] += self.anchor_m[2] / 2
        anchors[:, 3:6] = to_device(np.array(self.anchor_m), positions.device)
        sites = torch.arange(len(positions), device=positions.device)
        return self.output.predict(features.features, anchors, features.batch_indices, sites)
