"""Which sites a convolution produces, and which input row each of its taps reads."""

from typing import NamedTuple

import numpy as np

from lidar_sim2real.jit import kernel


class Window(NamedTuple):
    """A convolution's footprint, per grid axis."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(max(0, (n + 2 * p - k) // s + 1) for n, k, s, p in zip(shape, *self, strict=True))


def output_sites(coordinates: np.ndarray, shape: tuple[int, ...], window: Window) -> np.ndarray:
    """The sorted (M, 1+D) output cells whose window holds at least one input site."""
    output_shape = np.array(window.output_shape(shape))
    keys = _output_keys(coordinates, np.array(window), output_shape)
    keys.sort()
    return _distinct_cells(keys, output_shape)


def find_neighbours(inputs: np.ndarray, shape: tuple[int, ...], outputs: np.ndarray, window: Window) -> np.ndarray:
    """A (taps, outputs) table of input rows, -1 where a cell is empty. Taps are in the weights' order."""
    size, stride, padding = np.array(window)
    # With a margin, a tap is a constant step in key space and never wraps into the next line.
    padded = np.array(shape) + 2 * size + 2 * padding
    keys, rows = _sorted(_keys(inputs, np.ones_like(stride), padding, padded))
    corners, output_rows = _sorted(_keys(outputs, stride, np.zeros_like(padding), padded))
    if (keys[1:] == keys[:-1]).any():
        raise ValueError("Two rows of a sparse tensor have the same coordinates.")
    lines = np.ravel_multi_index(tuple(np.indices((*size[:-1], 1))), tuple(padded)).ravel()
    return _merge(np.append(keys, np.iinfo(np.int64).max), rows, corners, output_rows, lines, size[-1])


@kernel
def transpose(table: np.ndarray, input_count: int) -> np.ndarray:
    """The (taps, inputs) table of the output row that reads each input through each tap."""
    # Empty cells (-1) land in a spare last slot, which spares the loop a branch.
    line = np.empty(input_count + 1, np.int32)
    transposed = np.empty((len(table), input_count), np.int32)
    for tap in range(len(table)):
        line[:] = -1
        for row in range(table.shape[1]):
            line[table[tap, row]] = row
        for row in range(input_count):
            transposed[tap, row] = line[row]
    return transposed


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (keys[1:] > keys[:-1]).all():
        return keys, np.arange(len(keys), dtype=np.int32)
    order = np.argsort(keys)
    return keys[order], order.astype(np.int32)


@kernel
def _keys(coordinates: np.ndarray, scale: np.ndarray, shift: np.ndarray, shape: np.ndarray) -> np.ndarray:
    keys = np.empty(len(coordinates), np.int64)
    for row in range(len(coordinates)):
        key = np.int64(coordinates[row, 0])
        for axis in range(len(shape)):
            key = key * shape[axis] + coordinates[row, axis + 1] * scale[axis] + shift[axis]
        keys[row] = key
    return keys


@kernel
def _merge(
    keys: np.ndarray, rows: np.ndarray, corners: np.ndarray, output_rows: np.ndarray, lines: np.ndarray, width: int
) -> np.ndarray:
    """Both key lists are sorted, so each line of the window needs one forward pass and no search."""
    table = np.full((len(lines) * width, len(corners)), -1, np.int32)
    for line in range(len(lines)):
        first = 0
        for output in range(len(corners)):
            start = corners[output] + lines[line]
            while keys[first] < start:
                first += 1
            found = first
            while keys[found] < start + width:
                table[line * width + keys[found] - start, output_rows[output]] = rows[found]
                found += 1
    return table


@kernel
def _output_keys(coordinates: np.ndarray, window: np.ndarray, shape: np.ndarray) -> np.ndarray:
    size, stride, padding = window[0], window[1], window[2]
    keys = np.empty(len(coordinates) * np.prod((size + stride - 1) // stride), np.int64)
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
    return keys[:total]


@kernel
def _distinct_cells(keys: np.ndarray, shape: np.ndarray) -> np.ndarray:
    cells = np.empty((len(keys), len(shape) + 1), np.int32)
    count = 0
    for index in range(len(keys)):
        key = keys[index]
        if index and key == keys[index - 1]:
            continue
        for axis in range(len(shape) - 1, -1, -1):
            key, cells[count, axis + 1] = divmod(key, shape[axis])
        cells[count, 0] = key
        count += 1
    return cells[:count]
