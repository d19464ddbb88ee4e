"""The neighbour search for grids too large to hold in memory: sorted keys, merged."""

import numpy as np

from lidar_sim2real.jit import kernel


def look_up(keys: np.ndarray, corners: np.ndarray, line_starts: np.ndarray, table: np.ndarray) -> bool:
    """Fill the (taps, M) table with the rows of (N,) keys in the windows at (M,) corners. Are the keys distinct?"""
    keys, rows = _sorted(keys)
    corners, output_rows = _sorted(corners)
    table.fill(-1)
    _merge(np.append(keys, np.iinfo(np.int64).max), rows, corners, output_rows, line_starts, table)
    return bool((keys[1:] != keys[:-1]).all())


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (keys[1:] > keys[:-1]).all():
        return keys, np.arange(len(keys), dtype=np.int32)
    order = np.argsort(keys)
    return keys[order], order.astype(np.int32)


@kernel
def _merge(
    keys: np.ndarray,
    rows: np.ndarray,
    corners: np.ndarray,
    output_rows: np.ndarray,
    line_starts: np.ndarray,
    table: np.ndarray,
) -> None:
    """Both key lists are sorted, so each line of the window needs one forward pass and no search."""
    width = len(table) // len(line_starts)
    for line in range(len(line_starts)):
        first = 0
        for output in range(len(corners)):
            start = corners[output] + line_starts[line]
            while keys[first] < start:
                first += 1
            found = first
            while keys[found] < start + width:
                table[line * width + keys[found] - start, output_rows[output]] = rows[found]
                found += 1
