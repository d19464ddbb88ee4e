"""Lorries, from mini trucks to articulated ones, and buses."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.bodywork import Body, bodywork, mirrors, wheels
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.assets.primitives import block, copies, loft, pair, roughened, tube
from lidar_sim2real.simulation.assets.vehicles import Size, draw_size
from lidar_sim2real.simulation.sampling import pick, pick_weighted

LIGHT_LOADS = {"box": 6, "dropside": 3, "cage": 1.2, "tipper": 0.5}
HEAVY_LOADS = {"box": 6, "tipper": 2, "dropside": 1.5, "cage": 0.5, "tank": 0.8, "refuse": 1, "mixer": 0.5}
TRAILER_LOADS: dict[str, float] = {"box": 7, "tipper": 1, "dropside": 1, "tank": 1}
WIDEST_M = 2.6


class LorryStyle(NamedTuple):
    small: Size  # with a box body, which is the tallest load
    large: Size
    cab: Size  # without its bonnet, and at most
    bonnet_m: float
    wheel_radius_m: float
    loads: dict[str, float]
    articulated: bool = False


# fmt: off
LORRIES = {
    "mini_truck":     LorryStyle((3.45, 1.48, 1.95), (5.3, 1.78, 2.5), (1.55, 1.65, 1.88), 0.15, 0.28, LIGHT_LOADS),
    "light_truck":    LorryStyle((4.7, 1.72, 2.45), (7.0, 2.25, 3.25), (1.65, 2.0, 2.25), 0, 0.37, LIGHT_LOADS),
    "chassis_van":    LorryStyle((5.7, 2.05, 2.7), (7.4, 2.35, 3.3), (1.6, 2.02, 2.25), 0.75, 0.36, LIGHT_LOADS),
    "rigid_lorry":    LorryStyle((6.8, 2.35, 3.2), (10.8, 2.55, 3.85), (2.0, 2.48, 3.1), 0, 0.5, HEAVY_LOADS),
    "bonneted_lorry": LorryStyle((7.3, 2.42, 3.3), (10.8, 2.58, 3.95), (1.7, 2.25, 2.75), 1.25, 0.5, HEAVY_LOADS),
    "tractor_unit":   LorryStyle((5.7, 2.48, 3.2), (6.9, 2.52, 3.9), (2.3, 2.5, 3.8), 0, 0.52, {"none": 1}),
    "semi":           LorryStyle((13.5, 2.5, 3.8), (17.2, 2.55, 4.0), (2.3, 2.5, 3.7), 0, 0.52, TRAILER_LOADS, True),
    "bonneted_semi":  LorryStyle((15.5, 2.55, 4.0), (20, 2.6, 4.1), (2.4, 2.4, 3.3), 1.6, 0.52, TRAILER_LOADS, True),
}
# fmt: on


class BusStyle(NamedTuple):
    small: Size
    large: Size
    belt_m: float
    window_height_m: float
    bonnet_m: float = 0


BUSES = {
    "minibus": BusStyle((6.0, 2.02, 2.6), (7.8, 2.25, 2.85), 1.4, 0.8, 0.25),
    "city_bus": BusStyle((9.0, 2.42, 3.0), (12.0, 2.55, 3.2), 1.2, 1.35),
    "standard_bus": BusStyle((11.9, 2.53, 3.0), (12.4, 2.58, 3.35), 1.2, 1.35),
    "articulated_bus": BusStyle((17.9, 2.55, 3.05), (18.4, 2.55, 3.3), 1.2, 1.35),
    "coach": BusStyle((10.5, 2.5, 3.4), (13.7, 2.55, 3.8), 2.0, 1.05),
    "double_decker": BusStyle((10.2, 2.52, 4.25), (12.0, 2.55, 4.35), 1.25, 2.7),
    "school_bus": BusStyle((8.0, 2.4, 2.95), (12.2, 2.44, 3.2), 1.8, 0.7, 1.3),
}


def lorry(rng: Generator, style: LorryStyle) -> Asset:
    """The cab starts at x = 0, and the load lies behind it."""
    length, width, height = draw_size(rng, style.small, style.large).tolist()
    width = min(width, WIDEST_M)
    radius = style.wheel_radius_m
    cab = _cab(rng, style, width, height)
    gap = rng.uniform(0.4, 0.9) if style.articulated else rng.uniform(0.04, 0.5 * radius)
    behind = length - cab.length
    deck = radius * 2 + rng.uniform(0.08, 0.22)
    load = pick_weighted(rng, style.loads)

    front = [*bodywork(rng, cab), wheels(cab.axles, cab.width - 0.04, radius, radius * 0.6)]
    if load == "box" and height > cab.height + 0.3 and rng.random() < 0.5:
        front.append(_fairing(cab, height))
    tractor = Mesh.join(front)
    extras = mirrors(cab.windscreen - 0.3, cab.width / 2 + 0.03, cab.belt + 0.05, radius * 0.9)
    if style.articulated and rng.random() < 0.15:  # in a turn, the tractor swings about its coupling
        swing = rng.normal(0, 0.1)
        tractor, extras = (part.placed((1.8, 0, 0)).placed((-1.8, 0, 0), swing) for part in (tractor, extras))

    rear_axle = -behind * rng.uniform(0.58, 0.72)
    axles = [rear_axle]
    if style.articulated:
        axles += [-2.3, rear_axle - 1.3, *[rear_axle + 1.3] * (rng.random() < 0.6)]
    elif length > 8.5 and rng.random() < 0.6:
        axles.append(rear_axle - 1.3)
    hull = [
        tractor,
        *(part.placed((-gap, 0, deck)) for part in _load(rng, load, behind - gap, width, height - deck)),
        block((-behind / 2, 0, radius), (behind, 0.85, deck - radius), M.RUBBER),
        block((0.1 - behind, 0, radius), (0.08, width * 0.92, 0.13), pick(rng, [M.REFLECTOR, M.METAL])),
        wheels(axles, width - 0.08, radius, radius),
    ]
    if load == "box" and rng.random() < 0.3:  # a low floor, or skirts over the wheels
        hem = radius * rng.uniform(0.9, 1.5)
        hull.append(block((-(behind + gap) / 2, 0, hem), (behind - gap, width, deck - hem), M.WALL))
    elif rng.random() < 0.8:  # tanks, lockers and side guards
        guard = (-rear_axle * rng.uniform(0.3, 0.6), width * 0.95, radius * 0.9)
        hull.append(block((rear_axle * 0.48, 0, radius * 0.8), guard, pick(rng, [M.METAL, M.RAILING])))
    return Asset.around("truck", hull, [extras])


def _cab(rng: Generator, style: LorryStyle, lorry_width: float, lorry_height: float) -> Body:
    bonnet = style.bonnet_m * rng.uniform(0.7, 1.2)
    length = style.cab[0] * rng.uniform(0.9, 1.1) + bonnet + 0.7 * (rng.random() < 0.1)  # some have a crew cab
    height = min(style.cab[2] * rng.uniform(0.88, 1.03), lorry_height)
    belt = min(height * 0.6, 2.05)
    is_light = style.wheel_radius_m < 0.4
    windscreen = length - bonnet * 0.9 - 0.05
    return Body(
        length,
        min(style.cab[1] * rng.uniform(0.94, 1.02), lorry_width),
        height,
        axles=(length - (0.9 if bonnet > 0.5 else style.cab[0] * 0.58),),
        wheel_radius=style.wheel_radius_m,
        clearance=style.wheel_radius_m * rng.uniform(0.65, 0.9),
        belt=belt,
        nose=belt - min(bonnet, 0.3),
        rear_window=0.02,
        roof_rear=0.05,
        roof_front=windscreen - (rng.uniform(0.2, 0.4) + min(bonnet, 0.25) if is_light else rng.uniform(0.08, 0.25)),
        windscreen=windscreen,
        roundness=rng.uniform(0.12, 0.3) + 0.15 * (bonnet > 0),
        window_height=0.85,
        panelled=rng.random() < 0.7,
    )


def _fairing(cab: Body, top: float) -> Mesh:
    """The wind deflector on a cab's roof."""
    half_width = cab.width * 0.43
    sections = [(0, top - 0.05), (cab.roof_front * 0.5, (top * 2 + cab.height) / 3), (cab.roof_front - 0.2, cab.height)]
    base = cab.height - 0.08
    rings = [
        [(x, -half_width, base), (x, half_width, base), (x, half_width, z), (x, -half_width, z)] for x, z in sections
    ]
    return loft(np.array(rings), M.PAINT)


def _load(rng: Generator, load: str, length: float, width: float, height: float) -> list[Mesh]:
    """What stands on a chassis, from x = -length to 0 and from z = 0 to `height` at most."""
    middle = (-length / 2, 0, 0)
    material = pick(rng, [M.WALL, M.WALL, M.PAINT, M.METAL])
    radius = min(width * 0.47, height / 2)
    match load:
        case "box":
            return [block(middle, (length, width, height), material)]
        case "tank":
            path = [(-length * share, 0, radius) for share in (1, 0.96, 0.04, 0)]
            return [tube(path, np.array([0.6, 1, 1, 0.6]) * radius, M.METAL, 12)]
        case "mixer":
            path = [
                (-length * share, 0, radius * lift) for share, lift in ((1, 1.6), (0.55, 1.1), (0.25, 1), (0.05, 0.9))
            ]
            return [tube(path, np.array([0.4, 1, 1, 0.6]) * radius, M.PAINT, 10)]
        case "refuse":
            hopper = block((0.9 - length, 0, -0.5), (1.8, width, height * 0.9 + 0.5), M.METAL)
            hopper.vertices[[4, 7], 0] += 1.1
            return [block((0.8 - length / 2, 0, 0), (length - 1.6, width, height * 0.9), material), hopper]
        case "tipper":
            return _tray(length, width, height * rng.uniform(0.35, 0.75), material)
        case "dropside" | "cage":
            parts = _tray(length, width, rng.uniform(0.15, 0.5), material)
            parts.append(block((-0.05, 0, 0), (0.06, width * 0.9, height * 0.55), pick(rng, [M.RAILING, material])))
            if load == "cage":
                parts += _tray(length, width, height * rng.uniform(0.6, 1), M.RAILING)
            for _ in range(rng.integers(4)):
                size = rng.uniform(0.2, (0.5, 0.92, 0.85)) * (length, width, height)
                cargo = block((-length * rng.uniform(0.27, 0.73), 0, 0.1), size, pick(rng, [M.WOOD, M.WALL, M.METAL]))
                parts.append(roughened(cargo, rng, 0.02))
            return parts
    return []


def _tray(length: float, width: float, height: float, material: int) -> list[Mesh]:
    return [
        block((-length / 2, 0, 0), (length, width, 0.1), material),
        pair(block((-length / 2, width / 2 - 0.025, 0), (length, 0.05, height), material)),
        copies(block((0, 0, 0), (0.05, width, height), material), [(-0.025, 0, 0), (0.025 - length, 0, 0)]),
    ]


def bus(rng: Generator, style: BusStyle) -> Asset:
    length, width, height = draw_size(rng, style.small, style.large).tolist()
    width = min(width, WIDEST_M)
    roof_units_m = rng.uniform(0.1, 0.3) * (rng.random() < 0.75 and height < 4)
    windscreen = length - style.bonnet_m - 0.03
    belt = style.belt_m * rng.uniform(0.92, 1.08)
    radius = 0.38 if length < 8 else 0.48
    front_axle = length - (1.1 if style.bonnet_m else rng.uniform(2.3, 2.8))
    body = Body(
        length,
        width,
        height - roof_units_m,
        axles=(min(length * 0.27, 3.4), *[9.4] * (length > 16), front_axle),
        wheel_radius=radius,
        clearance=rng.uniform(0.25, 0.36) + 0.15 * (style.bonnet_m > 1),
        belt=belt,
        nose=belt - min(style.bonnet_m, 0.3),
        rear_window=0.03,
        roof_rear=rng.uniform(0.05, 0.2),
        roof_front=windscreen - rng.uniform(0.1, 0.5),
        windscreen=windscreen,
        roundness=rng.uniform(0.08, 0.25),
        window_height=style.window_height_m,
        window_length=rng.uniform(1.2, 1.7),
    )
    hull = [*bodywork(rng, body), wheels(body.axles, width - 0.06, radius, 0.4)]
    if roof_units_m:
        unit = block((0, 0, body.height - 0.05), (rng.uniform(1.5, 3), width * 0.7, roof_units_m + 0.05), M.PAINT)
        hull.append(copies(unit, np.outer(rng.uniform(0.25, 0.7, rng.integers(1, 3)), (length, 0, 0))))
    if height > 4:  # the upper deck
        hull.append(block((length / 2, 0, 2.3), (length - 0.25, width - 0.03, 0.8), M.PAINT))
    if rng.random() < 0.6:  # an engine or a panel in place of the rear window
        hull.append(block((0.33, 0, body.belt), (0.6, width * 0.84, body.height - body.belt - 0.2), M.PAINT))
    return Asset.around("bus", hull, [mirrors(windscreen - 0.1, width / 2 + 0.05, min(height - 0.9, 2.1), 0.4)])
