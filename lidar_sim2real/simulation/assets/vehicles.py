"""Cars and vans, in the sizes and side views of their body styles."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lidar_sim2real.kinds import Kind
from lidar_sim2real.simulation.assets.bodywork import Body, bodywork, mirrors, wheels
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.assets.primitives import block, ellipsoid, pair, tube
from lidar_sim2real.simulation.sampling import pick_weighted

Size = tuple[float, float, float]
SIZE_SPREAD = (0.018, 0.012, 0.018)  # of a model about its style's line from small to large, as shares
ROOF_RAIL_M = 0.04
FOLDED_MIRROR_SHARE = 0.25


class Style(NamedTuple):
    kind: Kind
    small: Size  # a small model's length, width without mirrors, and height
    large: Size
    cabin: tuple[float, float, float, float]  # `Body`'s four places, as shares of the length
    belt: float  # as a share of the height
    bonnet_drop_m: float
    clearance_m: float
    rear_overhang: float  # as a share of the length
    roundness: float
    panelled: float = 0  # the share without rear windows
    roof_rails: float = 0  # the share with them
    has_bed: bool = False


# fmt: off
STYLES = {
    "microcar":       Style("car", (2.55, 1.50, 1.55), (3.05, 1.66, 1.54),
                            (.03, .09, .62, .84), .63, .24, .16, .14, .75),
    "kei_car":        Style("car", (3.38, 1.47, 1.52), (3.42, 1.49, 1.76),
                            (.02, .06, .68, .85), .59, .18, .16, .13, .45),
    "city_car":       Style("car", (3.42, 1.59, 1.45), (3.75, 1.66, 1.51),
                            (.03, .10, .61, .80), .64, .26, .16, .15, .85),
    "supermini":      Style("car", (3.72, 1.63, 1.43), (4.08, 1.75, 1.48),
                            (.03, .11, .59, .78), .65, .26, .16, .16, .9),
    "hatchback":      Style("car", (4.05, 1.70, 1.43), (4.48, 1.82, 1.47),
                            (.035, .115, .575, .755), .65, .26, .16, .18, .9),
    "liftback":       Style("car", (4.40, 1.73, 1.47), (4.95, 1.90, 1.43),
                            (.06, .235, .575, .755), .66, .28, .15, .21, 1),
    "saloon":         Style("car", (4.35, 1.70, 1.45), (4.88, 1.84, 1.45),
                            (.135, .245, .58, .735), .66, .25, .16, .225, .9),
    "large_saloon":   Style("car", (4.80, 1.82, 1.45), (5.25, 1.93, 1.49),
                            (.135, .245, .575, .715), .66, .23, .16, .23, .85),
    "coupe":          Style("car", (3.95, 1.72, 1.27), (4.80, 1.90, 1.38),
                            (.11, .255, .555, .70), .69, .27, .13, .21, 1),
    "estate":         Style("car", (4.28, 1.70, 1.46), (4.92, 1.86, 1.49),
                            (.03, .11, .58, .735), .65, .25, .16, .225, .85, roof_rails=.7),
    "compact_mpv":    Style("car", (3.80, 1.68, 1.57), (4.55, 1.83, 1.64),
                            (.025, .085, .59, .825), .62, .28, .17, .18, .8, roof_rails=.3),
    "crossover":      Style("car", (4.08, 1.75, 1.55), (4.50, 1.85, 1.64),
                            (.035, .11, .585, .75), .66, .22, .21, .18, .85, roof_rails=.6),
    "suv":            Style("car", (4.45, 1.81, 1.66), (5.05, 1.98, 1.77),
                            (.03, .095, .59, .735), .66, .2, .23, .21, .75, roof_rails=.7),
    "off_roader":     Style("car", (3.70, 1.62, 1.70), (4.85, 1.91, 1.92),
                            (.02, .035, .60, .69), .63, .12, .28, .19, .3, roof_rails=.3),
    "large_suv":      Style("car", (5.05, 1.98, 1.82), (5.70, 2.05, 1.93),
                            (.02, .06, .62, .75), .66, .14, .27, .23, .55, roof_rails=.8),
    "pickup":         Style("car", (5.15, 1.80, 1.76), (5.45, 1.92, 1.84),
                            (.31, .335, .62, .755), .67, .16, .3, .23, .55, has_bed=True),
    "large_pickup":   Style("car", (5.55, 2.00, 1.90), (6.30, 2.05, 2.00),
                            (.335, .355, .65, .775), .68, .11, .32, .21, .45, has_bed=True),
    "microvan":       Style("small_van", (3.45, 1.48, 1.86), (4.45, 1.68, 1.88),
                            (.015, .04, .74, .88), .57, .22, .18, .18, .4, .3),
    "car_based_van":  Style("small_van", (3.90, 1.69, 1.78), (4.75, 1.85, 1.85),
                            (.015, .03, .62, .79), .58, .28, .19, .18, .6, .5, .3),
    "people_carrier": Style("small_van", (4.55, 1.78, 1.72), (5.18, 2.00, 1.77),
                            (.02, .07, .62, .82), .61, .27, .18, .21, .7, 0, .6),
    "cab_over_van":   Style("van", (4.50, 1.69, 1.96), (5.38, 1.88, 2.26),
                            (.01, .03, .83, .93), .56, .2, .2, .23, .35, .4),
    "medium_van":     Style("van", (4.80, 1.88, 1.93), (5.40, 1.98, 1.99),
                            (.012, .03, .69, .835), .60, .28, .21, .2, .5, .55, .15),
    "american_van":   Style("van", (5.40, 2.00, 2.08), (6.20, 2.02, 2.13),
                            (.012, .03, .73, .835), .61, .18, .26, .23, .45, .7),
    "high_van":       Style("van", (5.20, 1.98, 2.40), (6.90, 2.05, 2.70),
                            (.008, .015, .775, .88), .52, .33, .25, .22, .4, .85),
}
# fmt: on


def draw_size(rng: Generator, small: Size, large: Size) -> np.ndarray:
    """Longer models of a style are also wider, so what is seen of one says much about the rest."""
    on_line = np.add(small, rng.random() * np.subtract(large, small))
    return on_line * rng.normal(1, SIZE_SPREAD)


def light_vehicle(rng: Generator, style: Style) -> Asset:
    length, width, height = draw_size(rng, style.small, style.large).tolist()
    has_rails = rng.random() < style.roof_rails
    rear_window, roof_rear = np.array(style.cabin[:2]) * length * (1 if style.has_bed else rng.uniform(0.82, 1.18))
    roof_front, windscreen = length * (1 - (1 - np.array(style.cabin[2:])) * rng.normal(1, 0.035, 2))
    belt = height * style.belt * rng.normal(1, 0.025)
    body = Body(
        length,
        width,
        height - has_rails * ROOF_RAIL_M,
        axles=(
            length * style.rear_overhang * rng.uniform(0.9, 1.1),
            length - min(length * rng.uniform(0.175, 0.215), 1),
        ),
        wheel_radius=(0.175 * width + 0.3 * (style.clearance_m - 0.16)) * rng.uniform(0.95, 1.05),
        clearance=style.clearance_m * rng.uniform(0.95, 1.35),
        belt=belt,
        nose=belt - style.bonnet_drop_m * rng.uniform(0.6, 1.15),
        rear_window=rear_window,
        roof_rear=roof_rear,
        roof_front=roof_front,
        windscreen=windscreen,
        roundness=style.roundness * rng.triangular(0.55, 1, 1.2),
        panelled=rng.random() < style.panelled,
        open_bed=style.has_bed and rng.random() < 0.7,
    )
    hull = [*bodywork(rng, body), wheels(body.axles, width - 0.03, body.wheel_radius)]
    if has_rails:
        rail = [(x, width * 0.3, height - drop) for x, drop in ((roof_rear + 0.25, 0.06), (roof_front - 0.9, 0.02))]
        hull.append(pair(tube([*rail, (roof_front - 0.35, width * 0.3, height - 0.06)], 0.025, M.METAL, 3)))
    if style.roundness <= 0.3 and rng.random() < 0.6:  # an off-roader's spare wheel
        hull.append(tube([(-0.15, 0, belt * 0.85), (0.1, 0, belt * 0.85)], 0.37, M.RUBBER, 8))
    mirror_x = windscreen - 0.25 - 0.3 * body.roundness
    mirror_y = width * 0.47 - 0.12 * (rng.random() < FOLDED_MIRROR_SHARE)
    extras = [mirrors(mirror_x, mirror_y, belt + 0.02, 0.13 if height < 1.9 else 0.28), *_roof_load(rng, body)]
    return Asset.around(style.kind, hull, extras)


def _roof_load(rng: Generator, body: Body) -> list[Mesh]:
    middle = (body.roof_rear + body.roof_front) / 2
    loads = {"none": 80, "ladder": 15} if body.panelled else {"none": 88, "box": 2.5, "sign": 3, "aerial": 6}
    match pick_weighted(rng, loads):
        case "box":
            return [ellipsoid((middle, 0, body.height + 0.22), (0.95, 0.38, 0.18), M.PAINT)]
        case "sign":
            return [block((middle, 0, body.height), (0.15, rng.uniform(0.3, 1), 0.14), M.WALL)]
        case "aerial":
            foot = np.array([body.roof_rear + 0.3, 0, body.height - 0.05])
            return [tube([foot, foot + np.array([-0.2, 0, 0.35])], 0.01, M.RUBBER, 3)]
        case "ladder":
            return [
                block((middle, 0, body.height + 0.08), (body.length * 0.55, rng.uniform(0.4, 1.3), 0.12), M.RAILING)
            ]
    return []
