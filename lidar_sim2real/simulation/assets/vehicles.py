"""Cars, vans, lorries and buses: lofted bodies with glass, wheels and interiors."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lidar_sim2real.kinds import Kind
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.assets.primitives import block, ellipsoid, loft, tube
from lidar_sim2real.simulation.sampling import pick, pick_weighted


class Style(NamedTuple):
    """Sizes in metres. From `rear_window` to `windscreen` they are shares of the length, from the rear."""

    length: tuple[float, float]
    width: tuple[float, float]
    height: tuple[float, float]
    belt: float  # where the windows start, as a share of the height
    clearance: float
    rear_window: float
    roof_rear: float
    roof_front: float
    windscreen: float
    window_height: float = 0.7  # at most


CITY = Style((2.7, 3.7), (1.52, 1.66), (1.42, 1.56), 0.62, 0.17, 0.03, 0.13, 0.60, 0.80)
HATCHBACK = Style((3.7, 4.4), (1.64, 1.82), (1.40, 1.54), 0.64, 0.17, 0.04, 0.17, 0.56, 0.76)
SALOON = Style((4.3, 5.0), (1.72, 1.90), (1.38, 1.50), 0.66, 0.17, 0.15, 0.32, 0.57, 0.73)
COUPE = Style((3.9, 4.7), (1.70, 1.88), (1.24, 1.38), 0.68, 0.14, 0.12, 0.35, 0.52, 0.69)
ESTATE = Style((4.3, 4.95), (1.72, 1.88), (1.43, 1.56), 0.64, 0.17, 0.03, 0.13, 0.57, 0.73)
SUV = Style((4.1, 4.9), (1.76, 1.96), (1.58, 1.80), 0.65, 0.25, 0.03, 0.12, 0.57, 0.72)
PICKUP = Style((5.0, 5.4), (1.80, 1.95), (1.75, 1.88), 0.66, 0.30, 0.32, 0.35, 0.62, 0.75)
PEOPLE_CARRIER = Style((4.0, 4.7), (1.72, 1.86), (1.58, 1.74), 0.61, 0.18, 0.025, 0.09, 0.60, 0.82)
SMALL_VAN = Style((3.9, 4.6), (1.70, 1.85), (1.76, 1.88), 0.58, 0.20, 0.02, 0.04, 0.62, 0.79)
MINIBUS = Style((4.7, 5.3), (1.85, 1.98), (1.90, 2.10), 0.58, 0.22, 0.02, 0.04, 0.71, 0.85)
HIGH_VAN = Style((5.2, 6.9), (1.95, 2.06), (2.30, 2.75), 0.52, 0.26, 0.018, 0.025, 0.75, 0.88)
CAB = Style((1.8, 2.3), (2.15, 2.48), (2.50, 3.40), 0.58, 0.40, 0.02, 0.04, 0.84, 0.94)
BUS = Style((10.0, 13.0), (2.45, 2.55), (2.90, 3.50), 0.42, 0.28, 0.006, 0.012, 0.975, 0.99, window_height=1.7)


def _body(rng: Generator, style: Style, panelled: bool) -> tuple[list[Mesh], np.ndarray]:
    """A body from x = 0 at the rear, and its size. It is lofted through cross-sections, each of 12 corners."""
    size = np.array([rng.uniform(*style.length), rng.uniform(*style.width), rng.uniform(*style.height)])
    length, width, height = size
    belt = height * style.belt * rng.uniform(0.95, 1.05)
    floor = style.clearance * rng.uniform(0.9, 1.4)
    rear_window, roof_rear = np.array([style.rear_window, style.roof_rear]) * rng.uniform(0.8, 1.2)
    roof_front, windscreen = 1 - (1 - np.array([style.roof_front, style.windscreen])) * rng.uniform(0.92, 1.08)
    bonnet = 1 - windscreen
    roof = roof_front - roof_rear
    boxy = height > 1.85
    pillar = roof_front - min(roof * 0.42, 0.9 / length)
    nose = rng.uniform(0.1, 0.45) * min(1, bonnet * length)
    tail = rng.uniform(0.04, 0.1 if boxy else 0.28)
    arch = rng.uniform(0.01, 0.06)
    stations = np.array(
        [  # share of the length, top, share of the width, underside
            (0, belt * 0.62, 1 - tail, floor + 0.16),
            (min(rear_window * 0.6, 0.025), belt * 0.98, 1 - tail * 0.5, floor + 0.12),
            (rear_window, belt + 0.03, 1 - tail * 0.25, floor + 0.08),
            (roof_rear, height - arch * 1.5, 0.99, floor),
            (roof_rear + min(0.25 / length, roof * 0.2), height - arch * 0.7, 1, floor),
            (pillar - 0.07 / length, height, 1, floor),
            (pillar + 0.07 / length, height, 1, floor),
            (roof_front, height - arch * 1.3, 1, floor),
            (windscreen, belt + 0.04, 1, floor),
            (windscreen + bonnet * 0.6, belt * 0.91, 1 - nose * 0.12, floor),
            (windscreen + bonnet * 0.9, belt * 0.79, 1 - nose * 0.5, floor + 0.03),
            (1, belt * 0.58, 1 - nose, floor + 0.07),
        ]
    )
    share, top, breadth, bottom = stations.T
    waist = np.minimum(belt, top - 0.05)
    lean = (top - waist) / (height - belt) * (rng.uniform(0.04, 0.16) if boxy else rng.uniform(0.18, 0.3))
    across = np.outer(breadth * width / 2, (0.92, 1, 0.96, 0.92, 0.92, 0.5))
    across[:, 3:] *= 1 - lean[:, None]
    window_top = np.minimum(waist + style.window_height, top - 0.04 - lean * 0.25)
    up = np.stack([bottom, (bottom + waist) / 2, waist, window_top, top - 0.035, top], axis=1)
    rings = np.stack(
        np.broadcast_arrays(
            share[:, None] * length, np.hstack([across, -across[:, ::-1]]), np.hstack([up, up[:, ::-1]])
        ),
        axis=-1,
    )
    # A row for each stretch between stations, and a column for each strip around the body.
    materials = np.full((11, 12), M.PAINT)
    materials[:, 11] = M.RUBBER
    materials[np.ix_([6, 7] if panelled else [4, 6, 7], [2, 8])] = M.GLASS
    materials[7 if panelled else [2, 7], 4:7] = M.GLASS
    parts = [loft(rings, materials)]
    for end, level in ((0.0, rng.uniform(0.4, belt * 0.7)), (length, floor + 0.15)):
        parts.append(block((end, 0, level), (0.02, 0.5, 0.11), M.REFLECTOR))
    for side in (-1, 1):
        parts.append(block((0.1, side * width * 0.36, min(belt - 0.2, 1)), (0.12, 0.22, 0.14), M.REFLECTOR))
        for row in np.arange(pillar * length, roof_rear * length + 0.1, -0.9)[: 1 if panelled else 12]:
            parts.append(block((row, side * width * 0.21, floor), (0.18, 0.48, belt - floor + 0.08), M.DARK_CLOTH))
            if rng.random() < 0.7:
                parts.append(block((row, side * width * 0.21, belt), (0.16, 0.24, 0.33), M.DARK_CLOTH))
    if rng.random() < 0.5:
        parts.append(ellipsoid((pillar * length + 0.2, width * 0.21, belt + 0.05), (0.13, 0.2, 0.32), M.SKIN, 5, 3))
    return parts, size


def wheels(axles: list[float], width: float, radius: float, tread: float = 0.22) -> list[Mesh]:
    return [
        tube([(x, side * width / 2, radius), (x, side * (width / 2 - tread), radius)], radius * 1.03, M.RUBBER, 10)
        for x in axles
        for side in (-1, 1)
    ]


def _mirrors(x: float, width: float, level: float, height: float) -> list[Mesh]:
    return [block((x, side * (width / 2 + 0.08), level), (0.1, 0.2, height), M.PAINT) for side in (-1, 1)]


def _light_vehicle(rng: Generator, kind: Kind, style: Style, panelled: bool) -> Asset:
    hull, (length, width, height) = _body(rng, style, panelled)
    hull += wheels([length * rng.uniform(0.16, 0.21), length - rng.uniform(0.7, 0.95)], width, 0.22 + height * 0.06)
    extras = _mirrors(style.windscreen * length - 0.35, width, height * style.belt, 0.13)
    if rng.random() < 0.06:
        extras.append(ellipsoid((length * 0.4, 0, height + 0.17), (0.9, 0.35, 0.17), M.PAINT))
    return Asset.around(kind, hull, extras)


def car(rng: Generator) -> Asset:
    style = pick_weighted(rng, {CITY: 8, HATCHBACK: 34, SALOON: 17, COUPE: 4, ESTATE: 20, SUV: 16, PICKUP: 1})
    return _light_vehicle(rng, "car", style, panelled=False)


def small_van(rng: Generator) -> Asset:
    style = pick(rng, [PEOPLE_CARRIER, SMALL_VAN, SMALL_VAN])
    return _light_vehicle(rng, "small_van", style, panelled=style == SMALL_VAN and rng.random() < 0.5)


def van(rng: Generator) -> Asset:
    style = pick(rng, [MINIBUS, HIGH_VAN])
    return _light_vehicle(rng, "van", style, panelled=rng.random() < (0.8 if style == HIGH_VAN else 0.4))


def _load(rng: Generator, length: float, width: float, deck: float, top: float) -> list[Mesh]:
    """What a lorry carries behind its cab, from x = -length to 0."""
    middle = -length / 2
    body = pick_weighted(rng, {"box": 6, "tipper": 2, "flatbed": 1.5, "tank": 1})
    if body == "tank":
        radius = width * 0.46
        return [tube([(-length, 0, deck + radius), (0, 0, deck + radius)], radius, M.METAL, 12)]
    height = {"box": top - deck, "tipper": rng.uniform(0.9, 1.8), "flatbed": rng.uniform(0.2, 0.6)}[body]
    parts = [block((middle, 0, deck), (length, width, height), pick(rng, [M.WALL, M.PAINT]))]
    for _ in range(rng.integers(4) if body == "flatbed" else 0):
        cargo = rng.uniform((0.6, 1, 0.5), (length / 2, width, 1.8))
        parts.append(block((middle + rng.uniform(-1, 1) * length / 4, 0, deck), cargo, M.WOOD))
    return parts


def truck(rng: Generator) -> Asset:
    """Light, rigid and articulated lorries."""
    load_length = rng.uniform(*pick_weighted(rng, {(3.3, 4.8): 3, (5.2, 7.8): 4, (9.5, 11.5): 1.2, (13.0, 14.8): 2}))
    light = load_length < 5
    cab, size = _body(rng, CAB, panelled=True)
    scale = np.array([1, 0.88, rng.uniform(2.1, 2.4) / size[2]] if light else [1, 1, 1])
    cab_length, cab_width, cab_height = size * scale
    width, radius = (rng.uniform(2.05, 2.3), 0.36) if light else (rng.uniform(2.4, 2.55), 0.5)
    deck = radius * 2 + 0.1
    top = rng.uniform(*((2.6, 3.3) if light else (3.2, 4.0)))
    gap = rng.uniform(0.4, 0.9) if load_length > 9 else rng.uniform(0.05, 0.3)
    hull = [
        Mesh.join(cab).placed(scale=scale),
        Mesh.join(_load(rng, load_length - gap, width, deck, top)).placed((-gap, 0, 0)),
    ]
    if load_length > 12 and rng.random() < 0.3:  # in a turn, the tractor swings about its coupling
        hull[0] = hull[0].placed((1.8, 0, 0)).placed((-1.8, 0, 0), rng.normal(0, 0.25))
    hull.append(block((-load_length / 2, 0, radius), (load_length, 0.9, deck - radius), M.RUBBER))
    hull.append(block((0.1 - load_length, 0, 0.45), (0.1, width * 0.95, 0.14), M.REFLECTOR))
    axles = [cab_length * 0.4, -load_length * 0.7]
    if load_length > 9:
        axles += [-2.7, -load_length * 0.7 - 1.3, -load_length * 0.7 + 1.3]
    if rng.random() < 0.7:
        hull.append(
            block(
                (-load_length * 0.35, 0, 0.4), (load_length * 0.3, width * 0.96, 0.45), pick(rng, [M.METAL, M.RAILING])
            )
        )
    hull += wheels(axles, width, radius, 0.45)
    return Asset.around("truck", hull, _mirrors(cab_length - 0.3, cab_width + 0.2, cab_height * 0.6, 0.45))


def bus(rng: Generator) -> Asset:
    style = BUS._replace(length=pick_weighted(rng, {(7.0, 9.0): 1, BUS.length: 4, (17.5, 18.5): 1}))
    hull, (length, width, height) = _body(rng, style, panelled=False)
    hull += wheels([length * 0.26, length - 2.6], width, 0.48, 0.4)
    hull.append(block((length * rng.uniform(0.3, 0.7), 0, height), (2.5, 1.8, rng.uniform(0.1, 0.3)), M.PAINT))
    hull.append(block((length / 2, 0, height - 0.55), (length - 0.3, width - 0.1, 0.45), M.PAINT))
    for x in np.arange(0.4, length - 1, 1.5):
        hull += [block((x, side * width * 0.47, 1), (0.12, 0.06, height - 1.3), M.PAINT) for side in (-1, 1)]
    return Asset.around("bus", hull, _mirrors(length - 0.1, width + 0.2, 2.1, 0.4))
