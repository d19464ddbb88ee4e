"""Road layouts: arms that meet at the origin, and the kerbs between them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.config import Site
from lidar_sim2real.simulation.sampling import pick, pick_weighted

BAY_M = (4.9, 2.1)  # a parking bay's length and width
PARKING_ANGLES = {0.0: 80, np.pi / 4: 4, np.pi / 3: 6, np.pi / 2: 10}  # to the kerb, and their weights
SIDE_ROAD_LENGTH_M = 65
LINE_STEP_M = 2.0
_STRAIGHT_M = 25  # an arm bends only beyond this distance
_MOST_BEND_RAD = 0.5
_POINTS_AT_ONCE = 256  # comparing all of a long drive's kerb with itself would take gigabytes


@dataclass(frozen=True)
class Arm:
    """A road leaving the junction. Looking outwards, traffic leaves on the right and arrives on the left."""

    angle: float
    curvature: float
    length_m: float
    lanes: int
    lane_m: float
    median_m: float
    edge_m: float  # beyond the outer lane: room for cyclists
    parking_angle: float | None

    @property
    def parking_m(self) -> float:
        """The width of the strip along each kerb in which cars park."""
        if self.parking_angle is None:
            return 0
        return BAY_M[0] * math.sin(self.parking_angle) + BAY_M[1] * math.cos(self.parking_angle)

    @property
    def half_width_m(self) -> float:
        return self.median_m / 2 + self.lanes * self.lane_m + self.edge_m + self.parking_m

    def line(self, start_m: float, left_m: float) -> np.ndarray:
        """(N, 2) points from `start_m` outwards, at a constant distance to the left of the centre line."""
        along = np.arange(0, max(self.length_m, start_m + 10), LINE_STEP_M)
        heading = self.angle + np.clip(
            self.curvature * np.maximum(along - _STRAIGHT_M, 0), -_MOST_BEND_RAD, _MOST_BEND_RAD
        )
        forward = np.stack([np.cos(heading), np.sin(heading)], axis=1)
        points = (np.cumsum(forward, axis=0) - forward[0]) * LINE_STEP_M + forward[:, ::-1] * (-left_m, left_m)
        return points[along >= start_m]


def resampled(points: np.ndarray, spacing_m: float = 1.0) -> np.ndarray:
    """Evenly spaced points along the line through (N, 2) points."""
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points[:, :2], axis=0), axis=1))])
    steps = np.arange(0, along[-1], spacing_m)
    return np.stack([np.interp(steps, along, values) for values in points.T], axis=1)


def joined(inward: np.ndarray, outward: np.ndarray) -> np.ndarray:
    """(N, 2) points a metre apart, which come in along one outward line, turn, and leave along another."""
    start = inward[0]
    end = outward[0]
    pull = np.linalg.norm(end - start) * 0.2
    controls = np.array([start, start + (start - inward[1]) * pull, end + (end - outward[1]) * pull, end])
    t = np.linspace(0, 1, 12)[1:-1, None]
    bezier = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ controls
    return resampled(np.vstack([inward[::-1], bezier, outward]))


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
        """(N,) how far inland each point's normal runs before another stretch of the kerb is nearer."""
        reach_m = np.empty(len(self.points))
        for start in range(0, len(reach_m), _POINTS_AT_ONCE):
            rows = slice(start, start + _POINTS_AT_ONCE)
            to_others = self.points[None, ::3] - self.points[rows, None]
            inland = np.einsum("ijk,ik->ij", to_others, self.normals[rows])
            radii = np.einsum("ijk,ijk->ij", to_others, to_others) / np.maximum(2 * inland, 1e-9)
            reach_m[rows] = np.where(inland > 0.05, radii, np.inf).min(axis=1)
        return reach_m

    def inland(self, depth_m: float) -> np.ndarray:
        """(N, 2) points so far behind the kerb, or as far as its land reaches."""
        return self.points + self.normals * np.minimum(depth_m, self.reach_m)[:, None]


@dataclass(frozen=True, eq=False)
class Roads:
    arms: list[Arm]  # counter-clockwise
    kerbs: list[Kerb]  # kerbs[i] lies between arms[i] and the next
    junction_m: float  # how far out the arms begin
    rural: bool

    @property
    def has_junction(self) -> bool:
        return len(self.arms) > 2


def draw_roads(rng: Generator, site: Site, extra_length_m: float = 0) -> Roads:
    """A main road through the origin, and perhaps a side road to its left and one to its right."""
    rural = rng.random() < site.rural
    angle = rng.uniform(0, 2 * np.pi)
    main = _draw_arm(rng, site, rural, angle, site.road_length_m + extra_length_m)
    opposite = replace(main, angle=angle + np.pi + rng.normal(0, 0.05), curvature=-main.curvature)

    def side_road(chance: float, quarter_turns: int) -> list[Arm]:
        if rng.random() >= chance:
            return []
        side_angle = angle + quarter_turns * np.pi / 2 + rng.uniform(-0.35, 0.35)
        return [_draw_arm(rng, site, rural, side_angle, SIDE_ROAD_LENGTH_M + extra_length_m)]

    arms = [main, *side_road(site.side_roads[0], 1), opposite, *side_road(site.side_roads[1], 3)]
    junction_m = max(arm.half_width_m for arm in arms) * 1.35 + rng.uniform(3, 7) if len(arms) > 2 else 4.0
    kerbs = [
        Kerb(
            joined(arm.line(junction_m, arm.half_width_m), following.line(junction_m, -following.half_width_m)),
            height_m=rng.uniform(0, 0.04) if rural or rng.random() < 0.12 else rng.uniform(0.05, 0.17),
            pavement_m=rng.uniform(0.8, 2.5) if rural else rng.uniform(*site.pavement_m),
        )
        for arm, following in zip(arms, arms[1:] + arms[:1], strict=True)
    ]
    return Roads(arms, kerbs, junction_m, rural)


def _draw_arm(rng: Generator, site: Site, rural: bool, angle: float, length_m: float) -> Arm:
    lanes = pick_weighted(rng, {lanes: lanes**-1.5 for lanes in range(site.lanes[0], site.lanes[1] + 1)})
    parking = not rural and rng.random() < site.parking
    return Arm(
        angle=angle,
        curvature=rng.normal(0, 0.006) * (rng.random() < 0.5),
        length_m=length_m,
        lanes=lanes,
        lane_m=rng.uniform(2.3 if lanes == 1 and not rural else 3.0, 3.7),
        median_m=rng.uniform(1.2, 6) * (rng.random() < (0.6 if lanes > 1 else 0.08)),
        edge_m=pick(rng, [0.4, 0.9, 1.6]),
        parking_angle=pick_weighted(rng, PARKING_ANGLES) if parking else None,
    )
