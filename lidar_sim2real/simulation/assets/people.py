"""Articulated people, on foot or posed on a saddle."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.assets.primitives import block, column, ellipsoid, roughened, tube
from lidar_sim2real.simulation.assets.vehicles import wheels
from lidar_sim2real.simulation.sampling import pick, pick_weighted

# Every figure is modelled at this height, and scaled afterwards.
STATURE_M = 1.75
THIGH_M = 0.43
SHIN_M = 0.44
UPPER_ARM_M = 0.30
FOREARM_M = 0.33
TRUNK_M = 0.53


def _hanging(angle: float) -> np.ndarray:
    """A unit vector, swung forward from straight down."""
    return np.array([np.sin(angle), 0, -np.cos(angle)])


def _bend(root: np.ndarray, tip: np.ndarray, reach: float, forward: float) -> np.ndarray:
    """The knee or elbow between two joints."""
    span = tip - root
    distance = float(np.linalg.norm(span))
    bulge = np.sqrt(max(reach**2 - distance**2, 0)) / 2
    return (root + tip) / 2 + forward * bulge * np.array([-span[2], 0, span[0]]) / distance


def neck_of(hip: np.ndarray, lean: float) -> np.ndarray:
    return hip - TRUNK_M * _hanging(-lean)


def figure(rng: Generator, hip: np.ndarray, lean: float, feet: np.ndarray, hands: np.ndarray) -> list[Mesh]:
    """A dressed body between a (3,) hip, and (2, 3) ankles and hands with the right side first."""
    girth = rng.uniform(0.8, 1.4)
    neck = neck_of(hip, lean)
    top = pick(rng, [M.CLOTH, M.CLOTH, M.DARK_CLOTH])
    trousers = pick(rng, [M.CLOTH, M.DARK_CLOTH])
    spine = hip + np.outer([-0.2, 0.1, 0.4, 0.72, 0.93, 1.03], neck - hip)
    radii = np.array([(0.11, 0.17), (0.125, 0.18), (0.12, 0.165), (0.13, 0.185), (0.095, 0.19), (0.05, 0.06)])
    head = neck + np.array([0.02 + 0.08 * np.sin(lean), 0, 0.165])
    parts = [
        column(spine, radii * (girth, girth**0.6), top),
        ellipsoid(head, np.array([0.1, 0.085, 0.125]) * rng.uniform(0.95, 1.25), pick(rng, [M.SKIN, M.DARK_CLOTH])),
    ]
    for side, foot, hand in zip((-1, 1), feet, hands, strict=True):
        socket = hip + np.array([0, side * 0.09, 0])
        shoulder = neck + np.array([0, side * 0.2 * girth**0.6, -0.06])
        leg = [socket, _bend(socket, foot, THIGH_M + SHIN_M, 1), foot]
        arm = [shoulder, _bend(shoulder, hand, UPPER_ARM_M + FOREARM_M, -1) + np.array([0, side * 0.03, 0]), hand]
        parts.append(tube(leg, np.array([0.098, 0.068, 0.052]) * girth**0.7, trousers))
        parts.append(tube(arm, np.array([0.06, 0.05, 0.037]) * girth, top, 5))
        parts.append(block(foot + np.array([0.05, 0, -0.07]), (0.26, 0.09, 0.08), M.RUBBER))
    parts = [roughened(part, rng, 0.008) for part in parts]
    if rng.random() < 0.3:
        back = spine[3] + np.array([-0.2 * np.cos(lean), 0, 0.2 * np.sin(lean) - 0.03])
        parts.append(ellipsoid(back, rng.uniform((0.08, 0.14, 0.18), (0.14, 0.18, 0.27)), M.DARK_CLOTH, 6))
    return parts


def pram(rng: Generator) -> Mesh:
    handle = [tube([(0.45, y, 1.0), (1.0, y, 0.25)], 0.015, M.METAL, 3) for y in (-0.22, 0.22)]
    cot = ellipsoid((0.95, 0, 0.68), (0.42, 0.23, rng.uniform(0.18, 0.33)), M.DARK_CLOTH)
    return Mesh.join([cot, *handle, *wheels([0.65, 1.25], 0.55, 0.12, 0.04)])


def on_foot(rng: Generator, beside: Sequence[Mesh] = ()) -> Asset:
    """`beside` is what they push or lead, which their label leaves out."""
    walking = rng.random() < 0.72
    stride = np.sin(rng.uniform(0, 2 * np.pi)) * rng.uniform(0.28, 0.55) if walking else rng.normal(0, 0.05)
    leg = (THIGH_M + SHIN_M) * 0.995
    hip = np.array([0, 0, leg * np.cos(stride * 0.85) + 0.07])
    lean = abs(rng.normal(0.03, 0.08))
    sides = np.array([-1, 1])
    feet = np.stack([sides * leg * np.sin(stride), sides * rng.uniform(0.08, 0.15), np.full(2, 0.07)], axis=1)
    feet[feet[:, 0].argmin(), 2] += walking * rng.uniform(0, 0.2)
    burden = pick_weighted(rng, {"none": 70, "bag": 17, "pram": 4, "suitcase": 3, "umbrella": 2, "coat": 14})
    hands = np.zeros((2, 3))
    swing = rng.uniform(0.3, 1.4)
    for hand, side in zip(hands, sides, strict=True):
        raised = burden == "pram" or rng.random() < 0.2
        reach = (
            rng.uniform((0.2, 0, -0.42), (0.5, 0, 0.05))
            if raised
            else 0.6 * _hanging(rng.normal(0.08 - side * stride * swing, 0.1))
        )
        hand[:] = neck_of(hip, lean) + reach + (0, side * (0.14 if raised else rng.uniform(0.19, 0.3)), -0.06)
    hull = figure(rng, hip, lean, feet, hands)
    extras = list(beside)
    if burden == "coat":
        hull.append(column([(0, 0, rng.uniform(0.3, 0.65)), hip + 0.03], [(0.2, 0.23), (0.15, 0.2)], M.CLOTH))
    elif burden == "bag":
        size = rng.uniform((0.25, 0.08, 0.2), (0.45, 0.2, 0.4))
        hull.append(block(hands[0] - (0, 0.03, size[2]), size, M.CLOTH))
    elif burden == "pram":
        extras.append(pram(rng))
    elif burden == "suitcase":
        extras.append(block((-0.65, -0.3, 0.03), (0.3, 0.4, 0.65), M.DARK_CLOTH))
    elif burden == "umbrella":
        extras.append(
            column([(0.1, 0, 1.8), (0.1, 0, 1.97), (0.1, 0, 2.03)], np.outer([0.5, 0.3, 0.02], (1, 1)), M.CLOTH)
        )
    stature = rng.uniform(1.05, 1.5) if rng.random() < 0.06 else np.clip(rng.normal(1.73, 0.09), 1.5, 2.0)
    hull, extras = ([part.placed(scale=stature / STATURE_M) for part in parts] for parts in (hull, extras))
    return Asset.around("person", hull, extras)
