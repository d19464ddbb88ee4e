"""An object's path with hindsight: weighted least squares over all its frames at once, with its stops held still."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from lidar_sim2real.geometry.boxes import wrap_angle

# Standard deviations.
_SURE_PLACE_M = 0.07  # of a detection that scores 1
_FAINT_PLACE_M = 0.5  # more for one that scores 0
_SURE_HEADING_RAD = 0.03
_FAINT_HEADING_RAD = 0.4
_HEIGHT_SHARE = 0.5  # a box's height above the ground errs less than its place
_SPEED_CHANGE_IN_1_S_MPS = {"vehicle": 1.5, "pedestrian": 0.8, "cyclist": 1.2}
_TURN_IN_1_M_RAD = {"vehicle": 0.08, "pedestrian": 0.6, "cyclist": 0.2}
_TURN_ON_THE_SPOT_IN_1_S_RAD = {"vehicle": 0.0, "pedestrian": 0.4, "cyclist": 0.05}
_SIDESLIP_RAD = 0.06  # between where a vehicle points and where its centre goes
_SPEED_NOISE_MPS = 0.3
_SLOPE = 0.05
_POSE_TURN_IN_1_M_RAD = 0.002  # how a pose errs, for each metre that the sensor travels

_TAIL = 4.0  # degrees of freedom of Student's t: a few detections are far off
_ROUNDS = 3
_STOP_ROUNDS = 8
_STOP_COST_S = 0.2  # of any movement, which is what makes a stop exactly still
_STANDING_MPS = 0.12
_PARKED_WITHIN_M = 0.25  # a box wanders this far as the view of its object changes
_PARKED_WITHIN_SCATTERS = 2.0  # and further for a vehicle whose ends are hidden, as its detections slide about
_SHORTEST_STOP_S = 0.8
_RIGID = 1e9


@dataclass(frozen=True, eq=False)
class Path:
    """For each of T frames in a row."""

    places: np.ndarray  # (T, 3) the centre, in the world
    headings: np.ndarray  # (T,)
    velocities: np.ndarray  # (T, 3)
    standing: np.ndarray  # (T,) whether it is held still


def smooth_path(
    values: np.ndarray, scores: np.ndarray, category: str, times_s: np.ndarray, sensor_places: np.ndarray
) -> Path:
    """From (T, 7) boxes in the world with their (T,) scores. A frame without a detection has any box, and scores 0."""
    if len(times_s) == 1:
        return Path(values[:, :3], values[:, 6], np.zeros((1, 3)), np.zeros(1, bool))
    category = category or "pedestrian"  # the least constrained
    steps_s = np.diff(times_s)
    weights = place_weights(scores)
    origin = values[scores.argmax(), :3]  # map coordinates would lose their precision
    measured = values[:, :3] - origin

    inertia = _acceleration_penalty(steps_s, _SPEED_CHANGE_IN_1_S_MPS[category])
    held = _stops(measured[:, :2], weights, inertia, steps_s, _PARKED_WITHIN_SCATTERS * (category == "vehicle"))
    xy = _robust_fit(measured[:, :2], weights, inertia + _step_penalty(_RIGID * held + _any_speed(steps_s)))
    velocities = np.gradient(xy, times_s, axis=0)
    standing = np.append(held, held[-1]) & np.append(held[0], held)
    velocities[standing] = 0

    travel_m = np.hypot(*np.diff(xy, axis=0).T)
    pose_turn = _POSE_TURN_IN_1_M_RAD * np.linalg.norm(np.diff(sensor_places, axis=0), axis=1)
    range_m = np.hypot(*(xy + origin[:2] - sensor_places[:, :2]).T)[1:]
    rise_variance = (_SLOPE * travel_m) ** 2 + (pose_turn * range_m) ** 2
    z = _robust_fit(measured[:, 2:], weights / _HEIGHT_SHARE**2, _step_penalty(1 / (rise_variance + 1 / _RIGID)))
    if held.all() and np.ptp(z) < _HEIGHT_SHARE * _PARKED_WITHIN_M:  # more is the poses' error, which boxes must follow
        z[:] = np.average(z[:, 0], weights=weights)

    turn_variance = _TURN_IN_1_M_RAD[category] ** 2 * travel_m + _TURN_ON_THE_SPOT_IN_1_S_RAD[category] ** 2 * steps_s
    headings = _headings(values[:, 6], scores, velocities, 1 / (turn_variance + 1 / _RIGID))
    return Path(np.hstack([xy, z]) + origin, headings, np.column_stack([velocities, np.zeros(len(xy))]), standing)


def place_weights(scores: np.ndarray) -> np.ndarray:
    """One over the variance of each detection's place, and 0 where there was none."""
    return (scores > 0) / (_SURE_PLACE_M + _FAINT_PLACE_M * (1 - scores)) ** 2


def _any_speed(steps_s: np.ndarray) -> np.ndarray:
    """A stiffness so slight that it only settles what nothing else does, as for an object that was seen once."""
    return 1e-5 / steps_s**2


def _stops(
    xy: np.ndarray, weights: np.ndarray, inertia: np.ndarray, steps_s: np.ndarray, scatters: float
) -> np.ndarray:
    """(T - 1,) the steps in which the object stands: where its path stays put once every metre has a cost.

    It stands throughout if that path wanders little further than so many `scatters` of the detections about it.
    """
    stiffness = _any_speed(steps_s)
    cost_of_1_m = _STOP_COST_S * np.sqrt(weights).sum() / steps_s.sum()
    robust = weights
    for _ in range(_STOP_ROUNDS):
        fitted = _fit(xy, robust, inertia + _step_penalty(stiffness))
        robust = _without_outliers(weights, xy - fitted)
        travel_m = np.hypot(*np.diff(fitted, axis=0).T)
        stiffness = cost_of_1_m / (travel_m + 0.1 * _STANDING_MPS * steps_s)
    scatter_m = np.sqrt(np.average(((xy - fitted) ** 2).sum(axis=1), weights=weights))
    if np.ptp(fitted, axis=0).max() < _PARKED_WITHIN_M + scatters * scatter_m:
        return np.ones(len(steps_s), bool)
    is_slow = travel_m < _STANDING_MPS * steps_s
    runs = np.cumsum(np.diff(is_slow, prepend=is_slow[0]))
    return is_slow & (np.bincount(runs, steps_s)[runs] >= min(_SHORTEST_STOP_S, 0.99 * steps_s.sum()))


def _headings(measured: np.ndarray, scores: np.ndarray, velocities: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
    """Detectors confuse front and back, so the length axis is smoothed, as a vector at twice its angle."""
    noise_rad = _SURE_HEADING_RAD + _FAINT_HEADING_RAD * (1 - scores)
    weights = (scores > 0) / noise_rad**2
    speeds = np.hypot(*velocities.T)
    course = np.arctan2(velocities[:, 1], velocities[:, 0])
    course_weights = speeds**2 / ((_SIDESLIP_RAD * speeds) ** 2 + _SPEED_NOISE_MPS**2) * (speeds > 2 * _SPEED_NOISE_MPS)
    axes = _doubled(measured)
    robust = weights
    for _ in range(_ROUNDS):
        total = robust + course_weights
        mean = (robust[:, None] * axes + course_weights[:, None] * _doubled(course)) / (total[:, None] + 1e-12)
        fitted = _fit(mean, total, _step_penalty(stiffness))
        robust = _without_outliers(weights, (axes - fitted) / 2)
    headings = np.unwrap(np.arctan2(fitted[:, 1], fitted[:, 0])) / 2
    forward_votes = scores @ np.cos(measured - headings) + speeds @ np.cos(course - headings)
    return wrap_angle(headings + np.pi * (forward_votes < 0))


def _doubled(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(2 * angles), np.sin(2 * angles)])


def _robust_fit(measured: np.ndarray, weights: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    robust = weights
    for _ in range(_ROUNDS):
        fitted = _fit(measured, robust, penalty)
        robust = _without_outliers(weights, measured - fitted)
    return fitted


def _without_outliers(weights: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return weights * (_TAIL + 1) / (_TAIL + weights * (errors**2).sum(axis=1))


def _fit(measured: np.ndarray, weights: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """The (T, C) series with the least sum of its weighted squared errors and a penalty."""
    bands = penalty.copy()
    bands[0] += weights
    return solveh_banded(bands, weights[:, None] * measured, lower=True, check_finite=False)


def _step_penalty(weights: np.ndarray) -> np.ndarray:
    """Of the squares of the T - 1 steps."""
    return _penalty([-np.ones(len(weights)), np.ones(len(weights))], weights)


def _acceleration_penalty(steps_s: np.ndarray, change_in_1_s_mps: float) -> np.ndarray:
    """Of the squares of the T - 2 changes of velocity."""
    before, after = 1 / steps_s[:-1], 1 / steps_s[1:]
    variances = change_in_1_s_mps**2 * (steps_s[:-1] + steps_s[1:]) / 2
    return _penalty([before, -before - after, after], 1 / variances)


def _penalty(factors: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """(3, T) the diagonal and the two bands below it, of the normal equations of terms that combine values in a row."""
    bands = np.zeros((3, len(weights) + len(factors) - 1))
    for first, factor in enumerate(factors):
        for second in range(first, len(factors)):
            bands[second - first, first : first + len(weights)] += weights * factor * factors[second]
    return bands
