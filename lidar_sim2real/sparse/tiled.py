"""A convolution's two products in tiles of rows that are summed in registers, for features of any density."""

import numpy as np

from lidar_sim2real.jit import inner_kernel, kernel
from lidar_sim2real.sparse.packing import BLOCK_ROWS, Output, list_pairs, move_sums, scratch
from lidar_sim2real.sparse.simd import LANES, TILE_ROWS, interleave, load, narrow_tile, store, wide_tile

GRADIENT_BLOCK_ROWS = 1024
GRADIENT_DEPTH = 48


def convolve(features: np.ndarray, weight: np.ndarray, table: np.ndarray, output: Output, *part: int) -> None:
    """Fill a part of the (M, out) output, from (N, in) words and packed weights."""
    sums = scratch("tiled sums", (BLOCK_ROWS + 1, output.values.shape[1]))
    targets, sources = scratch("pairs", (2, BLOCK_ROWS + TILE_ROWS), np.int64)
    _convolve(features, weight, table, output, sums, targets, sources, *part)


def weight_gradient(
    features: np.ndarray, gradient: np.ndarray, table: np.ndarray, total: np.ndarray, *part: int
) -> None:
    """Add a part of the taps to the (out, taps, in) total, from (N, in) features and the (M, out) gradient."""
    word = np.float32 if features.itemsize == 4 else np.int32
    left = scratch("left", (GRADIENT_DEPTH + 1, gradient.shape[1] + LANES), word)
    right = scratch("right", (GRADIENT_DEPTH, features.shape[1] + LANES), word)
    targets, sources = scratch("pairs", (2, GRADIENT_BLOCK_ROWS), np.int64)
    left_rows = np.arange(len(total))
    total_rows = left_rows * total[0].size
    _weight_gradient(features, gradient, table, total, left, right, targets, sources, left_rows, total_rows, *part)


@kernel
def _convolve(
    features: np.ndarray,
    weight: np.ndarray,
    table: np.ndarray,
    output: Output,
    sums: np.ndarray,
    targets: np.ndarray,
    sources: np.ndarray,
    part: int,
    parts: int,
) -> None:
    depth = features.shape[1]
    width = output.values.shape[1]
    step = weight.shape[2]
    for start in range(part * BLOCK_ROWS, len(output.values), parts * BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, len(output.values))
        for tap in range(len(table)):
            count = list_pairs(table[tap], start, stop, targets, sources)
            for pair in range(count):
                targets[pair] = (targets[pair] - start) * width
                sources[pair] *= depth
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
        move_sums(sums, output, start, stop)


@kernel
def _weight_gradient(
    features: np.ndarray,
    gradient: np.ndarray,
    table: np.ndarray,
    total: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    targets: np.ndarray,
    sources: np.ndarray,
    left_rows: np.ndarray,
    total_rows: np.ndarray,
    part: int,
    parts: int,
) -> None:
    width = features.shape[1]
    step = GRADIENT_DEPTH * 4 // features.itemsize
    for start in range(0, len(gradient), GRADIENT_BLOCK_ROWS):
        stop = min(start + GRADIENT_BLOCK_ROWS, len(gradient))
        for tap in range(part, len(table), parts):
            count = list_pairs(table[tap], start, stop, targets, sources)
            for pair in range(0, count, step):
                depth = _gather(gradient, targets[pair : min(count, pair + step)], left)
                _gather(features, sources[pair : min(count, pair + step)], right)
                for column in range(0, width, 2 * LANES):
                    sums = (total, tap * width + column)
                    panel = (right, column, right.shape[1])
                    for first in range(0, len(total), TILE_ROWS):
                        if column + LANES == width:
                            narrow_tile(sums, (left, left.shape[1]), panel, (total_rows, left_rows, first), depth)
                        else:
                            wide_tile(sums, (left, left.shape[1]), panel, (total_rows, left_rows, first), depth)


@inner_kernel
def _gather(source: np.ndarray, rows: np.ndarray, words: np.ndarray) -> int:
    """Copy rows into lines of 32-bit words, and count the lines. Two bfloat16 rows share a line."""
    width = source.shape[1]
    step = words.shape[1]
    if source.itemsize == 4:
        for line in range(len(rows)):
            for column in range(0, width, LANES):
                store(words, line * step + column, load(source, rows[line] * width + column))
        return len(rows)
    for line in range(len(rows) // 2):
        low = rows[2 * line] * width
        high = rows[2 * line + 1] * width
        for column in range(0, width, LANES):
            interleave(words, line * step + column, source, low + column, high + column)
    if len(rows) % 2:
        for column in range(0, width, LANES):  # widened to float32, a value is a pair whose other half is zero
            store(words, len(rows) // 2 * step + column, load(source, rows[-1] * width + column))
    return (len(rows) + 1) // 2
