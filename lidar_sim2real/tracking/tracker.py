"""The online tracker."""

import math
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.apollo import types_of
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.settings import Settings
from lidar_sim2real.tracking import lifecycle
from lidar_sim2real.tracking.assignment import best_assignment, distinct, near_pairs
from lidar_sim2real.tracking.motion import CYCLIST, MEMORY_S, OTHER, PEDESTRIAN, TRACK, VEHICLE
from lidar_sim2real.tracking.scores import ScoreScale

_KIND_OF_TYPE = {1: VEHICLE, 2: VEHICLE, 3: PEDESTRIAN, 4: CYCLIST}
_LEAST_LOG_ODDS = -4.0
_SAME_OBJECT_IOU = 0.25
_LARGEST_M = 1e8
_FASTEST_SENSOR_MPS = 60.0
_IDENTITY = np.eye(4)


class Tracking(Settings):
    # MOTA breaks even at 0.5, but real labels leave out hardly visible objects, which then count as false.
    min_confidence: float = Field(default=0.7, ge=0, le=1)
    max_lost_s: PositiveFloat = 3.0  # how long a track waits, unreported, for its next detection
    scores: Literal["auto", "calibrated"] = "auto"  # `auto` adapts to how the detector scores
    rate_hz: PositiveFloat = 10.0  # frames, or frame numbers, per second, where no times are given


class Tracker:
    """Follows the objects of one sequence. A frame's tracks depend on no later frame."""

    def __init__(self, settings: Tracking | None = None) -> None:
        self.settings = settings or Tracking()
        self._scale = ScoreScale(adapt=self.settings.scores == "auto")
        self._tracks = np.zeros(0, TRACK)
        self._classes: dict[str, tuple[int, int]] = {}  # a name's number, and its kind of motion
        self._time_s: float | None = None
        self._place = np.zeros(2)
        self._frames = 0.0
        self._next_id = 0

    def update(self, boxes: Boxes, pose: np.ndarray | None = None, time: float | None = None) -> Boxes:
        """Take one frame's detections, and return the tracks seen in it, with ids, velocities and confidences.

        Boxes come and go in the sensor's frame. `pose` is the 4×4 from there to the world (None for a fixed sensor),
        and `time` is in seconds. Velocities are over the ground.
        """
        pose = _IDENTITY if pose is None else np.asarray(pose, np.float64)
        if time is None:
            time = 0.0 if self._time_s is None else self._time_s + 1 / self.settings.rate_hz
        time = float(time)
        previous_s = time - 1 if self._time_s is None else self._time_s
        _check(boxes, pose, previous_s, time)
        detections = self._detections(boxes.transformed(pose))
        sensor_velocity = (pose[:2, 3] - self._place) / (time - previous_s)
        if self._time_s is None or math.hypot(*sensor_velocity) > _FASTEST_SENSOR_MPS:
            sensor_velocity = np.zeros(2)
        self._frames = self._frames * math.exp((previous_s - time) / MEMORY_S) + 1
        self._time_s, self._place = time, pose[:2, 3].copy()

        tracks = self._tracks[time - self._tracks["seen_s"] <= self.settings.max_lost_s]
        pairs = near_pairs(lifecycle.reaches(tracks, time), np.ascontiguousarray(detections["box"]))
        gains = lifecycle.match_gains(tracks, detections, pairs, previous_s, time)
        chosen = best_assignment(pairs, gains, len(tracks), len(detections))
        following = np.zeros(len(tracks) + len(detections), TRACK)
        count = lifecycle.advance(tracks, detections, pairs, chosen, time, self._frames, sensor_velocity, following)
        self._tracks = following[:count]
        if not self._scale.follows_traffic:
            self._scale.follows_traffic = bool(((self._tracks["streak"] > 4) & (self._tracks["still"] < 0.01)).any())
        return self._report().transformed(np.linalg.inv(pose))

    def _detections(self, boxes: Boxes) -> np.ndarray:
        """One detection for each object, whatever classes it was given."""
        log_odds = self._scale.log_odds(boxes.scores)
        rows = np.flatnonzero(log_odds >= _LEAST_LOG_ODDS)
        rows = rows[distinct(boxes.values[rows], log_odds[rows], _SAME_OBJECT_IOU)]
        detections = np.empty(len(rows), lifecycle.DETECTION)
        detections["box"], detections["log_odds"] = boxes.values[rows], log_odds[rows]
        classes = [self._classes.get(name) or self._add_class(name) for name in boxes.names[rows].tolist()]
        detections["name"], detections["kind"] = np.array(classes, np.int64).reshape(-1, 2).T
        return detections

    def _add_class(self, name: str) -> tuple[int, int]:
        self._classes[name] = len(self._classes), _KIND_OF_TYPE.get(types_of(np.array([name]))[0], OTHER)
        return self._classes[name]

    def _report(self) -> Boxes:
        tracks = self._tracks
        confidences = 1 / (1 + np.exp(-tracks["log_odds"]))
        rows = np.flatnonzero((tracks["streak"] > 0) & (confidences >= self.settings.min_confidence))
        new = rows[tracks["id"][rows] < 0]
        tracks["id"][new] = np.arange(self._next_id, self._next_id + len(new))
        self._next_id += len(new)
        names = np.array(list(self._classes), np.str_)[tracks["name"][rows]]
        return Boxes.of(tracks["box"][rows], names, confidences[rows], tracks["id"][rows], tracks["velocity"][rows])


def _check(boxes: Boxes, pose: np.ndarray, previous_s: float, time_s: float) -> None:
    if not previous_s < time_s < math.inf:
        raise InputError(
            f"Times must be finite and rise, but {time_s} follows {previous_s}. Use a Tracker per sequence."
        )
    if pose.shape != (4, 4) or not np.abs(pose).max() < _LARGEST_M:
        raise InputError("A pose must be a finite 4×4 matrix, from the sensor to the world.")
    if len(boxes) and not (np.abs(boxes.values).max() < _LARGEST_M and boxes.values[:, 3:6].min() >= 0):
        raise InputError("Every box must be finite, and no size negative.")
