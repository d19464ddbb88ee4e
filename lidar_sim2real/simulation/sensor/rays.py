"""Sensors as bundles of rays."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.simulation.config import Lidar, RandomLidars, Rig
from lidar_sim2real.simulation.sampling import pick


@dataclass(frozen=True, eq=False)
class Rays:
    """Rays from one origin, in its own axes, in rising order of azimuth from -π."""

    directions: np.ndarray  # (N, 3) float32 unit vectors
    azimuths: np.ndarray  # (N,) float32
    times_s: np.ndarray  # (N,) float32, from the frame's own time

    @staticmethod
    def towards(directions: np.ndarray) -> tuple["Rays", np.ndarray]:
        """Rays of one instant, such as a camera's, and the index of each among the given directions."""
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
    pose: np.ndarray  # sensor to rig
    reported_pose: np.ndarray  # the same, as far as the rig's calibration knows
    rays: Rays  # where the pulses go
    reported: np.ndarray  # (N, 3) where the sensor believes they go: thin things look as wide as the beam
    rings: np.ndarray  # (N,) the beam of each ray, from the top
    ring_bias_m: np.ndarray


def _random_beams(rng: Generator, count: int, height_m: float) -> np.ndarray:
    top, bottom = pick(rng, [(2, -25), (3, -24), (10, -30), (15, -25), (16.6, -16.6), (22, -22), (7, -16)])
    evenly = np.linspace(0, 1, count)
    if top > 5 and rng.random() < 0.6:  # most beams near the horizon
        return np.interp(evenly, (0, 0.15, 0.88, 1), (bottom, rng.uniform(-9, -6) - height_m * (height_m > 3), 2, top))
    return np.interp(evenly, (0, 0.5, 1), (bottom, (top + bottom) / 2 + rng.uniform(0, 3), top))


def _random_lidars(rng: Generator, spec: RandomLidars, rig: Rig) -> Rig:
    count = int(rng.integers(min(spec.count), max(spec.count) + 1))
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
                elevations_deg=tuple(_random_beams(rng, beams, height)),
                steps_per_turn=pick(rng, [1024, 1200, 1800] if beams > 64 else [1024, 1500, 1800, 2048, 2200]),
                position_m=(distance * np.cos(bearing), distance * np.sin(bearing), ground_z_m + height),
                dark_range_m=rng.uniform(60, 130),
                noise_m=rng.uniform(0.01, 0.028),
            )
        )
    return rig.replace(lidars=(*rig.lidars, *lidars), random=None, ground_z_m=ground_z_m)


def draw_rig(rng: Generator, rig: Rig) -> Rig:
    return _random_lidars(rng, rig.random, rig) if rig.random else rig


def _unit_vectors(azimuths: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    flat = np.cos(elevations)
    return np.stack([np.cos(azimuths) * flat, np.sin(azimuths) * flat, np.sin(elevations)], axis=1)


def draw_scanner(rng: Generator, lidar: Lidar, rig: Rig, density: float = 1) -> Scanner:
    """`density` keeps that share of the rays, at random."""
    wander = np.exp(rng.normal(0, (0.25, 0.3, 0.7)) * rig.variation)
    lidar = lidar.model_copy(
        update={
            "dark_range_m": lidar.dark_range_m * wander[0],
            "noise_m": lidar.noise_m * wander[1],
            "drop_rate": min(lidar.drop_rate * wander[2], 1),
        }
    )
    beams = lidar.elevations()
    beams = (beams + rng.normal(0, 0.0005 * rig.variation, len(beams))).astype(np.float32)
    kept = np.arange(lidar.steps_per_turn * len(beams), dtype=np.int32)
    if density < 1:
        kept = kept[rng.random(len(kept), np.float32) < density]
    steps, order = np.divmod(kept, len(beams))
    # Beams fire one after another, so each has its own place within a step.
    stagger = np.sort(rng.random(len(beams), np.float32))
    rings = rng.permutation(len(beams)).astype(np.int16)[order]
    turns = (steps.astype(np.float32) + stagger[order]) / lidar.steps_per_turn
    if lidar.keep:
        table = np.array(lidar.keep)
        alive = (
            rng.random(len(turns)) < table[rings, np.minimum(turns * table.shape[1], table.shape[1] - 1).astype(int)]
        )
        turns, rings = turns[alive], rings[alive]
    azimuths = (turns - 0.5) * np.float32(2 * np.pi)
    blur = (rng.random(len(turns), np.float32) - 0.5) * np.float32(lidar.divergence_mrad / 1000)
    blur += rng.normal(0, 0.0012 * rig.variation * rng.random(), len(beams)).astype(np.float32)[rings]
    # The head turns clockwise. On a vehicle it faces ahead at the frame's own time.
    start = 0 if rig.mount == "vehicle" else rng.random()
    times_s = (0.5 - (turns + start) % 1) * lidar.sweep_s
    tilt = rng.normal(0, rig.tilt_deg, 3) * (0, 1, 1) * (rig.mount == "fixed")
    pose = make_pose(lidar.position_m, *np.radians(lidar.rotation_deg + tilt))
    error = rng.normal(0, (0.025, 0.025, 0.015, 0.002, 0.001, 0.001)) * rig.variation * (len(rig.lidars) > 1)
    return Scanner(
        lidar,
        pose,
        pose @ make_pose(error[:3], *error[3:]),
        Rays(_unit_vectors(azimuths + blur, beams[rings]), azimuths, times_s),
        _unit_vectors(azimuths, beams[rings]),
        rings,
        rng.normal(0, lidar.noise_m * rig.variation, len(beams)),
    )
