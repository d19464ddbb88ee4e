"""Vegetation. Rays sink into foliage or pass through it, so a few lumps give a porous plant."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import column, ellipsoid, roughened, tube
from lidar_sim2real.simulation.sampling import pick


def _lumps(rng: Generator, centre: np.ndarray, radii: np.ndarray, count: int, material: int) -> list[Mesh]:
    parts = []
    for _ in range(count):
        size = radii * rng.uniform(0.45, 0.9, 3) if count > 1 else radii
        lump = ellipsoid(centre + (radii - size) * rng.uniform(-1.2, 1.2, 3), size, material, 6)
        parts.append(roughened(lump, rng, size.min() * 0.16))
    return parts


def _leaves(rng: Generator, centre: np.ndarray, radii: np.ndarray, count: int, size_m: float) -> Mesh:
    corners = centre + rng.normal(0, 0.5, (count, 1, 3)) * radii + rng.normal(0, size_m, (count, 3, 3))
    triangles = np.arange(count * 3, dtype=np.int32).reshape(-1, 3)
    return Mesh(corners.reshape(-1, 3), triangles, np.full(count, M.HEDGE, np.uint8))


def bush(rng: Generator) -> Mesh:
    radius = np.exp(rng.uniform(np.log(0.25), np.log(1.9)))
    radii = np.array([radius * rng.uniform(1, 1.6), radius, rng.uniform(0.3, 1.0 + radius * 0.4)])
    centre = np.array([0, 0, radii[2] * rng.uniform(0.5, 1)])
    parts = _lumps(rng, centre, radii, int(rng.integers(1, 4)), pick(rng, [M.HEDGE, M.FOLIAGE, M.FOLIAGE, M.TWIGS]))
    return Mesh.join([*parts, _leaves(rng, centre, radii, int(rng.integers(1, 40)), 0.05 + radius * 0.04)])


def conifer(rng: Generator) -> Mesh:
    height = np.exp(rng.uniform(np.log(1.0), np.log(7)))
    radii = np.outer([0.6, 1, rng.uniform(0.5, 0.95), 0.15], (1, 1)) * height * rng.uniform(0.12, 0.28)
    cone = column(np.outer([rng.uniform(0, 0.2), 0.25, 0.6, 1], (0, 0, height)), radii, pick(rng, [M.HEDGE, M.FOLIAGE]))
    return Mesh.join(
        [roughened(cone, rng, height * 0.025), tube([(0, 0, -0.3), (0, 0, height / 2)], height / 40, M.WOOD, 4)]
    )


def tree(rng: Generator) -> Mesh:
    young = rng.random() < 0.3
    radius, spread = (rng.uniform(0.03, 0.1), rng.uniform(0.5, 1.5)) if young else rng.uniform((0.1, 1.5), (0.42, 4.5))
    fork = np.array([*rng.normal(0, 0.15, 2), rng.uniform(1.2, 2.4) if young else rng.uniform(1.7, 4.5)])
    path = np.array([(0, 0, -0.4), fork * 0.4 + rng.normal(0, 0.04, 3), fork])
    parts = [tube(path, np.array([1.3, 1, 0.9]) * radius, M.WOOD, 7)]
    for _ in range(rng.integers(2, 5)):
        tip = fork + spread * np.array([*rng.normal(0, 0.45, 2), 1.1])
        parts.append(tube([fork, tip], [radius * 0.65, radius * 0.2], M.WOOD, 4))
    radii = spread * np.array([1, 1, rng.uniform(0.7, 1.3)])
    centre = fork + np.array([0, 0, radii[2] * 0.85])
    parts += _lumps(rng, centre, radii, 3, pick(rng, [M.FOLIAGE, M.FOLIAGE, M.TWIGS]))
    if young and rng.random() < 0.4:
        parts += [tube([(x, y, 0), (x, y, 1.7)], 0.04, M.WOOD, 3) for x, y in ((0.3, 0), (-0.15, 0.26), (-0.15, -0.26))]
    elif rng.random() < 0.15:  # ivy, or shoots around the trunk
        parts += _lumps(rng, fork * 0.3, np.array([radius + 0.3, radius + 0.3, fork[2] * 0.4]), 1, M.FOLIAGE)
    return Mesh.join(parts)


def sapling(rng: Generator) -> Mesh:
    """A plant of a person's height and girth."""
    height = rng.uniform(1.1, 2.6)
    parts = [tube([(0, 0, -0.2), (*rng.normal(0, 0.1, 2), height * 0.8)], rng.uniform(0.015, 0.07), M.WOOD, 4)]
    for level in rng.uniform(0.15, 0.9, rng.integers(2, 6)):
        centre = np.array([*rng.normal(0, 0.12, 2), level * height])
        radii = rng.uniform(0.1, (0.4, 0.4, 0.55))
        parts += _lumps(rng, centre, radii, 1, pick(rng, [M.HEDGE, M.FOLIAGE, M.TWIGS]))
        parts.append(_leaves(rng, centre, radii * 1.3, 8, 0.05))
    return Mesh.join(parts)


def tall_grass(rng: Generator) -> Mesh:
    parts = []
    for _ in range(rng.integers(2, 6)):
        radii = rng.uniform((0.15, 0.15, 0.25), (0.9, 0.9, 1.2))
        parts += _lumps(rng, np.array([*rng.normal(0, 0.9, 2), 0]), radii, 1, pick(rng, [M.FOLIAGE, M.TWIGS]))
    return Mesh.join(parts)
