"""Static structure as small rectangles that rays can hit, each fitted to the spread of the points in a cell."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import sheet

MOST_PATCHES = 60_000
_CELL_M = 0.2
_OVERHEAD_M = 3.0  # cells are twice as large from here up, where nothing is mistaken for a road user
_OBSTACLE_M = 0.4
_LEAVES_OPENNESS = 0.4  # to start from: a solid front would hide the rest of a tree from the calibration
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


@dataclass(frozen=True, eq=False)
class Patches:
    """A flat patch is one rectangle. Any other is an upright cross, which shows a width to every sensor."""

    centres: np.ndarray  # (N, 3)
    axes: np.ndarray  # (N, 3, 3): half its width, half its height, and half the cross piece's width (or zero)
    materials: np.ndarray
    openness: np.ndarray  # (N,) scales the width. Only a cross may shrink: a wall must not come apart

    def count(self, frames: list[np.ndarray]) -> np.ndarray:
        """Points per frame that lie nearest to each patch."""
        nearest = KDTree(self.centres).query(np.concatenate(frames), distance_upper_bound=3 * _CELL_M)[1]
        return np.bincount(nearest, minlength=len(self.centres) + 1)[:-1] / len(frames)

    def corrected(self, real: np.ndarray, simulated: np.ndarray) -> "Patches":
        """Narrower where the simulation has too many points, and wider where it has too few."""
        near = _neighbours(self.centres, 2.5 * _CELL_M)
        ratio = (near @ real + 2 * real + 0.3) / (near @ simulated + 2 * simulated + 0.3)
        widest = np.where(self.materials == Material.HEDGE, 1.2, 3)
        return replace(self, openness=np.clip(self.openness * ratio, 0.02, widest))

    def mesh(self) -> Mesh:
        crossed = self.axes[:, 2].any(axis=1)
        scale = np.where(crossed, self.openness, np.maximum(self.openness, 1))[:, None]
        rows = np.concatenate([np.arange(len(self.axes)), np.flatnonzero(crossed)])
        across = np.concatenate([self.axes[:, 0] * scale, (self.axes[:, 2] * scale)[crossed]])
        corners = self.centres[rows, None] + _CORNERS @ np.stack([across, self.axes[rows, 1]], axis=1)
        triangles = 4 * np.arange(len(rows))[:, None, None] + [(0, 1, 2), (0, 2, 3)]
        return Mesh(corners.reshape(-1, 3), triangles.reshape(-1, 3), np.repeat(self.materials[rows], 2))

    def obstacles(self, ground: HeightField) -> np.ndarray:
        """(M, 7) boxes that keep road users out of walls and poles."""
        height = self.centres[:, 2] - ground.at(self.centres)
        cells = np.unique(np.round(self.centres[(height > 0.5) & (height < 1.7), :2] / _OBSTACLE_M), axis=0)
        return np.column_stack(
            [cells * _OBSTACLE_M, np.tile((0, _OBSTACLE_M / 2, _OBSTACLE_M / 2, 1, 0), (len(cells), 1))]
        )


def ground_mesh(ground: HeightField) -> Mesh:
    xy = np.indices(ground.heights.shape).transpose(1, 2, 0) * ground.cell_m + ground.origin
    return sheet(np.dstack([xy, ground.heights]), Material.ASPHALT)


def fit_patches(points: np.ndarray, ground: HeightField) -> Patches:
    """From the structure's (N, 3) points of several frames. A cell with a single point gets no patch."""
    overhead = points[:, 2] - ground.at(points) > _OVERHEAD_M
    cell_m = _CELL_M
    while True:
        i, j, k = np.floor(points / np.where(overhead, 2 * cell_m, cell_m)[:, None]).astype(np.int64).T
        _, cell_of, counts = np.unique(
            (i << 40) + (j << 20) + 2 * k + overhead, return_inverse=True, return_counts=True
        )
        if (counts > 1).sum() <= MOST_PATCHES:
            break
        cell_m *= 1.3
    to_mean = coo_array((1 / counts[cell_of], (cell_of, np.arange(len(points)))), (len(counts), len(points))).tocsr()
    to_mean = to_mean[np.flatnonzero(counts > 1)]
    wide = points.astype(np.float64)
    centres = to_mean @ wide
    second = to_mean @ _outer(wide).reshape(-1, 9)
    half_cell = np.where(to_mean @ overhead.astype(float) > 0.5, cell_m, cell_m / 2)
    own = second.reshape(-1, 3, 3) - _outer(centres)

    near = _neighbours(centres, 3 * cell_m)
    near = near / near.sum(axis=1)[:, None]
    around = (near @ second).reshape(-1, 3, 3) - _outer(near @ centres)
    # One beam's trace on a wall is a line: taking it to extend upwards makes it a plane.
    spread, directions = np.linalg.eigh(around + np.diag([0, 0, 0.002]))
    flat = (spread[:, 0] < 0.04**2) & (spread[:, 0] < 0.25 * spread[:, 1]) & (around[:, 0, 0] + around[:, 1, 1] > 0.02)
    flat_normal = directions[:, :, 0] + (1e-6, 0, 0)
    angle = np.arctan2(2 * own[:, 0, 1], own[:, 0, 0] - own[:, 1, 1]) / 2
    normal = np.where(flat[:, None], flat_normal, np.stack([-np.sin(angle), np.cos(angle), 0 * angle], axis=1))
    across = np.cross((0, 0, 1), normal)
    across = across / np.linalg.norm(across, axis=1, keepdims=True)
    axes = np.stack([across, np.cross(normal, across), normal], axis=1)
    halves = np.sqrt(3 * np.einsum("nai,nij,naj->na", axes, own, axes).clip(0)) + 0.02
    # A simulated beam passes a little above or below the real one, and must still find the patch.
    halves[:, 1] = np.maximum(halves[:, 1], half_cell * 1.1)
    halves[:, 2] *= ~flat
    leafy = spread[:, 0] > 0.1**2
    materials = np.where(leafy, Material.HEDGE, Material.WALL).astype(np.uint8)
    return Patches(centres, axes * halves[..., None], materials, np.where(leafy, _LEAVES_OPENNESS, 1))


def _outer(rows: np.ndarray) -> np.ndarray:
    return rows[:, :, None] * rows[:, None]


def _neighbours(centres: np.ndarray, radius_m: float) -> coo_array:
    """A matrix that sums over each centre and those near it."""
    first, second = KDTree(centres).query_pairs(radius_m, output_type="ndarray").T
    own = np.arange(len(centres))
    rows = np.concatenate([first, second, own])
    columns = np.concatenate([second, first, own])
    return coo_array((np.ones(len(rows)), (rows, columns)), (len(own), len(own)))
