"""The online tracker."""

import math
from dataclasses import replace

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.nearby import near_pairs
from lidar_sim2real.geometry.nms import non_max_suppression
from lidar_sim2real.kinds import category_of
from lidar_sim2real.tracking import lifecycle
from lidar_sim2real.tracking.assignment import best_assignment
from lidar_sim2real.tracking.config import DEFAULTS, Tracking
from lidar_sim2real.tracking.motion import CYCLIST, MEMORY_S, OTHER, PEDESTRIAN, TRACK, VEHICLE
from lidar_sim2real.tracking.scores import ScoreScale

_CATEGORY_NUMBERS = {"vehicle": VEHICLE, "pedestrian": PEDESTRIAN, "cyclist": CYCLIST}
_LEAST_LOG_ODDS = -4.0
_SAME_OBJECT_IOU = 0.25
_LARGEST_M = 1e8
_FASTEST_SENSOR_MPS = 60.0
_TRAFFIC_STREAK = 4  # a track seen in more frames in a row, and all but surely moving, is real traffic
_TRAFFIC_STILLNESS = 0.01
_IDENTITY = np.eye(4)


class Tracker:
    """Follows the objects of one sequence. A frame's tracks depend on no later frame."""

    def __init__(self, settings: Tracking | None = None) -> None:
        self.settings = settings or DEFAULTS
        self._scale = ScoreScale(adapt=self.settings.scores == "auto")
        self._tracks = np.zeros(0, TRACK)
        self._classes: dict[tuple[str, str], tuple[int, int]] = {}  # by name and kind: its number and its category's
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
        self._advance(boxes, pose, time)
        return self._report().transformed(np.linalg.inv(pose))

    def identify(self, boxes: Boxes, pose: np.ndarray, time: float) -> tuple[np.ndarray, Boxes]:
        """As `update`, but gives the detections themselves: their rows, and them with calibrated scores and ids.

        Duplicates and the very faintest are left out. A detection that is in no reported track has the id -1.
        """
        detections = self._advance(boxes, np.asarray(pose, np.float64), time)
        reported = self._tracks[self._reported_rows()]
        ids = np.full(len(boxes), -1)
        ids[reported["detection"]] = reported["id"]
        rows = detections["row"]
        return rows, replace(boxes[rows], ids=ids[rows], scores=_probabilities(detections["log_odds"]))

    def _advance(self, boxes: Boxes, pose: np.ndarray, time: float | None) -> np.ndarray:
        """Returns the detections that were used."""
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
        self._time_s = time
        self._place = pose[:2, 3].copy()

        tracks = self._tracks[time - self._tracks["seen_s"] <= self.settings.max_lost_s]
        pairs = near_pairs(lifecycle.reaches(tracks, time), detections["box"])
        gains = lifecycle.match_gains(tracks, detections, pairs, previous_s, time)
        chosen = best_assignment(pairs, gains, len(tracks), len(detections))
        following = np.zeros(len(tracks) + len(detections), TRACK)
        count = lifecycle.advance(tracks, detections, pairs, chosen, time, self._frames, sensor_velocity, following)
        self._tracks = following[:count]
        if not self._scale.follows_traffic:
            is_traffic = (self._tracks["streak"] > _TRAFFIC_STREAK) & (self._tracks["still"] < _TRAFFIC_STILLNESS)
            self._scale.follows_traffic = bool(is_traffic.any())
        return detections

    def _detections(self, boxes: Boxes) -> np.ndarray:
        """One detection for each object, whatever classes it was given."""
        log_odds = self._scale.log_odds(boxes.scores)
        rows = np.flatnonzero(log_odds >= _LEAST_LOG_ODDS)
        rows = rows[non_max_suppression(boxes.values[rows], log_odds[rows], _SAME_OBJECT_IOU).kept]
        detections = np.empty(len(rows), lifecycle.DETECTION)
        detections["box"] = boxes.values[rows]
        detections["log_odds"] = log_odds[rows]
        detections["row"] = rows
        pairs = zip(boxes.names[rows].tolist(), boxes.kinds[rows].tolist(), strict=True)
        classes = [self._classes.get(pair) or self._add_class(*pair) for pair in pairs]
        detections["name"], detections["category"] = np.array(classes, np.int64).reshape(-1, 2).T
        return detections

    def _add_class(self, name: str, kind: str) -> tuple[int, int]:
        self._classes[name, kind] = (len(self._classes), _CATEGORY_NUMBERS.get(category_of(kind), OTHER))
        return self._classes[name, kind]

    def _reported_rows(self) -> np.ndarray:
        """The tracks that were just seen and are sure enough. Those that are new among them get their ids."""
        tracks = self._tracks
        is_sure = _probabilities(tracks["log_odds"]) >= self.settings.min_confidence
        rows = np.flatnonzero((tracks["streak"] > 0) & is_sure)
        new = rows[tracks["id"][rows] < 0]
        tracks["id"][new] = np.arange(self._next_id, self._next_id + len(new))
        self._next_id += len(new)
        return rows

    def _report(self) -> Boxes:
        tracks = self._tracks[self._reported_rows()]
        names, kinds = np.array(list(self._classes), np.str_).reshape(-1, 2)[tracks["name"]].T
        confidences = _probabilities(tracks["log_odds"])
        return Boxes(tracks["box"].copy(), names, confidences, tracks["id"].copy(), tracks["velocity"].copy(), kinds)


def _probabilities(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


def _check(boxes: Boxes, pose: np.ndarray, previous_s: float, time_s: float) -> None:
    if not previous_s < time_s < math.inf:
        raise InputError(
            f"Times must be finite and rise, but {time_s} follows {previous_s}. Use a Tracker per sequence."
        )
    if pose.shape != (4, 4) or not np.abs(pose).max() < _LARGEST_M:
        raise InputError("A pose must be a finite 4×4 matrix, from the sensor to the world.")
    if len(boxes) and not (np.abs(boxes.values).max() < _LARGEST_M and boxes.values[:, 3:6].min() >= 0):
        raise InputError("Every box must be finite, and no size negative.")
