"""Procedural environments: intersections for roadside rigs, and streets for a moving car."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.buildings import BOUNDARY_LENGTH_M
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.props import tripod
from lidar_sim2real.simulation.config import Rig, Site
from lidar_sim2real.simulation.sampling import pick, pick_weighted
from lidar_sim2real.simulation.world.builder import ANY_HEADING, EnvironmentBuilder
from lidar_sim2real.simulation.world.environment import ActorGroup, Environment, Route
from lidar_sim2real.simulation.world.roads import PARKING_WIDTH_M, Arm, Roads, draw_roads, resampled
from lidar_sim2real.simulation.world.roadside import VERGE, Roadside
from lidar_sim2real.simulation.world.routes import draw_routes

TERRAIN_SLOPE = 0.008  # standard deviation
TERRAIN_WAVES_M = ((260, 0.6), (110, 0.16), (45, 0.04))  # wavelength, and standard deviation of the amplitude
RURAL_PEOPLE_SHARE = 0.3
CAMBER_M = 0.04
_TERRAIN_NODES = 129
_LANE_TO_MAST_M = 1.4


def draw_environment(rng: Generator, site: Site, rig: Rig, extra_length_m: float = 0) -> Environment:
    """`rig` has its sensors already drawn. `extra_length_m` lengthens the roads for a drive."""
    is_fixed = rig.mount == "fixed"
    roads = draw_roads(rng, site, extra_length_m)
    ground = _terrain(rng, site.road_length_m + extra_length_m + 30, rig.ground_z_m * is_fixed, site.hills)
    builder = EnvironmentBuilder(rng, ground)
    people_per_km = rng.uniform(*site.people_per_km) * (RURAL_PEOPLE_SHARE if roads.rural else 1)
    _add_carriageway(builder, roads, site, people_per_km)
    for kerb in roads.kerbs:
        Roadside(builder, kerb, site, roads.rural, people_per_km).build()
    masts = np.array([lidar.position_m for lidar in rig.lidars if is_fixed], np.float64).reshape(-1, 3)
    for (x, y, z), ground_z in zip(masts, ground.at(masts), strict=True):
        builder.meshes.append(tripod(z - ground_z).placed((x, y, ground_z)))
    routes = [route for route in draw_routes(rng, roads, site, people_per_km) if _is_passable(route, masts)]
    return builder.finish(routes, masts[:, :2])


def _is_passable(route: Route, masts: np.ndarray) -> bool:
    distances = np.linalg.norm(route.points[:, None, :2] - masts[:, :2], axis=2)
    return route.group == ActorGroup.PERSON or bool((distances > _LANE_TO_MAST_M).all())


def _terrain(rng: Generator, extent_m: float, level_m: float, hills: float) -> HeightField:
    """A slope and a few waves, at `level_m` in the middle."""
    axis = np.linspace(-extent_m, extent_m, _TERRAIN_NODES)
    x, y = axis[:, None], axis[None]
    heights = x * rng.normal(0, TERRAIN_SLOPE) + y * rng.normal(0, TERRAIN_SLOPE)
    for wavelength, amplitude in TERRAIN_WAVES_M:
        direction, phase = rng.uniform(0, 2 * np.pi, 2)
        wave = np.sin((x * np.cos(direction) + y * np.sin(direction)) * 2 * np.pi / wavelength + phase)
        heights = heights + rng.normal(0, amplitude) * wave
    middle = heights[_TERRAIN_NODES // 2, _TERRAIN_NODES // 2]
    return HeightField((-extent_m, -extent_m), axis[1] - axis[0], (heights - middle) * hills + level_m)


def _places_along(line: np.ndarray, spacing_m: float) -> list[tuple[np.ndarray, float]]:
    """Places and headings at even steps."""
    points = resampled(line, spacing_m)
    steps = np.diff(points, axis=0)
    middles = points[:-1] + steps / 2
    return [(np.array([*xy, 0]), np.arctan2(dy, dx)) for xy, (dx, dy) in zip(middles, steps, strict=True)]


def _add_carriageway(builder: EnvironmentBuilder, roads: Roads, site: Site, people_per_km: float) -> None:
    axis = np.linspace(-1, 1, 13) * (roads.junction_m + 2)
    builder.add_surface(np.stack(np.meshgrid(axis, axis), axis=-1), -0.005, M.ASPHALT)
    across = np.linspace(-1, 1, 5)
    start_m = roads.junction_m + 5 * roads.has_junction
    for arm in roads.arms:
        lines = [arm.line(0, (arm.half_width_m + 0.4) * share) for share in across]
        builder.add_surface(np.stack(lines, axis=1), -CAMBER_M * across**2, M.ASPHALT)
        if arm.median_m:
            _add_median(builder, arm, start_m, site.clutter * site.procedural_scenery)
        for side in (-1, 1):
            _add_road_edge(builder, arm, side, start_m, people_per_km)


def _add_median(builder: EnvironmentBuilder, arm: Arm, start_m: float, clutter: float) -> None:
    rng = builder.rng
    half_m = arm.median_m / 2
    edges = np.stack([arm.line(start_m, left) for left in (-half_m, 0.03 - half_m, half_m - 0.03, half_m)], axis=1)
    builder.add_surface(edges, (-0.02, 0.12, 0.12, -0.02), pick(rng, [M.PAVING, M.LAWN]))
    barrier = pick(rng, ["guard_rail", "fence", "hedge", None, None, None])
    variant = builder.draw_variant()
    furniture = VERGE if half_m > 1.5 else {"pole": 1, "sign": 2, "bollard": 1}
    for place, heading in _places_along(arm.line(start_m, 0), BOUNDARY_LENGTH_M) if clutter else ():
        if barrier:
            builder.add_scenery(barrier, place, heading, variant)
        if rng.random() < 0.35 * clutter:
            builder.add_scenery(pick_weighted(rng, furniture), place, heading)


def _add_road_edge(builder: EnvironmentBuilder, arm: Arm, side: int, start_m: float, people_per_km: float) -> None:
    """Parked vehicles, and the people and riders who stray into the road."""
    rng = builder.rng
    occupancy = rng.uniform(0.2, 0.95)
    line = arm.line(start_m, side * (arm.half_width_m - PARKING_WIDTH_M / 2 + 0.1))
    for place, heading in _places_along(line, rng.uniform(5.1, 6.2)):
        if arm.parking:
            group = ActorGroup.VEHICLE if rng.random() < 0.2 else ActorGroup.LIGHT_VEHICLE
            against_traffic = rng.random() < 0.15
            builder.add_spawn_point(group, place, heading + np.pi * ((side > 0) ^ against_traffic), occupancy)
        builder.add_spawn_point(ActorGroup.PERSON, place, heading, people_per_km * 0.0003, 2, ANY_HEADING)
        builder.add_spawn_point(ActorGroup.RIDER, place, heading, people_per_km * 0.0002, 2.5, 1.5)
