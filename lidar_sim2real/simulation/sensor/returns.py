"""From where rays hit to what a sensor reports: dropped pulses, noise, scatter in foliage, and reflectivity."""

import math

import numpy as np
from numpy.random import Generator

from lidar_sim2real.jit import kernel
from lidar_sim2real.simulation.assets.materials import GLOSS, REFLECTIVITY, SCATTER_M, TINTED, TRANSMISSION, Material
from lidar_sim2real.simulation.config import Rig, Site
from lidar_sim2real.simulation.sensor.rays import Scanner

MATERIAL_LOG_SPREAD = 0.35  # of each material's properties between scenes, at a `variation` of 1
GLASS_LOG_SPREAD = 0.7  # further, since panes are clear or tinted, clean or dirty
WET_ROAD_GAIN = (0.05, 0.5)  # water mirrors most of a pulse away
LOG_STRAY_RATE = (-9.5, -6)  # of the pulses that come back from spray or dust, in bad weather
STRAY_RANGE_M = 5  # their mean distance
EDGE_GAP_M = 0.15  # between neighbouring returns, from which there is an edge
MIXED_PIXEL_GAP_M = 1.2  # up to which a return may fall between an edge and what is behind it
GHOSTS_PER_DROP = 0.2  # returns mirrored off paint, for each pulse that is dropped
GHOST_DELAY_M = 2
_COSINE_STEPS = 256
_LAST_GROUND = int(Material.LAWN)
_PLANTS = [Material.HEDGE, Material.FOLIAGE, Material.TWIGS, Material.LAWN, Material.MEADOW]


class Surfaces:
    """The material table as it is in one scene, whose weather, season and paving are its own."""

    def __init__(self, rng: Generator, site: Site, rig: Rig) -> None:
        factors = np.exp(rng.normal(0, MATERIAL_LOG_SPREAD * rig.variation, (3, len(Material))))
        factors[[0, 2], Material.GLASS] *= rng.lognormal(0, GLASS_LOG_SPREAD * rig.variation)
        self.transmission = TRANSMISSION ** factors[0]
        self.scatter_m = SCATTER_M * factors[1]
        self.reflectivity = np.minimum(REFLECTIVITY * factors[2], 1)
        self.incidence_gain = ((np.arange(_COSINE_STEPS + 1) + 0.5) / (_COSINE_STEPS + 0.5)) ** GLOSS[:, None]
        self.ray_drop = site.ray_drop
        self.stray_rate = 0.0
        if rng.random() < rig.bad_weather_share:
            self.reflectivity[[Material.ASPHALT, Material.PAVING]] *= rng.uniform(*WET_ROAD_GAIN)
            self.stray_rate = np.exp(rng.uniform(*LOG_STRAY_RATE))
        if not site.porous_plants:
            self.transmission[_PLANTS] = self.scatter_m[_PLANTS] = 0
        if not site.glass:
            self.transmission[Material.GLASS] = 0
            self.reflectivity[Material.GLASS] = 0.3
            self.incidence_gain[Material.GLASS] = self.incidence_gain[Material.PAINT]

    def add_strays(self, rng: Generator, hits: np.ndarray) -> None:
        """Stop a few rays in the air."""
        rows = rng.integers(len(hits) or 1, size=rng.binomial(len(hits), self.stray_rate))
        ranges_m = rng.exponential(STRAY_RANGE_M, len(rows))
        in_front = ranges_m < hits["range_m"][rows]
        rows = rows[in_front]
        hits[rows] = np.array((0, 1, 1, -1, Material.TWIGS), hits.dtype)
        hits["range_m"][rows] = ranges_m[in_front]

    def returns(
        self,
        rng: Generator,
        scanner: Scanner,
        rows: slice | np.ndarray,
        hits: np.ndarray,
        shades: np.ndarray,
        compensation: np.ndarray,
        bounds_m: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(N, 4) points in the rig's axes, and the row of `hits` behind each.

        `hits` are those of the scanner's `rows`, and `shades` is each actor's. `compensation` is (4,): the rig's own
        velocity and yaw rate, which motion compensation adds back. Points outside the (6,) `bounds_m` are left out.
        """
        lidar = scanner.lidar
        dark_range_m, drop_rate = (lidar.dark_range_m, lidar.drop_rate) if self.ray_drop else (1e9, 0)
        azimuth_step = 2 * np.pi / lidar.steps_per_turn
        edge_chance = min(lidar.divergence_mrad / 1000 / azimuth_step * 0.6, 0.5)
        edge_chance /= scanner.density  # an edge shows only where the neighbouring pulse was fired too
        parameters = (lidar.min_range_m, lidar.max_range_m, dark_range_m, drop_rate, azimuth_step, edge_chance)
        rings = scanner.rings[rows]
        range_errors_m = scanner.ring_bias_m[rings] + lidar.noise_m * rng.standard_normal(len(hits), np.float32)
        points = np.empty((len(hits), 4), np.float32)
        sources = np.empty(len(hits), np.int32)
        count = _returns(
            rng,
            hits,
            scanner.reported[rows],
            scanner.rays.azimuths[rows],
            scanner.rays.times_s[rows],
            rings,
            range_errors_m,
            scanner.reported_pose,
            tuple(compensation),
            bounds_m,
            tuple(map(float, parameters)),
            shades,
            self.reflectivity,
            self.incidence_gain,
            self.scatter_m,
            TINTED,
            np.zeros(len(scanner.ring_bias_m), np.int64),
            points,
            sources,
        )
        return points[:count], sources[:count]


@kernel
def _returns(
    rng: Generator,
    hits: np.ndarray,
    directions: np.ndarray,
    azimuths: np.ndarray,
    times_s: np.ndarray,
    rings: np.ndarray,
    range_errors_m: np.ndarray,
    pose: np.ndarray,
    compensation: tuple[float, ...],
    bounds_m: np.ndarray,
    parameters: tuple[float, ...],
    shades: np.ndarray,
    reflectivity: np.ndarray,
    incidence_gain: np.ndarray,
    scatter_m: np.ndarray,
    tinted: np.ndarray,
    last_of_ring: np.ndarray,
    points: np.ndarray,
    sources: np.ndarray,
) -> int:
    min_range_m, max_range_m, dark_range_m, drop_rate, azimuth_step, edge_chance = parameters
    vx, vy, vz, yaw_rate = compensation
    count = 0
    for row in range(len(hits)):
        source = row
        neighbour = last_of_ring[rings[row]]
        range_m = float(hits[row].range_m)
        last_of_ring[rings[row]] = row
        gap_m = range_m - hits[neighbour].range_m
        # A beam that grazes an edge returns from it, or from somewhere between it and what is close behind.
        if (
            gap_m > EDGE_GAP_M
            and azimuths[row] - azimuths[neighbour] < azimuth_step * 1.5
            and hits[neighbour].material > _LAST_GROUND
            and rng.random() < edge_chance
        ):
            source = neighbour
            range_m = hits[neighbour].range_m + (gap_m * rng.random() ** 2 if gap_m < MIXED_PIXEL_GAP_M else 0.0)
        hit = hits[source]
        material = hit.material
        if not min_range_m < range_m < max_range_m:
            continue
        albedo = reflectivity[material] * (shades[hit.actor] if tinted[material] and hit.actor >= 0 else 1.0)
        albedo *= hit.gain * incidence_gain[material, int(hit.cosine * _COSINE_STEPS)]
        # 1 for a 10 % reflector at the dark range, which returns half its pulses.
        signal = albedo * 10 * (dark_range_m / range_m) ** 2
        chance = (1 - drop_rate) * signal**2 / (1 + signal**2)
        draw = rng.random()
        if draw >= chance:
            continue
        range_m += range_errors_m[row]
        if scatter_m[material] > 0:
            # On the ground, a ray that comes in steeply has little grass to cross.
            range_m += scatter_m[material] * (1 - hit.cosine * 0.5) * (-math.log(1 - rng.random()) - 0.5)
        if hit.actor >= 0 and tinted[material] and draw < GHOSTS_PER_DROP * drop_rate * chance:
            range_m -= math.log(1 - rng.random()) * GHOST_DELAY_M  # mirrored off paint, and back from something else
        u, v, w = directions[row, 0] * range_m, directions[row, 1] * range_m, directions[row, 2] * range_m
        x = pose[0, 0] * u + pose[0, 1] * v + pose[0, 2] * w + pose[0, 3]
        y = pose[1, 0] * u + pose[1, 1] * v + pose[1, 2] * w + pose[1, 3]
        z = pose[2, 0] * u + pose[2, 1] * v + pose[2, 2] * w + pose[2, 3]
        time_s = times_s[row]
        x, y, z = x + (vx - yaw_rate * y) * time_s, y + (vy + yaw_rate * x) * time_s, z + vz * time_s
        if bounds_m[0] <= x <= bounds_m[3] and bounds_m[1] <= y <= bounds_m[4] and bounds_m[2] <= z <= bounds_m[5]:
            points[count, 0] = x
            points[count, 1] = y
            points[count, 2] = z
            points[count, 3] = min(math.sqrt(albedo) * 0.7 * (0.85 + 0.3 * draw / chance), 1.0)
            sources[count] = source
            count += 1
    return count
