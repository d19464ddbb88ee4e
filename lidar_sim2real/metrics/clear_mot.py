"""CLEAR MOT counts and velocity error, from a sequence's matched frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.metrics.matching import FrameMatch


@dataclass(frozen=True)
class MotCounts:
    labels: int
    misses: int
    false_results: int
    mismatches: int

    @property
    def mota(self) -> float:
        return 1 - (self.misses + self.false_results + self.mismatches) / self.labels

    @property
    def mismatch_rate(self) -> float:
        return self.mismatches / self.labels


def count_errors(frames: Sequence[FrameMatch], name: str) -> MotCounts:
    """For one class. A mismatch is a label matched to another id than the last it had, however long ago."""
    labels = matched = false_results = mismatches = 0
    last_id: dict[int, int] = {}
    for frame in frames:
        of_class = frame.results.names == name
        hits = of_class & frame.hits
        labels += int((frame.labels.names == name).sum())
        matched += int(hits.sum())
        false_results += int((of_class & ~hits).sum())
        pairs = zip(frame.labels.ids[frame.label_rows[hits]].tolist(), frame.results.ids[hits].tolist(), strict=True)
        for label_id, track_id in pairs:
            mismatches += last_id.get(label_id, track_id) != track_id
            last_id[label_id] = track_id
    return MotCounts(labels, labels - matched, false_results, mismatches)


def velocity_errors(frames: Sequence[FrameMatch], poses: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """Per hit, in m/s over the ground, against its label's own motion from the frame before to the frame after.

    `poses` are (N, 4, 4), from the boxes' axes to the world, and `times_s` is (N,).
    """
    places = [
        dict(zip(frame.labels.ids.tolist(), frame.labels.transformed(pose).values[:, :2], strict=True))
        for frame, pose in zip(frames, poses, strict=True)
    ]
    errors = []
    for now in range(1, len(frames) - 1):
        frame = frames[now]
        before = places[now - 1]
        after = places[now + 1]
        velocities = frame.results[frame.hits].transformed(poses[now]).velocities[:, :2]
        for label_id, velocity in zip(frame.labels.ids[frame.label_rows[frame.hits]].tolist(), velocities, strict=True):
            if label_id in before and label_id in after:
                motion = (after[label_id] - before[label_id]) / (times_s[now + 1] - times_s[now - 1])
                errors.append(np.linalg.norm(velocity - motion))
    return np.array(errors)
