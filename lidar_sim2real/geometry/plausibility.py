"""The one check that points are a street scene in metres with z up, so that no mistake ends as an empty result."""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.ground_plane import MAX_TILT_DEG, Plane, find_ground_planes

FEWEST_POINTS = 200  # fewer say nothing reliable about units or axes
_SUMMARY_POINTS = 1000  # are enough for a median
_RADIUS_RANGE_M = (0.5, 150.0)  # of the half of the points that is nearest their middle
_COARSEST_STEP_M = 0.1
_NEAR_SHARE = 0.1  # of a sweep lies within `_NEAR_M` of its sensor, at the least
_NEAR_M = 30.0
_SENSOR_HEIGHT_RANGE_M = (-1.0, 25.0)  # a vehicle's own origin may be on the road
_CLEAR_SUPPORT = 0.05
_WALL_ADVANTAGE = 6  # beside a wall, a level sensor may find that much more support for it than for the ground
_MOST_ODD_FRAMES = 5  # before their share is looked at

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class ImplausiblePoints(InputError):
    """Points that were read without fault, but can't be what a detector expects."""


def check_points(points: np.ndarray, sensor_at_origin: bool) -> Plane:
    """The ground of (N, 3) finite points in random order, or `ImplausiblePoints` with the cause."""
    _check_units(points[:_SUMMARY_POINTS])
    ground, steep = find_ground_planes(points)
    if _outweighs(steep, ground, points):
        raise ImplausiblePoints(_wrong_axes(ground if ground.is_steep and ground.support > steep.support else steep))
    if ground.is_steep or not ground.is_open(points):
        raise ImplausiblePoints(
            "There is no ground in these points, and heights are measured from it. "
            f"Give whole sweeps, with their ground, and with z within {MAX_TILT_DEG}° of up."
        )
    if sensor_at_origin:
        _check_origin(points[:_SUMMARY_POINTS], ground)
    return ground


def check_precision(points: np.ndarray) -> None:
    """Refuse (N, 3) map coordinates that have been through float32."""
    step_m = float(np.spacing(np.float32(np.median(np.abs(points[:_SUMMARY_POINTS]).max(axis=1)))))
    if step_m > _COARSEST_STEP_M and (points == points.astype(np.float32)).all():
        raise ImplausiblePoints(
            f"The points are in map coordinates that float32 has rounded to steps of {step_m:g} m. "
            "Export them again as float64, or subtract the site's position first."
        )


def tolerate_odd_frames(results: Iterable[Result | ImplausiblePoints]) -> Iterator[Result | ImplausiblePoints]:
    """Pass on a recording's results and refusals, frame by frame, and raise if half of them are refusals.

    Wrong units or axes spoil every frame, and end the run within a few. A covered sensor spoils only some.
    """
    refusals: list[ImplausiblePoints] = []
    count = 0
    for count, result in enumerate(results, 1):
        if isinstance(result, ImplausiblePoints):
            refusals.append(result)
            if len(refusals) >= max(_MOST_ODD_FRAMES, count / 2):
                raise refusals[0]
        yield result
    if refusals and len(refusals) >= count / 2:
        raise refusals[0]
    for refusal in refusals:
        log.warning("Passed over an odd frame. %s", refusal)


def _check_units(points: np.ndarray) -> None:
    radius = float(np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1)))
    smallest, largest = _RADIUS_RANGE_M
    if radius > largest:
        raise ImplausiblePoints(
            f"Points must be in metres, but half of these lie over {radius:,.0f} from their middle. "
            "Divide centimetres by 100 and millimetres by 1,000, and cut a large map into tiles."
        )
    if radius < smallest:
        raise ImplausiblePoints(
            f"Points must be in metres, but half of these lie within {radius:.2g} of their middle. "
            "They are in another unit, or the sensor was covered."
        )


def _outweighs(steep: Plane, ground: Plane, points: np.ndarray) -> bool:
    """Whether the real ground is a plane that is too far from level."""
    if ground.is_steep:
        return max(ground.support, steep.support) > _CLEAR_SUPPORT
    if steep.support < max(ground.support, 0) + _CLEAR_SUPPORT or not steep.is_open(points):
        return False
    is_underside = steep.normal @ ground.normal < -0.95 and not 1 < ground.offset_m < _SENSOR_HEIGHT_RANGE_M[1]
    advantage = _WALL_ADVANTAGE if ground.is_open(points) else _WALL_ADVANTAGE / 2
    is_flatter = steep.scene_height_m(points) < ground.scene_height_m(points) / 2
    return is_underside or is_flatter or steep.support > advantage * ground.support


def _check_origin(points: np.ndarray, ground: Plane) -> None:
    near_m = float(np.quantile(np.linalg.norm(points, axis=1), _NEAR_SHARE))
    lowest_m, highest_m = _SENSOR_HEIGHT_RANGE_M
    if near_m > _NEAR_M:
        fault = f"nine tenths of the points lie over {near_m:,.0f} m from it"
    elif ground.offset_m > highest_m:
        fault = f"that is {ground.offset_m:,.0f} m above the ground"
    elif ground.offset_m < lowest_m:
        fault = f"that is {-ground.offset_m:,.1f} m under the ground, unless z points down"
    else:
        return
    raise ImplausiblePoints(
        f"The sensor must be at the origin for this model, but {fault}. Give frames in the sensor's own axes or "
        "PCD files with a VIEWPOINT, or use a roadside model such as lumpi."
    )


def _wrong_axes(ground: Plane) -> str:
    if ground.tilt_deg > 180 - MAX_TILT_DEG:
        return "The points are upside down: z points down, and must point up. Turn them half a turn about x."
    axis = int(np.abs(ground.normal[:2]).argmax())
    up = f"{'+' if ground.normal[axis] > 0 else '-'}{'xy'[axis]}"
    return (
        f"In these points z is not up, or there is no ground: the main plane faces {up}, {ground.tilt_deg:.0f}° from z"
        f"{', as ground does in camera axes' if up == '-y' else ''}. z must be within {MAX_TILT_DEG}° of up."
    )
