"""Triangle meshes with a material on each triangle."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.kinds import Kind


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # (V, 3) float
    triangles: np.ndarray  # (T, 3) int32
    materials: np.ndarray  # (T,) uint8, values of `Material`

    @staticmethod
    def join(parts: Sequence["Mesh"]) -> "Mesh":
        starts = accumulate((len(part.vertices) for part in parts), initial=0)
        return Mesh(
            np.concatenate([part.vertices for part in parts], dtype=np.float32),
            np.concatenate([part.triangles + next(starts) for part in parts], dtype=np.int32),
            np.concatenate([part.materials for part in parts]),
        )

    def with_vertices(self, vertices: np.ndarray) -> "Mesh":
        return Mesh(vertices, self.triangles, self.materials)

    def placed(
        self,
        position: ArrayLike = (0, 0, 0),
        yaw: float = 0.0,
        scale: ArrayLike = 1.0,
        roll: float = 0.0,
        pitch: float = 0.0,
    ) -> "Mesh":
        """Scaled, then turned, then moved."""
        vertices = self.vertices * scale
        if yaw or pitch or roll:
            vertices = vertices @ make_pose(yaw=yaw, pitch=pitch, roll=roll)[:3, :3].T
        return self.with_vertices(vertices + position)

    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and the highest corner."""
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)], np.float64)


@dataclass(frozen=True, eq=False)
class Asset:
    """A road user's shape, centred on its hull: the part that a label covers, without mirrors, prams or luggage."""

    kind: Kind
    mesh: Mesh
    size: np.ndarray  # the hull's length, width and height

    @staticmethod
    def around(kind: Kind, hull: Sequence[Mesh], extras: Sequence[Mesh] = ()) -> "Asset":
        low, high = Mesh.join(hull).bounds()
        centred = Mesh.join([*hull, *extras]).placed((*-(low + high)[:2] / 2, 0))
        return Asset(kind, centred, np.array([*(high - low)[:2], high[2]]))
