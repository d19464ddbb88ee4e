"""Batch normalisation, residual and ReLU on a CPU, in two passes over the features each way."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lidar_sim2real.jit import kernel
from lidar_sim2real.sparse.simd import LANES, as_array, load, store, where_positive, zeros

BLOCK_ROWS = 64  # few enough to stay in the first cache, and to sum in float32


def statistics(features: Tensor, running_mean: Tensor, running_variance: Tensor, momentum: float) -> np.ndarray:
    """The batch's (2, C) means and variances, which also move the running ones."""
    return _statistics(as_array(features), as_array(running_mean), as_array(running_variance), momentum)


class NormalisedRelu(torch.autograd.Function):
    """`moments` are (2, C) means and variances; `from_batch` says whether they depend on the features."""

    @staticmethod
    def forward(
        context: Any,
        features: Tensor,
        residual: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        moments: np.ndarray,
        eps: float,
        from_batch: bool,
    ) -> Tensor:
        output = torch.empty_like(features)
        mean = moments[0]
        inverse_std = 1 / np.sqrt(moments[1] + np.float32(eps))
        scale = as_array(weight) * inverse_std
        added = as_array(features[:0] if residual is None else residual)
        _forward(as_array(features), added, mean, scale, as_array(bias), as_array(output))
        context.save_for_backward(features, output)
        context.constants = mean, inverse_std, scale, from_batch
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, output = context.saved_tensors
        grad_features = torch.empty_like(features)
        grad_residual = torch.empty_like(features if context.needs_input_grad[1] else features[:0])
        arrays: Any = map(as_array, (gradient.contiguous(), features, output, grad_features, grad_residual))
        grad_weight, grad_bias = map(torch.from_numpy, _backward(*arrays, *context.constants))
        return (
            grad_features,
            grad_residual if context.needs_input_grad[1] else None,
            grad_weight,
            grad_bias,
            None,
            None,
            None,
        )


@kernel
def _statistics(
    features: np.ndarray, running_mean: np.ndarray, running_variance: np.ndarray, momentum: float
) -> np.ndarray:
    rows, width = features.shape
    totals = np.zeros((2, width))
    block = np.empty((3, width), np.float32)
    for start in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - start)
        for column in range(0, width, LANES):
            # Measured from the block's first row, or a large mean would swamp the variance.
            origin = load(features, start * width + column)
            total = zeros()
            squares = zeros()
            for row in range(start, start + count):
                value = load(features, row * width + column) - origin
                total = total + value
                squares = squares + value * value
            store(block, column, origin)
            store(block, width + column, total)
            store(block, 2 * width + column, squares)
        for column in range(width):
            shift = np.float64(block[0, column])
            totals[0, column] += block[1, column] + count * shift
            totals[1, column] += block[2, column] + shift * (2.0 * block[1, column] + count * shift)
    moments = np.empty((2, width), np.float32)
    for column in range(width):
        mean = totals[0, column] / rows
        variance = max(totals[1, column] / rows - mean * mean, 0.0)
        moments[0, column] = mean
        moments[1, column] = variance
        running_mean[column] += momentum * (mean - running_mean[column])
        running_variance[column] += momentum * (variance * rows / (rows - 1) - running_variance[column])
    return moments


@kernel
def _forward(
    features: np.ndarray, residual: np.ndarray, mean: np.ndarray, scale: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    rows, width = features.shape
    for row in range(rows):
        for column in range(0, width, LANES):
            at = row * width + column
            value = (load(features, at) - load(mean, column)) * load(scale, column) + load(bias, column)
            if len(residual):
                value = value + load(residual, at)
            store(out, at, where_positive(value, value))


@kernel
def _backward(
    gradient: np.ndarray,
    features: np.ndarray,
    output: np.ndarray,
    grad_features: np.ndarray,
    grad_residual: np.ndarray,
    mean: np.ndarray,
    inverse_std: np.ndarray,
    scale: np.ndarray,
    from_batch: bool,
) -> tuple[np.ndarray, np.ndarray]:
    rows, width = features.shape
    grad_weight = np.zeros(width, np.float32)
    grad_bias = np.zeros(width, np.float32)
    for start in range(0, rows, BLOCK_ROWS):
        for column in range(0, width, LANES):
            centre = load(mean, column)
            total = zeros()
            moment = zeros()
            for row in range(start, min(rows, start + BLOCK_ROWS)):
                at = row * width + column
                passed = where_positive(load(output, at), load(gradient, at))
                total = total + passed
                moment = moment + passed * (load(features, at) - centre)
            store(grad_bias, column, load(grad_bias, column) + total)
            store(grad_weight, column, load(grad_weight, column) + moment * load(inverse_std, column))
    offset = np.zeros(width, np.float32)
    slope = np.zeros(width, np.float32)
    if from_batch:
        for column in range(width):
            offset[column] = grad_bias[column] / rows
            slope[column] = grad_weight[column] * inverse_std[column] / rows
    for row in range(rows):
        for column in range(0, width, LANES):
            at = row * width + column
            passed = where_positive(load(output, at), load(gradient, at))
            through_moments = load(offset, column) + (load(features, at) - load(mean, column)) * load(slope, column)
            store(grad_features, at, (passed - through_moments) * load(scale, column))
            if len(grad_residual):
                store(grad_residual, at, passed)
    return grad_weight, grad_bias
