"""Tracking with hindsight. It uses later frames, so it is for labelling and analysis, not for the contest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes, wrap_angle
from lidar_sim2real.tracking.config import DEFAULTS, Tracking
from lidar_sim2real.tracking.tracker import Tracker

_CONFIDENCE_WINDOW_S = 1.0
_VELOCITY_WINDOW_S = 0.4
_LONGEST_FILLED_GAP_S = 1.6


def track_offline(
    frames: Sequence[Boxes], poses: np.ndarray, times_s: np.ndarray, settings: Tracking = DEFAULTS
) -> list[Boxes]:
    """The online tracker's tracks, each with one class and size, its short gaps filled and its motion smoothed.

    Boxes come and go in the sensor's frame. `poses` are (N, 4, 4), from there to the world, and `times_s` is (N,).
    """
    if not frames:
        return []
    tracker = Tracker(settings.replace(min_confidence=0))
    seen = [tracker.update(*frame).transformed(frame[1]) for frame in zip(frames, poses, times_s, strict=True)]
    boxes = Boxes.join(seen)
    frame_rows = np.repeat(np.arange(len(seen)), [len(frame) for frame in seen])
    by_id = np.argsort(boxes.ids, kind="stable")
    all_times_s = np.asarray(times_s, np.float64) - times_s[0]
    parts: list[list[Boxes]] = [[] for _ in frames]
    next_id = 0
    for rows in np.split(by_id, np.flatnonzero(np.diff(boxes.ids[by_id])) + 1):
        if not len(rows) or boxes.scores[rows].max() < settings.min_confidence:
            continue
        first, last = frame_rows[rows[[0, -1]]]
        track, short_gap = _smoothed(boxes[rows], all_times_s[frame_rows[rows]], all_times_s[first : last + 1])
        track = replace(track, ids=np.full(len(track), next_id))
        for step in np.flatnonzero(short_gap & (track.scores >= settings.min_confidence)):
            parts[first + step].append(track[step])
        next_id += 1
    return [Boxes.join(part).transformed(np.linalg.inv(pose)) for part, pose in zip(parts, poses, strict=True)]


def _smoothed(track: Boxes, seen_s: np.ndarray, wanted_s: np.ndarray) -> tuple[Boxes, np.ndarray]:
    """The track at every wanted time, and which of those lie in no long gap."""
    weights = track.scores**2 + 1e-12
    known = track.values.copy()
    known[:, 3:6] = np.average(known[:, 3:6], axis=0, weights=weights)
    known[:, 6] = np.unwrap(known[:, 6], period=np.pi)
    known[:, 6] += np.pi * (weights @ np.cos(known[:, 6] - track.values[:, 6]) < 0)
    log_odds = np.log((track.scores + 1e-9) / (1 + 1e-9 - track.scores)).clip(max=4)
    columns = np.column_stack([known, _running_mean(log_odds, seen_s, _CONFIDENCE_WINDOW_S)]).T
    *box, log_odds = (np.interp(wanted_s, seen_s, column) for column in columns)
    box[6] = wrap_angle(box[6])
    velocities = np.zeros((len(wanted_s), 3))
    for axis in range(2 if len(wanted_s) > 1 else 0):
        velocities[:, axis] = _running_mean(np.gradient(box[axis], wanted_s), wanted_s, _VELOCITY_WINDOW_S)
    name = max(np.unique(track.names), key=lambda name: weights[track.names == name].sum())
    named = track[track.names == name][np.zeros(len(wanted_s), int)]
    gaps_s = seen_s[np.searchsorted(seen_s, wanted_s)] - seen_s[np.searchsorted(seen_s, wanted_s, "right") - 1]
    smoothed = replace(named, values=np.column_stack(box), scores=1 / (1 + np.exp(-log_odds)), velocities=velocities)
    return smoothed, gaps_s <= _LONGEST_FILLED_GAP_S


def _running_mean(values: np.ndarray, times_s: np.ndarray, half_window_s: float) -> np.ndarray:
    sums = np.concatenate([[0], values.cumsum()])
    starts = np.searchsorted(times_s, times_s - half_window_s - 1e-3)
    ends = np.searchsorted(times_s, times_s + half_window_s + 1e-3)
    return (sums[ends] - sums[starts]) / (ends - starts)
