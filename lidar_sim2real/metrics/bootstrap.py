"""Intervals by resampling frames. Results are matched once, and a resample only gives each frame another weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lidar_sim2real.metrics.average_precision import Area, Ranking
from lidar_sim2real.metrics.matching import FrameMatch

RESAMPLES = 500
_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Estimate:
    value: float
    count: int  # of the labels, or the results, that it rests on
    interval: tuple[float, float] | None = None  # 95 %
    standard_error: float | None = None

    @classmethod
    def of(cls, measure: Callable[[np.ndarray], float], count: int, resamples: np.ndarray) -> Self:
        """`measure` takes the (F,) weights of the frames, and gives NaN where they leave nothing to measure."""
        values = np.array([measure(weights) for weights in resamples])
        values = values[~np.isnan(values)]
        value = measure(np.ones(resamples.shape[1]))
        if not len(values):
            return cls(value, count)
        low, high = np.percentile(values, _PERCENTILES).tolist()
        return cls(value, count, (low, high), float(values.std()))

    def text(self, decimals: int = 3) -> str:
        """Such as "0.812 (0.771 to 0.850)"."""
        ends = " to ".join(f"{end:.{decimals}f}" for end in self.interval or ())
        return f"{self.value:.{decimals}f}" + (f" ({ends})" if ends else "")


def resample(groups: Sequence[int] | np.ndarray, count: int = RESAMPLES) -> np.ndarray:
    """(count, F) how often each frame is drawn, the same on every call. Frames of one group are drawn together.

    A single group has no spread to show, and gets no resamples.
    """
    names, group_of_frame = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return np.empty((0, len(groups)))
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), count)
    return draws.take(group_of_frame, axis=1).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Tally:
    """The results of one class over all frames, in falling score order, and what admitting each adds to the counts."""

    scores: np.ndarray
    frames: np.ndarray  # the frame that each result is in
    hits: np.ndarray
    counted: np.ndarray  # hits and false results together
    label_counts: np.ndarray  # (F,)

    @classmethod
    def of(
        cls,
        scores: Sequence[np.ndarray],
        hits: Sequence[np.ndarray],
        counted: Sequence[np.ndarray],
        label_counts: Sequence[int],
    ) -> Self:
        """From one item for each frame."""
        frames = np.repeat(np.arange(len(scores)), [len(each) for each in scores])
        order = np.argsort(-np.concatenate(scores), kind="stable")
        pooled_scores, pooled_hits, pooled_counted = (
            np.concatenate(column, dtype=np.float64)[order] for column in (scores, hits, counted)
        )
        return cls(pooled_scores, frames[order], pooled_hits, pooled_counted, np.array(label_counts))

    @property
    def label_count(self) -> int:
        return int(self.label_counts.sum())

    def curve(self, weights: np.ndarray) -> Ranking:
        """As if each frame came as often as its weight says."""
        of_results = weights[self.frames]
        found = np.cumsum(of_results * self.hits)
        counted = np.cumsum(of_results * self.counted)
        return Ranking(found / (weights * self.label_counts).sum(), found / np.maximum(counted, 1))

    def average_precision(self, area: Area, weights: np.ndarray) -> float:
        """NaN where the weights leave no label."""
        return area(self.curve(weights)) if (weights * self.label_counts).any() else np.nan

    def estimate(self, area: Area, resamples: np.ndarray) -> Estimate:
        return Estimate.of(lambda weights: self.average_precision(area, weights), self.label_count, resamples)


def class_tallies(frames: Sequence[FrameMatch]) -> dict[str, Tally]:
    """For each class that has labels."""
    tallies = {}
    hits = [frame.hits for frame in frames]
    for name in sorted({name for frame in frames for name in frame.labels.names.tolist()}):
        masks = [frame.results.names == name for frame in frames]
        tallies[name] = Tally.of(
            [frame.results.scores[mask] for frame, mask in zip(frames, masks, strict=True)],
            [frame_hits[mask] for frame_hits, mask in zip(hits, masks, strict=True)],
            [mask[mask] for mask in masks],
            [int((frame.labels.names == name).sum()) for frame in frames],
        )
    return tallies


def mean_ap(frames: Sequence[FrameMatch], area: Area, resamples: np.ndarray) -> Estimate:
    """A resample's mean is over the classes that it has labels of."""
    tallies = class_tallies(frames).values()

    def measure(weights: np.ndarray) -> float:
        aps = np.array([tally.average_precision(area, weights) for tally in tallies])
        return np.nan if np.isnan(aps).all() else float(np.nanmean(aps))

    return Estimate.of(measure, sum(tally.label_count for tally in tallies), resamples)
