"""What the CPU kernels share: weights in lines of whole vectors, and the pairs of rows that a tap joins."""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lidar_sim2real.jit import inner_kernel, kernel
from lidar_sim2real.sparse.simd import LANES, as_array, load, store, where_positive, zeros

BLOCK_ROWS = 256  # of the output, whose sums stay in the cache
_CACHE_LINE_WORDS = 16


class Output(NamedTuple):
    """Where a convolution's sums go. With a shift, they become `relu(sums + shift + residual)` on the way."""

    values: np.ndarray  # (M, out)
    shift: np.ndarray  # (out,) float32, or empty
    residual: np.ndarray  # (M, out), or empty


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def pad_columns(features: Tensor, multiple: int) -> Tensor:
    missing = -features.shape[1] % multiple
    return torch.nn.functional.pad(features, (0, missing)) if missing else features


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """32-bit words that start on a cache line."""
    size = math.prod(shape)
    spare: np.ndarray = np.zeros(size + _CACHE_LINE_WORDS, dtype)
    start = -spare.ctypes.data // spare.itemsize % _CACHE_LINE_WORDS
    return spare[start : start + size].reshape(shape)


def scratch(role: str, shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """This thread's own working array for a role, zero at first and then as the last kernel left it."""
    return _scratch(threading.get_ident(), role, shape, dtype)


@lru_cache(maxsize=512)
def _scratch(thread: int, role: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    return np.zeros(shape, dtype) if dtype is np.int64 else aligned_zeros(shape, dtype)


def pack_weight(weight: Tensor, dtype: torch.dtype) -> np.ndarray:
    """(taps, in, out) weights as lines of 32-bit words. A word holds one float32, or two inputs' bfloat16."""
    taps, inputs, outputs = weight.shape
    # Lines are a cache line longer than needed: at a power of two they would crowd into a few cache sets.
    step = round_up(outputs, LANES) + _CACHE_LINE_WORDS
    if dtype == torch.bfloat16:
        packed = aligned_zeros((taps, round_up(inputs, 2) // 2, step), np.int32)
        _pack_pairs(as_array(weight.to(dtype)), packed.view(np.int16))
    else:
        packed = aligned_zeros((taps, inputs, step))
        packed[..., :outputs] = as_array(weight.to(dtype))
    return packed


@kernel
def _pack_pairs(weight: np.ndarray, halves: np.ndarray) -> None:
    for tap in range(weight.shape[0]):
        for row in range(weight.shape[1]):
            for column in range(weight.shape[2]):
                halves[tap, row // 2, 2 * column + row % 2] = weight[tap, row, column]


@inner_kernel
def list_pairs(line: np.ndarray, start: int, stop: int, targets: np.ndarray, sources: np.ndarray) -> np.int64:
    """The output and input rows that a tap's line joins. Without a branch, which would be mispredicted too often."""
    count = np.uint64(0)
    for row in range(start, stop):
        targets[count] = row
        sources[count] = line[row]
        count += np.uint64(line[row] >= 0)
    return np.int64(count)


@inner_kernel
def move_sums(sums: np.ndarray, output: Output, start: int, stop: int) -> None:
    """Store a block's sums as those rows of the output, and clear them."""
    values, shift, residual = output
    width = values.shape[1]
    for row in range(start, stop):
        for column in range(0, width, LANES):
            value = load(sums, (row - start) * width + column)
            store(sums, (row - start) * width + column, zeros())
            if len(residual):
                value = value + load(residual, row * width + column)
            if len(shift):
                value = value + load(shift, column)
                value = where_positive(value, value)
            store(values, row * width + column, value)
