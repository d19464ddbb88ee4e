"""Whether scores are probabilities: the expected calibration error of a detector's results."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from lidar_sim2real.metrics.bootstrap import Estimate
from lidar_sim2real.metrics.matching import Comparison, by_iou

MIN_IOU = 0.5  # a score is the probability of a hit by this measure
# Fainter results are left out. They are nearly all false and say so, and enough of them would hide any error.
BIN_EDGES = np.arange(1, 11) / 10


@dataclass(frozen=True, eq=False)
class Reliability:
    """Sums over the results in each frame and bin of scores. Each field is (F, bins)."""

    counts: np.ndarray
    scores: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, frames: Sequence[Comparison]) -> Self:
        sums = np.zeros((3, len(frames), len(BIN_EDGES) - 1))
        for row, frame in enumerate(frames):
            match = frame.match(by_iou(MIN_IOU))
            kept = match.results.scores >= BIN_EDGES[0]
            scores = match.results.scores[kept]
            bins = np.searchsorted(BIN_EDGES[1:-1], scores, side="right")
            sums[:, row] = [np.bincount(bins, values, sums.shape[2]) for values in (None, scores, match.hits[kept])]
        return cls(*sums)

    def error(self, resamples: np.ndarray) -> Estimate | None:
        """The gap between a bin's mean score and its share of hits, averaged over the bins by their sizes."""
        excess = self.scores - self.hits
        frame_counts = self.counts.sum(axis=1)

        def measure(weights: np.ndarray) -> float:
            count = weights @ frame_counts
            return float(np.abs(weights @ excess).sum() / count) if count else np.nan

        return Estimate.of(measure, int(frame_counts.sum()), resamples) if frame_counts.any() else None

    def bins(self) -> dict[str, dict[str, float]]:
        """The table behind a reliability diagram, without its empty bins."""
        totals = (sums.sum(axis=0).tolist() for sums in (self.counts, self.scores, self.hits))
        return {
            f"{low:g} to {high:g}": {"results": int(count), "mean score": scores / count, "hits": hits / count}
            for (low, high), count, scores, hits in zip(pairwise(BIN_EDGES), *totals, strict=True)
            if count
        }
