"""UrbanTwin's average precision: greedy matching in each frame, then precision at fixed recalls."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import iou_matrix

RECALLS_40, RECALLS_11 = np.linspace(1 / 40, 1, 40), np.linspace(0, 1, 11)
_ROWS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Ranking:
    """Precision and recall after each prediction, in falling score order."""

    recall: np.ndarray
    precision: np.ndarray

    def average_precision(self, recalls: np.ndarray = RECALLS_40) -> float:
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0.0)
        return float(envelope[np.searchsorted(self.recall, recalls)].mean())


def rank(frames: Iterable[tuple[Boxes, Boxes]], threshold: float, *, bev: bool = False) -> Ranking:
    """From each frame's predictions and labels of one class."""
    scores, hits, label_count = [np.empty(0)], [np.empty(0, bool)], 0
    for predictions, labels in frames:
        order = np.argsort(-predictions.scores, kind="stable")
        scores.append(predictions.scores[order])
        hits.append(_hits(predictions.values[order], labels.values, threshold, bev))
        label_count += len(labels)
    # NumPy's default sort is not stable, but it is the organisers', so ties fall as theirs do.
    found = np.cumsum(np.concatenate(hits)[np.argsort(-np.concatenate(scores))])
    return Ranking(found / max(label_count, 1), found / np.arange(1, len(found) + 1))


def _hits(predictions: np.ndarray, labels: np.ndarray, threshold: float, bev: bool) -> np.ndarray:
    hits, free = np.zeros(len(predictions), bool), np.ones(len(labels), bool)
    for start in range(0, len(predictions) if len(labels) else 0, _ROWS_AT_ONCE):
        overlaps = iou_matrix(predictions[start : start + _ROWS_AT_ONCE], labels, bev=bev)
        for row in np.flatnonzero(overlaps.max(axis=1) >= threshold):
            available = overlaps[row] * free
            best = available.argmax()
            if available[best] >= threshold:
                hits[start + row], free[best] = True, False
    return hits
