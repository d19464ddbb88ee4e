"""Overlap of oriented boxes, given as (N, 7) arrays."""

import math
from typing import NamedTuple

import numpy as np

from lidar_sim2real.geometry.nearby import MAX_PAIRS, PlaceIndex, check_pair_count, index_places, places_within
from lidar_sim2real.jit import inner_kernel, kernel


@inner_kernel
def _clip(source: np.ndarray, count: int, target: np.ndarray, axis: int, sign: float, limit: float) -> int:
    """Write the part of a convex polygon where `sign * coordinate <= limit`, and return its corner count."""
    kept = 0
    for corner in range(count):
        following = corner + 1 if corner + 1 < count else 0
        here = limit - sign * source[corner, axis]
        there = limit - sign * source[following, axis]
        if here >= 0:
            target[kept, 0], target[kept, 1] = source[corner, 0], source[corner, 1]
            kept += 1
        if here * there < 0:
            share = here / (here - there)
            for column in range(2):
                target[kept, column] = source[corner, column] * (1 - share) + source[following, column] * share
            kept += 1
    return kept


@inner_kernel
def pair_iou(a: np.ndarray, b: np.ndarray, bev: bool, scratch: np.ndarray) -> float:
    """For compiled callers; `scratch` is (2, 16, 2). Works in `a`'s own frame, so map coordinates lose nothing."""
    dx, dy = b[0] - a[0], b[1] - a[1]
    if not 4 * (dx * dx + dy * dy) <= 2 * (a[3] ** 2 + a[4] ** 2 + b[3] ** 2 + b[4] ** 2):
        return 0.0
    height = min(a[5], b[5], (a[5] + b[5]) / 2 - abs(a[2] - b[2]))
    if not bev and (height <= 0 or math.isnan(a[2] + b[2])):
        return 0.0
    cos, sin = math.cos(a[6]), math.sin(a[6])
    x, y = dx * cos + dy * sin, dy * cos - dx * sin
    cos, sin = math.cos(b[6] - a[6]), math.sin(b[6] - a[6])
    polygon = scratch[0]
    spare = scratch[1]
    for corner in range(4):
        along = b[3] / 2 if corner == 0 or corner == 3 else -b[3] / 2
        across = b[4] / 2 if corner < 2 else -b[4] / 2
        polygon[corner, 0], polygon[corner, 1] = x + along * cos - across * sin, y + along * sin + across * cos
    count = 4
    for axis in range(2):
        count = _clip(polygon, count, spare, axis, 1.0, a[3 + axis] / 2)
        count = _clip(spare, count, polygon, axis, -1.0, a[3 + axis] / 2)
    shared = 0.0
    for corner in range(count):
        following = corner + 1 if corner + 1 < count else 0
        shared += (polygon[corner, 0] * polygon[following, 1] - polygon[following, 0] * polygon[corner, 1]) / 2
    if bev:
        union = a[3] * a[4] + b[3] * b[4] - shared
    else:
        shared *= height
        union = a[3] * a[4] * a[5] + b[3] * b[4] * b[5] - shared
    return min(shared / union, 1.0) if shared > 0 and union > 0 else 0.0


@kernel
def _iou_matrix(first: np.ndarray, second: np.ndarray, bev: bool) -> np.ndarray:
    result = np.zeros((len(first), len(second)))
    scratch = np.empty((2, 16, 2))
    for row in range(len(first)):
        for column in range(len(second)):
            result[row, column] = pair_iou(first[row], second[column], bev, scratch)
    return result


def iou_matrix(first: np.ndarray, second: np.ndarray, *, bev: bool = False) -> np.ndarray:
    """(N, M) intersection over union: of volumes, or with `bev` of footprints."""
    return _iou_matrix(np.ascontiguousarray(first, np.float64), np.ascontiguousarray(second, np.float64), bev)


@kernel
def _paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    scratch = np.empty((2, 16, 2))
    return np.array([pair_iou(first[row], second[row], False, scratch) for row in range(len(first))])


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,) the volume IoU of each box with the one in the same row."""
    return _paired_iou(np.ascontiguousarray(first, np.float64), np.ascontiguousarray(second, np.float64))


class Overlaps(NamedTuple):
    """The large entries of an IoU matrix, row by row. Each field is (K,)."""

    rows: np.ndarray
    columns: np.ndarray
    ious: np.ndarray

    def where(self, mask: np.ndarray) -> "Overlaps":
        return Overlaps(self.rows[mask], self.columns[mask], self.ious[mask])


def overlaps(first: np.ndarray, second: np.ndarray, min_iou: float, *, bev: bool = False) -> Overlaps:
    """The pairs of (N, 7) and (M, 7) boxes whose IoU reaches a positive `min_iou`. Only neighbours are compared."""
    first = np.ascontiguousarray(first, np.float64)
    second = np.ascontiguousarray(second, np.float64)
    table = _overlaps(first, second, index_places(second), touching_radii(first, second), float(min_iou), bev)
    check_pair_count(len(table))
    return Overlaps(table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2].copy())


def touching_radii(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,) how far from each of the `first` boxes the centre of one of the `second` can be, and still touch it."""
    longest_diagonal = np.fmax.reduce(np.hypot(second[:, 3], second[:, 4]), initial=0)
    return (np.hypot(first[:, 3], first[:, 4]) + longest_diagonal) / 2


@kernel
def _overlaps(
    first: np.ndarray, second: np.ndarray, index: PlaceIndex, radii: np.ndarray, min_iou: float, bev: bool
) -> np.ndarray:
    found: list[tuple[float, float, float]] = []
    near = np.empty(len(second), np.int64)
    scratch = np.empty((2, 16, 2))
    for row in range(len(first)):
        if len(found) > MAX_PAIRS:
            break
        for column in near[: places_within(index, first[row, 0], first[row, 1], radii[row], near)]:
            iou = pair_iou(first[row], second[column], bev, scratch)
            if iou >= min_iou:
                found.append((float(row), float(column), iou))
    table = np.empty((len(found), 3))
    for pair in range(len(found)):
        table[pair, 0], table[pair, 1], table[pair, 2] = found[pair]
    return table
