"""Sensors as bundles of rays."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.simulation.config import RANDOM_STEPS_PER_TURN, Lidar, RandomLidars, Rig
from lidar_sim2real.simulation.sampling import pick

RANDOM_FIELDS_OF_VIEW_DEG = ((2, -25), (3, -24), (10, -30), (15, -25), (16.6, -16.6), (22, -22), (7, -16))
# Standard deviations of what differs from one scene to the next, at a `variation` of 1.
LOG_FACTOR_SPREADS = (0.25, 0.3, 0.7)  # of the factors on dark range, noise and drop rate
ELEVATION_ERROR_RAD = 0.0005
AZIMUTH_ERROR_RAD = 0.0012
POSE_ERROR = (0.025, 0.025, 0.015, 0.002, 0.001, 0.001)  # between a rig's sensors: x, y, z, yaw, pitch and roll


@dataclass(frozen=True, eq=False)
class Rays:
    """Rays from one origin, in its own axes, in rising order of azimuth from -π."""

    directions: np.ndarray  # (N, 3) float32 unit vectors
    azimuths: np.ndarray  # (N,) float32
    times_s: np.ndarray  # (N,) float32, from the frame's own time

    @staticmethod
    def towards(directions: np.ndarray) -> tuple["Rays", np.ndarray]:
        """Rays of one instant, such as a camera's, and the index of each among the (N, 3) directions."""
        units = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype(np.float32)
        azimuths = np.arctan2(units[:, 1], units[:, 0])
        order = np.argsort(azimuths)
        return Rays(units[order], azimuths[order], np.zeros(len(order), np.float32)), order

    def __getitem__(self, rows: slice | np.ndarray) -> "Rays":
        return Rays(self.directions[rows], self.azimuths[rows], self.times_s[rows])


@dataclass(frozen=True, eq=False)
class Scanner:
    """One sensor as it is in one scene, with its own small flaws."""

    lidar: Lidar
    pose: np.ndarray  # (4, 4) sensor to rig
    reported_pose: np.ndarray  # the same, as far as the rig's calibration knows
    rays: Rays  # where the pulses go
    reported: np.ndarray  # (N, 3) where the sensor believes they go: thin things look as wide as the beam
    rings: np.ndarray  # (N,) the beam of each ray, from the top
    ring_bias_m: np.ndarray  # (beams,) each beam's error in range


def draw_rig(rng: Generator, rig: Rig) -> Rig:
    """The rig with its random sensors, if it has any, drawn."""
    return _with_random_lidars(rng, rig.random, rig) if rig.random else rig


def _with_random_lidars(rng: Generator, spec: RandomLidars, rig: Rig) -> Rig:
    count = int(rng.integers(spec.count[0], spec.count[1] + 1))
    heights = rng.uniform(*spec.height_m, count)
    # On a vehicle, frames are given from the first sensor.
    ground_z_m = -heights[0] if rig.mount == "vehicle" and not rig.lidars else rig.ground_z_m
    bearings = rng.uniform(0, 2 * np.pi) + np.arange(count) * 2 * np.pi / count + rng.normal(0, 0.3, count)
    lidars = []
    for height, bearing, distance in zip(heights, bearings, rng.uniform(*spec.distance_m, count), strict=True):
        beams = pick(rng, spec.beams)
        lidars.append(
            Lidar(
                name=f"random {beams}-beam",
                elevations_deg=tuple(_random_elevations_deg(rng, beams, height)),
                steps_per_turn=pick(rng, (1024, 1200, 1800) if beams > 64 else RANDOM_STEPS_PER_TURN),
                position_m=(distance * np.cos(bearing), distance * np.sin(bearing), ground_z_m + height),
                dark_range_m=rng.uniform(60, 130),
                noise_m=rng.uniform(0.01, 0.028),
            )
        )
    return rig.replace(lidars=(*rig.lidars, *lidars), random=None, ground_z_m=ground_z_m)


def _random_elevations_deg(rng: Generator, count: int, height_m: float) -> np.ndarray:
    top, bottom = pick(rng, RANDOM_FIELDS_OF_VIEW_DEG)
    evenly = np.linspace(0, 1, count)
    if top > 5 and rng.random() < 0.6:  # most beams near the horizon, and from a pole further down
        dense_from = rng.uniform(-9, -6) - height_m * (height_m > 3)
        return np.interp(evenly, (0, 0.15, 0.88, 1), (bottom, dense_from, 2, top))
    return np.interp(evenly, (0, 0.5, 1), (bottom, (top + bottom) / 2 + rng.uniform(0, 3), top))


def draw_scanner(rng: Generator, lidar: Lidar, rig: Rig, density: float = 1) -> Scanner:
    """`density` keeps that share of the rays, at random."""
    lidar = _varied(rng, lidar, rig.variation)
    beams = lidar.beam_count()
    elevations = (lidar.elevations() + rng.normal(0, ELEVATION_ERROR_RAD * rig.variation, beams)).astype(np.float32)
    turns, rings = _firings(rng, lidar, density)
    azimuths = (turns - 0.5) * np.float32(2 * np.pi)
    azimuth_errors = (rng.random(len(turns), np.float32) - 0.5) * np.float32(lidar.divergence_mrad / 1000)
    azimuth_errors += rng.normal(0, AZIMUTH_ERROR_RAD * rig.variation * rng.random(), beams).astype(np.float32)[rings]
    # The head turns clockwise. On a vehicle it faces ahead at the frame's own time.
    start_turn = 0 if rig.mount == "vehicle" else rng.random()
    times_s = (0.5 - (turns + start_turn) % 1) * lidar.sweep_s
    tilt_deg = rng.normal(0, rig.tilt_deg, 3) * (0, 1, 1) * (rig.mount == "fixed")
    pose = make_pose(lidar.position_m, *np.radians(lidar.rotation_deg + tilt_deg))
    pose_error = rng.normal(0, POSE_ERROR) * rig.variation * (len(rig.lidars) > 1)
    return Scanner(
        lidar=lidar,
        pose=pose,
        reported_pose=pose @ make_pose(pose_error[:3], *pose_error[3:]),
        rays=Rays(_unit_vectors(azimuths + azimuth_errors, elevations[rings]), azimuths, times_s),
        reported=_unit_vectors(azimuths, elevations[rings]),
        rings=rings,
        ring_bias_m=rng.normal(0, lidar.noise_m * rig.variation, beams),
    )


def _varied(rng: Generator, lidar: Lidar, variation: float) -> Lidar:
    sensitivity, noise, drop = np.exp(rng.normal(0, LOG_FACTOR_SPREADS) * variation)
    return lidar.model_copy(
        update={
            "dark_range_m": lidar.dark_range_m * sensitivity,
            "noise_m": lidar.noise_m * noise,
            "drop_rate": min(lidar.drop_rate * drop, 1),
        }
    )


def _firings(rng: Generator, lidar: Lidar, density: float) -> tuple[np.ndarray, np.ndarray]:
    """Each pulse's share of the turn, in rising order, and its beam."""
    beams = lidar.beam_count()
    pulses = np.arange(lidar.steps_per_turn * beams, dtype=np.int32)
    if density < 1:
        pulses = pulses[rng.random(len(pulses), np.float32) < density]
    steps, slots = np.divmod(pulses, beams)
    # Beams fire one after another, so each has its own slot within a step.
    delays = np.sort(rng.random(beams, np.float32))
    rings = rng.permutation(beams).astype(np.int16)[slots]
    turns = (steps.astype(np.float32) + delays[slots]) / lidar.steps_per_turn
    if not lidar.keep:
        return turns, rings
    keep = np.array(lidar.keep)
    sectors = np.minimum(turns * keep.shape[1], keep.shape[1] - 1).astype(int)
    kept = rng.random(len(turns)) < keep[rings, sectors]
    return turns[kept], rings[kept]


def _unit_vectors(azimuths: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    flat = np.cos(elevations)
    return np.stack([np.cos(azimuths) * flat, np.sin(azimuths) * flat, np.sin(elevations)], axis=1)
