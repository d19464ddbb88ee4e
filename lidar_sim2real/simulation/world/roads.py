"""Road layouts: arms that meet at the origin, the kerbs between them, and the routes through them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lidar_sim2real.simulation.config import Site
from lidar_sim2real.simulation.sampling import pick
from lidar_sim2real.simulation.world.environment import ActorGroup, Route

PARKING_WIDTH_M = 2.1
_CORNERING_M_S2, _BRAKING_M_S2 = 2.5, 2.0


@dataclass(frozen=True)
class Arm:
    """A road leaving the junction. Looking outwards, traffic leaves on the right and arrives on the left."""

    angle: float
    curvature: float
    length_m: float
    lanes: int
    lane_m: float
    median_m: float
    edge_m: float  # from the outer lane to the kerb: room for cyclists, and for parked cars
    parking: bool

    @property
    def half_width_m(self) -> float:
        return self.median_m / 2 + self.lanes * self.lane_m + self.edge_m

    def line(self, start_m: float, left_m: float) -> np.ndarray:
        """(N, 2) points from `start_m` outwards, at a constant distance to the left of the centre line."""
        along = np.arange(0, max(self.length_m, start_m + 10), 2.0)
        heading = self.angle + np.clip(self.curvature * np.maximum(along - 25, 0), -0.5, 0.5)
        forward = np.stack([np.cos(heading), np.sin(heading)], axis=1)
        points = (np.cumsum(forward, axis=0) - forward[0]) * 2 + forward[:, ::-1] * (-left_m, left_m)
        return points[along >= start_m]


def resampled(points: np.ndarray, spacing_m: float = 1.0) -> np.ndarray:
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points[:, :2], axis=0), axis=1))])
    steps = np.arange(0, along[-1], spacing_m)
    return np.stack([np.interp(steps, along, values) for values in points.T], axis=1)


def _joined(inward: np.ndarray, outward: np.ndarray) -> np.ndarray:
    """Come in along one outward line, turn smoothly, and leave along another."""
    start, end = inward[0], outward[0]
    pull = np.linalg.norm(end - start) * 0.2
    controls = np.array([start, start + (start - inward[1]) * pull, end + (end - outward[1]) * pull, end])
    t = np.linspace(0, 1, 12)[1:-1, None]
    curve = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ controls
    return resampled(np.vstack([inward[::-1], curve, outward]))


@dataclass(frozen=True, eq=False)
class Kerb:
    """The edge of the land between two arms, with the land on its right."""

    points: np.ndarray  # (N, 2), a metre apart
    height_m: float
    pavement_m: float

    @cached_property
    def headings(self) -> np.ndarray:
        step = np.gradient(self.points, axis=0)
        return np.arctan2(step[:, 1], step[:, 0])

    @cached_property
    def normals(self) -> np.ndarray:
        return np.stack([np.sin(self.headings), -np.cos(self.headings)], axis=1)

    @cached_property
    def reach_m(self) -> np.ndarray:
        """How far inland each point's normal runs before another stretch of the kerb is nearer."""
        others = self.points[None, ::3] - self.points[:, None]
        towards = np.einsum("ijk,ik->ij", others, self.normals)
        radii = np.einsum("ijk,ijk->ij", others, others) / np.maximum(2 * towards, 1e-9)
        return np.where(towards > 0.05, radii, np.inf).min(axis=1)

    def inland(self, depth_m: float) -> np.ndarray:
        return self.points + self.normals * np.minimum(depth_m, self.reach_m)[:, None]


@dataclass(frozen=True, eq=False)
class Roads:
    arms: list[Arm]  # counter-clockwise
    kerbs: list[Kerb]  # kerbs[i] lies between arms[i] and the next
    junction_m: float  # how far out the arms begin
    rural: bool


def draw_roads(rng: Generator, site: Site, extra_length_m: float = 0) -> Roads:
    rural = rng.random() < site.rural

    def arm(angle: float, length_m: float) -> Arm:
        lanes, parking = (
            int(rng.integers(min(site.lanes), max(site.lanes) + 1)),
            not rural and rng.random() < site.parking,
        )
        return Arm(
            angle=angle,
            curvature=rng.normal(0, 0.006) * (rng.random() < 0.5),
            length_m=length_m,
            lanes=lanes,
            lane_m=rng.uniform(2.3 if lanes == 1 and not rural else 3.0, 3.6),
            median_m=rng.uniform(1.2, 6) * (rng.random() < (0.6 if lanes > 1 else 0.08)),
            edge_m=pick(rng, [0.4, 0.9, 1.6]) + parking * PARKING_WIDTH_M,
            parking=parking,
        )

    turn, length_m = rng.uniform(0, 2 * np.pi), site.road_length_m + extra_length_m
    first = arm(turn, length_m)
    opposite = Arm(**{**vars(first), "angle": turn + np.pi + rng.normal(0, 0.05), "curvature": -first.curvature})
    sides = [
        [arm(turn + side * np.pi / 2 + rng.uniform(-0.35, 0.35), 65 + extra_length_m)] if rng.random() < chance else []
        for side, chance in zip((1, 3), site.side_roads, strict=True)
    ]
    arms = [first, *sides[0], opposite, *sides[1]]
    junction_m = max(a.half_width_m for a in arms) * 1.35 + rng.uniform(3, 7) if len(arms) > 2 else 4.0
    kerbs = [
        Kerb(
            _joined(this.line(junction_m, this.half_width_m), following.line(junction_m, -following.half_width_m)),
            height_m=rng.uniform(0, 0.04) if rural or rng.random() < 0.12 else rng.uniform(0.05, 0.17),
            pavement_m=rng.uniform(0.8, 2.5) if rural else rng.uniform(*site.pavement_m),
        )
        for this, following in zip(arms, arms[1:] + arms[:1], strict=True)
    ]
    return Roads(arms, kerbs, junction_m, rural)


def _route(
    xy: np.ndarray,
    lift_m: ArrayLike,
    speed_m_s: float,
    group: ActorGroup,
    per_km: float,
    stop_m: float = -1,
    phase: int = 0,
) -> Route:
    step = np.gradient(xy, axis=0)
    bend = np.abs(np.gradient(np.unwrap(np.arctan2(step[:, 1], step[:, 0]))))
    limit = np.minimum(speed_m_s**2, np.maximum(_CORNERING_M_S2 / (bend + 1e-9), 4))
    ahead = 2 * _BRAKING_M_S2 * np.arange(len(xy))
    speeds = np.sqrt(np.minimum.accumulate((limit + ahead)[::-1])[::-1] - ahead + 1e-6)
    points = np.column_stack([xy, np.broadcast_to(lift_m, len(xy))])
    return Route(points, speeds, group, per_km * len(xy) / 1000, stop_m, phase)


def _driving_routes(rng: Generator, roads: Roads, site: Site) -> list[Route]:
    speed, vehicles, riders = (
        rng.uniform(*span) for span in (site.speed_m_s, site.vehicles_per_km, site.riders_per_km)
    )
    start_m, routes = roads.junction_m, []

    def lane_offset(arm: Arm, lane: int) -> float:
        if lane < 0:
            return arm.half_width_m - arm.parking * PARKING_WIDTH_M - 0.45
        return arm.median_m / 2 + (min(lane, arm.lanes - 1) + 0.5) * arm.lane_m

    for phase, arm in enumerate(roads.arms):
        for lane in range(-1, arm.lanes):  # lane -1 is the cyclists'
            turns = {other: np.sin(other.angle - arm.angle) for other in roads.arms if other is not arm}
            # Right turns leave from the outer lane, and left turns from the inner one.
            exits = [
                o for o, turn in turns.items() if abs(turn) < 0.5 or lane in ((-1, arm.lanes - 1) if turn > 0 else (0,))
            ]
            for other in exits or turns:
                inward = arm.line(start_m, lane_offset(arm, lane))
                xy = _joined(inward, other.line(start_m, -lane_offset(other, lane)))
                stop_m = len(inward) * 2 - 7 if len(roads.arms) > 2 else -1
                group, pace, density = (
                    (ActorGroup.RIDER, rng.uniform(3.5, 6.5), riders)
                    if lane < 0
                    else (ActorGroup.VEHICLE, speed, vehicles)
                )
                routes.append(_route(xy, 0, pace, group, density / len(exits or turns), stop_m, phase))
    return routes


def _walking_routes(rng: Generator, roads: Roads, people_per_km: float) -> list[Route]:
    routes = []
    for index, (arm, kerb) in enumerate(zip(roads.arms, roads.kerbs, strict=True)):
        for direction in (1, -1):
            along = resampled(kerb.inland(kerb.pavement_m * rng.uniform(0.45, 0.8)))[::direction]
            routes.append(_route(along, kerb.height_m, 1.35, ActorGroup.PERSON, people_per_km * 0.35))
            if len(roads.arms) > 2:
                near, far = (kerb, roads.kerbs[index - 1])[::direction]
                offsets = (arm.half_width_m + near.pavement_m * 0.6, -arm.half_width_m - far.pavement_m * 0.6)
                inward, outward = (
                    arm.line(roads.junction_m + direction + 1, direction * left)[:12] for left in offsets
                )
                xy = resampled(np.vstack([inward[::-1], outward]))
                kerbside_m = len(inward) * 2 - 2 + near.pavement_m * 0.6
                on_road = np.abs(np.arange(len(xy)) - kerbside_m - arm.half_width_m) < arm.half_width_m
                lift = np.where(on_road, 0, near.height_m)
                routes.append(
                    _route(xy, lift, 1.4, ActorGroup.PERSON, people_per_km * 0.4, kerbside_m - 0.3, len(roads.arms))
                )
    return routes


def draw_routes(rng: Generator, roads: Roads, site: Site, people_per_km: float) -> list[Route]:
    """Each arm has a green phase of its own, and then people cross everywhere."""
    return _driving_routes(rng, roads, site) + _walking_routes(rng, roads, people_per_km)
