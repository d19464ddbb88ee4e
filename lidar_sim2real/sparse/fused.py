"""The two products of a sparse convolution on a CPU, with gather, product and sum fused.

For each block of output rows and each tap, only the pairs of rows that exist are multiplied, straight from where
they lie, into float32 sums that stay in the cache. Empty cells, most of a 3D table, cost next to nothing.
"""

import math

import numpy as np
import torch
from torch import Tensor

from lidar_sim2real.jit import kernel
from lidar_sim2real.sparse.simd import (
    LANES,
    TILE_ROWS,
    as_array,
    interleave,
    load,
    narrow_tile,
    store,
    wide_tile,
    zeros,
)
from lidar_sim2real.sparse.threads import run_in_parts

BLOCK_ROWS = 256
GRADIENT_BLOCK_ROWS = 1024
GRADIENT_DEPTH = 48


def convolve(features: Tensor, weight: Tensor, table: np.ndarray) -> Tensor:
    """Sum over taps of `features[table[tap]] @ weight[tap]`, with (taps, in, out) weights."""
    taps, _, channels = weight.shape
    output = features.new_empty(table.shape[1], _round_up(channels, LANES))
    paired = features.dtype == torch.bfloat16
    words = as_array(_pad(features, 2)).view(np.int32) if paired else as_array(features)
    # Lines are one vector longer than needed: at a power of two they would crowd into a few cache sets.
    shape = taps, words.shape[1], output.shape[1] + LANES
    packed = _aligned_zeros(math.prod(shape), words[:0].ravel()).reshape(shape)
    (_pack_pairs if paired else _pack)(as_array(weight.to(features.dtype)), packed)
    arguments = words, packed, table, as_array(output)
    run_in_parts(_convolve, *arguments, products=len(output) * weight.numel(), max_parts=len(output) // BLOCK_ROWS)
    return output if output.shape[1] == channels else output[:, :channels].contiguous()


def weight_gradient(features: Tensor, gradient: Tensor, table: np.ndarray) -> Tensor:
    """`features[table[tap]].T @ gradient` for each tap, as float32 (taps, in, out)."""
    inputs = features.shape[1]
    outputs = gradient.shape[1]
    # Computed transposed, which is the order that the weights are stored in.
    left = _pad(gradient, LANES)
    right = _pad(features, LANES)
    total = torch.zeros(_round_up(outputs, TILE_ROWS), len(table), right.shape[1], dtype=torch.float32)
    word = np.empty(0, np.int32 if features.dtype == torch.bfloat16 else np.float32)
    arguments = as_array(left), as_array(right), table, word, as_array(total)
    run_in_parts(_weight_gradient, *arguments, products=len(left) * total.numel(), max_parts=len(table))
    return total[:outputs, :, :inputs].permute(1, 2, 0)


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def _pad(features: Tensor, multiple: int) -> Tensor:
    missing = -features.shape[1] % multiple
    return torch.nn.functional.pad(features, (0, missing)) if missing else features


@kernel
def _pack(weight: np.ndarray, packed: np.ndarray) -> None:
    for tap in range(weight.shape[0]):
        for row in range(weight.shape[1]):
            for column in range(weight.shape[2]):
                packed[tap, row, column] = weight[tap, row, column]


@kernel
def _pack_pairs(weight: np.ndarray, packed: np.ndarray) -> None:
    halves = packed.view(np.int16)
    for tap in range(weight.shape[0]):
        for row in range(weight.shape[1]):
            for column in range(weight.shape[2]):
                halves[tap, row // 2, 2 * column + row % 2] = weight[tap, row, column]


@kernel
def _aligned_zeros(size: int, like: np.ndarray) -> np.ndarray:
    """32-bit values that start on a cache line."""
    spare = np.zeros(size + 16, like.dtype)
    start = 16 - np.int64(spare.ctypes.data) % 64 // 4
    return spare[start : start + size]


@kernel
def _convolve(
    features: np.ndarray, weight: np.ndarray, table: np.ndarray, output: np.ndarray, part: int, parts: int
) -> None:
    depth = features.shape[1]
    width = output.shape[1]
    step = weight.shape[2]
    sums = _aligned_zeros((BLOCK_ROWS + 1) * width, np.empty(0, np.float32))
    targets, sources = np.empty((2, BLOCK_ROWS + TILE_ROWS), np.int64)
    for start in range(part * BLOCK_ROWS, len(output), parts * BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(output) - start)
        for tap in range(len(table)):
            count = _list_pairs(table[tap, start : start + rows], 0, width, depth, targets, sources)
            for spare in range(count, count + TILE_ROWS):  # the last tile is filled up, into a row nobody reads
                targets[spare] = BLOCK_ROWS * width
                sources[spare] = 0
            for column in range(0, width, 2 * LANES):
                panel = (weight, tap * depth * step + column, step)
                for first in range(0, count, TILE_ROWS):
                    if column + LANES == width:
                        narrow_tile((sums, column), (features, 1), panel, (targets, sources, first), depth)
                    else:
                        wide_tile((sums, column), (features, 1), panel, (targets, sources, first), depth)
        for offset in range(0, rows * width, LANES):
            store(output, start * width + offset, load(sums, offset))
            store(sums, offset, zeros())


@kernel
def _list_pairs(
    line: np.ndarray, start: int, target_step: int, source_step: int, targets: np.ndarray, sources: np.ndarray
) -> np.int64:
    """The flat offsets of the rows that one tap joins. Without a branch, which would be mispredicted too often."""
    count = np.uint64(0)
    for row in range(len(line)):
        targets[count] = (start + row) * target_step
        sources[count] = line[row] * source_step
        count += np.uint64(line[row] >= 0)
    return np.int64(count)


@kernel
def _weight_gradient(
    gradient: np.ndarray,
    features: np.ndarray,
    table: np.ndarray,
    word: np.ndarray,
    total: np.ndarray,
    part: int,
    parts: int,
) -> None:
    height = gradient.shape[1]
    width = features.shape[1]
    left = _aligned_zeros(GRADIENT_DEPTH * (height + LANES) + TILE_ROWS, word)
    right = _aligned_zeros(GRADIENT_DEPTH * (width + LANES), word)
    left_rows = np.arange(len(total))
    total_rows = left_rows * len(table) * width
    targets, sources = np.empty((2, GRADIENT_BLOCK_ROWS), np.int64)
    step = GRADIENT_DEPTH * word.itemsize // features.itemsize
    for start in range(0, len(gradient), GRADIENT_BLOCK_ROWS):
        for tap in range(part, len(table), parts):
            count = _list_pairs(table[tap, start : start + GRADIENT_BLOCK_ROWS], start, height, width, targets, sources)
            for pair in range(0, count, step):
                depth = _gather(gradient, targets[pair : min(count, pair + step)], left)
                _gather(features, sources[pair : min(count, pair + step)], right)
                for column in range(0, width, 2 * LANES):
                    sums = (total, tap * width + column)
                    panel = (right, column, width + LANES)
                    for first in range(0, len(total), TILE_ROWS):
                        if column + LANES == width:
                            narrow_tile(sums, (left, height + LANES), panel, (total_rows, left_rows, first), depth)
                        else:
                            wide_tile(sums, (left, height + LANES), panel, (total_rows, left_rows, first), depth)


@kernel
def _gather(source: np.ndarray, offsets: np.ndarray, words: np.ndarray) -> int:
    """Copy rows into lines of 32-bit words, and count the lines. Two bfloat16 rows share a line."""
    width = source.shape[1]
    step = width + LANES
    if source.itemsize == 4:
        for line in range(len(offsets)):
            for column in range(0, width, LANES):
                store(words, line * step + column, load(source, offsets[line] + column))
        return len(offsets)
    for line in range(len(offsets) // 2):
        low, high = offsets[2 * line], offsets[2 * line + 1]
        for column in range(0, width, LANES):
            interleave(words, line * step + column, source, low + column, high + column)
    if len(offsets) % 2:
        for column in range(0, width, LANES):  # widened to float32, a value is a pair whose other half is zero
            store(words, len(offsets) // 2 * step + column, load(source, offsets[-1] + column))
    return (len(offsets) + 1) // 2
