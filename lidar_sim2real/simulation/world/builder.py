"""An environment under construction."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.catalogue import VARIANTS, scenery
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import sheet
from lidar_sim2real.simulation.world.environment import SPAWN_POINT, ActorGroup, Environment, Route

SCENERY_STRETCH = (0.85, 1.18)
ANY_HEADING = 9  # a spread, in radians, that leaves no direction likelier than another
_MAST_CLEARANCE_M = 1


class EnvironmentBuilder:
    """A place is (3,): x and y in the world, and the lift above the ground."""

    def __init__(self, rng: Generator, ground: HeightField) -> None:
        self.rng = rng
        self.ground = ground
        self.meshes: list[Mesh] = []  # already in the world's axes, and no obstacle to road users
        self._shapes: list[tuple[Mesh, np.ndarray]] = []
        self._placements: list[tuple[float, ...]] = []
        self._spawn_points: list[tuple[float, ...]] = []

    def draw_variant(self) -> int:
        return int(self.rng.random() * VARIANTS)

    def add_surface(self, xy: np.ndarray, lift_m: ArrayLike, material: ArrayLike) -> None:
        """Lay a (rows, columns, 2) grid over the ground."""
        heights = self.ground.at(xy.reshape(-1, 2)).reshape(xy.shape[:2]) + lift_m
        self.meshes.append(sheet(np.dstack([xy, heights]), material))

    def add_scenery(self, name: str, place: np.ndarray, yaw: float, variant: int | None = None) -> None:
        """A random variant is also stretched at random; a chosen one tiles exactly."""
        stretch = self.rng.uniform(*SCENERY_STRETCH, 3) if variant is None else (1, 1, 1)
        self._shapes.append(scenery(name, self.draw_variant() if variant is None else variant))
        self._placements.append((*place, yaw, *stretch))

    def add_spawn_point(
        self,
        group: ActorGroup,
        place: np.ndarray,
        heading: float,
        chance: float,
        scatter_m: float = 0.12,
        heading_spread: float = 0.04,
    ) -> None:
        self._spawn_points.append((*place, scatter_m, heading, heading_spread, 0, chance, group))

    def finish(self, routes: list[Route], masts: np.ndarray) -> Environment:
        """Scenery that would swallow one of the sensors' masts, at (N, 2) x and y, is left out."""
        placements = np.array(self._placements).reshape(-1, 7)
        placements[:, 2] += self.ground.at(placements)
        parts = list(self.meshes)
        obstacles = []
        for (mesh, (low, high)), (x, y, z, yaw, *stretch) in zip(self._shapes, placements.tolist(), strict=True):
            cos, sin = math.cos(yaw), math.sin(yaw)
            rotation = np.array(
                [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]
            )  # of row vectors; make_pose is too slow here
            linear = rotation * np.array(stretch)[:, None]
            centre = (low + high) / 2 @ linear + (x, y, z)
            size = (high - low) * stretch
            if len(masts):
                offsets = np.abs((masts - centre[:2]) @ rotation[:2, :2].T)
                if (offsets < size[:2] / 2 + _MAST_CLEARANCE_M).all(axis=1).any():
                    continue
            parts.append(mesh.with_vertices(mesh.vertices @ linear + (x, y, z)))
            obstacles.append((*centre, *size, yaw))
        obstacles += [(x, y, 0, 1, 1, 1, 0) for x, y in masts]
        spawn_points = np.array(self._spawn_points, SPAWN_POINT)
        return Environment(Mesh.join(parts), self.ground, spawn_points, np.reshape(obstacles, (-1, 7)), tuple(routes))
