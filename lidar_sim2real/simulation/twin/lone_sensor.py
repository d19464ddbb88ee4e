"""The data sheet of a single sensor, read off its frames: pose, beams, resolution, field and reach."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.signal import find_peaks

from lidar_sim2real.geometry.poses import heading_of, make_pose, transform_points, yaw_pitch_roll_of
from lidar_sim2real.simulation.config import MOST_BEAMS, Lidar
from lidar_sim2real.simulation.twin.cones import (
    BIN_DEG,
    NEAREST_M,
    axis_of,
    elevations_deg,
    histogram,
    likely_cones,
    polished,
    sharpened,
)

_POINTS_TO_SHARPEN = 10_000
_POLISHES = 2  # the first may still have some points on the wrong beam
_BEAM_WIDTH_DEG = 0.015
_WIDEST_BEAM_DEG = 0.5
_MOST_STRAY_SHARE = 0.03  # of the points, between the beams. Real sensors have under 0.01, and a second one adds more
_MOST_ON_ONE_BEAM = 0.35  # of the points: a plane through the apex is a cone too
_FEWEST_BEAMS = 4
_FEWEST_BEAM_POINTS = 20
_LEAST_PROMINENCE = 0.4  # of a peak's height
_LEAST_HEIGHT_BESIDE = 0.3
_NARROWEST_FAN_DEG = 2.0
_LEAST_BLIND_DEG = 30.0
_FINEST_STEP_DEG = 0.02  # the echoes of one pulse differ by less
_REACH_MARGIN = 1.05
_SHORTEST_REACH_M = 20.0


def find_lidar(
    frames: Sequence[np.ndarray], pooled: np.ndarray, frame_pose: np.ndarray, rng: np.random.Generator
) -> Lidar | None:
    """The sensor that saw these level (N, 3) frames, or None unless one set of beams explains nearly all points.

    `pooled` is a sample of all the frames. `frame_pose` is the (4, 4) pose of their own axes, often the sensor's.
    """
    pooled = rng.permutation(pooled).astype(np.float64)
    fullest = max(frames, key=len)
    for guess in likely_cones(fullest, frame_pose, rng):
        cones = sharpened(guess, pooled[:_POINTS_TO_SHARPEN])
        points = pooled[np.linalg.norm(pooled - cones[:3], axis=1) > NEAREST_M]
        few = points[:_POINTS_TO_SHARPEN]
        beams_deg = _beams_deg(elevations_deg(cones, points))
        for _ in range(_POLISHES):
            if beams_deg is not None:
                cones = polished(cones, few, _nearest(beams_deg, elevations_deg(cones, few)))
                beams_deg = _beams_deg(elevations_deg(cones, points))
        if beams_deg is not None:
            return _lidar(cones, beams_deg, heading_of(frame_pose), points, fullest)
    return None


def _lidar(cones: np.ndarray, beams_deg: np.ndarray, yaw: float, pooled: np.ndarray, frame: np.ndarray) -> Lidar:
    """Cones have no yaw. It is `yaw` if the sensor sees all round, and otherwise the middle of its field."""
    field_deg, middle_deg = _field(_azimuths_deg(cones, yaw, pooled))
    furthest_m = np.linalg.norm(pooled - cones[:3], axis=1).max()
    return Lidar(
        elevations_deg=tuple(beams_deg.round(3).tolist()),
        steps_per_turn=_steps_per_turn(cones, beams_deg, frame),
        field_deg=field_deg,
        position_m=tuple(cones[:3].round(3).tolist()),
        rotation_deg=_rotation_deg(cones, yaw, middle_deg),
        max_range_m=max(float(np.ceil(_REACH_MARGIN * furthest_m)), _SHORTEST_REACH_M),
    )


def _beams_deg(elevations: np.ndarray) -> np.ndarray | None:
    """The rising elevations at which the points gather, or None if they don't."""
    counts = histogram(elevations, _BEAM_WIDTH_DEG)
    floor = ndimage.grey_opening(counts, round(_WIDEST_BEAM_DEG / BIN_DEG))
    if floor.sum() > _MOST_STRAY_SHARE * counts.sum():
        return None
    least_height = _FEWEST_BEAM_POINTS * BIN_DEG / (_BEAM_WIDTH_DEG * np.sqrt(2 * np.pi))
    peaks, shapes = find_peaks(counts, height=least_height, prominence=0)
    peaks = peaks[shapes["prominences"] > _LEAST_PROMINENCE * shapes["peak_heights"]]
    # A laser that sits off the common apex leaves small side peaks.
    highest_beside = ndimage.maximum_filter1d(counts, round(_WIDEST_BEAM_DEG / BIN_DEG))
    rough_deg = peaks[counts[peaks] > _LEAST_HEIGHT_BESIDE * highest_beside[peaks]] * BIN_DEG - 90
    if not _FEWEST_BEAMS <= len(rough_deg) <= MOST_BEAMS or np.ptp(rough_deg) < _NARROWEST_FAN_DEG:
        return None
    beams = _nearest(rough_deg, elevations)
    if np.bincount(beams).max() > _MOST_ON_ONE_BEAM * len(beams):
        return None
    return np.array([np.median(elevations[beams == beam]) for beam in np.unique(beams)])


def _nearest(beams_deg: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    return np.searchsorted((beams_deg[1:] + beams_deg[:-1]) / 2, elevations)


def _pose(cones: np.ndarray, yaw: float) -> np.ndarray:
    x, y, z = axis_of(cones) @ make_pose(yaw=yaw)[:3, :3]
    return make_pose(cones[:3], yaw, pitch=np.arctan2(x, z), roll=-np.arcsin(y))


def _azimuths_deg(cones: np.ndarray, yaw: float, points: np.ndarray) -> np.ndarray:
    x, y, _ = transform_points(points, np.linalg.inv(_pose(cones, yaw))).T
    return np.degrees(np.arctan2(y, x))


def _rotation_deg(cones: np.ndarray, yaw: float, turn_deg: float) -> tuple[float, float, float]:
    """Yaw, pitch and roll, after a further turn about the sensor's own axis."""
    turned = _pose(cones, yaw) @ make_pose(yaw=np.radians(turn_deg))
    yaw, pitch, roll = np.degrees(yaw_pitch_roll_of(turned)).round(3).tolist()
    return yaw, pitch, roll


def _field(azimuths_deg: np.ndarray) -> tuple[float, float]:
    """How wide the field is, and the azimuth of its middle. The twin's drop rates see to small blind sectors."""
    ordered = np.sort(azimuths_deg)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if gaps.max() < _LEAST_BLIND_DEG:
        return 360.0, 0.0
    return max(round(360 - float(gaps.max()), 1), 1.0), float(ordered[gaps.argmax()] + gaps.max() / 2 + 180)


def _steps_per_turn(cones: np.ndarray, beams_deg: np.ndarray, frame: np.ndarray) -> int:
    """From the usual step between the points of a beam. Lost returns leave multiples of it."""
    ranges_m = np.linalg.norm(frame - cones[:3], axis=1)
    far = frame[ranges_m >= np.median(ranges_m)]  # where rounded coordinates matter least
    places_deg = np.sort(720 * _nearest(beams_deg, elevations_deg(cones, far)) + _azimuths_deg(cones, 0, far))
    steps_deg = np.diff(places_deg)
    steps_deg = steps_deg[steps_deg > _FINEST_STEP_DEG]
    step_deg = np.quantile(steps_deg, 0.2, method="lower")
    for _ in range(3):
        step_deg = steps_deg[np.abs(steps_deg / step_deg - 1) < 0.5].mean()
    return max(round(360 / float(step_deg)), 1)
