"""One track's motion: it either stands still or moves at a steady velocity, and both are weighed by their evidence.

The moving model is two Kalman filters, along and across the heading, since road users go where they point. A track
holds its state as of its last detection, so a gap of any length is one exact prediction.
"""

import math
from typing import Any

import numpy as np

from lidar_sim2real.jit import kernel

VEHICLE, PEDESTRIAN, CYCLIST, OTHER = range(4)

# Standard deviations. Rows are the categories above; pairs are along and across the heading.
_NEW_SPEED_MPS = np.array([[12.0, 1.0], [1.3, 0.9], [4.5, 1.0], [4.0, 4.0]])
_SPEED_CHANGE_IN_1_S_MPS = np.array([[2.0, 1.2], [0.6, 0.6], [1.2, 1.0], [2.0, 2.0]])
_POSITION_NOISE_M = np.array([[0.25, 0.15], [0.12, 0.12], [0.18, 0.12], [0.2, 0.2]])
_HEADING_NOISE_RAD = np.array([0.2, 1.0, 0.4, 2.0])
_POSE_DRIFT_IN_1_S_M = 0.2
_HEIGHT_NOISE_M = 0.3
_SIZE_NOISE = 0.2  # as a share of the size
_STARTS_AND_STOPS_PER_S = 0.1
MEMORY_S = 1.5  # how fast old detections stop counting
_TAIL = 5.0  # degrees of freedom of Student's t: real errors are not Gaussian
_GATE_SIGMAS = 4.0
_LONGEST_REACH_M = 100.0

TRACK = np.dtype(
    [
        ("id", "i8"),  # -1 until it is first reported
        ("name", "i8"),
        ("category", "i8"),
        ("seen_s", "f8"),
        ("detection", "i8"),  # which of that frame's boxes it took
        ("box", "f8", 7),  # the best estimate, in world coordinates
        ("velocity", "f8", 3),
        ("still", "f8"),  # the probability that it stands
        ("anchor", "f8", 2),  # where, if so
        ("anchor_variance", "f8"),
        ("position", "f8", 2),  # the moving model
        ("moving_velocity", "f8", 2),
        ("covariance", "f8", (2, 3)),  # along, across: of position, between position and speed, of speed
        ("weight", "f8"),  # of the detections that its size rests on
        ("name_lead", "f8"),  # of its class in the vote
        ("forward_lead", "f8"),  # of its heading over the opposite one
        ("streak", "i8"),  # frames in a row with a detection
        ("hits", "f8"),  # its detections, the older ones counting less
        ("mean_log_odds", "f8"),  # of those
        ("log_odds", "f8"),  # that its latest box is right
    ]
)
Track = Any  # one record of TRACK


@kernel
def start(track: Track, box: np.ndarray, weight: float, sensor_velocity: np.ndarray) -> None:
    """A vehicle that points the way the sensor is going is expected to keep pace with it, if it moves at all."""
    if track["category"] == VEHICLE:
        cos, sin = math.cos(box[6]), math.sin(box[6])
        pace_mps = max(sensor_velocity[0] * cos + sensor_velocity[1] * sin, 0.0)
        track["moving_velocity"][0] = pace_mps * cos
        track["moving_velocity"][1] = pace_mps * sin
    for column in range(7):
        track["box"][column] = box[column]
    for axis in range(2):
        track["position"][axis] = track["anchor"][axis] = box[axis]
        track["covariance"][axis, 0] = _POSITION_NOISE_M[track["category"], axis] ** 2
        track["covariance"][axis, 2] = _NEW_SPEED_MPS[track["category"], axis] ** 2
    track["anchor_variance"] = _POSITION_NOISE_M[track["category"], 0] ** 2
    track["still"] = 0.5
    track["weight"] = weight**2
    track["forward_lead"] = weight


@kernel
def reach(track: Track, gap_s: float) -> tuple[float, float, float]:
    """A circle (x, y, radius) that holds everywhere it can be by now."""
    variance = (
        max(_spread(track, 0, gap_s)[0], _spread(track, 1, gap_s)[0]) + _POSITION_NOISE_M[track["category"], 0] ** 2
    )
    dx, dy = track["moving_velocity"][0] * gap_s, track["moving_velocity"][1] * gap_s
    radius = _GATE_SIGMAS * math.sqrt(variance) + math.hypot(dx, dy) / 2 + 0.5
    return track["position"][0] + dx / 2, track["position"][1] + dy / 2, min(radius, _LONGEST_REACH_M)


@kernel
def log_likelihood(track: Track, box: np.ndarray, gap_s: float) -> float:
    """Of the box's place, per square metre, less what its heading, height and size speak against it."""
    standing, moving = _densities(track, box, gap_s)
    known = track["box"]
    travel_m = math.hypot(box[0] - known[0], box[1] - known[1])
    misfit = _misfit((_turn(known[6], box[6]) / _HEADING_NOISE_RAD[track["category"]]) ** 2, 1)
    misfit += _misfit(((box[2] - known[2]) / (_HEIGHT_NOISE_M + 0.03 * travel_m)) ** 2, 1)
    for column in range(3, 6):
        misfit += _misfit((math.log((box[column] + 0.1) / (known[column] + 0.1)) / _SIZE_NOISE) ** 2, 1)
    return math.log(standing + moving) - misfit


@kernel
def correct(track: Track, box: np.ndarray, gap_s: float, weight: float) -> None:
    """Take in a detection. `weight` is the probability that it is right."""
    standing, moving = _densities(track, box, gap_s)
    _, anchor_x, anchor_y, variance = _if_standing(track, gap_s)
    noise = _POSITION_NOISE_M[track["category"]]
    gain = variance / (variance + noise[0] * noise[1] / weight)
    track["anchor"][0] = anchor_x + gain * (box[0] - anchor_x)
    track["anchor"][1] = anchor_y + gain * (box[1] - anchor_y)
    track["anchor_variance"] = variance * (1 - gain)

    cos, sin, along, across = _if_moving(track, box, gap_s)
    position = track["position"]
    velocity = track["moving_velocity"]
    covariance = track["covariance"]
    position[0] += velocity[0] * gap_s
    position[1] += velocity[1] * gap_s
    for axis, error, x, y in ((0, along, cos, sin), (1, across, -sin, cos)):
        of_position, between, of_speed = _spread(track, axis, gap_s)
        total = of_position + noise[axis] ** 2
        position[0] += of_position / total * error * x
        position[1] += of_position / total * error * y
        velocity[0] += between / total * error * x
        velocity[1] += between / total * error * y
        covariance[axis, 0] = of_position - of_position**2 / total
        covariance[axis, 1] = between - of_position * between / total
        covariance[axis, 2] = of_speed - between**2 / total

    still = track["still"] = standing / (standing + moving)
    for axis in range(2):
        track["box"][axis] = still * track["anchor"][axis] + (1 - still) * position[axis]
        track["velocity"][axis] = (1 - still) * velocity[axis]
    _correct_shape(track, box, gap_s, weight)


@kernel
def _correct_shape(track: Track, box: np.ndarray, gap_s: float, weight: float) -> None:
    known = track["box"]
    track["weight"] = track["weight"] * math.exp(-gap_s / MEMORY_S) + weight**2
    share = weight**2 / track["weight"]
    for column in range(3, 6):
        known[column] += share * (box[column] - known[column])
    known[2] = box[2]  # a pose's pitch errs by more than a detection's height
    known[6] += (1 - track["still"] * (1 - share)) * _turn(known[6], box[6])
    # Detectors often confuse front and back, so the detections and the direction of travel vote.
    forward_mps = track["velocity"][0] * math.cos(known[6]) + track["velocity"][1] * math.sin(known[6])
    lead = track["forward_lead"] + weight * math.cos(box[6] - known[6]) + forward_mps * gap_s / 2
    track["forward_lead"] = min(abs(lead), 5.0)
    if lead < 0:
        known[6] += math.pi


@kernel
def _densities(track: Track, box: np.ndarray, gap_s: float) -> tuple[float, float]:
    """The probability density of the box's place jointly with standing, and jointly with moving."""
    noise = _POSITION_NOISE_M[track["category"]]
    still, x, y, variance = _if_standing(track, gap_s)
    cos, sin, along, across = _if_moving(track, box, gap_s)
    dx, dy = box[0] - x, box[1] - y
    standing = _density(dx * cos + dy * sin, dy * cos - dx * sin, variance + noise[0] ** 2, variance + noise[1] ** 2)
    moving = _density(
        along, across, _spread(track, 0, gap_s)[0] + noise[0] ** 2, _spread(track, 1, gap_s)[0] + noise[1] ** 2
    )
    return still * standing, (1 - still) * moving


@kernel
def _if_standing(track: Track, gap_s: float) -> tuple[float, float, float, float]:
    """The probability that it stands now, and then its x, y and their variance. Only a slow object can stop."""
    switch = min(_STARTS_AND_STOPS_PER_S * gap_s, 0.5)
    speed_squared = track["moving_velocity"][0] ** 2 + track["moving_velocity"][1] ** 2
    stayed = track["still"] * (1 - switch)
    stopped = (1 - track["still"]) * switch / (1 + speed_squared)
    share = stopped / (stayed + stopped)
    return (
        stayed + stopped,
        track["anchor"][0] + share * (track["position"][0] - track["anchor"][0]),
        track["anchor"][1] + share * (track["position"][1] - track["anchor"][1]),
        (1 - share) * track["anchor_variance"] + share * track["covariance"][0, 0] + _POSE_DRIFT_IN_1_S_M**2 * gap_s,
    )


@kernel
def _if_moving(track: Track, box: np.ndarray, gap_s: float) -> tuple[float, float, float, float]:
    """The cosine and sine of the way to the box, and the box's offset from the prediction along and across it."""
    heading = track["box"][6] + _turn(track["box"][6], box[6]) / 2  # an arc's chord halves its turn
    cos, sin = math.cos(heading), math.sin(heading)
    dx = box[0] - track["position"][0] - track["moving_velocity"][0] * gap_s
    dy = box[1] - track["position"][1] - track["moving_velocity"][1] * gap_s
    return cos, sin, dx * cos + dy * sin, dy * cos - dx * sin


@kernel
def _spread(track: Track, axis: int, gap_s: float) -> tuple[float, float, float]:
    """The moving model's covariance on one axis after `gap_s` of random acceleration."""
    covariance = track["covariance"]
    noise = _SPEED_CHANGE_IN_1_S_MPS[track["category"], axis] ** 2
    of_position, between, of_speed = covariance[axis, 0], covariance[axis, 1], covariance[axis, 2]
    return (
        of_position + 2 * between * gap_s + of_speed * gap_s**2 + noise * gap_s**3 / 3,
        between + of_speed * gap_s + noise * gap_s**2 / 2,
        of_speed + noise * gap_s,
    )


@kernel
def _density(along: float, across: float, along_variance: float, across_variance: float) -> float:
    misfit = _misfit(along**2 / along_variance + across**2 / across_variance, 2)
    return math.exp(-misfit) / (2 * math.pi * math.sqrt(along_variance * across_variance))


@kernel
def _misfit(sigmas_squared: float, dimensions: int) -> float:
    return (_TAIL + dimensions) / 2 * math.log1p(sigmas_squared / _TAIL)


@kernel
def _turn(before: float, after: float) -> float:
    """The least turn between two boxes' length axes, whichever way they point."""
    return (after - before + math.pi / 2) % math.pi - math.pi / 2
