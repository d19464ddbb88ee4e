"""A dressed human body, posed by where its hip, feet and hands are."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.assets.primitives import block, column, copies, ellipsoid, roughened, tube
from lidar_sim2real.simulation.sampling import pick

# Every figure is modelled at this height, and scaled afterwards.
STATURE_M = 1.75
LEG_M = 0.86
ARM_M = 0.64
TRUNK_M = 0.53
ANKLE_M = 0.07
SIDES = np.array([-1, 1])  # the right comes first
_SPINE = np.outer([-0.2, 0.1, 0.4, 0.72, 0.93, 1.05], (0, 0, TRUNK_M))
_TRUNK_RADII_M = np.array([(0.11, 0.17), (0.125, 0.18), (0.115, 0.16), (0.125, 0.18), (0.09, 0.195), (0.055, 0.065)])
_CREASES_M = 0.007


class Pose(NamedTuple):
    hip: np.ndarray  # (3,)
    lean: float  # forwards, in radians
    feet: np.ndarray  # (2, 3) ankles
    hands: np.ndarray  # (2, 3)
    twist: float = 0  # of the shoulders, to the left


def neck_of(hip: np.ndarray, lean: float) -> np.ndarray:
    return hip + TRUNK_M * np.array([math.sin(lean), 0, math.cos(lean)])


def _bend(root: np.ndarray, tip: np.ndarray, reach: float, forward: float) -> np.ndarray:
    """The knee or elbow between two joints."""
    x, y, z = (tip - root).tolist()
    distance = math.hypot(x, y, z)
    bulge = forward * math.sqrt(max(reach**2 - distance**2, 0)) / 2 / distance
    return root + np.array([x / 2 - z * bulge, y / 2, z / 2 + x * bulge])


def figure(rng: Generator, pose: Pose, head_scale: float = 1, backpack_share: float = 0.25) -> Mesh:
    """`head_scale` is above 1 for a child, or for a helmet."""
    girth = rng.triangular(0.85, 1.05, 1.55)  # the build and the clothes together
    shoulders = girth**0.5 * rng.uniform(0.92, 1.07)
    top = pick(rng, [M.CLOTH, M.CLOTH, M.DARK_CLOTH])
    trousers = pick(rng, [M.CLOTH, M.DARK_CLOTH])
    radii = _TRUNK_RADII_M * (girth, shoulders)
    radii[1:3] *= rng.uniform(0.92, 1.15)  # hips and belly
    trunk = [column(_SPINE, radii, top)]
    if rng.random() < backpack_share:
        size = rng.uniform((0.07, 0.13, 0.17), (0.14, 0.18, 0.28))
        trunk.append(ellipsoid((-0.1 * girth - size[0], 0, rng.uniform(0.22, 0.36)), size, M.DARK_CLOTH, 6))
    if rng.random() < 0.3:  # long hair, a hood or a scarf
        trunk.append(ellipsoid((-0.04, 0, TRUNK_M + 0.05), (0.1, 0.11, 0.13), pick(rng, [top, M.DARK_CLOTH]), 5, 3))
    neck = neck_of(pose.hip, pose.lean)
    head_radii = np.array([0.1, 0.082, 0.122]) * head_scale * rng.uniform(0.92, 1.12)
    nod = pose.lean * 0.6 + rng.uniform(0, 0.4)
    head = neck + 0.16 * np.array([math.sin(nod), 0, math.cos(nod)])
    parts = [
        Mesh.join(trunk).placed(yaw=pose.twist).placed(pose.hip, pitch=pose.lean),
        ellipsoid(head, head_radii, pick(rng, [M.SKIN, M.SKIN, M.DARK_CLOTH])),
        copies(block((0.05, 0, -ANKLE_M), (0.26, 0.09, 0.08), M.RUBBER), pose.feet),
    ]
    leg_radii = np.array([0.098, 0.066, 0.05]) * girth**0.7 * (1, *rng.uniform(0.85, 1.2, 2))
    arm_radii = np.array([0.058, 0.05, 0.036]) * girth
    across = np.array([-math.sin(pose.twist), math.cos(pose.twist), 0])
    for side, foot, hand in zip(SIDES, pose.feet, pose.hands, strict=True):
        socket = pose.hip + np.array([0, side * 0.09, 0])
        shoulder = neck + across * (side * 0.19 * shoulders) - (0, 0, 0.05)
        elbow = _bend(shoulder, hand, ARM_M, -1)
        elbow[1] = side * max(side * elbow[1], 0.22 * shoulders)
        parts.append(tube([socket, _bend(socket, foot, LEG_M, 1), foot], leg_radii, trousers))
        parts.append(tube([shoulder, elbow, hand], arm_radii, top, 5))
    return roughened(Mesh.join(parts), rng, _CREASES_M)
