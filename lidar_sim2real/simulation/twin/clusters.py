"""Things as seen from above: groups of nearby points, and the rectangle around each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

_ANGLES = np.radians(np.arange(0, 90, 2))
_AXES = np.array([[np.cos(_ANGLES), np.sin(_ANGLES)], [-np.sin(_ANGLES), np.cos(_ANGLES)]])
_CELL_M = 0.1


class Footprint(NamedTuple):
    x: float
    y: float
    length: float  # never under the width
    width: float
    heading: float  # of the length, either way round


def clusters(points: np.ndarray, gap_m: float) -> Iterator[np.ndarray]:
    """The rows of each group of points that lies further than `gap_m` from all others, in x and y."""
    if not len(points):
        return
    cells = np.round(points[:, :2] / _CELL_M).astype(np.int64)
    _, first, cell_of = np.unique((cells[:, 0] << 32) + cells[:, 1], return_index=True, return_inverse=True)
    pairs = KDTree(cells[first]).query_pairs(gap_m / _CELL_M, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(first), len(first)))
    labels = connected_components(links, directed=False)[1][cell_of]
    order = np.argsort(labels, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def footprint(points: np.ndarray) -> Footprint:
    """The rectangle whose edges most points lie near. The smallest one would take an L by its diagonal."""
    turned = np.einsum("ija,nj->ian", _AXES, points[:: len(points) // 200 + 1, :2])
    to_edge = np.minimum(turned - turned.min(2, keepdims=True), turned.max(2, keepdims=True) - turned).min(0)
    best = int((1 / np.maximum(to_edge, 0.08)).sum(1).argmax())
    local = points[:, :2] @ _AXES[..., best].T
    low, high = local.min(0), local.max(0)
    x, y = (low + high) / 2 @ _AXES[..., best]
    along, across = high - low
    return Footprint(x, y, max(along, across), min(along, across), _ANGLES[best] + (across > along) * np.pi / 2)
