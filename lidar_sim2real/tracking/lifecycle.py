"""What a frame does to the tracks: which detection continues which, which are born, and how sure each is."""

import math

import numpy as np

from lidar_sim2real.jit import kernel
from lidar_sim2real.tracking import motion
from lidar_sim2real.tracking.motion import CYCLIST, MEMORY_S, OTHER, PEDESTRIAN, Track

DETECTION = np.dtype([("box", "f8", 7), ("name", "i8"), ("category", "i8"), ("log_odds", "f8"), ("row", "i8")])

_NEW_OBJECT_LOG_DENSITY = -8.0  # about one newcomer in 3,000 m²: what a match has to beat
_LOST_COST_PER_S = 1.0
_OTHER_CATEGORY_COST = 2.0
_LEAST_TO_START = -3.0  # in log-odds: a weaker detection can only continue a track
_LEAST_TO_WAIT_FOR = -1.5  # a weaker track ends at its first miss
_SURE = 4.0  # beyond this a score says no more about the next frame
_PERSISTENCE_WEIGHT = 1.5


@kernel
def reaches(tracks: np.ndarray, time_s: float) -> np.ndarray:
    """(N, 3) circles (x, y, radius) in the world, which hold everywhere that each track can be by then."""
    circles = np.empty((len(tracks), 3))
    for row in range(len(tracks)):
        circles[row, 0], circles[row, 1], circles[row, 2] = motion.reach(tracks[row], time_s - tracks[row]["seen_s"])
    return circles


@kernel
def match_gains(
    tracks: np.ndarray, detections: np.ndarray, pairs: np.ndarray, previous_s: float, time_s: float
) -> np.ndarray:
    """Per pair, the log-odds that the detection is that track and not a newcomer.

    Both scores count, so sure detections and tracks are served first, and a weak one must fit closely.
    """
    gains = np.zeros(len(pairs))
    for pair in range(len(pairs)):
        track = tracks[pairs[pair, 0]]
        detection = detections[pairs[pair, 1]]
        first = min(track["category"], detection["category"])
        second = max(track["category"], detection["category"])
        alike = first == second and (first != OTHER or track["name"] == detection["name"])
        if alike or (first == PEDESTRIAN and second == CYCLIST):
            gains[pair] = (
                motion.log_likelihood(track, detection["box"], time_s - track["seen_s"])
                + math.log(_probability(detection["log_odds"]) * _probability(track["log_odds"]))
                - _LOST_COST_PER_S * (previous_s - track["seen_s"])
                - (0.0 if alike else _OTHER_CATEGORY_COST)
                - _NEW_OBJECT_LOG_DENSITY
            )
    return gains


@kernel
def advance(
    tracks: np.ndarray,
    detections: np.ndarray,
    pairs: np.ndarray,
    chosen: np.ndarray,
    time_s: float,
    frames: float,
    sensor_velocity: np.ndarray,
    following: np.ndarray,
) -> int:
    """Fill the zeroed `following` with the tracks that live on, and return their count.

    `frames` counts the frames so far as a track counts its hits: the older ones less.
    """
    count = 0
    taken = np.full(len(detections), False)
    for row in range(len(tracks)):
        if chosen[row] >= 0:
            taken[pairs[chosen[row], 1]] = True
            _continue(tracks[row], detections[pairs[chosen[row], 1]], time_s, frames)
        elif tracks[row]["log_odds"] >= _LEAST_TO_WAIT_FOR:
            tracks[row]["streak"] = 0
        else:
            continue
        following[count] = tracks[row]
        count += 1
    for row in range(len(detections)):
        detection = detections[row]
        if not taken[row] and detection["log_odds"] >= _LEAST_TO_START:
            track = following[count]
            weight = _probability(detection["log_odds"])
            track["id"] = -1
            track["name"] = detection["name"]
            track["category"] = detection["category"]
            track["name_lead"] = weight
            track["detection"] = detection["row"]
            motion.start(track, detection["box"], weight, sensor_velocity)
            _gain_confidence(track, detection["log_odds"], 0.0, time_s, frames)
            count += 1
    return count


@kernel
def _continue(track: Track, detection: Track, time_s: float, frames: float) -> None:
    gap_s = time_s - track["seen_s"]
    weight = _probability(detection["log_odds"])
    kept = math.exp(-gap_s / MEMORY_S)
    motion.correct(track, detection["box"], gap_s, weight)
    track["detection"] = detection["row"]
    lead = track["name_lead"] * kept + (weight if detection["name"] == track["name"] else -weight)
    track["name_lead"] = abs(lead)
    if lead < 0:
        track["name"] = detection["name"]
        track["category"] = detection["category"]
    _gain_confidence(track, detection["log_odds"], kept, time_s, frames)


@kernel
def _gain_confidence(track: Track, log_odds: float, kept: float, time_s: float, frames: float) -> None:
    """Scores are averaged, not summed: a detector that takes a pole for a person does so in every frame.

    Being seen in every frame then raises the odds by as much as being seen in just one lowers them.
    """
    track["seen_s"] = time_s
    track["streak"] += 1
    track["hits"] = track["hits"] * kept + 1
    track["mean_log_odds"] += (min(log_odds, _SURE) - track["mean_log_odds"]) / track["hits"]
    persistence = math.log(track["hits"] / math.sqrt(frames))
    track["log_odds"] = (log_odds + track["mean_log_odds"]) / 2 + _PERSISTENCE_WEIGHT * persistence


@kernel
def _probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
