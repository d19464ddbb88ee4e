"""UrbanTwin's average precision: greedy matching in each frame, then precision at fixed recalls."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import overlaps
from lidar_sim2real.metrics.matching import FALSE, greedy_match

RECALLS_40 = np.linspace(1 / 40, 1, 40)
RECALLS_11 = np.linspace(0, 1, 11)


@dataclass(frozen=True, eq=False)
class Ranking:
    """Precision and recall after each prediction, in falling score order."""

    recall: np.ndarray
    precision: np.ndarray

    def average_precision(self, recalls: np.ndarray = RECALLS_40) -> float:
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0.0)
        return float(envelope[np.searchsorted(self.recall, recalls)].mean())


Area = Callable[[Ranking], float]  # how a benchmark turns a curve into AP


def rank(frames: Iterable[tuple[Boxes, Boxes]], threshold: float, *, bev: bool = False) -> Ranking:
    """From each frame's predictions and labels of one class."""
    scores = [np.empty(0)]
    hits = [np.empty(0, bool)]
    label_count = 0
    for predictions, labels in frames:
        predictions = predictions.by_score()
        pairs = overlaps(predictions.values, labels.values, threshold, bev=bev)
        scores.append(predictions.scores)
        hits.append(greedy_match(pairs, len(predictions), len(labels)) != FALSE)
        label_count += len(labels)
    # NumPy's default sort is not stable, but it is the organisers', so ties fall as theirs do.
    found = np.cumsum(np.concatenate(hits)[np.argsort(-np.concatenate(scores))])
    return Ranking(found / max(label_count, 1), found / np.arange(1, len(found) + 1))
