"""Sensors as bundles of rays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.simulation.config import Lidar, Rig

# Standard deviations of what differs from one scene to the next, at a `variation` of 1.
LOG_FACTOR_SPREADS = (0.3, 0.3, 0.7, 0.4)  # of the factors on dark range, noise, drop rate and divergence
ELEVATION_SPREAD_RAD = 0.0005  # of the beams about their data sheet's angles
CALIBRATION_ERROR_RAD = (0.0012, 0.0006)  # at most, between where a beam points and is thought to: azimuth, elevation
POSE_ERROR = (0.025, 0.025, 0.015, 0.002, 0.001, 0.001)  # between a rig's sensors: x, y, z, yaw, pitch and roll
PRISM_TURNS = (12.2, -7.8)  # of the two prisms that draw a rosette, in one frame
ROSETTE_LASERS = 6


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

    def rows_within(self, first: float, last: float) -> slice | np.ndarray:
        """The rays between two azimuths, which may lie beyond ±π."""
        if last - first > 2 * np.pi - 1e-6:
            return slice(None)
        ends = (np.array([first, last]) + np.pi) % (2 * np.pi) - np.pi
        start, stop = np.searchsorted(self.azimuths, ends.astype(np.float32))
        return slice(start, stop) if ends[0] <= ends[1] else np.r_[:stop, start : len(self.azimuths)]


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
    density: float  # the share of its pulses that it fires

    def rows_towards(self, sector: tuple[float, float]) -> slice | np.ndarray:
        """The rays that point between two bearings of the rig, as if the sensor stood level."""
        yaw = np.arctan2(self.pose[1, 0], self.pose[0, 0])
        first, last = sector[0] - yaw, sector[1] - yaw
        is_upside_down = self.pose[2, 2] < 0
        return self.rays.rows_within(-last, -first) if is_upside_down else self.rays.rows_within(first, last)

    def next_frame(self, rng: Generator) -> "Scanner":
        """A rosette never repeats. Any other pattern does."""
        if self.lidar.scan != "rosette":
            return self
        rays, reported, rings = _draw_pulses(rng, self.lidar, self.density, 0, 0)
        return replace(self, rays=rays, reported=reported, rings=rings)


def draw_scanner(rng: Generator, lidar: Lidar, rig: Rig, density: float = 1) -> Scanner:
    """`density` keeps that share of the rays, at random."""
    lidar = _varied(rng, lidar, rig.variation)
    # On a vehicle, the head faces ahead at the frame's own time.
    start_turn = 0 if rig.mount == "vehicle" else rng.random()
    rays, reported, rings = _draw_pulses(rng, lidar, density, rig.variation, start_turn)
    tilt_deg = rng.normal(0, rig.tilt_deg, 3) * (0, 1, 1) * (rig.mount == "fixed")
    pose = make_pose(lidar.position_m, *np.radians(lidar.rotation_deg + tilt_deg))
    pose_error = rng.normal(0, POSE_ERROR) * rig.variation * (len(rig.lidars) > 1)
    return Scanner(
        lidar=lidar,
        pose=pose,
        reported_pose=pose @ make_pose(pose_error[:3], *pose_error[3:]),
        rays=rays,
        reported=reported,
        rings=rings,
        ring_bias_m=rng.normal(0, lidar.noise_m * rig.variation, lidar.beam_count()),
        density=density,
    )


def _varied(rng: Generator, lidar: Lidar, variation: float) -> Lidar:
    sensitivity, noise, drop, divergence = np.exp(rng.normal(0, LOG_FACTOR_SPREADS) * variation)
    return lidar.model_copy(
        update={
            "dark_range_m": lidar.dark_range_m * sensitivity,
            "noise_m": lidar.noise_m * noise,
            "drop_rate": min(lidar.drop_rate * drop, 1),
            "divergence_mrad": lidar.divergence_mrad * divergence,
        }
    )


def _draw_pulses(
    rng: Generator, lidar: Lidar, density: float, variation: float, start_turn: float
) -> tuple[Rays, np.ndarray, np.ndarray]:
    """One frame's rays, the (N, 3) directions that the sensor reports for them, and their (N,) beams."""
    beams = lidar.beam_count()
    if lidar.scan == "rosette":
        azimuths, elevations, rings, progress = _rosette(rng, lidar, density)
    else:
        azimuths, rings = _grid(rng, lidar, density)
        fan = lidar.elevations() + rng.normal(0, ELEVATION_SPREAD_RAD * variation, beams)
        elevations = fan.astype(np.float32)[rings]
        # A head turns clockwise, and a raster is swept from the top down.
        progress = (0.5 - start_turn - azimuths / (2 * np.pi)) % 1 if lidar.scan == "spinning" else rings / beams
    kept = _returning(rng, lidar, azimuths, rings)
    azimuths, elevations, rings, progress = azimuths[kept], elevations[kept], rings[kept], progress[kept]
    spreads = np.array(CALIBRATION_ERROR_RAD) * variation * rng.random(2)
    azimuth_errors, elevation_errors = rng.normal(0, spreads[:, None], (2, beams)).astype(np.float32)
    within_beam = (rng.random(len(rings), np.float32) - 0.5) * np.float32(lidar.divergence_mrad / 1000)
    directions = _unit_vectors(azimuths + within_beam + azimuth_errors[rings], elevations + elevation_errors[rings])
    times_s = ((progress - 0.5) * lidar.sweep_s).astype(np.float32)
    return Rays(directions, azimuths, times_s), _unit_vectors(azimuths, elevations), rings


def _grid(rng: Generator, lidar: Lidar, density: float) -> tuple[np.ndarray, np.ndarray]:
    """Each pulse's azimuth, in rising order, and its beam."""
    beams = lidar.beam_count()
    step_count = lidar.steps_in_field()
    pulses = np.arange(step_count * beams, dtype=np.int32)
    if density < 1:
        pulses = pulses[rng.random(len(pulses), np.float32) < density]
    steps, slots = np.divmod(pulses, beams)
    # Beams fire one after another, so each has its own slot within a step.
    delays = np.sort(rng.random(beams, np.float32))
    rings = rng.permutation(beams).astype(np.int16)[slots]
    shares = (steps.astype(np.float32) + delays[slots]) / step_count
    return (shares - 0.5) * np.float32(np.radians(lidar.field_deg)), rings


def _rosette(rng: Generator, lidar: Lidar, density: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each pulse's azimuth, in rising order, its elevation, the nearest beam, and its share of the frame's time.

    Two turning prisms steer a short column of lasers. Over a whole turn of azimuth, the first prism turns the head.
    """
    beams = lidar.beam_count()
    pulses = np.arange(lidar.ray_count())
    progress = pulses / len(pulses)
    first, second = 2 * np.pi * (np.outer(PRISM_TURNS, progress) + rng.random((2, 1)))
    is_all_round = lidar.field_deg == 360
    across = first / np.pi % 2 - 1 if is_all_round else (np.cos(first) + np.cos(second)) / 2
    upward = np.sin(second) if is_all_round else (np.sin(first) + np.sin(second)) / 2
    column = np.linspace(-1, 1, ROSETTE_LASERS)[pulses % ROSETTE_LASERS]
    depths = 0.5 - (upward * 0.9 + column * 0.1) / 2  # from 0 at the top of the field to 1 at its bottom
    rows = np.flatnonzero(rng.random(len(pulses), np.float32) < density)
    rows = rows[np.argsort(across[rows])]
    top, bottom = lidar.elevations()[[0, -1]]
    azimuths = (across[rows] * np.radians(lidar.field_deg) / 2).astype(np.float32)
    elevations = (top + (bottom - top) * depths[rows]).astype(np.float32)
    return azimuths, elevations, np.rint(depths[rows] * (beams - 1)).astype(np.int16), progress[rows]


def _returning(rng: Generator, lidar: Lidar, azimuths: np.ndarray, rings: np.ndarray) -> slice | np.ndarray:
    """The pulses that the sensor's `keep` lets through."""
    if not lidar.keep:
        return slice(None)
    keep = np.array(lidar.keep)
    sectors = np.clip((azimuths / (2 * np.pi) + 0.5) * keep.shape[1], 0, keep.shape[1] - 1).astype(int)
    return rng.random(len(rings)) < keep[rings, sectors]


def _unit_vectors(azimuths: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    flat = np.cos(elevations)
    return np.stack([np.cos(azimuths) * flat, np.sin(azimuths) * flat, np.sin(elevations)], axis=1)
