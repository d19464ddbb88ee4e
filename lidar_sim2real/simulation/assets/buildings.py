"""Buildings, and the walls, fences and hedges that run along a line."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import block, loft, roughened, sheet
from lidar_sim2real.simulation.sampling import pick

BOUNDARY_LENGTH_M = 4.0


def building(rng: Generator) -> Mesh:
    """A house, shop or garage whose façade, with recessed windows and doors, faces -y."""
    length, depth = rng.uniform((6, 5), (20, 12))
    height = pick(rng, [rng.uniform(2.3, 3.6), rng.uniform(4, 8), rng.uniform(7, 18), rng.uniform(7, 18)])
    bays = max(int(length / rng.uniform(2, 4.5)), 1)
    opening = rng.uniform(0.15, 0.42)
    edges = ((np.arange(bays)[:, None] + 0.5 + np.array([-1, -0.98, 0.98, 1]) * opening) / bays - 0.5).ravel()
    xs = np.array([-0.5, *edges, 0.5]) * length
    sill = pick(rng, [0.05, rng.uniform(0.4, 1.6)])
    levels = np.array([-1.5, sill, sill + 0.02, 2.2, 2.22, *((3.8, 3.82, 5.2, 5.22) if height > 5.5 else ()), height])
    inset = np.outer(*(np.isin(np.arange(len(axis)) % 4, (2, 3)) for axis in (levels, xs)))
    grid = np.stack(np.broadcast_arrays(xs, inset * rng.uniform(0.05, 0.45) - depth / 2, levels[:, None]), axis=-1)
    panes = inset[:-1, :-1] & inset[1:, 1:]
    facade = sheet(grid, np.where(panes & (rng.random(panes.shape) < 0.7), M.GLASS, M.WALL))
    outline = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) * (length / 2, depth / 2)
    parts = [facade, sheet([np.column_stack([outline, np.full(4, z)]) for z in (-1.5, height)], M.WALL)]
    parts.append(block((0, 0, height), (length + 0.4, depth + rng.uniform(0, 1.2), 0.2), M.WALL))
    for _ in range(rng.integers(4)):  # steps, porches, pipes, awnings and balconies
        size = rng.uniform((0.1, 0.2, 0.2), (3, 2, 2.4))
        parts.append(block((rng.uniform(-0.5, 0.5) * length, -depth / 2, pick(rng, [0, 0, 2.3])), size, M.WALL))
    return Mesh.join(parts)


def _extruded(profile: list[tuple[float, float]], material: int, steps: int = 2) -> Mesh:
    xs = np.linspace(-0.5, 0.5, steps) * BOUNDARY_LENGTH_M
    return loft(np.array([[(x, y, z) for y, z in profile] for x in xs]), material)


def _posts(count: int, side: float, height: float, material: int) -> list[Mesh]:
    xs = (np.arange(count) / count - 0.5) * BOUNDARY_LENGTH_M
    return [block((x, 0, -0.3), (side, side, height + 0.3), material) for x in xs]


def wall(rng: Generator) -> Mesh:
    height = pick(rng, [rng.uniform(0.3, 1.3), rng.uniform(1.2, 3.5)])
    thickness = rng.uniform(0.15, 0.5)
    parts = [block((0, 0, -0.4), (BOUNDARY_LENGTH_M, thickness, height + 0.4), M.WALL)]
    if rng.random() < 0.5:
        parts += _posts(int(rng.integers(1, 3)), thickness + 0.15, height + rng.uniform(0.1, 1), M.WALL)
    return Mesh.join(parts)


def fence(rng: Generator) -> Mesh:
    height = rng.uniform(0.8, 2.2)
    xs = (-BOUNDARY_LENGTH_M / 2, BOUNDARY_LENGTH_M / 2)
    infill = pick(rng, [M.WIRE, M.WIRE, M.RAILING, M.RAILING, M.WOOD, M.GLASS])
    parts = [sheet([[(x, 0, z) for x in xs] for z in (0.05, height)], infill)]
    parts += _posts(int(rng.integers(1, 4)), pick(rng, [0.05, 0.08, 0.12, 0.4]), height + 0.1, M.METAL)
    parts.append(
        block((0, 0, pick(rng, [height, height, 0])), (BOUNDARY_LENGTH_M, 0.06, rng.uniform(0.04, 0.3)), M.METAL)
    )
    return Mesh.join(parts)


def guard_rail(rng: Generator) -> Mesh:
    top = rng.uniform(0.65, 1.1)
    beam = block((0, 0.06, top - 0.3), (BOUNDARY_LENGTH_M, 0.08, rng.uniform(0.08, 0.32)), M.METAL)
    return Mesh.join([beam, *_posts(2, 0.09, top - 0.1, M.METAL)])


def hedge(rng: Generator) -> Mesh:
    half, height, rounding = rng.uniform((0.25, 0.6, 0.3), (0.9, 2.6, 1))
    side = [(half * 0.8, -0.3), (half, height * 0.65), (half * rounding, height)]
    body = _extruded([*side, *((-y, z) for y, z in side[::-1])], pick(rng, [M.HEDGE, M.HEDGE, M.FOLIAGE]), 6)
    return roughened(body, rng, rng.uniform(0.02, 0.16))
