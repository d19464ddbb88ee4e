"""A convolution, its batch normalisation and a ReLU as one pass over the features, for detection on a CPU."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from lidar_sim2real.sparse import fused, simd
from lidar_sim2real.sparse.layers import SparseConv
from lidar_sim2real.sparse.norm import NormAct
from lidar_sim2real.sparse.packing import pack_weight
from lidar_sim2real.sparse.precision import compute_dtype
from lidar_sim2real.sparse.tensor import SparseTensor


@dataclass(frozen=True, eq=False)
class FoldedConv:
    convolution: SparseConv
    dtype: torch.dtype
    in_channels: int
    weight: np.ndarray  # packed, and scaled as the normalisation would scale the sums
    shift: np.ndarray  # (out,)

    @classmethod
    @torch.no_grad()
    def of(cls, convolution: SparseConv, norm: NormAct, dtype: torch.dtype) -> Self | None:
        """None where the fused kernels don't apply."""
        weight = convolution.weight
        if not (weight.is_cpu and weight.dtype == torch.float32) or len(weight) % simd.LANES:
            return None
        scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
        bias = 0 if convolution.bias is None else convolution.bias
        shift = norm.bias + (bias - norm.running_mean) * scale
        scaled = weight.flatten(1, -2).permute(1, 2, 0) * scale
        return cls(convolution, dtype, weight.shape[-1], pack_weight(scaled, dtype), shift.numpy())

    def takes(self, tensor: SparseTensor) -> bool:
        features = tensor.features
        fits = features.is_cpu and features.shape[1] == self.in_channels and compute_dtype(features) == self.dtype
        return fits and not torch.is_grad_enabled() and not self.convolution.uses_spconv(tensor)

    def __call__(self, tensor: SparseTensor, skip: SparseTensor | None) -> SparseTensor:
        """`relu(norm(convolution(tensor)) + skip)`."""
        neighbours, sites = self.convolution.neighbours(tensor.sites)
        features = tensor.features.to(self.dtype).contiguous()
        residual = None if skip is None else skip.features.to(self.dtype).contiguous()
        if residual is not None and residual.shape != (neighbours.table.shape[1], len(self.shift)):
            raise ValueError(f"A skip of shape {tuple(residual.shape)} doesn't fit the output of {self.convolution}.")
        output = fused.convolve_packed(features, self.weight, len(self.shift), neighbours, self.shift, residual)
        return tensor.with_features(output, sites)
