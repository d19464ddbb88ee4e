"""Which sites a convolution produces, and which input row each of its taps reads."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lidar_sim2real.jit import kernel
from lidar_sim2real.sparse import merging

REPEATED_SITES = "Two rows of a sparse tensor have the same coordinates."
_MOST_CELLS_HELD = 2**22  # up to here, a lookup in the whole grid is quicker than a search


class Window(NamedTuple):
    """A convolution's footprint, per grid axis."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(max(0, (n + 2 * p - k) // s + 1) for n, k, s, p in zip(shape, *self, strict=True))


def output_sites(coordinates: np.ndarray, shape: tuple[int, ...], window: Window) -> np.ndarray:
    """The sorted (M, 1+D) output cells whose window holds at least one of the (N, 1+D) input sites."""
    output_shape = np.array(window.output_shape(shape))
    most_per_input = math.prod(-(-size // stride) for size, stride in zip(window.size, window.stride, strict=True))
    keys = np.empty(len(coordinates) * most_per_input, np.int64)
    keys = keys[: _fill_output_keys(coordinates, np.array(window), output_shape, keys)]
    keys.sort()
    cells = np.empty((len(keys), 1 + len(shape)), np.int32)
    return cells[: _fill_distinct_cells(keys, output_shape, cells)]


def find_neighbours(
    inputs: np.ndarray, shape: tuple[int, ...], batch_size: int, outputs: np.ndarray, window: Window
) -> np.ndarray:
    """A (taps, outputs) table of input rows, -1 where a cell is empty. Taps are in the weights' order."""
    padded, taps, of_inputs, of_outputs = key_space(shape, window)
    keys = np.empty(len(inputs), np.int64)
    corners = np.empty(len(outputs), np.int64)
    _fill_keys(inputs, of_inputs, keys)
    _fill_keys(outputs, of_outputs, corners)
    table = np.empty((len(taps), len(outputs)), np.int32)
    if batch_size * padded <= _MOST_CELLS_HELD:
        is_distinct = _look_up(keys, corners, taps, np.zeros(batch_size * padded, np.int32), table)
    else:
        is_distinct = merging.look_up(keys, corners, taps[:: window.size[-1]].copy(), table)
    if not is_distinct:
        raise ValueError(REPEATED_SITES)
    return table


def transpose(table: np.ndarray, input_count: int) -> np.ndarray:
    """The (taps, inputs) table of the output row that reads each input through each tap."""
    transposed = np.full((len(table), input_count + 1), -1, np.int32)  # empty cells, -1, land in a spare last slot
    rows = np.arange(table.shape[1], dtype=np.int32)
    for line, inputs in zip(transposed, table, strict=True):
        line[inputs] = rows
    return np.ascontiguousarray(transposed[:, :-1])


@lru_cache(maxsize=256)
def key_space(shape: tuple[int, ...], window: Window) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Cells are numbered in a grid with the window's padding, so a tap is a constant step and never wraps around.

    Gives that grid's size, each tap's step, and the terms of `_fill_keys` for inputs and for their windows' corners.
    """
    size, stride, padding = np.array(window)
    padded = np.array(shape) + 2 * padding
    steps = np.cumprod([1, *padded[::-1]])[::-1]  # along the batch, and then along each axis
    taps = np.indices(size).reshape(len(shape), -1).T @ steps[1:]
    return int(steps[0]), taps, np.append(steps, steps[1:] @ padding), np.append(steps * (1, *stride), 0)


@kernel
def _fill_keys(coordinates: np.ndarray, terms: np.ndarray, keys: np.ndarray) -> None:
    """`terms` are a factor for each column of the coordinates, and then a constant."""
    for row in range(len(coordinates)):
        key = terms[-1]
        for column in range(coordinates.shape[1]):
            key += coordinates[row, column] * terms[column]
        keys[row] = key


@kernel
def _look_up(keys: np.ndarray, corners: np.ndarray, taps: np.ndarray, grid: np.ndarray, table: np.ndarray) -> bool:
    """Fill the table through a zeroed grid, and say whether the keys are distinct."""
    for row in range(len(keys)):
        if grid[keys[row]]:
            return False
        grid[keys[row]] = row + 1
    for tap in range(len(taps)):
        for row in range(len(corners)):
            table[tap, row] = grid[np.uint64(corners[row] + taps[tap])] - 1
    return True


@kernel
def _fill_output_keys(coordinates: np.ndarray, window: np.ndarray, shape: np.ndarray, keys: np.ndarray) -> int:
    """The flat index of every output cell that each input reaches. `window` is (3, D): size, stride and padding."""
    size, stride, padding = window[0], window[1], window[2]
    total = 0
    for row in range(len(coordinates)):
        keys[total] = coordinates[row, 0]
        count = 1
        for axis in range(len(shape)):
            cell = coordinates[row, axis + 1] + padding[axis]
            low = max(0, (cell - size[axis]) // stride[axis] + 1)
            span = max(0, min(shape[axis] - 1, cell // stride[axis]) - low + 1)
            for partial in range(count - 1, -1, -1):
                key = keys[total + partial] * shape[axis] + low
                for step in range(span):
                    keys[total + partial * span + step] = key + step
            count *= span
        total += count
    return total


@kernel
def _fill_distinct_cells(keys: np.ndarray, shape: np.ndarray, cells: np.ndarray) -> int:
    count = 0
    for index in range(len(keys)):
        if index and keys[index] == keys[index - 1]:
            continue
        key = np.uint64(keys[index])
        for axis in range(len(shape) - 1, -1, -1):
            cells[count, axis + 1] = key % np.uint64(shape[axis])
            key //= np.uint64(shape[axis])
        cells[count, 0] = key
        count += 1
    return count
