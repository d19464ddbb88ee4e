"""The body of a car, van, cab or bus: a rounded lower shell with wheel arches, under a glazed cabin.

Both are stacks of outlines. Only the left half of an outline is worked out, as stations from the rear to the front.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import block, circle, copies, ellipsoid, pair, sheet

POLISHED_SHARE = 0.25  # of bodies, whose panels return in patches
# The lower shell's outlines, from the sill up. The tuck and the setbacks are those of the roundest bodies.
_LEVEL, _TUCK, _FRONT_SETBACK_M, _REAR_SETBACK_M = np.array(
    [  # share of the shell's height, share of the width lost, and how far the ends stand back from the bumpers
        (0.00, 0.080, 0.09, 0.15),
        (0.22, 0.020, 0.00, 0.02),
        (0.48, 0.000, 0.00, 0.00),
        (0.56, 0.003, 0.04, 0.05),
        (0.84, 0.030, 0.09, 0.07),
        (1.00, 0.100, 0.22, 0.14),
    ]
).T[..., None]
_CORNER_STATIONS = np.array([0, 0.08, 0.26, 0.58])  # shares of a corner's depth, from the body's end
_ARCH_STATIONS = np.array([-1.08, -0.7, 0, 0.7, 1.08])  # shares of an arch's radius
_ARCH_GAP_M = 0.05
_SETBACK_REACH_M = 1.2
# The four stations at each end of the cabin: shares of its width, and of the depth to which its glass is bowed.
_SCREEN_WIDTHS = np.array([0.35, 0.75, 0.93, 1])
_SCREEN_DEPTHS = np.array([0, 0.4, 0.8, 1.1])
_PILLAR_M = 0.11


@dataclass(frozen=True)
class Body:
    """In metres, with x = 0 at the rear bumper. The cabin's four places along x are on the centre line."""

    length: float
    width: float
    height: float
    axles: Sequence[float]
    wheel_radius: float
    clearance: float
    belt: float  # the height at which the side windows start
    nose: float  # the height of the bonnet's leading edge
    rear_window: float  # its foot
    roof_rear: float
    roof_front: float
    windscreen: float  # its foot
    roundness: float  # 0 is a box, and 1 a streamlined car
    window_height: float = 0.7  # at most
    window_length: float = 0.95
    panelled: bool = False  # no windows behind the front seats
    open_bed: bool = False


def bodywork(rng: Generator, body: Body) -> list[Mesh]:
    """Everything but the wheels and mirrors."""
    bow_m = 0.04 + body.roundness * rng.uniform(0.18, 0.34)
    shell = _shell_outlines(rng, body, bow_m)
    rim = shell[-1]
    cabin, glazed = _cabin_outlines(rng, body, rim, bow_m)
    crown_m = 0.015 + body.roundness * 0.045
    parts = [
        _skin(shell, _shell_materials(rng, shell.shape[1])),
        _skin(cabin, np.where([glazed, glazed, np.zeros_like(glazed)], M.GLASS, M.PAINT)),
        _lid(cabin[-1], body.height - cabin[-1, :, 2].max()),
        _lid(rim[np.searchsorted(rim[:, 0], cabin[0, -4, 0], side="right") - 1 :], crown_m),
    ]
    if body.open_bed:
        parts.append(block((cabin[0, 0, 0], 0, body.belt / 2), (0.05, body.width * 0.9, body.belt / 2), M.PAINT))
    else:
        parts.append(_lid(rim[: np.searchsorted(rim[:, 0], cabin[0, 2, 0]) + 1], crown_m / 2))
    return parts + _fittings(rng, body) + _interior(rng, body)


def _skin(outlines: np.ndarray, materials: np.ndarray) -> Mesh:
    """Around (levels, N, 3) half outlines. `materials` has N + 1 columns: the rear, each stretch, and the front."""
    rings = np.concatenate([outlines, outlines[:, ::-1] * (1, -1, 1)], axis=1)
    return sheet(rings, np.concatenate([materials[:, 1:], materials[:, -2::-1]], axis=1), closed=True)


def _lid(edge: np.ndarray, crown_m: float) -> Mesh:
    """A roof, bonnet or boot lid, arched between an (N, 3) edge and its mirror image."""
    grid = edge[:, None] * np.array([(1, 1, 1), (1, 0.55, 1), (1, -0.55, 1), (1, -1, 1)])
    grid[1:-1, 1:3, 2] += crown_m
    return sheet(grid, M.PAINT)


def _corner(from_end_m: np.ndarray, depth_m: float, squareness: float) -> np.ndarray:
    """The share of the full width that a superellipse has at these distances from the body's end."""
    along = np.clip(1 - from_end_m / depth_m, 0, 0.985)
    return (1 - along**squareness) ** (1 / squareness)


def _shell_outlines(rng: Generator, body: Body, bow_m: float) -> np.ndarray:
    length = body.length
    roundness = body.roundness
    overhangs = np.array([length - body.axles[-1], body.axles[0]])
    front_depth, rear_depth = np.minimum(0.15 + roundness * rng.uniform((0.55, 0.4), (0.95, 0.8)), overhangs)
    arch_radius = body.wheel_radius + _ARCH_GAP_M
    axles = np.array(body.axles)[:, None]
    stations = [
        _CORNER_STATIONS * rear_depth,
        (axles + _ARCH_STATIONS * arch_radius).ravel(),
        (body.rear_window + bow_m, body.windscreen - bow_m),
        length - _CORNER_STATIONS * front_depth,
    ]
    x = np.sort(np.clip(np.concatenate(stations), 0, length))

    squareness = 4 - roundness * rng.uniform(1.1, 1.7)
    half_width = (
        body.width / 2 * _corner(x, rear_depth, squareness + 0.6) * _corner(length - x, front_depth, squareness)
    )

    wedge_m = roundness * rng.uniform(0.02, 0.14)  # the belt line rises towards the rear
    cowl = body.windscreen - bow_m
    top = np.interp(x, (0, body.rear_window, cowl), body.belt + wedge_m * np.array([rng.uniform(0.2, 1), 1, 0]))
    top -= (body.belt - body.nose) * np.clip((x - cowl) / (length - cowl), 0, 1) ** rng.uniform(1.4, 2.6)
    overhang_lifts = rng.uniform((0.08, 0.01), (0.22, 0.1))
    low = body.clearance + np.interp(x, (0, axles[0, 0], axles[-1, 0], length), np.insert(overhang_lifts, 1, (0, 0)))
    inside_arch = (arch_radius**2 - (x - axles) ** 2).max(axis=0)
    arch = np.where(inside_arch > 0, body.wheel_radius + np.sqrt(np.abs(inside_arch)), 0)
    z = np.maximum(low + _LEVEL * (top - low), np.minimum(arch, top - 0.06))

    front, rear, tuck = (0.15 + 0.85 * roundness) * rng.uniform((0.5, 0.5, 0.75), (1.4, 1.5, 1.3))
    reach_m = min(_SETBACK_REACH_M, length / 2)
    setback = _REAR_SETBACK_M * rear * np.maximum(1 - x / reach_m, 0)
    setback -= _FRONT_SETBACK_M * front * np.maximum(1 - (length - x) / reach_m, 0)
    return np.dstack([x + setback, half_width * (1 - _TUCK * tuck), z])


def _shell_materials(rng: Generator, stations: int) -> np.ndarray:
    materials = np.full((len(_LEVEL) - 1, stations + 1), M.PAINT)
    if rng.random() < POLISHED_SHARE:
        materials[rng.random(materials.shape) < rng.uniform(0.2, 0.8)] = M.LACQUER
    if rng.random() < 0.4:  # unpainted sills
        materials[0] = M.RUBBER
    if rng.random() < 0.15:  # unpainted bumpers
        materials[:2, :4] = materials[:2, -4:] = M.RUBBER
    materials[[0, 3], -2:] = M.RUBBER if rng.random() < 0.6 else M.METAL  # grilles
    materials[3, -3] = M.METAL  # headlamps
    materials[3, 2] = M.REFLECTOR  # tail lamps
    return materials


def _cabin_outlines(rng: Generator, body: Body, rim: np.ndarray, bow_m: float) -> tuple[np.ndarray, np.ndarray]:
    """(4, N, 3) outlines of the glass's foot, middle and top and of the roof; and (N + 1,) which strips are glass."""
    eaves = body.height - 0.025 - 0.03 * body.roundness
    glass_top = min(body.belt + body.window_height, eaves - 0.06)
    rise = np.array([0, 0.5, 1, 1])[:, None]
    rake = np.array([0, rng.uniform(0.38, 0.48), 1, 1])[:, None]  # below a half, the glass bulges
    brow_m = np.array([0, 0, 0, 1])[:, None] * (0.05 + body.roundness * (0.08 + 2.2 * (eaves - glass_top - 0.06)))
    rear_foot = max(body.rear_window, rim[0, 0])
    front_foot = min(body.windscreen, rim[-1, 0])
    rear = rear_foot + rake * max(body.roof_rear - rear_foot, 0) + np.minimum(brow_m, 0.12)
    front = front_foot - rake * max(front_foot - body.roof_front, 0) - brow_m
    rear_depths = _SCREEN_DEPTHS * bow_m * 0.7 + (0, 0, 0, rng.uniform(0.05, 0.3))
    first_pillar = body.roof_front - rng.uniform(0.65, 0.85)
    pillars = np.arange(first_pillar, rear[2, 0] + rear_depths[-1] + 0.15, -body.window_length)[::-1]
    pillar_edges = np.tile((pillars[:, None] + (0, _PILLAR_M)).ravel(), (4, 1))
    x = np.maximum.accumulate(np.hstack([rear + rear_depths, pillar_edges, front - _SCREEN_DEPTHS[::-1] * bow_m]), 1)

    widths = np.concatenate([_SCREEN_WIDTHS, np.ones(2 * len(pillars)), _SCREEN_WIDTHS[::-1]])
    foot_y = widths * np.interp(np.clip(x[0], x[0, 3], x[0, -4]), rim[:, 0], rim[:, 1])
    foot_z = np.interp(x[0], rim[:, 0], rim[:, 2]) - 0.01
    tumblehome = 0.015 + body.roundness * rng.uniform(0.17, 0.25)
    y = foot_y * (1 - tumblehome * np.array([0, 0.4, 1, 1.4])[:, None])
    z = foot_z + rise * (glass_top - foot_z)
    z[3] = eaves
    along_roof = np.clip((x[3] - x[3, 0]) / (x[3, -1] - x[3, 0]), 0, 1)
    sag = (along_roof - rng.uniform(0.45, 0.65)) ** 2 * body.roundness * rng.uniform(0.06, 0.22)
    z -= rise * (sag - sag.min())

    is_glazed = not body.panelled
    windows = [is_glazed, False] * len(pillars)
    glazed = [is_glazed, is_glazed, False, False, *windows, True, False, True, True, True]
    return np.dstack([x, y, z]), np.array(glazed)


def _fittings(rng: Generator, body: Body) -> list[Mesh]:
    """The underbody, which also closes the wheel arches, and the number plates."""
    floor_height = body.wheel_radius * 2 + _ARCH_GAP_M - body.clearance
    underbody = (body.length / 2 + 0.1, 0, body.clearance), (body.length - 0.8, body.width - 0.45, floor_height)
    rear_level = body.clearance + rng.uniform(0.25, 0.6) * (body.belt - body.clearance)
    plate = block((0, 0, 0), (0.06, rng.uniform(0.3, 0.52), 0.12), M.REFLECTOR)
    plates = [(0.028, 0, rear_level), (body.length - 0.028, 0, body.clearance + 0.18)]
    return [block(*underbody, M.RUBBER), copies(plate, plates[: 1 + (rng.random() < 0.85)])]


def _interior(rng: Generator, body: Body) -> list[Mesh]:
    """What the pulses that pass the glass may meet."""
    front_row = max(body.roof_front - 0.8, body.roof_rear + 0.2)
    rows = np.arange(front_row, body.roof_rear + 0.15, -max(body.window_length, 0.85))[: 1 if body.panelled else None]
    seats = np.array([(x, side * body.width * 0.2, body.belt) for x in rows for side in (-1, 1)])
    headroom = min(body.height - body.belt - 0.16, 0.4)
    parts = [
        copies(block((0, 0, -0.5), (0.16, body.width * 0.28, 0.58), M.DARK_CLOTH), seats),
        copies(block((-0.06, 0, 0.1), (0.11, 0.24, headroom - 0.14), M.DARK_CLOTH), seats[:4]),
    ]
    taken = rng.random(len(seats)) < 0.2
    taken[0] = True
    if rng.random() < 0.55:
        occupant = ellipsoid((0.2, 0, headroom - 0.36), (0.13, 0.2, 0.38), M.SKIN, 5, 3)
        parts.append(copies(occupant, seats[taken]))
    return parts


@cache
def _unit_wheel() -> Mesh:
    """Of radius 1 and with its outer face at y = 0, from which it reaches to y = -1."""
    cos, sin = circle(10).T
    profile = [(0.01, -0.05), (0.68, -0.08), (1.04, 0), (1.04, -1)]
    rings = [np.stack([cos * radius, np.full(10, y), sin * radius + 1], axis=1) for radius, y in profile]
    return sheet(rings, [[M.METAL], [M.RUBBER], [M.RUBBER]], closed=True)


def wheels(axles: Sequence[float], width: float, radius: float, tread: float = 0.22) -> Mesh:
    """A pair on each axle, `width` apart at their outer faces."""
    wheel = _unit_wheel().placed(scale=(radius, tread, radius))
    return pair(copies(wheel, [(x, width / 2, 0) for x in axles]))


def mirrors(x: float, half_width: float, level: float, height: float) -> Mesh:
    return pair(block((x, half_width + 0.09, level), (0.1, 0.2, height), M.PAINT))
