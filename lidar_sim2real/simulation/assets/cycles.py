"""Bicycles, scooters, motorcycles and three-wheelers, without their riders."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.bodywork import wheels
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import block, circle, copies, ellipsoid, pair, sheet, tube
from lidar_sim2real.simulation.sampling import pick, pick_weighted


class Machine(NamedTuple):
    mesh: Mesh
    seat: np.ndarray  # (3,) where the rider's hip is
    grips: np.ndarray  # (2, 3)
    footrest: np.ndarray  # (3,) the left ankle's place, or the middle of its circle


def _spoked_wheels(places: list[tuple[float, float]], radius: float) -> Mesh:
    """At each x and y."""
    profile = np.array([(0.01, 0), (radius - 0.055, 0), (radius - 0.02, 0.026), (radius, -0.026)])
    rings = np.empty((len(profile), 10, 3))
    rings[..., ::2] = profile[:, :1, None] * circle(10) * 1.03 + (0, radius)
    rings[..., 1] = profile[:, 1:]
    wheel = sheet(rings, [[M.SPOKES], [M.RUBBER], [M.RUBBER]], closed=True)
    return copies(wheel, [(x, y, 0) for x, y in places])


def _tyre(x: float, radius: float, half_width: float) -> Mesh:
    return tube([(x, -half_width, radius), (x, half_width, radius)], radius * 1.03, M.RUBBER, 10)


def _handlebar(x: float, level: float, half_width: float) -> tuple[Mesh, np.ndarray]:
    grips = np.array([(x, -half_width, level), (x, half_width, level)])
    return tube(grips, 0.02, M.METAL, 4), grips


def _luggage(rng: Generator, x: float, level: float, delivery_share: float) -> Mesh:
    """A top case, or a courier's box."""
    is_delivery = rng.random() < delivery_share
    size = rng.uniform(0.4, 0.56, 3) if is_delivery else rng.uniform((0.28, 0.3, 0.2), (0.42, 0.46, 0.33))
    return block((x, 0, level), size, pick(rng, [M.CLOTH, M.DARK_CLOTH]))


def pedal_cycle(rng: Generator, cargo: bool = False) -> Machine:
    """With its bottom bracket at x = 0. Town bicycles have high handlebars and low saddles, and racers the opposite."""
    radius = rng.uniform(0.24, 0.3) if rng.random() < 0.12 else rng.uniform(0.33, 0.365)
    sporty = rng.random()
    rear = -rng.uniform(0.42, 0.48)
    front = rng.uniform(0.58, 0.7) + cargo * 0.7
    crank = (0, 0, 0.29)
    saddle = np.array([-0.2, 0, 0.84 + 0.14 * sporty + rng.uniform(-0.03, 0.03)])
    head = (0.42, 0, 0.85)
    bar, grips = _handlebar(0.28 + 0.24 * sporty, 1.12 - 0.2 * sporty, rng.uniform(0.22, 0.33))
    hub = (rear, 0, radius)
    struts = [(crank, saddle), (crank, head), (saddle * 0.85, head), (hub, crank), (hub, saddle * 0.85)]
    parts = [tube(np.array(strut), 0.028, M.METAL, 3) for strut in [*struts, ((front, 0, radius), grips.mean(axis=0))]]
    parts += [bar, _spoked_wheels([(rear, 0), (front, 0)], radius), block(saddle, (0.26, 0.15, 0.05), M.RUBBER)]
    if cargo:
        parts.append(block((0.85, 0, 0.3), (0.8, 0.6, rng.uniform(0.35, 0.7)), M.WOOD))
    if rng.random() > sporty * 0.8:
        parts.append(block((-0.52, 0, 0.7), (0.45, 0.14, 0.04), M.METAL))
    match pick_weighted(rng, {"none": 50, "panniers": 13, "box": 13, "basket": 17, "child_seat": 6}):
        case "panniers":
            parts.append(block((-0.55, 0, 0.38), rng.uniform((0.28, 0.3, 0.25), (0.42, 0.52, 0.38)), M.DARK_CLOTH))
        case "box":
            parts.append(_luggage(rng, -0.6, 0.74, delivery_share=0.2))
        case "basket":
            parts.append(block((0.66, 0, 0.74), (0.28, 0.36, 0.24), M.RAILING))
        case "child_seat":
            parts.append(ellipsoid((-0.6, 0, 1.0), (0.2, 0.2, rng.uniform(0.25, 0.42)), M.CLOTH))
    return Machine(Mesh.join(parts), saddle + np.array([0, 0, 0.1]), grips, np.array([0, 0.14, 0.37]))


def kick_scooter(rng: Generator) -> Machine:
    level = rng.uniform(1.08, 1.22)
    bar, grips = _handlebar(0.4, level, rng.uniform(0.21, 0.27))
    parts = [
        bar,
        block((-0.03, 0, 0.08), (0.8, 0.17, 0.08), M.RUBBER),
        tube([(0.48, 0, 0.1), (0.4, 0, level)], 0.03, M.METAL, 4),
        *(_tyre(x, 0.115, 0.03) for x in (-0.44, 0.47)),
    ]
    return Machine(Mesh.join(parts), np.array([-0.05, 0, 1.07]), grips, np.array([-0.05, 0.04, 0.23]))


def motor_scooter(rng: Generator) -> Machine:
    """A step-through, from a light electric moped to a maxi-scooter."""
    bulk = rng.random()
    radius = 0.21 + 0.07 * bulk
    axle = 0.56 + 0.2 * bulk + rng.uniform(-0.03, 0.03)
    seat = rng.uniform(0.72, 0.8)
    level = rng.uniform(1.0, 1.12)
    bar, grips = _handlebar(axle - 0.3, level, rng.uniform(0.3, 0.36))
    half_width = 0.14 + 0.09 * bulk
    parts = [
        bar,
        *(_tyre(x, radius, 0.055) for x in (-axle, axle)),
        ellipsoid((-axle * 0.65, 0, seat - 0.23), (axle * 0.75, half_width, 0.23), M.PAINT, 6),
        block((-axle * 0.55, 0, seat - 0.08), (axle * 1.05, 0.28, 0.08), M.RUBBER),
        block((0.12, 0, 0.16), (0.6, half_width * 2, 0.12), M.RUBBER),
        ellipsoid((axle - 0.17, 0, 0.66), (0.1 + 0.15 * bulk, half_width + 0.04, level - 0.62), M.PAINT, 6),
    ]
    if rng.random() < 0.45:
        parts.append(_luggage(rng, -axle - 0.1, seat + 0.03, delivery_share=0.4))
    if rng.random() < 0.15:  # a windscreen, or a quilt against the wind
        size = (0.05, rng.uniform(0.4, 0.7), rng.uniform(0.7, 0.95))
        parts.append(block((axle - 0.2, 0, 0.5), size, pick(rng, [M.GLASS, M.CLOTH])))
    return Machine(Mesh.join(parts), np.array([-0.22, 0, seat + 0.08]), grips, np.array([0.16, 0.16, 0.35]))


def motorbike(rng: Generator) -> Machine:
    radius = rng.uniform(0.29, 0.33)
    axle = rng.uniform(0.64, 0.8)
    seat = rng.uniform(0.72, 0.86)
    bar, grips = _handlebar(0.36, rng.uniform(0.92, 1.15), rng.uniform(0.33, 0.42))
    parts = [
        bar,
        *(_tyre(x, radius, 0.075) for x in (-axle, axle)),
        tube([(axle, 0, radius), grips.mean(axis=0)], 0.08, M.METAL, 4),
        block((0.03, 0, 0.18), (0.62, rng.uniform(0.3, 0.48), 0.45), M.METAL),
        ellipsoid((0.14, 0, seat), (0.3, 0.18, 0.16), M.PAINT, 6),
        ellipsoid((-0.52, 0, seat - 0.08), (0.48, 0.16, 0.13), M.RUBBER, 6),
        ellipsoid((0.56, 0, 0.85), rng.uniform((0.1, 0.1, 0.12), (0.28, 0.27, 0.42)), M.PAINT, 6),
    ]
    if rng.random() < 0.3:
        parts.append(_luggage(rng, -axle - 0.1, seat + 0.05, delivery_share=0.25))
    if rng.random() < 0.15:
        parts.append(block((-axle, 0, 0.45), (0.5, rng.uniform(0.7, 0.92), 0.35), M.PAINT))
    footrest = np.array([rng.uniform(-0.25, 0.2), 0.25, 0.38])
    return Machine(Mesh.join(parts), np.array([-0.24, 0, seat + 0.08]), grips, footrest)


def cargo_tricycle(rng: Generator) -> Machine:
    """The rider sits ahead of a tray or a courier's box, perhaps under a canopy."""
    length, width = np.array([1.05, 0.8]) + rng.random() * np.array([0.75, 0.4])
    bar, grips = _handlebar(0.42, 1.08, 0.34)
    middle = -0.35 - length / 2
    has_box = rng.random() < 0.5
    height = rng.uniform(0.8, 1.25) if has_box else rng.uniform(0.25, 0.4)
    parts = [
        bar,
        _tyre(0.72, 0.26, 0.05),
        wheels([middle - 0.1], width, 0.26, 0.1),
        tube([(0.72, 0, 0.26), grips.mean(axis=0)], 0.07, M.METAL, 4),
        block((0.15, 0, 0.22), (0.8, width * 0.6, 0.08), M.METAL),
        block((-0.2, 0, 0.3), (0.35, width * 0.7, 0.45), M.RUBBER),
        block((middle, 0, 0.48), (length, width, height), pick(rng, [M.PAINT, M.WALL])),
    ]
    if not has_box and rng.random() < 0.6:
        heap = (length * 0.45, width * 0.5, rng.uniform(0.2, 0.6))
        parts.append(ellipsoid((middle, 0, 0.48 + height + heap[2] / 2), heap, M.WOOD, 6))
    if rng.random() < 0.35:
        parts.append(block((0.1, 0, 1.75), (1.2, width * 0.9, 0.04), M.CLOTH))
        parts.append(block((0.62, 0, 0.6), (0.03, width * 0.7, 1.15), M.GLASS))
    return Machine(Mesh.join(parts), np.array([-0.15, 0, 0.83]), grips, np.array([0.25, 0.2, 0.37]))


def auto_rickshaw(rng: Generator) -> Machine:
    length, width, height = np.array([2.55, 1.2, 1.66]) + rng.random() * np.array([0.45, 0.28, 0.2])
    rear = 0.95 - length
    cabin = length - 1.45
    bar, grips = _handlebar(0.42, 1.0, 0.32)
    sides = pick(rng, [M.CLOTH, M.GLASS])
    parts = [
        bar,
        _tyre(0.72, 0.22, 0.06),
        wheels([rear + 0.4], width, 0.22, 0.12),
        block((rear + length * 0.42, 0, 0.2), (length * 0.8, width * 0.85, 0.12), M.RUBBER),
        block((rear + cabin / 2, 0, 0.28), (cabin, width, 0.65), M.PAINT),
        block((rear + cabin * 0.3, 0, 0.93), (cabin * 0.6, width * 0.96, height - 1.03), sides),
        ellipsoid((0.66, 0, 0.7), (0.24, width * 0.4, 0.42), M.PAINT, 8),
        block((0.62, 0, 1.05), (0.02, width * 0.72, height - 1.15), M.GLASS),
        pair(tube([(0.64, width * 0.37, 0.9), (0.56, width * 0.39, height - 0.08)], 0.03, M.PAINT, 3)),
        block((rear + length * 0.44, 0, height - 0.12), (length * 0.86, width * 0.92, 0.12), M.CLOTH),
    ]
    return Machine(Mesh.join(parts), np.array([-0.1, 0, 0.72]), grips, np.array([0.35, 0.2, 0.38]))


def _on_its_stand(rng: Generator, machine: Machine) -> Mesh:
    return machine.mesh.placed(roll=rng.normal(0, 0.1))


def parked_bicycle(rng: Generator) -> Mesh:
    return _on_its_stand(rng, pedal_cycle(rng))


def parked_kick_scooter(rng: Generator) -> Mesh:
    return _on_its_stand(rng, kick_scooter(rng))


def parked_motorcycle(rng: Generator) -> Mesh:
    machine = pick_weighted(rng, {motor_scooter: 3, motorbike: 1})(rng)
    if rng.random() < 0.08:  # under a cover
        return ellipsoid((0, 0, 0.55), rng.uniform((0.9, 0.28, 0.5), (1.1, 0.4, 0.7)), M.CLOTH, 8)
    return _on_its_stand(rng, machine)
