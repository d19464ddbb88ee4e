"""The few solids that every shape is made of."""

import math
from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lidar_sim2real.simulation.assets.mesh import Mesh


@cache
def _grid_triangles(rows: int, columns: int, closed: bool) -> np.ndarray:
    index = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    if closed:
        index = np.hstack([index, index[:, :1]])
    a = index[:-1, :-1]
    b = index[:-1, 1:]
    c = index[1:, 1:]
    d = index[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


@cache
def _solid_faces(rows: int, columns: int, material: int) -> tuple[np.ndarray, np.ndarray]:
    fan = np.array([(0, corner, corner + 1) for corner in range(1, columns - 1)], np.int32)
    triangles = np.vstack([_grid_triangles(rows, columns, closed=True), fan, fan + (rows - 1) * columns])
    return triangles, np.full(len(triangles), material, np.uint8)


def sheet(grid: ArrayLike, material: ArrayLike, closed: bool = False) -> Mesh:
    """The surface through a (rows, columns, 3) grid. `material` is one value, or one per cell."""
    points = np.asarray(grid, np.float64)
    rows, columns = points.shape[:2]
    materials = np.empty((rows - 1, columns - 1 + closed, 2), np.uint8)
    materials[:] = np.asarray(material)[..., None]
    return Mesh(points.reshape(-1, 3), _grid_triangles(rows, columns, closed), materials.ravel())


def loft(rings: np.ndarray, material: int) -> Mesh:
    """A solid through (rings, corners, 3) cross-sections, capped at both ends."""
    return Mesh(rings.reshape(-1, 3), *_solid_faces(*rings.shape[:2], material))


@cache
def circle(sides: int) -> np.ndarray:
    """(sides, 2) corners on the unit circle."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


_UNIT_BOX = np.array([[(x, y, z) for x, y in ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5))] for z in (0, 1)])


def block(base: ArrayLike, size: ArrayLike, material: int) -> Mesh:
    """A box whose bottom face is centred on `base`."""
    return loft(_UNIT_BOX * size + base, material)


def tube(path: ArrayLike, radii: ArrayLike, material: int, sides: int = 6) -> Mesh:
    """A limb, pole or wheel along two or more points, with one radius or one for each point."""
    points = np.asarray(path, np.float64)
    x, y, z = points[-1] - points[0]
    flat = math.hypot(x, y)
    length = math.hypot(flat, z) + 1e-9
    cos, sin = (x / flat, y / flat) if flat > 1e-6 else (1.0, 0.0)
    ring = circle(sides) @ np.array([[-sin, cos, 0], [-cos * z / length, -sin * z / length, flat / length]])
    return loft(points[:, None] + np.reshape(radii, (-1, 1, 1)) * ring, material)


def column(centres: ArrayLike, radii: ArrayLike, material: int, sides: int = 8) -> Mesh:
    """Level ellipses, one above another: (N, 3) centres and (N, 2) radii in x and y."""
    rings = np.repeat(np.asarray(centres, np.float64)[:, None], sides, axis=1)
    rings[..., :2] += circle(sides) * np.asarray(radii)[:, None]
    return loft(rings, material)


@cache
def _unit_sphere(sides: int, levels: int) -> np.ndarray:
    """A little larger than 1, to make up for its flat faces."""
    latitudes = np.linspace(-1.2, 1.2, levels)[:, None, None]
    return np.dstack([np.cos(latitudes) * circle(sides) * 1.07, np.sin(latitudes).repeat(sides, axis=1) * 1.05])


def ellipsoid(centre: ArrayLike, radii: ArrayLike, material: int, sides: int = 7, levels: int = 4) -> Mesh:
    return loft(_unit_sphere(sides, levels) * radii + centre, material)


def copies(mesh: Mesh, positions: ArrayLike) -> Mesh:
    """The mesh moved by each of (N, 3) offsets."""
    offsets = np.reshape(positions, (-1, 1, 3))
    starts = np.arange(len(offsets), dtype=np.int32)[:, None, None] * len(mesh.vertices)
    return Mesh(
        (mesh.vertices + offsets).reshape(-1, 3),
        (mesh.triangles + starts).reshape(-1, 3),
        np.tile(mesh.materials, len(offsets)),
    )


def pair(mesh: Mesh) -> Mesh:
    """The mesh and its mirror image on the other side of y = 0."""
    return Mesh.join([mesh, mesh.with_vertices(mesh.vertices * (1, -1, 1))])


def roughened(mesh: Mesh, rng: Generator, spread_m: float) -> Mesh:
    return mesh.with_vertices(mesh.vertices + rng.normal(0, spread_m, mesh.vertices.shape))
