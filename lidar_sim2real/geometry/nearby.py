"""Finding the places inside a circle, from compiled code and at a cost that follows their number."""

from typing import NamedTuple

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.jit import inner_kernel, kernel

MAX_PAIRS = 4_000_000
_STRIP_M = 4.0


class PlaceIndex(NamedTuple):
    """Places sorted into strips along x, and by y within a strip. Each field is (N,)."""

    rows: np.ndarray
    strips: np.ndarray
    xs: np.ndarray
    ys: np.ndarray


def index_places(places: np.ndarray) -> PlaceIndex:
    """Of an (N, 2 or more) float64 array that starts with x and y."""
    strips = np.floor(places[:, 0] / _STRIP_M)
    rows = np.lexsort((places[:, 1], strips))
    return PlaceIndex(rows, strips[rows], places[rows, 0], places[rows, 1])


@inner_kernel
def places_within(index: PlaceIndex, x: float, y: float, radius: float, found: np.ndarray) -> int:
    """Write the rows of the places in the circle to the start of the (N,) `found`, and return their count."""
    rows, strips, xs, ys = index
    count = 0
    start = _first_from(strips, 0, len(rows), np.floor((x - radius) / _STRIP_M))
    while start < len(rows) and strips[start] <= (x + radius) / _STRIP_M:
        end = _first_from(strips, start + 1, len(rows), strips[start] + 1)
        place = _first_from(ys, start, end, y - radius)
        while place < end and ys[place] <= y + radius:
            if (xs[place] - x) ** 2 + (ys[place] - y) ** 2 <= radius**2:
                found[count] = rows[place]
                count += 1
            place += 1
        start = end
    return count


@inner_kernel
def _first_from(rising: np.ndarray, start: int, end: int, value: float) -> int:
    """`np.searchsorted` within `start:end`, which Numba takes seconds to compile."""
    while start < end:
        middle = (start + end) // 2
        if rising[middle] < value:
            start = middle + 1
        else:
            end = middle
    return start


def near_pairs(circles: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(K, 2) rows of (N, 3) `circles` (x, y, radius) and of the (M, 2 or more) `places` in them, ordered by circle."""
    pairs = _near_pairs(circles, index_places(places))
    check_pair_count(len(pairs))
    return pairs


def check_pair_count(count: int) -> None:
    if count > MAX_PAIRS:
        raise InputError(f"A frame has over {MAX_PAIRS:,} pairs of nearby boxes. Suppress overlapping boxes first.")


@kernel
def _near_pairs(circles: np.ndarray, index: PlaceIndex) -> np.ndarray:
    found: list[tuple[int, int]] = []
    near = np.empty(len(index.rows), np.int64)
    for circle in range(len(circles)):
        if len(found) > MAX_PAIRS:
            break
        for place in near[: places_within(index, circles[circle, 0], circles[circle, 1], circles[circle, 2], near)]:
            found.append((circle, place))
    pairs = np.empty((len(found), 2), np.int64)
    for pair in range(len(found)):
        pairs[pair, 0], pairs[pair, 1] = found[pair]
    return pairs
