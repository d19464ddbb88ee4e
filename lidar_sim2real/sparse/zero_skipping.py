"""A convolution's two products without the zeros that a ReLU leaves, which are over half of all features.

A word of 64 bits says which of 64 float32 values aren't zero, and only their lines of the other factor are added up.
"""

from functools import cache

import numpy as np

from lidar_sim2real.jit import kernel
from lidar_sim2real.sparse.packing import BLOCK_ROWS, Output, list_pairs, move_sums, round_up, scratch
from lidar_sim2real.sparse.simd import LANES, PANEL_VECTORS, add_lines, load, nonzero_bits, store

WORD_BITS = 64
_MOST_NONZERO = 0.75  # from this share on, tiles are quicker


def words_if_quicker(features: np.ndarray, outputs: int) -> np.ndarray | None:
    """The `nonzero_words` of (N, in) features, if these kernels beat the tiled ones on them."""
    if features.dtype != np.float32 or features.shape[1] % LANES or outputs % LANES or _panels(outputs)[-1] == 1:
        return None
    words = nonzero_words(features)
    return words if np.bitwise_count(words.view(np.uint64)).sum() <= _MOST_NONZERO * features.size else None


def nonzero_words(values: np.ndarray) -> np.ndarray:
    """(N, words) bits of (N, C) values."""
    words = np.empty((len(values), round_up(values.shape[1], WORD_BITS) // WORD_BITS), np.int64)
    _set_bits(values, words)
    return words


def by_channel(features: np.ndarray) -> np.ndarray:
    """(blocks × C, 64) from (N, C) features: each channel of each block of 64 rows."""
    blocks = np.empty((round_up(len(features), WORD_BITS) // WORD_BITS, features.shape[1], WORD_BITS), np.float32)
    blocks[-1:] = 0
    _transpose_blocks(features, blocks)
    return blocks.reshape(-1, WORD_BITS)


def convolve(
    features: np.ndarray, words: np.ndarray, weight: np.ndarray, table: np.ndarray, output: Output, *part: int
) -> None:
    """Fill a part of the (M, out) output, from (N, in) features with their words, and packed weights."""
    sums = scratch("sums", (BLOCK_ROWS, output.values.shape[1]))
    targets, sources = scratch("pairs", (2, BLOCK_ROWS), np.int64)
    panels = _panels(sums.shape[1])
    _convolve(features, words, weight, table, output, panels, sums, targets, sources, *part)


def weight_gradient(
    channels: np.ndarray, words: np.ndarray, gradient: np.ndarray, readers: np.ndarray, total: np.ndarray, *part: int
) -> None:
    """Add a part of the taps to the (taps, in, out) total, from the features `by_channel`, with their words.

    `readers` is the (taps, N) table of the row of the (M, out) gradient that reads each input row.
    """
    lines = scratch("lines", (WORD_BITS, max(PANEL_VECTORS) * LANES))
    _weight_gradient(channels, words, gradient, readers, total, _panels(gradient.shape[1]), lines, *part)


@cache
def _panels(outputs: int) -> np.ndarray:
    """How many vectors of the outputs each pass sums."""
    vectors = outputs // LANES
    if vectors in PANEL_VECTORS:
        return np.array([vectors])
    first = next(count for count in (8, 4, 1) if count < vectors)
    return np.append(first, _panels(outputs - first * LANES))


@kernel
def _set_bits(values: np.ndarray, words: np.ndarray) -> None:
    width = values.shape[1]
    for row in range(len(values)):
        for word in range(words.shape[1]):
            bits = 0
            for bit in range(0, min(WORD_BITS, width - word * WORD_BITS), LANES):
                bits |= nonzero_bits(values, row * width + word * WORD_BITS + bit) << bit
            words[row, word] = bits


@kernel
def _transpose_blocks(features: np.ndarray, blocks: np.ndarray) -> None:
    for block in range(len(blocks)):
        rows = features[block * WORD_BITS : (block + 1) * WORD_BITS]
        for channel in range(features.shape[1]):
            for row in range(len(rows)):
                blocks[block, channel, row] = rows[row, channel]


@kernel
def _convolve(
    features: np.ndarray,
    words: np.ndarray,
    weight: np.ndarray,
    table: np.ndarray,
    output: Output,
    panels: np.ndarray,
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
            column = 0
            for vectors in panels:
                for word in range(words.shape[1]):
                    lines = (weight, (tap * depth + word * WORD_BITS) * step + column, step)
                    for pair in range(count):
                        source = sources[pair]
                        target = (sums, (targets[pair] - start) * width + column)
                        factors = (features, source * depth + word * WORD_BITS)
                        add_lines(vectors, target, words[np.uint64(source), word], factors, lines)
                column += vectors * LANES
        move_sums(sums, output, start, stop)


@kernel
def _weight_gradient(
    channels: np.ndarray,
    words: np.ndarray,
    gradient: np.ndarray,
    readers: np.ndarray,
    total: np.ndarray,
    panels: np.ndarray,
    lines: np.ndarray,
    part: int,
    parts: int,
) -> None:
    _, depth, width = total.shape
    for tap in range(part, len(readers), parts):
        for block in range(len(channels) // depth):
            rows = readers[tap, block * WORD_BITS : (block + 1) * WORD_BITS]
            column = 0
            for vectors in panels:
                step = vectors * LANES
                is_read = 0
                for row in range(len(rows)):
                    if rows[row] >= 0:
                        is_read |= 1 << row
                        for offset in range(0, step, LANES):
                            store(lines, row * step + offset, load(gradient, rows[row] * width + column + offset))
                for channel in range(depth):
                    own = block * depth + channel
                    target = (total, (tap * depth + channel) * width + column)
                    add_lines(vectors, target, words[own, 0] & is_read, (channels, own * WORD_BITS), (lines, 0, step))
                column += step
