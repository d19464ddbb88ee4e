"""Each track's size, place and span again, now that the points along it say which of its faces were seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lidar_sim2real.geometry.poses import turned
from lidar_sim2real.kinds import category_of
from lidar_sim2real.labelling.gathering import GROUND_CLEARANCE_M, Gathered
from lidar_sim2real.tracking.offline import Timeline, Track, bridged, path_of

_OVERHANG_M = np.array([0.05, 0.15, 0.05])  # of points beyond a true face: noise, and mirrors at the sides
_EXTENT_QUANTILE = 0.85  # over the frames, a few of which hold a passer-by's points too
_LEAST_SPANNED = 0.2
_ON_A_FACE_M = 0.15

# Sizes err by these shares: one that points span, one that is a guess, and at the least between two of a class.
_SEEN_SIZE_ERROR = 0.02
_GUESSED_SIZE_ERROR = 0.25
_LEAST_VARIETY = 0.05
_WELL_SEEN = 0.8  # the share of an extent that points span, and the confidence of their track
_FEWEST_WELL_SEEN = 3

_FEWEST_POINTS = 3
_HALF_VISIBLE_POINTS = 10
_SURE_SCORE = 0.5  # needs no points to back it
_FAINT_SCORE = 0.2

# What its motion does to the odds that a person or rider is real, as found on simulated recordings.
_STANDING_ODDS = 1 / 3
_WALKING_ODDS = 2.0
_WALK_M = 1.5


@dataclass(frozen=True, eq=False)
class Refitted:
    track: Track
    span: np.ndarray  # (3, 3) the lowest, mean and highest coordinates of all that was seen of it, about its centre
    most_points: int  # that one frame had of it


def refit(tracks: Sequence[Track], gathered: Sequence[Gathered], timeline: Timeline) -> list[Refitted]:
    """Those of the tracks that hold any points, each with a new confidence."""
    pairs = [(track, points) for track, points in zip(tracks, gathered, strict=True) if points.counts.any()]
    sizes = np.array([_detected_size(*pair) for pair in pairs]).reshape(-1, 3)
    extents = np.array([_extent(*pair) for pair in pairs]).reshape(-1, 3)
    sizes = _towards_typical(sizes, np.minimum(extents / sizes, 1), [track for track, _ in pairs])
    sizes = np.maximum(sizes, extents - 2 * _OVERHANG_M)
    return [_refitted(*pair, size, timeline) for pair, size in zip(pairs, sizes, strict=True)]


def least_before_refit(confidence: float) -> float:
    """A track that is less sure than this can't reach `confidence`."""
    return _with_odds(confidence, 1 / _WALKING_ODDS)


def _detected_size(track: Track, points: Gathered) -> np.ndarray:
    """(3,) each extent from the frames that show the most of it: a length from the side, a width from behind."""
    spanned = np.nan_to_num((points.high - points.low) / track.size).clip(_LEAST_SPANNED, 1)
    return np.average(track.detections[:, 3:6], axis=0, weights=(track.scores[:, None] * spanned) ** 2)


def _extent(track: Track, points: Gathered) -> np.ndarray:
    """(3,) of its points. Only a parked object's frames fit together well enough to be joined end to end."""
    low = points.low.copy()
    bottom = -track.size[2] / 2
    low[low[:, 2] < bottom + 2 * GROUND_CLEARANCE_M, 2] = bottom
    if track.path.standing.all():
        return _most(points.high, points) + _most(-low, points)
    return _most(points.high - low, points)


def _most(values: np.ndarray, points: Gathered) -> np.ndarray:
    """(3,) nearly the greatest of (T, 3) values, trusting the frames with more points more."""
    seen = points.counts > 0
    weights = np.sqrt(points.counts[seen])
    return np.quantile(values[seen], _EXTENT_QUANTILE, axis=0, weights=weights, method="inverted_cdf")


def _towards_typical(sizes: np.ndarray, spanned: np.ndarray, tracks: Sequence[Track]) -> np.ndarray:
    """For what is hidden, the detector guesses from its training data. The recording's own fleet is a better guide."""
    names = np.array([track.name for track in tracks], np.str_)
    is_sure = np.array([track.confidence >= _WELL_SEEN for track in tracks], bool)
    logs = np.log(sizes)
    variances = (_SEEN_SIZE_ERROR + _GUESSED_SIZE_ERROR * (1 - spanned)) ** 2
    for name in np.unique(names):
        rows = names == name
        for axis in range(3):
            known = logs[rows & is_sure & (spanned[:, axis] >= _WELL_SEEN), axis]
            if len(known) >= _FEWEST_WELL_SEEN:
                variety = max(known.std(ddof=1), _LEAST_VARIETY) ** 2 * (1 + _FEWEST_WELL_SEEN / len(known))
                share = variances[rows, axis] / (variances[rows, axis] + variety)
                logs[rows, axis] += share * (np.median(known) - logs[rows, axis])
    return np.exp(logs)


def _refitted(track: Track, points: Gathered, size: np.ndarray, timeline: Timeline) -> Refitted:
    headings = track.path.headings
    detections = track.detections.copy()
    detections[:, :3] += turned(_shifts(track, points, size), headings)
    path = path_of(detections, track.scores, track.kind, track.frames, timeline)
    moves = turned(path.places - track.path.places, -headings)
    mean = np.average(np.nan_to_num(points.mean - moves), axis=0, weights=points.counts)
    span = np.array([-_most(moves - points.low, points), mean, _most(points.high - moves, points)])
    refitted = replace(track, size=size, detections=detections, path=path, confidence=_confidence(track, points))
    present = bridged(_is_seen(refitted, points), timeline.times_s[track.frames])
    return Refitted(replace(refitted, present=present), span, int(points.counts.max()))


def _shifts(track: Track, points: Gathered, size: np.ndarray) -> np.ndarray:
    """(T, 3) how each detection's centre moves as it takes this size: the faces that points lie on stay put."""
    centres = turned(track.detections[:, :3] - track.path.places, -track.path.headings)
    detected = track.detections[:, 3:6]
    low_gaps = _distances(points.low - (centres - detected / 2), free_m=(0, 0, GROUND_CLEARANCE_M))
    high_gaps = _distances(centres + detected / 2 - points.high, free_m=(0, 0, 0))
    lean = (high_gaps**2 - low_gaps**2) / (high_gaps**2 + low_gaps**2 + _ON_A_FACE_M**2)
    return np.nan_to_num(lean) * (size - detected) / 2


def _distances(gaps: np.ndarray, free_m: tuple[float, float, float]) -> np.ndarray:
    """How far points are from lying on a face, within the box or beyond it."""
    return np.maximum(np.maximum(gaps - free_m, -gaps - _OVERHANG_M), 0)


def _confidence(track: Track, points: Gathered) -> float:
    """A miss speaks against an object only as far as it was in view."""
    visibility = points.counts / (points.counts + _HALF_VISIBLE_POINTS)
    confidence = min(track.confidence, float(np.average(track.scores, weights=visibility**2)))
    return _with_odds(confidence, _odds_by_motion(track))


def _with_odds(probability: float, factor: float) -> float:
    return factor * probability / (factor * probability + 1 - probability)


def _odds_by_motion(track: Track) -> float:
    """Poles and bushes pass for people and riders in a single frame, but they never walk. Vehicles often stand."""
    if category_of(track.kind) == "vehicle":
        return 1.0
    if track.path.standing.all():
        return _STANDING_ODDS
    return _WALKING_ODDS if np.ptp(track.path.places, axis=0).max() >= _WALK_M else 1.0


def _is_seen(track: Track, points: Gathered) -> np.ndarray:
    """(T,). A vehicle that stands needs no detection, as long as there are points in its place."""
    is_expected = (track.scores >= _FAINT_SCORE) | (track.path.standing & (category_of(track.kind) == "vehicle"))
    return (track.scores >= _SURE_SCORE) | (is_expected & (points.counts >= _FEWEST_POINTS))
