"""Finding near pairs and choosing among them, at a cost that follows the number of pairs."""

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.iou import pair_iou
from lidar_sim2real.jit import kernel

MAX_PAIRS = 4_000_000
_STRIP_M = 8.0
_STRIP_LENGTH_M = 1e8  # longer than any map


@kernel
def _strip_keys(places: np.ndarray) -> np.ndarray:
    """Sorting by these keys lays places out in strips along y, for `near_pairs`."""
    keys = np.empty(len(places))
    for row in range(len(places)):
        keys[row] = np.floor(places[row, 0] / _STRIP_M) * _STRIP_LENGTH_M + places[row, 1]
    return keys


@kernel
def _near_pairs(circles: np.ndarray, places: np.ndarray, order: np.ndarray, keys: np.ndarray) -> np.ndarray:
    pairs: list[tuple[int, int]] = []
    for circle in range(len(circles)):
        if len(pairs) > MAX_PAIRS:
            break
        x, y, radius = circles[circle, 0], circles[circle, 1], circles[circle, 2]
        for strip in range(int(np.floor((x - radius) / _STRIP_M)), int(np.floor((x + radius) / _STRIP_M)) + 1):
            middle = strip * _STRIP_LENGTH_M + y
            rank = np.searchsorted(keys, middle - radius)
            while rank < len(keys) and keys[rank] <= middle + radius:
                if (places[order[rank], 0] - x) ** 2 + (places[order[rank], 1] - y) ** 2 <= radius**2:
                    pairs.append((circle, order[rank]))
                rank += 1
    result = np.empty((len(pairs), 2), np.int64)
    for row in range(len(pairs)):
        result[row, 0], result[row, 1] = pairs[row]
    return result


def near_pairs(circles: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(K, 2) rows of `circles` (x, y, radius) and of the `places` (x, y, …) inside them, ordered by circle."""
    keys = _strip_keys(places)
    order = keys.argsort()
    pairs = _near_pairs(circles, places, order, keys[order])
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"A frame has over {MAX_PAIRS:,} pairs of nearby boxes. Suppress overlapping boxes first.")
    return pairs


def distinct(values: np.ndarray, scores: np.ndarray, max_iou: float) -> np.ndarray:
    """The rows of the boxes that no surer box covers by more than `max_iou` from above, in falling score order."""
    order = (-scores).argsort(kind="stable")
    values = values[order]
    circles = values[:, :3].copy()
    circles[:, 2] = np.minimum(values[:, 3] + values[:, 4], _STRIP_M * 4)
    return order[_uncovered(values, near_pairs(circles, values), max_iou)]


@kernel
def _uncovered(values: np.ndarray, pairs: np.ndarray, max_iou: float) -> np.ndarray:
    kept, scratch = np.full(len(values), True), np.empty((2, 16, 2))
    for pair in range(len(pairs)):
        surer, other = pairs[pair, 0], pairs[pair, 1]
        if surer < other and kept[surer] and kept[other]:
            kept[other] = pair_iou(values[surer], values[other], True, scratch) <= max_iou
    return kept


@kernel
def best_assignment(pairs: np.ndarray, gains: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Per row, the index of its pair in the one-to-one choice of greatest total gain, or -1. Pairs come row by row.

    Shortest augmenting paths, as in SciPy's solver, but each search visits only the columns that compete.
    """
    starts = np.zeros(rows + 1, np.int64)
    for pair in range(len(pairs)):
        starts[pairs[pair, 0] + 1] += 1
    for row in range(rows):
        starts[row + 1] += starts[row]
    chosen, owner, via = np.full(rows, -1), np.full(columns, -1), np.full(columns, -1)
    price, distance = np.zeros(columns), np.full(columns, np.inf)
    visited = np.full(columns, -1)  # the columns reached so far, the settled ones first
    settled_in = np.full(columns, -1)
    for new_row in range(rows):
        row, base, settled, reached = new_row, 0.0, 0, 0
        shortest, leaving_row, free_column = 0.0, new_row, -1  # a path may end by leaving a row unmatched
        while True:
            for pair in range(starts[row], starts[row + 1]):
                column = pairs[pair, 1]
                length = base - gains[pair] + price[column]
                if gains[pair] > 0 and settled_in[column] != new_row and length < distance[column]:
                    if distance[column] == np.inf:
                        visited[reached] = column
                        reached += 1
                    distance[column], via[column] = length, pair
            nearest = settled
            for place in range(settled, reached):
                if distance[visited[place]] < distance[visited[nearest]]:
                    nearest = place
            if settled == reached or distance[visited[nearest]] >= shortest:
                break
            column = visited[nearest]
            visited[nearest], visited[settled], settled_in[column] = visited[settled], column, new_row
            settled += 1
            row = owner[column]
            if row < 0:
                shortest, free_column = distance[column], column
                break
            base = distance[column] + gains[chosen[row]] - price[column]
            if base < shortest:
                shortest, leaving_row = base, row
        for place in range(reached):
            if place < settled:
                price[visited[place]] += shortest - distance[visited[place]]
            distance[visited[place]] = np.inf
        column = free_column
        if column < 0 and leaving_row != new_row:
            column, chosen[leaving_row] = pairs[chosen[leaving_row], 1], -1
        while column >= 0:
            row = pairs[via[column], 0]
            released = pairs[chosen[row], 1] if chosen[row] >= 0 else -1
            chosen[row], owner[column], column = via[column], row, released
    return chosen
