"""Procedural stages: intersections for roadside rigs, and streets for a moving car."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.buildings import BOUNDARY_LENGTH_M
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.props import tripod
from lidar_sim2real.simulation.config import Rig, Site
from lidar_sim2real.simulation.sampling import pick, pick_weighted
from lidar_sim2real.simulation.world.builder import EnvironmentBuilder
from lidar_sim2real.simulation.world.environment import ActorGroup, Environment
from lidar_sim2real.simulation.world.roads import PARKING_WIDTH_M, Arm, Roads, draw_roads, draw_routes, resampled
from lidar_sim2real.simulation.world.roadside import VERGE, Roadside


def _terrain(rng: Generator, extent_m: float, level_m: float, hills: float) -> HeightField:
    axis = np.linspace(-extent_m, extent_m, 129)
    x, y = axis[:, None], axis[None]
    heights = x * rng.normal(0, 0.008) + y * rng.normal(0, 0.008)
    for wavelength, amplitude in ((260, 0.6), (110, 0.16), (45, 0.04)):
        direction, phase = rng.uniform(0, 2 * np.pi, 2)
        wave = np.sin((x * np.cos(direction) + y * np.sin(direction)) * 2 * np.pi / wavelength + phase)
        heights = heights + rng.normal(0, amplitude) * wave
    return HeightField((-extent_m, -extent_m), axis[1] - axis[0], (heights - heights[64, 64]) * hills + level_m)


def _along(line: np.ndarray, spacing_m: float) -> list[tuple[np.ndarray, float]]:
    """Places and headings at even steps."""
    points = resampled(line, spacing_m)
    steps = np.diff(points, axis=0)
    return [
        (np.array([*xy, 0]), np.arctan2(dy, dx)) for xy, (dx, dy) in zip(points[:-1] + steps / 2, steps, strict=True)
    ]


def _median(builder: EnvironmentBuilder, arm: Arm, start_m: float, clutter: float) -> None:
    rng, half = builder.rng, arm.median_m / 2
    edges = np.stack([arm.line(start_m, left) for left in (-half, 0.03 - half, half - 0.03, half)], axis=1)
    builder.pave(edges, (-0.02, 0.12, 0.12, -0.02), pick(rng, [M.PAVING, M.LAWN]))
    name, variant = pick(rng, ["guard_rail", "fence", "hedge", "", "", ""]), builder.variant()
    for place, heading in _along(arm.line(start_m, 0), BOUNDARY_LENGTH_M) if clutter else ():
        if name:
            builder.put(name, place, heading, variant)
        if rng.random() < 0.35 * clutter:
            builder.put(
                pick_weighted(rng, VERGE if half > 1.5 else {"pole": 1, "sign": 2, "bollard": 1}), place, heading
            )


def _carriageway(builder: EnvironmentBuilder, roads: Roads, site: Site, people_per_km: float) -> None:
    rng = builder.rng
    axis = np.linspace(-1, 1, 13) * (roads.junction_m + 2)
    builder.pave(np.stack(np.meshgrid(axis, axis), axis=-1), -0.005, M.ASPHALT)
    for arm in roads.arms:
        across = np.linspace(-1, 1, 5)
        builder.pave(
            np.stack([arm.line(0, (arm.half_width_m + 0.4) * a) for a in across], axis=1), -0.04 * across**2, M.ASPHALT
        )
        start_m = roads.junction_m + 5 * (len(roads.arms) > 2)
        if arm.median_m:
            _median(builder, arm, start_m, site.clutter * site.procedural_scenery)
        for side in (-1, 1):
            taken, line = (
                rng.uniform(0.2, 0.95),
                arm.line(start_m, side * (arm.half_width_m - PARKING_WIDTH_M / 2 + 0.1)),
            )
            for place, heading in _along(line, rng.uniform(5.1, 6.2)):
                if arm.parking:
                    group = ActorGroup.VEHICLE if rng.random() < 0.2 else ActorGroup.LIGHT_VEHICLE
                    builder.spot(group, place, heading + np.pi * ((side > 0) ^ (rng.random() < 0.15)), taken)
                builder.spot(ActorGroup.PERSON, place, heading, people_per_km * 0.0003, 2, 9)
                builder.spot(ActorGroup.RIDER, place, heading, people_per_km * 0.0002, 2.5, 1.5)


def draw_environment(rng: Generator, site: Site, rig: Rig, extra_length_m: float = 0) -> Environment:
    """`rig` has its sensors already drawn. `extra_length_m` lengthens the roads for a drive."""
    fixed = rig.mount == "fixed"
    roads = draw_roads(rng, site, extra_length_m)
    builder = EnvironmentBuilder(
        rng, _terrain(rng, site.road_length_m + extra_length_m + 30, rig.ground_z_m * fixed, site.hills)
    )
    people_per_km = rng.uniform(*site.people_per_km) * (0.3 if roads.rural else 1)
    _carriageway(builder, roads, site, people_per_km)
    for kerb in roads.kerbs:
        Roadside(builder, kerb, site, roads.rural, people_per_km).build()
    masts = np.array([lidar.position_m for lidar in rig.lidars if fixed], np.float64).reshape(-1, 3)
    for (x, y, z), level in zip(masts, builder.ground.at(masts), strict=True):
        builder.surfaces.append(tripod(z - level).placed((x, y, level)))
    routes = [
        route
        for route in draw_routes(rng, roads, site, people_per_km)
        if route.group == ActorGroup.PERSON
        or (np.linalg.norm(route.points[:, None, :2] - masts[:, :2], axis=2) > 1.4).all()
    ]
    return builder.finish(routes, masts[:, :2])
