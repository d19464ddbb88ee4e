"""An environment under construction."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.catalogue import SCENERY_VARIANTS, scenery
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import sheet
from lidar_sim2real.simulation.world.environment import SPAWN_POINT, ActorGroup, Environment, Route

SCENERY_STRETCH = (0.85, 1.18)
ANY_HEADING = 9  # a spread, in radians, that leaves no direction likelier than another
_MAST_CLEARANCE_M = 1
Place = tuple[float, float, float]  # x and y in the world, and the lift above the ground


class EnvironmentBuilder:
    def __init__(self, rng: Generator, ground: HeightField) -> None:
        self.rng = rng
        self.ground = ground
        self.meshes: list[Mesh] = []  # already in the world's axes, and no obstacle to road users
        self._shapes: list[tuple[Mesh, np.ndarray]] = []
        self._placements: list[tuple[float, ...]] = []
        self._spawn_points: list[tuple[float, ...]] = []

    def draw_variant(self) -> int:
        return int(self.rng.random() * SCENERY_VARIANTS)

    def add_surface(self, xy: np.ndarray, lift_m: ArrayLike, material: ArrayLike) -> None:
        """Lay a (rows, columns, 2) grid over the ground."""
        heights = self.ground.at(xy.reshape(-1, 2)).reshape(xy.shape[:2]) + lift_m
        self.meshes.append(sheet(np.dstack([xy, heights]), material))

    def add_scenery(self, name: str, place: Place, yaw: float, variant: int | None = None) -> None:
        """A random variant is also stretched at random; a chosen one tiles exactly."""
        self._shapes.append(scenery(name, self.draw_variant() if variant is None else variant))
        self._placements.append((*place, yaw, variant is None))

    def add_spawn_point(
        self,
        group: ActorGroup,
        place: Place,
        heading: float,
        chance: float,
        scatter_m: float = 0.12,
        heading_spread: float = 0.04,
    ) -> None:
        self._spawn_points.append((*place, scatter_m, heading, heading_spread, 0, chance, group))

    def finish(self, routes: list[Route], masts: np.ndarray) -> Environment:
        """Scenery that would swallow one of the sensors' masts, at (N, 2) x and y, is left out."""
        placements = np.array(self._placements).reshape(-1, 5)
        positions, yaws, is_stretched = placements[:, :3], placements[:, 3], placements[:, 4:]
        positions[:, 2] += self.ground.at(positions)
        stretches = np.where(is_stretched, self.rng.uniform(*SCENERY_STRETCH, positions.shape), 1)
        rotations = np.tile(np.eye(3), (len(yaws), 1, 1))  # of row vectors
        cos, sin = np.cos(yaws), np.sin(yaws)
        rotations[:, :2, :2] = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
        linears = rotations * stretches[:, :, None]
        low, high = np.reshape([bounds for _, bounds in self._shapes], (-1, 2, 3)).transpose(1, 0, 2)
        centres = np.einsum("ni,nij->nj", (low + high) / 2, linears) + positions
        sizes = (high - low) * stretches
        to_masts = np.abs(np.einsum("nmj,nij->nmi", masts - centres[:, None, :2], rotations[:, :2, :2]))
        swallows = (to_masts < sizes[:, None, :2] / 2 + _MAST_CLEARANCE_M).all(axis=2).any(axis=1)
        parts = list(self.meshes)
        for row in np.flatnonzero(~swallows):
            mesh, _ = self._shapes[row]
            parts.append(mesh.with_vertices(mesh.vertices @ linears[row] + positions[row]))
        obstacles = [np.column_stack([centres, sizes, yaws])[~swallows], *((x, y, 0, 1, 1, 1, 0) for x, y in masts)]
        spawn_points = np.array(self._spawn_points, SPAWN_POINT)
        return Environment(Mesh.join(parts), self.ground, spawn_points, np.vstack(obstacles), tuple(routes))
