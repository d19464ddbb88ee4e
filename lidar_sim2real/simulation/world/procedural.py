"""Procedural environments: intersections for roadside rigs, and streets for a moving car."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.buildings import BOUNDARY_LENGTH_M
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.props import tripod
from lidar_sim2real.simulation.config import Rig, Site
from lidar_sim2real.simulation.sampling import pick, pick_weighted
from lidar_sim2real.simulation.world.builder import ANY_HEADING, EnvironmentBuilder, Place
from lidar_sim2real.simulation.world.environment import ActorGroup, Environment, Route
from lidar_sim2real.simulation.world.furnishing import ISLAND, VERGE
from lidar_sim2real.simulation.world.roads import Arm, Roads, draw_roads, resampled
from lidar_sim2real.simulation.world.roadside import Roadside
from lidar_sim2real.simulation.world.routes import draw_routes

TERRAIN_SLOPE = 0.008  # standard deviation
TERRAIN_WAVES_M = ((260, 0.6), (110, 0.16), (45, 0.04))  # wavelength, and standard deviation of the amplitude
RURAL_PEOPLE_SHARE = 0.3
CAMBER_M = 0.04
PARALLEL_SPACING_M = (4.8, 6.3)
ABREAST_SPACING_M = (2.3, 2.8)
ROAD_WORKS_SHARE = 0.1  # of kerbs
CROSSING_SHARE = 0.35  # of roads, which people cross away from the junction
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


def _places_along(line: np.ndarray, spacing_m: float, lift_m: float = 0) -> list[tuple[Place, float]]:
    """Places and headings at even steps."""
    points = resampled(line, spacing_m)
    steps = np.diff(points, axis=0)
    middles = points[:-1] + steps / 2
    headings = np.arctan2(steps[:, 1], steps[:, 0])
    return [((x, y, lift_m), heading) for (x, y), heading in zip(middles.tolist(), headings.tolist(), strict=True)]


def _add_carriageway(builder: EnvironmentBuilder, roads: Roads, site: Site, people_per_km: float) -> None:
    axis = np.linspace(-1, 1, 13) * (roads.junction_m + 2)
    builder.add_surface(np.stack(np.meshgrid(axis, axis), axis=-1), -0.005, M.ASPHALT)
    across = np.linspace(-1, 1, 5)
    start_m = roads.junction_m + 5 * roads.has_junction
    clutter = site.clutter * site.procedural_scenery
    for arm in roads.arms:
        lines = [arm.line(0, (arm.half_width_m + 0.4) * share) for share in across]
        builder.add_surface(np.stack(lines, axis=1), -CAMBER_M * across**2, M.ASPHALT)
        if arm.median_m:
            _add_median(builder, arm, start_m, clutter)
        if not roads.rural and builder.rng.random() < CROSSING_SHARE:
            _add_crossing(builder, arm, start_m, people_per_km)
        for side in (-1, 1):
            _add_strays(builder, arm, side, start_m, people_per_km)
            if arm.parking_angle is not None:
                _add_parking(builder, arm, side, start_m, arm.parking_angle)
            if builder.rng.random() < ROAD_WORKS_SHARE * clutter:
                _add_road_works(builder, arm, side, start_m)


def _add_median(builder: EnvironmentBuilder, arm: Arm, start_m: float, clutter: float) -> None:
    rng = builder.rng
    half_m = arm.median_m / 2
    edges = np.stack([arm.line(start_m, left) for left in (-half_m, 0.03 - half_m, half_m - 0.03, half_m)], axis=1)
    builder.add_surface(edges, (-0.02, 0.12, 0.12, -0.02), pick(rng, [M.PAVING, M.LAWN]))
    barrier = pick(rng, ["guard_rail", "fence", "hedge", None, None, None])
    variant = builder.draw_variant()
    furniture = VERGE if half_m > 1.5 else ISLAND
    for place, heading in _places_along(arm.line(start_m, 0), BOUNDARY_LENGTH_M) if clutter else ():
        if barrier:
            builder.add_scenery(barrier, place, heading, variant)
        if rng.random() < 0.35 * clutter:
            builder.add_scenery(pick_weighted(rng, furniture), place, heading)


def _add_parking(builder: EnvironmentBuilder, arm: Arm, side: int, start_m: float, angle: float) -> None:
    rng = builder.rng
    occupancy = min(rng.uniform(0.2, 1.15), 1)
    spacing_m = rng.uniform(*ABREAST_SPACING_M) / np.sin(angle) if angle else rng.uniform(*PARALLEL_SPACING_M)
    offset_m = arm.half_width_m - arm.parking_m / 2 + 0.1
    lift_m = -CAMBER_M * (offset_m / arm.half_width_m) ** 2
    for place, heading in _places_along(arm.line(start_m, side * offset_m), spacing_m, lift_m):
        group = ActorGroup.VEHICLE if not angle and rng.random() < 0.25 else ActorGroup.LIGHT_VEHICLE
        is_reversed = rng.random() < 0.2
        builder.add_spawn_point(group, place, heading - angle + np.pi * ((side > 0) ^ is_reversed), occupancy)


def _add_strays(builder: EnvironmentBuilder, arm: Arm, side: int, start_m: float, people_per_km: float) -> None:
    """The people and riders who are in the road, beside and between any parked cars."""
    line = arm.line(start_m, side * (arm.half_width_m - max(arm.parking_m, 1)))
    for place, heading in _places_along(line, 5.5):
        builder.add_spawn_point(ActorGroup.PERSON, place, heading, people_per_km * 0.0004, 1.5, ANY_HEADING)
        builder.add_spawn_point(ActorGroup.RIDER, place, heading, people_per_km * 0.0002, 2.5, 1.5)


def _add_crossing(builder: EnvironmentBuilder, arm: Arm, start_m: float, people_per_km: float) -> None:
    rng = builder.rng
    ends = np.array([arm.line(start_m, side * (arm.half_width_m + 2)) for side in (-1, 1)])
    for place, heading in _places_along(ends[:, rng.integers(ends.shape[1] // 2)], 2):
        heading += pick(rng, [0, np.pi])
        builder.add_spawn_point(ActorGroup.PERSON, place, heading, people_per_km * 0.002, 0.9, 0.25)
        builder.add_spawn_point(ActorGroup.RIDER, place, heading, people_per_km * 0.0004, 0.9, 0.25)


def _add_road_works(builder: EnvironmentBuilder, arm: Arm, side: int, start_m: float) -> None:
    """A sign, and a run of cones, drums or beacons along the kerb."""
    rng = builder.rng
    line = arm.line(start_m, side * (arm.half_width_m - max(arm.parking_m - 0.3, 0)))
    places = _places_along(line, rng.uniform(1.2, 4))
    first = rng.integers(len(places))
    variant = builder.draw_variant()
    builder.add_scenery("short_sign", *places[first])
    for place, heading in places[first + 1 : first + rng.integers(4, 16)]:
        builder.add_scenery("road_marker", place, heading, variant)
