"""Tracking with hindsight. It uses later frames, so it is for labelling and analysis, not for the contest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.nms import non_max_suppression
from lidar_sim2real.kinds import category_of
from lidar_sim2real.tracking.config import DEFAULTS, Tracking
from lidar_sim2real.tracking.linking import Sightings, link_detections
from lidar_sim2real.tracking.smoothing import Path, smooth_path

_LONGEST_FILLED_GAP_S = 1.6
_SHORTEST_TRACK_S = 0.6  # what is seen for less loses confidence in proportion, and for half of it is a flicker
_FEWEST_SIGHTINGS = 2
_SURE_GLIMPSE = 0.9
_BEST_SHARE = 0.4  # of an object's detections: the others may be of times when it was hidden or far away
_LONGEST_PROOF_S = 4.0
_SCORE_WINDOW_S = 0.5
_SAME_OBJECT_IOU = 0.15
_LEAST_SUPPORT = 0.3  # the mean score around a detection


@dataclass(frozen=True, eq=False)
class Timeline:
    times_s: np.ndarray  # (N,) of a recording's frames
    poses: np.ndarray  # (N, 4, 4) from each frame's level axes to a level world

    @cached_property
    def step_s(self) -> float:
        return float(np.median(np.diff(self.times_s))) if len(self.times_s) > 1 else 1.0


@dataclass(frozen=True, eq=False)
class Track:
    """One object over T frames in a row, in the world."""

    name: str
    kind: str
    confidence: float  # that it is real
    size: np.ndarray  # (3,)
    frames: np.ndarray  # (T,) rows of the timeline
    detections: np.ndarray  # (T, 7), which mean nothing where there was none
    scores: np.ndarray  # (T,) of those, and 0 where there was none
    path: Path
    present: np.ndarray  # (T,) whether it gets a box

    @property
    def values(self) -> np.ndarray:
        """(T, 7)."""
        return np.column_stack([self.path.places, np.tile(self.size, (len(self.frames), 1)), self.path.headings])


def track_offline(
    frames: Sequence[Boxes], poses: np.ndarray, times_s: np.ndarray, settings: Tracking = DEFAULTS
) -> list[Boxes]:
    """Tracks with one class and size each, their short gaps filled, their motion smoothed and their stops held still.

    Boxes come and go in the sensor's frame. `poses` are (N, 4, 4), from there to the world, and `times_s` is (N,).
    """
    if not frames:
        return []
    timeline = Timeline(np.asarray(times_s, np.float64) - times_s[0], np.asarray(poses, np.float64))
    return renumbered(boxes_by_frame(follow_objects(frames, timeline, settings), timeline))


def follow_objects(frames: Sequence[Boxes], timeline: Timeline, settings: Tracking) -> list[Track]:
    """The objects that reach `settings.min_confidence`, from each frame's detections in its level axes."""
    tracks = []
    for sightings in link_detections(frames, timeline.poses, timeline.times_s, settings):
        if (confidence := _confidence(sightings.boxes.scores, timeline)) >= settings.min_confidence:
            tracks.append(_track(sightings, confidence, timeline))
    return tracks


def boxes_by_frame(tracks: Sequence[Track], timeline: Timeline) -> list[Boxes]:
    """In each frame's level axes, with the tracks' rows as ids. Of two tracks in one place, the surer stays."""
    boxes = Boxes.join([_boxes(track, number, timeline) for number, track in enumerate(tracks)])
    frame_rows = np.concatenate([np.zeros(0, int), *(track.frames[track.present] for track in tracks)])
    order = np.argsort(frame_rows, kind="stable")
    by_frame = np.split(order, np.searchsorted(frame_rows[order], np.arange(1, len(timeline.times_s))))
    kept = np.zeros(len(boxes), bool)
    for rows in by_frame:
        kept[rows[non_max_suppression(boxes.values[rows], boxes.scores[rows], _SAME_OBJECT_IOU).kept]] = True
    is_duplicate = np.bincount(boxes.ids, kept) < np.bincount(boxes.ids) / 2
    kept &= ~is_duplicate[boxes.ids]
    frames = zip(by_frame, timeline.poses, strict=True)
    return [boxes[rows[kept[rows]]].transformed(np.linalg.inv(pose)) for rows, pose in frames]


def renumbered(frames: Sequence[Boxes], first_id: int = 0) -> list[Boxes]:
    """With ids that count up without a gap."""
    ids = np.unique(np.concatenate([boxes.ids for boxes in frames]))
    return [replace(boxes, ids=first_id + np.searchsorted(ids, boxes.ids)) for boxes in frames]


def _confidence(scores: np.ndarray, timeline: Timeline) -> float:
    """The mean of the best scores. They are not summed: what takes a pole for a person does so in every frame."""
    fewest = min(max(_FEWEST_SIGHTINGS, _SHORTEST_TRACK_S / timeline.step_s), len(timeline.times_s))
    is_brief = len(scores) <= round(fewest) / 2
    # At two frames a second, what the sensor passes may be in view only once.
    is_glimpse = timeline.step_s > _SHORTEST_TRACK_S / 2 and scores.max() >= _SURE_GLIMPSE
    if is_brief and not is_glimpse:
        return 0.0
    count = round(max(fewest, min(_BEST_SHARE * len(scores), _LONGEST_PROOF_S / timeline.step_s)))
    return float(np.sort(scores)[-count:].sum() / count)


def _track(sightings: Sightings, confidence: float, timeline: Timeline) -> Track:
    boxes = sightings.boxes
    frames = np.arange(sightings.frames[0], sightings.frames[-1] + 1)
    latest = np.searchsorted(sightings.frames, frames, "right") - 1
    scores = np.where(sightings.frames[latest] == frames, boxes.scores[latest], 0)
    weights = boxes.scores**2
    name = max(np.unique(boxes.names).tolist(), key=lambda name: weights[boxes.names == name].sum())
    named = boxes.names == name
    kind = str(boxes.kinds[named][0])
    size = np.average(boxes.values[named, 3:6], axis=0, weights=weights[named])
    path = path_of(boxes.values[latest], scores, kind, frames, timeline)
    present = bridged(_is_supported(scores, timeline.times_s[frames]), timeline.times_s[frames])
    return Track(name, kind, confidence, size, frames, boxes.values[latest], scores, path, present)


def _is_supported(scores: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """A track runs on through faint detections, which at its ends are often of something else."""
    return (scores > 0) & (_running_mean(scores, times_s, _SCORE_WINDOW_S) >= _LEAST_SUPPORT)


def path_of(detections: np.ndarray, scores: np.ndarray, kind: str, frames: np.ndarray, timeline: Timeline) -> Path:
    """From a track's fields of these names."""
    return smooth_path(detections, scores, category_of(kind), timeline.times_s[frames], timeline.poses[frames, :3, 3])


def bridged(seen: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """The (T,) mask with its short gaps filled."""
    latest_s = np.maximum.accumulate(np.where(seen, times_s, -np.inf))
    next_s = np.minimum.accumulate(np.where(seen, times_s, np.inf)[::-1])[::-1]
    return next_s - latest_s <= _LONGEST_FILLED_GAP_S


def _boxes(track: Track, number: int, timeline: Timeline) -> Boxes:
    """A box's score says how well it is placed, too: that follows the detections of its stop, or those around it."""
    support = _running_mean(track.scores, timeline.times_s[track.frames], _SCORE_WINDOW_S)
    stops = np.cumsum(~track.path.standing)
    best_of_stop = np.zeros(stops[-1] + 1)
    np.maximum.at(best_of_stop, stops, support)
    scores = track.confidence * (1 + support + best_of_stop[stops]) / 3
    count = len(scores)
    names, kinds = np.full(count, track.name), np.full(count, track.kind)
    return Boxes(track.values, names, scores, np.full(count, number), track.path.velocities, kinds)[track.present]


def _running_mean(values: np.ndarray, times_s: np.ndarray, half_window_s: float) -> np.ndarray:
    sums = np.concatenate([[0], values.cumsum()])
    starts = np.searchsorted(times_s, times_s - half_window_s - 1e-3)
    ends = np.searchsorted(times_s, times_s + half_window_s + 1e-3)
    return (sums[ends] - sums[starts]) / (ends - starts)
