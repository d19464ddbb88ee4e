"""Greedy matching of one frame's results to its labels, where some labels and some places don't count."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import pair_iou
from lidar_sim2real.jit import kernel

ANY_CLASS = "*"  # the name of a label that doesn't count, and excuses a result of any class that lies on it
FALSE, _EXCUSED = -1, -2

Scope = Callable[[Boxes], np.ndarray]  # which boxes lie where the labels are complete


@dataclass(frozen=True, eq=False)
class FrameMatch:
    results: Boxes  # those that count, in falling score order
    labels: Boxes  # those that count
    label_rows: np.ndarray  # per result, the row in `labels` that it hit, or FALSE

    @property
    def hits(self) -> np.ndarray:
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


def match_frame(results: Boxes, labels: Boxes, scope: Scope, min_iou: float = 0.5) -> FrameMatch:
    """In falling score order, each result takes the free label of its class that it overlaps most in 3D.

    An unmatched result is dropped if it is out of scope, or lies on a label that doesn't count.
    """
    results = results[np.argsort(-results.scores, kind="stable")]
    wild = labels.names == ANY_CLASS
    counted = scope(labels) & ~wild
    classes = np.unique(np.concatenate([results.names, labels.names]), return_inverse=True)[1]
    rows = _match(
        results.values, classes[: len(results)], labels.values, classes[len(results) :], counted, wild, min_iou
    )
    kept = (rows >= 0) | ((rows == FALSE) & scope(results))
    return FrameMatch(results, labels, np.maximum(rows, FALSE)).keeping(kept, counted)


@kernel
def _match(
    results: np.ndarray,
    result_classes: np.ndarray,
    labels: np.ndarray,
    label_classes: np.ndarray,
    counted: np.ndarray,
    wild: np.ndarray,
    min_iou: float,
) -> np.ndarray:
    rows, free, scratch = np.full(len(results), FALSE), counted.copy(), np.empty((2, 16, 2))
    for result in range(len(results)):
        best = 0.0
        for label in range(len(labels)):
            if not wild[label] and label_classes[label] != result_classes[result]:
                continue
            iou = pair_iou(results[result], labels[label], False, scratch)
            if iou >= min_iou and free[label] and iou > best:
                rows[result], best = label, iou
            elif iou >= min_iou and not counted[label] and rows[result] == FALSE:
                rows[result] = _EXCUSED
        if rows[result] >= 0:
            free[rows[result]] = False
    return rows
