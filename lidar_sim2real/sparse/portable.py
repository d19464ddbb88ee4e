"""The two products of a sparse convolution in plain torch, for any device and dtype."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lidar_sim2real.sparse.tensor import Neighbours

CHUNK_BYTES = {"cpu": 1 << 20}  # gathered rows stay in the cache; other devices want few large products
LARGE_CHUNK_BYTES = 1 << 28


def convolve(features: Tensor, weight: Tensor, neighbours: Neighbours) -> Tensor:
    """Sum over taps of `features[table[tap]] @ weight[tap]`, with (taps, in, out) weights."""
    matrix = weight.to(features.dtype).flatten(0, 1)
    output = features.new_empty(len(neighbours.padded_rows), weight.shape[2])
    for rows, gathered in _gather(features, neighbours):
        torch.mm(gathered, matrix, out=output[rows])
    return output


def weight_gradient(features: Tensor, gradient: Tensor, neighbours: Neighbours) -> Tensor:
    """`features[table[tap]].T @ gradient` for each tap, as (taps, in, out), summed in float32 or better."""
    taps = neighbours.padded_rows.shape[1]
    dtype = torch.promote_types(features.dtype, torch.float32)
    total = features.new_zeros(taps * features.shape[1], gradient.shape[1], dtype=dtype)
    for rows, gathered in _gather(features, neighbours):
        total += gathered.T @ gradient[rows]
    return total.unflatten(0, (taps, -1))


def _gather(features: Tensor, neighbours: Neighbours) -> Iterator[tuple[slice, Tensor]]:
    padded = torch.nn.functional.pad(features, (0, 0, 1, 0))  # row 0 stands for empty cells
    index = neighbours.padded_rows
    width = index.shape[1] * features.shape[1]
    step = max(256, CHUNK_BYTES.get(features.device.type, LARGE_CHUNK_BYTES) // (width * features.element_size()))
    for start in range(0, len(index), step):
        rows = slice(start, start + step)
        yield rows, padded.index_select(0, index[rows].flatten()).view(-1, width)
