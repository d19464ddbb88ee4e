"""Batch normalisation, an optional residual and ReLU, as one layer."""

import numpy as np
import torch
from torch import Tensor, nn

from lidar_sim2real.sparse import fused_norm, simd


class NormAct(nn.BatchNorm1d):
    """`relu(batch_norm(features) + residual)` on (N, C) features. Under two rows, running statistics are used."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, channels: int, eps: float = 1e-3, momentum: float = 0.05) -> None:
        super().__init__(channels, eps, momentum)

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        if features.shape[1:] != (self.num_features,) or (residual is not None and residual.shape != features.shape):
            raise ValueError(f"Expected (N, {self.num_features}) features and a residual of the same shape.")
        from_batch = self.training and len(features) > 1
        momentum = 0.0
        if from_batch:
            self.num_batches_tracked += 1
            momentum = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
        if residual is not None:
            residual = residual.to(features.dtype).contiguous()
        running = self.running_mean, self.running_var
        if not (simd.supports(features) and self.weight.dtype == torch.float32 and self.num_features % simd.LANES == 0):
            # Rounded once, at the end, like the fused kernel. CUDA's own kernel widens as it reads.
            wide = features if features.is_cuda else features.to(self.weight.dtype)
            output = nn.functional.batch_norm(wide, *running, self.weight, self.bias, from_batch, momentum, self.eps)
            return torch.relu(output if residual is None else output + residual).to(features.dtype)
        features = features.contiguous()
        moments = fused_norm.statistics(features, *running, momentum) if from_batch else np.stack(running)
        return fused_norm.NormalisedRelu.apply(
            features, residual, self.weight, self.bias, moments, self.eps, from_batch
        )
