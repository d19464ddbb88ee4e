"""Bicycles, cargo bikes, scooters and motorcycles, with and without their riders."""

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.assets.people import figure, on_foot
from lidar_sim2real.simulation.assets.primitives import block, circle, ellipsoid, sheet, tube
from lidar_sim2real.simulation.sampling import pick_weighted


def _spoked_wheel(x: float, radius: float) -> Mesh:
    cos, sin = circle(10).T
    profile = [(0.01, 0), (radius - 0.05, 0), (radius - 0.02, 0.028), (radius, 0), (radius - 0.02, -0.028)]
    rings = [np.stack([x + cos * r, np.full(10, y), radius + sin * r], axis=1) for r, y in profile]
    return sheet(rings, [[M.SPOKES], [M.RUBBER], [M.RUBBER], [M.RUBBER]], closed=True)


def _handlebar(x: float, level: float, half_width: float) -> tuple[Mesh, np.ndarray]:
    grips = np.array([(x, -half_width, level), (x, half_width, level)])
    return tube(grips, 0.02, M.METAL, 4), grips


def _pedal_cycle(rng: Generator, cargo: bool) -> tuple[list[Mesh], np.ndarray, np.ndarray]:
    """The machine, with its bottom bracket at x = 0; where its saddle is; and its grips."""
    radius = rng.uniform(0.31, 0.36)
    front = rng.uniform(0.58, 0.68) + cargo * 0.7
    crank = (0, 0, 0.29)
    saddle = np.array([-0.2, 0, rng.uniform(0.85, 1.0)])
    head = (0.42, 0, 0.85)
    bar, grips = _handlebar(rng.uniform(0.3, 0.5), rng.uniform(0.92, 1.12), rng.uniform(0.22, 0.31))
    rear_hub = (-0.45, 0, radius)
    struts = [(crank, saddle), (crank, head), (saddle * 0.85, head), (rear_hub, crank), (rear_hub, saddle * 0.85)]
    parts = [tube(np.array(strut), 0.025, M.METAL, 4) for strut in [*struts, ((front, 0, radius), grips.mean(axis=0))]]
    parts += [
        bar,
        _spoked_wheel(-0.45, radius),
        _spoked_wheel(front, radius),
        block(saddle, (0.26, 0.15, 0.05), M.RUBBER),
    ]
    if cargo:
        parts.append(block((0.85, 0, 0.3), (0.8, 0.6, rng.uniform(0.35, 0.7)), M.WOOD))
    if rng.random() < 0.6:
        parts.append(block((-0.52, 0, 0.7), (0.45, 0.14, 0.04), M.METAL))
    if rng.random() < 0.1:  # a child seat
        parts.append(ellipsoid((-0.6, 0, 1.05), (0.2, 0.2, rng.uniform(0.25, 0.42)), M.CLOTH))
    if rng.random() < 0.4:
        luggage = pick_weighted(rng, {(-0.55, 0, 0.4): 2, (-0.55, 0, 0.74): 2, (0.62, 0, 0.75): 1})
        parts.append(block(luggage, rng.uniform((0.28, 0.3, 0.2), (0.42, 0.48, 0.38)), M.DARK_CLOTH))
    return parts, saddle, grips


def parked_bicycle(rng: Generator) -> Mesh:
    return Mesh.join(_pedal_cycle(rng, cargo=False)[0]).placed(roll=rng.normal(0, 0.1))


def person(rng: Generator) -> Asset:
    """On foot, now and then wheeling a bicycle."""
    return on_foot(rng, [parked_bicycle(rng).placed((0.1, -0.5, 0))] if rng.random() < 0.025 else [])


def _kick_scooter(rng: Generator) -> list[Mesh]:
    bar, grips = _handlebar(0.42, 1.15, 0.23)
    machine = [
        bar,
        block((0, 0, 0.03), (1.1, 0.15, 0.14), M.RUBBER),
        tube([(0.52, 0, 0.1), (0.42, 0, 1.15)], 0.03, M.METAL),
    ]
    feet = np.array([(0.1, -0.04, 0.24), (-0.2, 0.04, 0.24)])
    return machine + figure(rng, np.array([-0.03, 0, 1.08]), 0.1, feet, grips)


def bicycle(rng: Generator) -> Asset:
    style = pick_weighted(rng, {"bicycle": 90, "cargo": 5, "scooter": 5})
    if style == "scooter":
        return Asset.around("bicycle", _kick_scooter(rng))
    parts, saddle, grips = _pedal_cycle(rng, cargo=style == "cargo")
    phase = rng.uniform(0, 2 * np.pi)
    feet = np.outer([-1, 1], (0.17 * np.cos(phase), 0.14, 0.17 * np.sin(phase))) + np.array([0, 0, 0.37])
    hip = saddle + np.array([0, 0, 0.1])
    if rng.random() < 0.15:  # waiting, with a foot on the ground
        hip = np.array([0.0, 0, 0.93])
        feet[0] = (0.05, -0.28, 0.07)
    parts += figure(rng, hip, rng.uniform(0.08, 0.75), feet, grips)
    return Asset.around("bicycle", [Mesh.join(parts).placed(scale=rng.uniform(0.93, 1.04), roll=rng.normal(0, 0.04))])


def _motor_cycle(rng: Generator) -> tuple[list[Mesh], np.ndarray]:
    scooter = rng.random() < 0.5
    radius, axle = (0.24, rng.uniform(0.6, 0.7)) if scooter else (0.31, rng.uniform(0.68, 0.8))
    bar, grips = _handlebar(0.35, rng.uniform(0.98, 1.15), 0.34)
    parts = [bar, *(tube([(x, -0.07, radius), (x, 0.07, radius)], radius, M.RUBBER, 10) for x in (-axle, axle))]
    parts.append(ellipsoid((-0.45, 0, 0.63), (0.5, rng.uniform(0.15, 0.22), 0.2), M.PAINT))
    parts.append(ellipsoid((0.5, 0, 0.75), (0.2, rng.uniform(0.12, 0.26), rng.uniform(0.3, 0.5)), M.PAINT))
    parts.append(block((0.05, 0, 0.18), (0.7, 0.38, 0.12 if scooter else 0.68), M.METAL))
    if rng.random() < 0.35:
        parts.append(block((-0.8, 0, 0.85), (0.38, 0.45, 0.3), M.PAINT))
    return parts, grips


def parked_motorcycle(rng: Generator) -> Mesh:
    return Mesh.join(_motor_cycle(rng)[0]).placed(roll=rng.normal(0, 0.1))


def motorcycle(rng: Generator) -> Asset:
    parts, grips = _motor_cycle(rng)
    feet = np.outer([-1, 1], (0, 0.25, 0)) + np.array(
        [rng.uniform(-0.2, 0.25), 0, 0.07 if rng.random() < 0.3 else 0.36]
    )
    parts += figure(rng, np.array([-0.22, 0, 0.9]), rng.uniform(0.05, 0.6), feet, grips)
    return Asset.around("motorcycle", parts)
