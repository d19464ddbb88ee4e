"""Our back end: a differentiable convolution over a neighbour table."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from lidar_sim2real.sparse import fused, portable, simd
from lidar_sim2real.sparse.tensor import Neighbours


def convolve(features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
    """Apply (out, *taps, in) weights, in the dtype of the features."""
    features = features.contiguous()
    weight = weight.flatten(1, -2).permute(1, 2, 0)
    if torch.is_grad_enabled():
        return _Convolution.apply(features, weight, neighbours)
    return _kernels(features).convolve(features, weight, neighbours)


def _kernels(features: Tensor) -> ModuleType:
    return fused if simd.supports(features) else portable


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
        context.save_for_backward(features, weight)
        context.neighbours = neighbours
        return _kernels(features).convolve(features, weight, neighbours)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        features, weight = context.saved_tensors
        neighbours = context.neighbours
        gradient = gradient.contiguous()
        kernels = _kernels(features)
        grad_features = grad_weight = None
        if context.needs_input_grad[0]:  # a gather over the transposed table, so nothing is ever scattered
            grad_features = kernels.convolve(gradient, weight.transpose(1, 2), neighbours.transposed)
        if context.needs_input_grad[1]:
            grad_weight = kernels.weight_gradient(features, gradient, neighbours).to(weight.dtype)
        return grad_features, grad_weight, None
