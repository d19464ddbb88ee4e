"""Street furniture of a person's or a rider's size, which a detector must learn to tell from them."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import block, column, ellipsoid, pair, roughened, tube
from lidar_sim2real.simulation.assets.props import ORIGIN, post
from lidar_sim2real.simulation.sampling import pick


def _turned(levels: list[float], radii: list[float], material: int, sides: int = 8) -> Mesh:
    return column(np.outer(levels, (0, 0, 1)), np.outer(radii, (1, 1)), material, sides)


def short_sign(rng: Generator) -> Mesh:
    """Round, triangular or square plates at the height of a head, as on traffic islands and at road works."""
    top = rng.uniform(1.0, 2.3)
    radius = rng.uniform(0.15, 0.42)
    material = pick(rng, [M.REFLECTOR, M.REFLECTOR, M.METAL])
    face = [(x, 0, top - radius) for x in (0.04, 0.07)]
    square = block((0.055, 0, top - 2 * radius), (0.03, radius * rng.uniform(1.2, 2), 2 * radius), material)
    plate = square if rng.random() < 0.3 else tube(face, radius, material, pick(rng, [10, 10, 10, 3]))
    parts = [post(top - radius, rng.uniform(0.025, 0.055)), plate]
    if rng.random() < 0.45:  # a second plate, or a striped marker board
        width, height = rng.uniform((0.2, 0.2), (0.55, 1.0))
        parts.append(block((0.055, 0, max(top - 2 * radius - height - 0.03, 0.05)), (0.03, width, height), material))
    if rng.random() < 0.3:
        parts.append(block(ORIGIN, rng.uniform((0.3, 0.3, 0.1), (0.7, 0.5, 0.35)), M.WALL))
    return Mesh.join(parts)


def pillar(rng: Generator) -> Mesh:
    """Gate posts, stelae and the columns of arcades, perhaps on a plinth or under a cap, ball or lantern."""
    height = pick(rng, [rng.uniform(1.1, 2.2), rng.uniform(1.1, 2.2), rng.uniform(2.2, 4.5)])
    radius = rng.uniform(0.12, 0.42)
    sides = pick(rng, [4, 4, 10])
    parts = [_turned([-0.2, height], [radius, radius * rng.uniform(0.75, 1)], M.WALL, sides)]
    if rng.random() < 0.4:
        parts.append(_turned([0, rng.uniform(0.2, 0.9)], [radius * 1.3] * 2, M.WALL, sides))
    if rng.random() < 0.4:
        parts.append(
            _turned([height, height + 0.08, height + 0.16], [radius * 1.25, radius * 1.25, 0.03], M.WALL, sides)
        )
    if rng.random() < 0.3:
        ball = rng.uniform(0.09, 0.2)
        parts.append(ellipsoid((0, 0, height + ball), ball, M.WALL, 6))
    return Mesh.join(parts)


def advertising_board(rng: Generator) -> Mesh:
    """A-boards, roll-up banners, lit panels and feather flags."""
    material = pick(rng, [M.WALL, M.WOOD, M.METAL])
    match pick(rng, ["a_board", "a_board", "banner", "panel", "flag"]):
        case "a_board":
            width, height = rng.uniform((0.45, 0.8), (0.8, 1.4))
            return pair(block(ORIGIN, (width, 0.03, height), material).placed((0, height * 0.25, 0), roll=0.25))
        case "banner":
            width, height, level = rng.uniform((0.4, 1.3, 0.02), (0.95, 2.1, 0.8))
            board = block((0, 0, level), (width, 0.03, height - level), material).placed(roll=rng.normal(0, 0.08))
            return Mesh.join([board, post(level + 0.1, 0.025), block(ORIGIN, (width * 0.8, 0.35, 0.06), M.METAL)])
        case "panel":
            size = rng.uniform((0.5, 0.1, 1.2), (1.4, 0.3, 2.0))
            level = rng.uniform(0.1, 0.7)
            return Mesh.join(
                [block((0, 0, level), size, material), block(ORIGIN, (size[0] * 0.4, size[1], level), M.METAL)]
            )
    height = rng.uniform(1.8, 3.4)
    centres = [(0.12, 0, height * 0.2), (0.28, 0, height * 0.5), (0.28, 0, height * 0.85), (0.1, 0, height)]
    cloth = column(centres, [(0.12, 0.02), (0.3, 0.04), (0.3, 0.04), (0.1, 0.02)], M.CLOTH, 4)
    return Mesh.join([post(height, 0.015), roughened(cloth, rng, 0.03)])


def road_marker(rng: Generator) -> Mesh:
    """Cones, drums and the striped beacons of road works."""
    match pick(rng, ["cone", "cone", "drum", "beacon"]):
        case "cone":
            height = rng.uniform(0.45, 1.0)
            return _turned([0, 0.04, 0.05, height], [height * 0.3, height * 0.3, height * 0.19, 0.025], M.REFLECTOR, 6)
        case "drum":
            return _turned([0, 0.1, rng.uniform(0.8, 1.1)], [0.36, 0.29, rng.uniform(0.2, 0.29)], M.REFLECTOR)
    parts = [block(ORIGIN, (0.7, 0.35, 0.12), M.RUBBER), block((0, 0, 0.15), (0.05, 0.28, 1.05), M.REFLECTOR)]
    return Mesh.join([*parts, *[ellipsoid((0, 0, 1.33), (0.05, 0.1, 0.11), M.REFLECTOR, 5, 3)] * (rng.random() < 0.6)])


def hydrant(rng: Generator) -> Mesh:
    height, radius = rng.uniform((0.55, 0.08), (1.15, 0.14))
    body = _turned([0, height * 0.75, height * 0.8, height], [radius, radius, radius * 1.3, 0.03], M.METAL, 6)
    return Mesh.join([body, tube([(0, side * radius * 1.9, height * 0.62) for side in (-1, 1)], 0.055, M.METAL, 4)])


def box_on_post(rng: Generator) -> Mesh:
    """Parking meters, letter boxes, chargers, telephones and hanging bins."""
    size = rng.uniform((0.12, 0.15, 0.25), (0.45, 0.55, 0.75))
    level = rng.uniform(0.5, 1.25)
    box = block((0, 0, level), size, M.METAL)
    rounded = ellipsoid((0, 0, level + size[2] / 2), size / 2, M.METAL, 6)
    legs = (
        pair(post(level, 0.025, 0, size[1] * 0.4))
        if rng.random() < 0.25
        else post(level + 0.05, rng.uniform(0.03, 0.12))
    )
    return Mesh.join([legs, pick(rng, [box, rounded])])


def wheelie_bin(rng: Generator) -> Mesh:
    depth, width, height = np.array([0.52, 0.46, 0.92]) + rng.random() * np.array([0.25, 0.2, 0.2])
    body = block((0, 0, 0.04), (depth, width, height), M.WOOD)
    body.vertices[:4, :2] *= 0.75
    lid = block((0, 0, height + 0.04), (depth + 0.05, width + 0.03, 0.05), M.WOOD)
    sack = ellipsoid((0, 0, height + 0.15), (0.22, 0.2, 0.2), M.RUBBER, 5, 3)
    return Mesh.join([body, lid, *[sack] * (rng.random() < 0.2)])


def topiary(rng: Generator) -> Mesh:
    """A clipped or slender shrub, perhaps in a pot or on a stem."""
    height, radius, foot = rng.uniform((1.1, 0.17, 0.1), (2.2, 0.45, 0.8))
    material = pick(rng, [M.HEDGE, M.HEDGE, M.FOLIAGE])
    levels = np.linspace(foot, height, 5).tolist()
    radii = radius * np.array([0.6, 1, 1, 0.75, 0.25]) * rng.uniform(0.7, 1.2, 5)
    parts = [roughened(_turned(levels, radii.tolist(), material, 6), rng, 0.04), post(foot + 0.1, 0.03)]
    if rng.random() < 0.4:
        parts.append(_turned([0, rng.uniform(0.3, 0.7)], [radius * 0.7, radius], M.WALL, pick(rng, [4, 8])))
    return Mesh.join(parts)
