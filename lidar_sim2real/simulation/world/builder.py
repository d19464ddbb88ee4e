"""A site under construction: what has been put on it so far."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.catalogue import VARIANTS, scenery
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import sheet
from lidar_sim2real.simulation.world.environment import SPAWN_POINT, ActorGroup, Environment, Route


class EnvironmentBuilder:
    def __init__(self, rng: Generator, ground: HeightField) -> None:
        self.rng, self.ground = rng, ground
        self.surfaces: list[Mesh] = []
        self._shapes: list[tuple[Mesh, np.ndarray]] = []
        self._placements: list[tuple[float, ...]] = []
        self._spawn_points: list[tuple[float, ...]] = []

    def variant(self) -> int:
        return int(self.rng.random() * VARIANTS)

    def pave(self, xy: np.ndarray, lift_m: ArrayLike, material: ArrayLike) -> None:
        """Lay a (rows, columns, 2) grid over the ground."""
        heights = self.ground.at(xy.reshape(-1, 2)).reshape(xy.shape[:2]) + lift_m
        self.surfaces.append(sheet(np.dstack([xy, heights]), material))

    def put(self, name: str, place: np.ndarray, yaw: float, variant: int | None = None) -> None:
        """Stand scenery at x, y and lift. A random variant is also stretched at random; a chosen one tiles exactly."""
        stretch = self.rng.uniform(0.85, 1.18, 3) if variant is None else (1, 1, 1)
        self._shapes.append(scenery(name, self.variant() if variant is None else variant))
        self._placements.append((*place, yaw, *stretch))

    def spot(
        self,
        group: ActorGroup,
        place: np.ndarray,
        heading: float,
        chance: float,
        scatter_m: float = 0.12,
        spread: float = 0.04,
    ) -> None:
        self._spawn_points.append((*place, scatter_m, heading, spread, 0, chance, group))

    def finish(self, routes: list[Route], keep_clear: np.ndarray) -> Environment:
        """Scenery that would swallow one of the (N, 2) `keep_clear` points is left out."""
        placements = np.array(self._placements).reshape(-1, 7)
        placements[:, 2] += self.ground.at(placements)
        parts, obstacles = list(self.surfaces), []
        for (mesh, (low, high)), (x, y, z, yaw, *stretch) in zip(self._shapes, placements.tolist(), strict=True):
            cos, sin = math.cos(yaw), math.sin(yaw)
            turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
            linear = turn * np.array(stretch)[:, None]
            centre, size = (low + high) / 2 @ linear + (x, y, z), (high - low) * stretch
            if (
                len(keep_clear)
                and (np.abs((keep_clear - centre[:2]) @ turn[:2, :2].T) < size[:2] / 2 + 1).all(axis=1).any()
            ):
                continue
            parts.append(mesh.with_vertices(mesh.vertices @ linear + (x, y, z)))
            obstacles.append((*centre, *size, yaw))
        obstacles += [(x, y, 0, 1, 1, 1, 0) for x, y in keep_clear]
        return Environment(
            Mesh.join(parts),
            self.ground,
            np.array(self._spawn_points, SPAWN_POINT),
            np.reshape(obstacles, (-1, 7)),
            tuple(routes),
        )
