"""Greedy matching of one frame's results to its labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import Overlaps, overlaps
from lidar_sim2real.geometry.nearby import near_pairs
from lidar_sim2real.jit import kernel

ANY_CLASS = "*"  # the name of a label that doesn't count, and excuses a result of any class that lies on it
FALSE = -1
CENTRE_DISTANCES_M = {"vehicle": 1.0, "pedestrian": 0.5, "cyclist": 0.75}  # other things count as vehicles

Scope = Callable[[Boxes], np.ndarray]  # which boxes lie where the labels are complete
Criterion = Callable[[Boxes, Boxes], Overlaps]  # the results and labels that may match, and how well they fit


def greedy_match(pairs: Overlaps, result_count: int, label_count: int) -> np.ndarray:
    """(N,) the label that each result takes, or FALSE. Row by row, a result takes the free one that it overlaps most.

    `pairs` are the matches allowed, from `overlaps(results in falling score order, labels, min_iou)`.
    """
    return _greedy_match(*pairs, result_count, label_count)


@kernel
def _greedy_match(
    results: np.ndarray, labels: np.ndarray, ious: np.ndarray, result_count: int, label_count: int
) -> np.ndarray:
    taken = np.full(result_count, FALSE)
    best_ious = np.zeros(result_count)
    free = np.full(label_count, True)
    for pair in range(len(results)):
        result = results[pair]
        label = labels[pair]
        wins_tie = ious[pair] == best_ious[result] and label < taken[result]
        if free[label] and (ious[pair] > best_ious[result] or wins_tie):
            if taken[result] != FALSE:
                free[taken[result]] = True
            taken[result] = label
            best_ious[result] = ious[pair]
            free[label] = False
    return taken


@dataclass(frozen=True, eq=False)
class FrameMatch:
    results: Boxes  # those that count, in falling score order
    labels: Boxes  # those that count
    label_rows: np.ndarray  # per result, the row in `labels` that it hit, or FALSE

    @property
    def hits(self) -> np.ndarray:
        """A mask over `results`."""
        return self.label_rows != FALSE

    @property
    def missed(self) -> np.ndarray:
        """A mask over `labels`."""
        missed = np.ones(len(self.labels), bool)
        missed[self.label_rows[self.hits]] = False
        return missed

    def keeping(self, results: np.ndarray, labels: np.ndarray) -> "FrameMatch":
        """By masks. A hit goes with its label."""
        kept = results & np.append(labels, True)[self.label_rows]
        renumbered = np.append(np.cumsum(labels) - 1, FALSE)
        return FrameMatch(self.results[kept], self.labels[labels], renumbered[self.label_rows[kept]])


def by_iou(min_iou: float) -> Criterion:
    """A 3D IoU of at least `min_iou`. The larger overlap wins."""
    return lambda results, labels: overlaps(results.values, labels.values, min_iou)


def by_centre(results: Boxes, labels: Boxes) -> Overlaps:
    """Centres that are, seen from above, within the distance for the result's category. The nearer label wins."""
    radii = [CENTRE_DISTANCES_M.get(category, CENTRE_DISTANCES_M["vehicle"]) for category in results.categories]
    rows, columns = near_pairs(np.column_stack([results.values[:, :2], radii]), labels.values).T.copy()
    distances = np.linalg.norm(results.values[rows, :2] - labels.values[columns, :2], axis=1)
    return Overlaps(rows, columns, 1 / (1 + distances))


@dataclass(frozen=True, eq=False)
class Comparison:
    """A frame's results beside its labels, in the same classes and axes, to be matched by any criterion."""

    results: Boxes  # in falling score order
    labels: Boxes
    results_in_scope: np.ndarray
    labels_in_scope: np.ndarray

    @classmethod
    def of(cls, results: Boxes, labels: Boxes, scope: Scope) -> Self:
        results = results.by_score()
        return cls(results, labels, scope(results), scope(labels))

    def match(self, criterion: Criterion) -> FrameMatch:
        """In falling score order, each result takes the free label of its class that it fits best.

        An unmatched result is dropped if it is out of scope, or lies on a label that doesn't count.
        """
        results = self.results
        labels = self.labels
        any_class = labels.names == ANY_CLASS
        counted = self.labels_in_scope & ~any_class
        pairs = criterion(results, labels)
        pairs = pairs.where(any_class[pairs.columns] | (results.names[pairs.rows] == labels.names[pairs.columns]))
        label_rows = greedy_match(pairs.where(counted[pairs.columns]), len(results), len(labels))
        excused = ~self.results_in_scope
        excused[pairs.rows[~counted[pairs.columns]]] = True
        return FrameMatch(results, labels, label_rows).keeping((label_rows != FALSE) | ~excused, counted)


def match_frame(results: Boxes, labels: Boxes, scope: Scope, min_iou: float = 0.5) -> FrameMatch:
    """`Comparison.match` by 3D IoU."""
    return Comparison.of(results, labels, scope).match(by_iou(min_iou))
