"""The ways that vehicles, riders and people take through a road layout."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lidar_sim2real.simulation.config import Site
from lidar_sim2real.simulation.world.environment import NO_STOP_LINE, ActorGroup, Route
from lidar_sim2real.simulation.world.roads import LINE_STEP_M, Arm, Roads, joined, resampled

CORNERING_M_S2 = 2.5
BRAKING_M_S2 = 2.0
SLOWEST_CORNER_M_S = 2
CYCLING_M_S = (3.5, 6.5)
WALKING_M_S = 1.35
CROSSING_M_S = 1.4
QUEUE_VEHICLES = (6, 16)  # more in each lane, where traffic has built up
_CYCLE_LANE = -1
_STOP_LINE_SETBACK_M = 7


def draw_routes(rng: Generator, roads: Roads, site: Site, people_per_km: float) -> list[Route]:
    """Each arm has a green phase of its own, and then people cross everywhere."""
    return _driving_routes(rng, roads, site) + _walking_routes(rng, roads, people_per_km)


def _route(
    xy: np.ndarray,
    lift_m: ArrayLike,
    speed_m_s: float,
    group: ActorGroup,
    per_km: float,
    stop_m: float = NO_STOP_LINE,
    phase: int = 0,
) -> Route:
    """Along points a metre apart, at speeds that allow for each bend and for braking before it."""
    step = np.gradient(xy, axis=0)
    curvature = np.abs(np.gradient(np.unwrap(np.arctan2(step[:, 1], step[:, 0]))))
    squared_limit = np.minimum(speed_m_s**2, np.maximum(CORNERING_M_S2 / (curvature + 1e-9), SLOWEST_CORNER_M_S**2))
    braking = 2 * BRAKING_M_S2 * np.arange(len(xy))
    speeds = np.sqrt(np.minimum.accumulate((squared_limit + braking)[::-1])[::-1] - braking + 1e-6)
    points = np.column_stack([xy, np.broadcast_to(lift_m, len(xy))])
    return Route(points, speeds, group, per_km * len(xy) / 1000, stop_m, phase)


def _lane_offset_m(arm: Arm, lane: int) -> float:
    """From the centre line. Lane 0 is the innermost."""
    if lane == _CYCLE_LANE:
        return arm.half_width_m - arm.parking_m - 0.45
    return arm.median_m / 2 + (min(lane, arm.lanes - 1) + 0.5) * arm.lane_m


def _exits(roads: Roads, arm: Arm, lane: int) -> list[Arm]:
    """Right turns leave from the outer lane, and left turns from the inner one."""
    others = [other for other in roads.arms if other is not arm]
    exits = []
    for other in others:
        rightwards = np.sin(other.angle - arm.angle)
        turning_lanes = (_CYCLE_LANE, arm.lanes - 1) if rightwards > 0 else (0,)
        if abs(rightwards) < 0.5 or lane in turning_lanes:
            exits.append(other)
    return exits or others


def _driving_routes(rng: Generator, roads: Roads, site: Site) -> list[Route]:
    speed_m_s = rng.uniform(*site.speed_m_s)
    vehicles_per_km = rng.uniform(*site.vehicles_per_km)
    riders_per_km = rng.uniform(*site.riders_per_km)
    routes = []
    for phase, arm in enumerate(roads.arms):
        queue = rng.uniform(*QUEUE_VEHICLES) * (rng.random() < site.queues)
        for lane in (_CYCLE_LANE, *range(arm.lanes)):
            inward = arm.line(roads.junction_m, _lane_offset_m(arm, lane))
            stop_m = len(inward) * LINE_STEP_M - _STOP_LINE_SETBACK_M if roads.has_junction else NO_STOP_LINE
            exits = _exits(roads, arm, lane)
            for other in exits:
                xy = joined(inward, other.line(roads.junction_m, -_lane_offset_m(other, lane)))
                if lane == _CYCLE_LANE:
                    cycling_m_s = rng.uniform(*CYCLING_M_S)
                    route = _route(xy, 0, cycling_m_s, ActorGroup.RIDER, riders_per_km / len(exits), stop_m, phase)
                else:
                    per_km = vehicles_per_km + queue * 1000 / len(xy)
                    route = _route(xy, 0, speed_m_s, ActorGroup.VEHICLE, per_km / len(exits), stop_m, phase)
                routes.append(route)
    return routes


def _walking_routes(rng: Generator, roads: Roads, people_per_km: float) -> list[Route]:
    routes = []
    for index, kerb in enumerate(roads.kerbs):
        for direction in (1, -1):
            along = resampled(kerb.inland(kerb.pavement_m * rng.uniform(0.45, 0.8)))[::direction]
            routes.append(_route(along, kerb.height_m, WALKING_M_S, ActorGroup.PERSON, people_per_km * 0.35))
            if roads.has_junction:
                routes.append(_crossing(roads, index, direction, people_per_km * 0.4))
    return routes


def _crossing(roads: Roads, index: int, direction: int, people_per_km: float) -> Route:
    """In along one pavement of an arm, over the road, and out along the other."""
    arm = roads.arms[index]
    near, far = (roads.kerbs[index], roads.kerbs[index - 1])[::direction]
    offsets = (arm.half_width_m + near.pavement_m * 0.6, -arm.half_width_m - far.pavement_m * 0.6)
    inward, outward = (arm.line(roads.junction_m + direction + 1, direction * left)[:12] for left in offsets)
    xy = resampled(np.vstack([inward[::-1], outward]))
    kerb_m = (len(inward) - 1) * LINE_STEP_M + near.pavement_m * 0.6
    on_road = np.abs(np.arange(len(xy)) - kerb_m - arm.half_width_m) < arm.half_width_m
    lift_m = np.where(on_road, 0, near.height_m)
    return _route(xy, lift_m, CROSSING_M_S, ActorGroup.PERSON, people_per_km, kerb_m - 0.3, phase=len(roads.arms))
