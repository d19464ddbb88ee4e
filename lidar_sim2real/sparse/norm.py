"""Batch normalisation, an optional residual and ReLU, as one layer."""

import torch
from torch import Tensor, nn


class NormAct(nn.BatchNorm1d):
    """`relu(batch_norm(features) + residual)` on (N, C) features. Under two rows, running statistics are used."""

    def __init__(self, channels: int, eps: float = 1e-3, momentum: float = 0.05) -> None:
        super().__init__(channels, eps, momentum)

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        training = self.training and len(features) > 1
        output = nn.functional.batch_norm(
            features, self.running_mean, self.running_var, self.weight, self.bias, training, self.momentum, self.eps
        )
        return torch.relu(output if residual is None else output + residual)
