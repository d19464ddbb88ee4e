"""Street furniture: the unlabelled things that a detector would like to take for road users."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.plants import bush
from lidar_sim2real.simulation.assets.primitives import block, column, ellipsoid, roughened, sheet, tube
from lidar_sim2real.simulation.sampling import pick

ORIGIN = (0, 0, 0)


def post(height: float, radius: float, x: float = 0, y: float = 0) -> Mesh:
    return tube([(x, y, -0.2), (x, y, height)], radius, M.METAL, 6 if radius > 0.06 else 4)


def _legs(length: float, width: float, height: float, radius: float) -> list[Mesh]:
    return [post(height, radius, x * length / 2, y * width / 2) for x in (-1, 1) for y in (-1, 1)]


def pole(rng: Generator) -> Mesh:
    """Lamp posts and traffic lights, with what gets strapped to them."""
    height = rng.uniform(2.8, 9)
    radius = rng.uniform(0.04, 0.15)
    parts = [post(height, radius), post(rng.uniform(0.3, 1.4), radius * rng.uniform(1, 1.6))]
    if height > 5:
        parts.append(tube([(0, 0, height), (0, rng.uniform(-5, 5), height + 0.3)], 0.07, M.METAL, 4))
    for level, share in ((0.7, 0.25), (1.3, 0.15), (2.1, 0.5)):
        if rng.random() < share:
            size = rng.uniform((0.05, 0.15, 0.2), (0.4, 0.6, 0.95))
            parts.append(block((radius + size[0] / 2, 0, level + rng.uniform(-0.2, 0.3)), size, M.METAL))
    return Mesh.join(parts)


def sign(rng: Generator) -> Mesh:
    wide = rng.random() < 0.25
    width, height = rng.uniform((1, 0.5), (3.5, 2.4)) if wide else rng.uniform((0.25, 0.3), (0.85, 1.3))
    level = pick(rng, [rng.uniform(0.1, 1.4), rng.uniform(1.7, 2.4)])
    posts = [post(level + height, rng.uniform(0.025, 0.05), 0, y * width) for y in ((-0.42, 0.42) if wide else (0,))]
    plate = block((0.05, 0, level), (0.03, width, height), pick(rng, [M.REFLECTOR, M.METAL]))
    if not wide and rng.random() < 0.4:
        plate = tube([(x, 0, level + height) for x in (0.04, 0.07)], width / 2, M.REFLECTOR, pick(rng, [3, 8]))
    return Mesh.join([*posts, plate])


def bollard(rng: Generator) -> Mesh:
    height = rng.uniform(0.5, 1.3)
    radius = rng.uniform(0.035, 0.18)
    return tube([ORIGIN, (0, 0, height)], [radius, radius * pick(rng, [1, 1, 0.3])], pick(rng, [M.METAL, M.REFLECTOR]))


def litter_bin(rng: Generator) -> Mesh:
    radius = rng.uniform(0.18, 0.36)
    height = rng.uniform(0.7, 1.25)
    one = tube([(0, 0, rng.uniform(0, 0.3)), (0, 0, height)], [radius, radius * 1.2], M.METAL, pick(rng, [4, 8]))
    return Mesh.join([one.placed((place * radius * 2.3, 0, 0)) for place in range(pick(rng, [1, 1, 1, 2, 3, 4]))])


def cabinet(rng: Generator) -> Mesh:
    """Junction boxes, ticket machines, gate posts and advertising columns."""
    if rng.random() < 0.15:
        return tube([ORIGIN, (0, 0, rng.uniform(1.4, 3.6))], rng.uniform(0.2, 0.7), M.WALL, 10)
    size = rng.uniform((0.25, 0.2, 0.8), (pick(rng, [0.6, 1.7]), 0.6, 2.2))
    foot = pick(rng, [0, 0, 0.45]) * size[2]
    return Mesh.join([block((0, 0, foot), size - (0, 0, foot), M.WALL), post(foot, 0.05)])


def bench(rng: Generator) -> Mesh:
    length = rng.uniform(1.2, 2.4)
    seat = block((0, 0, 0.42), (length, 0.45, 0.06), M.WOOD)
    back = block((0, 0.22, 0.55), (length, 0.05, 0.35), M.WOOD)
    return Mesh.join([seat, back, *_legs(length * 0.8, 0.4, 0.42, 0.03)])


def shelter(rng: Generator) -> Mesh:
    """Bus stops and carports."""
    length, depth, height = rng.uniform((2.5, 1.3, 2.1), (8, 3.2, 2.9))
    corners = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) * (length / 2, depth / 2)
    walls = [np.column_stack([corners, np.full(4, level)]) for level in (0.15, height)]
    panes = [pick(rng, [M.GLASS, M.GLASS, M.WALL, M.RAILING]) for _ in range(3)]
    roof = block((0, 0, height), (length + 0.3, depth + 0.3, 0.12), M.METAL)
    return Mesh.join([sheet(walls, panes), roof, bench(rng), *_legs(length, depth, height, 0.05)])


def container(rng: Generator) -> Mesh:
    """Skips, bottle banks, sheds and freight containers."""
    size = rng.uniform(
        *pick(rng, [((1.1, 0.8, 1.1), (2, 1.5, 1.8)), ((2.5, 1.5, 0.8), (5, 2.4, 1.8)), ((3, 2.2, 2.2), (12, 3, 3))])
    )
    body = block(ORIGIN, size, pick(rng, [M.METAL, M.WALL]))
    body.vertices[4:, :2] *= rng.uniform(0.8, 1.25, 2) if size[2] < 2 else 1
    return body


def bicycle_stand(rng: Generator) -> Mesh:
    half_length, height = rng.uniform((0.25, 0.7), (0.5, 0.95))
    bar = tube([(-half_length, 0, height), (half_length, 0, height)], 0.03, M.METAL, 3)
    return Mesh.join([bar, post(height, 0.03, -half_length), post(height, 0.03, half_length)])


def planter(rng: Generator) -> Mesh:
    size = rng.uniform((0.4, 0.4, 0.3), (1.8, 0.9, 0.8))
    plant = bush(rng)
    fit = np.array([size[0], size[1], rng.uniform(0.4, 1.3)]) * 1.2 / np.ptp(plant.vertices, axis=0)
    return Mesh.join([block(ORIGIN, size, M.WALL), plant.placed((0, 0, size[2]), scale=fit)])


def barrier(rng: Generator) -> Mesh:
    length = rng.uniform(1.2, 3.5)
    height = rng.uniform(0.8, 2.0)
    board = block((0, 0, height - 0.25), (length, 0.04, 0.25), M.REFLECTOR)
    infill = block((0, 0, 0.15), (length, 0.02, height - 0.4), pick(rng, [M.WIRE, M.RAILING]))
    return Mesh.join([board, infill, post(height, 0.03, -length / 2), post(height, 0.03, length / 2)])


def cafe_table(rng: Generator) -> Mesh:
    parts = [tube([(0, 0, 0.7), (0, 0, 0.74)], 0.4, M.WOOD, 8), post(0.7, 0.04)]
    chair = Mesh.join(
        [block((0.7, 0, 0.4), (0.4, 0.4, 0.05), M.WOOD), block((0.9, 0, 0), (0.04, 0.4, 0.88), M.RAILING)]
    )
    parts += [chair.placed(yaw=yaw) for yaw in rng.uniform(0, 6.3, rng.integers(1, 4))]
    if rng.random() < 0.5:
        radius, rim = pick(rng, [(1.4, 2.1), (0.16, 1.0)])  # a parasol, open or furled
        parts += [post(2.5, 0.025), column([(0, 0, rim), (0, 0, 2.6)], [(radius, radius), (0.04, 0.04)], M.CLOTH)]
    return Mesh.join(parts)


def mound(rng: Generator) -> Mesh:
    radii = rng.uniform((0.4, 0.4, 0.3), (3, 1.8, 1.6))
    return roughened(ellipsoid(ORIGIN, radii, pick(rng, [M.PAVING, M.LAWN]), 8, 6), rng, radii.min() * 0.12)


def oddment(rng: Generator) -> Mesh:
    """A random heap of solids, from a person's size to a van's, standing for whatever no list foresees."""
    extent = rng.uniform(
        *pick(rng, [((0.2, 0.2, 0.9), (0.8, 0.7, 2.2)), ((1, 0.3, 0.8), (2.2, 1, 2)), ((2, 1, 1), (6, 2.4, 3))])
    )
    parts = []
    for _ in range(rng.integers(2, 7)):
        size = extent * rng.uniform(0.1, 0.8, 3)
        base = (extent - size) * rng.uniform((-0.5, -0.5, -0.4), (0.5, 0.5, 1))
        material = pick(rng, [M.WALL, M.METAL, M.WOOD, M.RAILING, M.HEDGE, M.FOLIAGE])
        solids = [block(base, size, material), ellipsoid(base + size * (0, 0, 0.5), size / 2, material, 6)]
        strut = tube(
            [base * (1, 1, 0), base + size * rng.uniform((-1, -1, 0.5), 1)], rng.uniform(0.02, 0.1), material, 4
        )
        parts.append(pick(rng, [solids[0], *solids, strut]).placed(yaw=rng.normal(0, 0.2)))
    return Mesh.join(parts)


def tripod(height: float) -> Mesh:
    """What a roadside sensor stands on. It stops short of the sensor, whose lowest beams must pass."""
    top = max(height - 0.45, 0.1)
    feet = [tube([(0.5 * np.cos(a), 0.5 * np.sin(a), 0), (0, 0, top * 0.7)], 0.02, M.METAL, 3) for a in (0, 2.1, 4.2)]
    return Mesh.join([post(top, 0.03), *feet])
