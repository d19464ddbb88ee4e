"""The two products of a sparse convolution on a CPU, with gather, product and sum fused.

For each block of output rows and each tap, only the pairs of rows that exist are multiplied, straight from where
they lie, into float32 sums that stay in the cache. Empty cells, most of a 3D table, cost next to nothing.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from lidar_sim2real.sparse import tiled, zero_skipping
from lidar_sim2real.sparse.packing import BLOCK_ROWS, Output, aligned_zeros, pack_weight, pad_columns, round_up
from lidar_sim2real.sparse.simd import LANES, TILE_ROWS, as_array
from lidar_sim2real.sparse.tensor import Neighbours
from lidar_sim2real.sparse.threads import run_in_parts

_NO_SHIFT = np.empty(0, np.float32)


def convolve(features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
    """Sum over taps of `features[neighbours.table[tap]] @ weight[tap]`, with (taps, in, out) weights."""
    return convolve_packed(features, pack_weight(weight, features.dtype), weight.shape[2], neighbours)


def convolve_packed(
    features: Tensor,
    weight: np.ndarray,
    channels: int,
    neighbours: Neighbours,
    shift: np.ndarray = _NO_SHIFT,
    residual: Tensor | None = None,
) -> Tensor:
    """`convolve` with packed weights for so many output channels. `shift` and `residual` are those of `Output`."""
    rows = neighbours.table.shape[1]
    result = features.new_empty(rows, round_up(channels, LANES))
    is_paired = features.dtype == torch.bfloat16
    values = as_array(pad_columns(features, 2)).view(np.int32) if is_paired else as_array(features)
    words = zero_skipping.words_if_quicker(values, channels)
    work = partial(tiled.convolve, values) if words is None else partial(zero_skipping.convolve, values, words)
    target = as_array(result)
    output = Output(target, shift, target[:0] if residual is None else as_array(residual))
    products = rows * len(weight) * features.shape[1] * channels
    run_in_parts(work, weight, neighbours.table, output, products=products, max_parts=rows // BLOCK_ROWS)
    return result if channels % LANES == 0 else result[:, :channels].contiguous()


def weight_gradient(features: Tensor, gradient: Tensor, neighbours: Neighbours) -> Tensor:
    """`features[neighbours.table[tap]].T @ gradient` for each tap, as float32 (taps, in, out)."""
    taps = len(neighbours.table)
    inputs = features.shape[1]
    outputs = gradient.shape[1]
    in_parts = partial(run_in_parts, products=len(gradient) * taps * inputs * outputs, max_parts=taps)
    if zero_skipping.words_if_quicker(as_array(features), outputs) is not None:
        channels = zero_skipping.by_channel(as_array(features))
        words = zero_skipping.nonzero_words(channels)
        total = aligned_zeros((taps, inputs, outputs))
        in_parts(zero_skipping.weight_gradient, channels, words, as_array(gradient), neighbours.transposed.table, total)
        return torch.from_numpy(total)
    padded = [as_array(pad_columns(each, LANES)) for each in (features, gradient)]
    total = aligned_zeros((round_up(outputs, TILE_ROWS), taps, round_up(inputs, LANES)))
    in_parts(tiled.weight_gradient, *padded, neighbours.table, total)
    return torch.from_numpy(total)[:outputs, :, :inputs].permute(1, 2, 0)
