"""Where each sensor really is and points, told from the cones that its beams leave in a merged cloud."""

import numpy as np
from scipy.optimize import minimize

from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.jit import kernel
from lidar_sim2real.simulation.config import Lidar

FOUND_SCORE = 0.05
HOUSING_M = 0.33
LOWEST_SENSOR_M = 0.3  # from a point on the ground, all the ground is on one cone
_FURTHEST_CORRECTION_M = 1.5  # and from far away, so is everything
SECTORS = 72
RANGE_EDGES_M = np.array([0, 4, 7, 10, 14, 19, 25, 32, 40, 50, 65, 85])
_STEPS = 8192  # of the tables over the sine of the elevation
_ELEVATIONS = np.arcsin((np.arange(_STEPS + 1) + 0.5) / (_STEPS + 1) * 2 - 1)


def pose_of(lidar: Lidar) -> np.ndarray:
    """4×4, from the sensor's axes to the rig's."""
    return make_pose(lidar.position_m, *np.radians(lidar.rotation_deg))


def _beam_density(lidar: Lidar, width_deg: float) -> np.ndarray:
    """Beams per degree of elevation, each blurred to that standard deviation."""
    offsets = np.degrees(_ELEVATIONS[:, None] - lidar.elevations()) / width_deg
    return np.exp(-0.5 * np.minimum(offsets**2, 100)).sum(axis=1) / (width_deg * np.sqrt(2 * np.pi))


def _evidence(lidar: Lidar, width_deg: float) -> np.ndarray:
    """The log odds of each elevation against chance, when half the points come from other sensors."""
    return np.log(0.5 + 0.5 * (_beam_density(lidar, width_deg) + 0.01) / (_beam_density(lidar, 2.0) + 0.01)).astype(
        np.float32
    )


@kernel
def _scores(points: np.ndarray, origin: np.ndarray, ups: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """The mean evidence for each candidate axis of rotation. The yaw makes no difference to a cone."""
    directions = np.empty((len(points), 3), np.float32)
    scores = np.empty(len(ups))
    for row in range(len(points)):
        x, y, z = points[row, 0] - origin[0], points[row, 1] - origin[1], points[row, 2] - origin[2]
        scale = _STEPS / 2 / (np.sqrt(x * x + y * y + z * z) + 1e-3)
        directions[row, 0], directions[row, 1], directions[row, 2] = x * scale, y * scale, z * scale
    for index in range(len(ups)):
        x = ups[index, 0]
        y = ups[index, 1]
        z = ups[index, 2]
        total = 0.0
        for row in range(len(directions)):
            total += evidence[
                np.uint32(directions[row, 0] * x + directions[row, 1] * y + directions[row, 2] * z + (_STEPS + 1) / 2)
            ]
        scores[index] = total / len(directions)
    return scores


def _ups(lidar: Lidar, tilts_deg: np.ndarray) -> np.ndarray:
    """The sensor's z axis for each (pitch, roll)."""
    pitch, roll = np.radians(tilts_deg).T
    unturned = np.stack([np.sin(pitch) * np.cos(roll), -np.sin(roll), np.cos(pitch) * np.cos(roll)], axis=1)
    return (unturned @ make_pose(yaw=np.radians(lidar.rotation_deg[0]))[:3, :3].T).astype(np.float32)


def locate(lidar: Lidar, points: np.ndarray, rng: np.random.Generator) -> tuple[Lidar, float]:
    """The sensor with its tilt and position fitted to (N, 3) points, and the evidence for them.

    Under `FOUND_SCORE`, the sensor isn't there.
    """
    distance_m = np.linalg.norm(points - np.array(lidar.position_m, np.float32), axis=1)
    usable = np.flatnonzero((distance_m > 3) & (distance_m < lidar.max_range_m))
    if len(usable) < 500:
        return lidar, 0.0
    # Nearby points are the likeliest to be its own.
    order = usable[np.argsort(rng.exponential(size=len(usable)) * np.maximum(distance_m[usable], 12) ** 3)]
    near = points[order[:8000]]
    coarse = _evidence(lidar, 0.12)
    fine = _evidence(lidar, 0.07)

    def search(reach_deg: float, step_deg: float, lifts_m: np.ndarray) -> list[np.ndarray]:
        steps = np.arange(-reach_deg, reach_deg + 1e-6, step_deg)
        tilts = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) + lidar.rotation_deg[1:]
        origins = lidar.position_m + lifts_m[:, None] * (0, 0, 1)
        ups = _ups(lidar, tilts)
        few = near[:: len(near) // 1500 + 1].copy()
        scores = np.array([_scores(few, origin, ups, coarse) for origin in origins])
        return [np.append(origins[row], tilts[scores[row].argmax()]) for row in np.argsort(-scores.max(axis=1))[:3]]

    def loss(guess: np.ndarray, evidence: np.ndarray) -> float:
        return -_scores(near, guess[:3], _ups(lidar, guess[None, 3:]), evidence)[0]

    def refine(guess: np.ndarray) -> np.ndarray:
        for evidence, size in ((coarse, 1.0), (fine, 0.3)):
            simplex = guess + np.vstack([np.zeros(5), np.diag([0.15, 0.15, 0.04, 0.2, 0.2]) * size])
            options = {"initial_simplex": simplex, "xatol": 2e-3, "fatol": 1e-4}
            guess = minimize(loss, guess, (evidence,), "Nelder-Mead", options=options).x
        return guess

    starts = search(4.5, 0.15, np.arange(-0.3, 0.31, 0.05)) + search(30, 0.25, np.zeros(1))
    best = min(map(refine, starts), key=lambda guess: loss(guess, fine))
    score = -loss(best, fine)
    x, y, z, pitch, roll = best.round(3).tolist()
    is_on_the_ground = z < np.quantile(near[:, 2], 0.1) + LOWEST_SENSOR_M
    if is_on_the_ground or np.linalg.norm(best[:3] - lidar.position_m) > _FURTHEST_CORRECTION_M:
        return lidar, 0.0
    if score < FOUND_SCORE:
        return lidar, score
    lidar = lidar.replace(position_m=(x, y, z), rotation_deg=(lidar.rotation_deg[0], pitch, roll))
    return _with_measured_beams(lidar, points[order[:40_000]]), score


def _with_measured_beams(lidar: Lidar, points: np.ndarray) -> Lidar:
    """Move each beam onto the peak beside it, if there is a clear one: no unit quite matches its data sheet."""
    local = transform_points(points, np.linalg.inv(pose_of(lidar)))
    seen = np.sort(np.degrees(np.arctan2(local[:, 2], np.hypot(local[:, 0], local[:, 1]))))
    beams = np.degrees(lidar.elevations())
    gaps = -np.diff(beams, prepend=np.inf, append=-np.inf)
    for index, reach in enumerate(np.minimum(np.minimum(gaps[:-1], gaps[1:]) * 0.4, 0.3)):
        first, last = np.searchsorted(seen, (beams[index] - reach, beams[index] + reach))
        low, middle, high = np.quantile(seen[first:last], (0.25, 0.5, 0.75)) if last - first > 60 else (0, 0, np.inf)
        if high - low < 0.6 * reach:
            beams[index] = middle
    return lidar.replace(elevations_deg=tuple(beams.round(3).tolist()))


def on_housings(lidars: tuple[Lidar, ...], points: np.ndarray) -> np.ndarray:
    """(N,) which points are on a sensor's own housing and mount, which the others see and it doesn't."""
    close = np.zeros(len(points), bool)
    for lidar in lidars:
        x, y, z = transform_points(points, np.linalg.inv(pose_of(lidar))).T
        radius_m = np.hypot(x, y)
        close |= (radius_m < HOUSING_M) & (z > radius_m * np.tan(lidar.elevations()[-1]) - 0.3) & (z < 0.4)
    return close


class ReturnCounter:
    """Counts points by sensor, beam and sector, and by sensor and range.

    A merged cloud doesn't say which sensor saw a point, so each is shared among those with a beam that could have.
    Real and simulated frames are counted alike, so that mistakes in this cancel.
    """

    def __init__(self, lidars: tuple[Lidar, ...]) -> None:
        self._to_local = np.array([np.linalg.inv(pose_of(lidar))[:3] for lidar in lidars])
        self._density = np.array(
            [(_beam_density(s, 0.12) + 0.05 * _beam_density(s, 1.0)) * s.steps_per_turn for s in lidars]
        )
        self._beams = np.array([np.abs(_ELEVATIONS[:, None] - lidar.elevations()).argmin(axis=1) for lidar in lidars])
        self._reach_m = np.array([lidar.max_range_m for lidar in lidars], float)
        self._most_beams = max(len(lidar.elevations()) for lidar in lidars)

    def __call__(self, frames: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Points per frame: (sensors, beams, sectors) and (sensors, ranges)."""
        by_ray = np.zeros((len(self._beams), self._most_beams, SECTORS))
        by_range = np.zeros((len(self._beams), len(RANGE_EDGES_M)))
        for points in frames:
            _count_returns(points, self._to_local, self._density, self._beams, self._reach_m, by_ray, by_range)
        return by_ray / len(frames), by_range / len(frames)


@kernel
def _count_returns(
    points: np.ndarray,
    to_local: np.ndarray,
    density: np.ndarray,
    beams: np.ndarray,
    reach_m: np.ndarray,
    by_ray: np.ndarray,
    by_range: np.ndarray,
) -> None:
    local = np.empty((len(beams), 3))
    ranges = np.empty(len(beams))
    odds = np.empty(len(beams))
    steps = np.empty(len(beams), np.int64)
    for row in range(len(points)):
        x = points[row, 0]
        y = points[row, 1]
        z = points[row, 2]
        total = 1e-12
        for sensor in range(len(beams)):
            for axis in range(3):
                line = to_local[sensor, axis]
                local[sensor, axis] = line[0] * x + line[1] * y + line[2] * z + line[3]
            range_m = np.sqrt(local[sensor, 0] ** 2 + local[sensor, 1] ** 2 + local[sensor, 2] ** 2) + 1e-6
            ranges[sensor] = range_m
            steps[sensor] = int((local[sensor, 2] / range_m + 1) / 2 * (_STEPS + 1))
            # Rays thin out with the square of the range, and on the ground with its cube.
            odds[sensor] = density[sensor, steps[sensor]] / range_m**3 * (range_m < reach_m[sensor])
            total += odds[sensor]
        for sensor in range(len(beams)):
            if odds[sensor] > 0.02 * total:
                turn = np.arctan2(local[sensor, 1], local[sensor, 0]) / (2 * np.pi) + 0.5
                by_ray[sensor, beams[sensor, steps[sensor]], int(turn * SECTORS) % SECTORS] += odds[sensor] / total
                by_range[sensor, np.searchsorted(RANGE_EDGES_M, ranges[sensor]) - 1] += odds[sensor] / total
