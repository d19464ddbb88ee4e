"""Two- and three-wheelers with their riders and passengers."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from lidar_sim2real.kinds import Kind
from lidar_sim2real.simulation.assets import cycles
from lidar_sim2real.simulation.assets.cycles import Machine
from lidar_sim2real.simulation.assets.figures import ANKLE_M, SIDES, Pose, figure
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.assets.primitives import block, column

CRANK_M = 0.17
HELMET_SCALE = 1.25
FOOT_DOWN_SHARE = 0.17
PASSENGER_SHARE = 0.13
_BOTH_SIDES = np.array([(1, -1, 1), (1, 1, 1)])


def _lean_to_grips(rng: Generator, hip: np.ndarray, grips: np.ndarray) -> float:
    """Far and low handlebars pull the trunk forward."""
    ahead, _, above = (grips[0] - hip).tolist()
    return min(max((ahead - above - 0.35) * 1.3 + rng.normal(0.08, 0.1), 0), 1.05)


def _ridden(rng: Generator, kind: Kind, parts: list[Mesh], roll: float = 0.04) -> Asset:
    return Asset.around(kind, [Mesh.join(parts).placed(scale=rng.uniform(0.94, 1.03), roll=rng.normal(0, roll))])


def cyclist(rng: Generator, cargo: bool = False) -> Asset:
    machine = cycles.pedal_cycle(rng, cargo)
    phase = rng.uniform(0, 2 * np.pi)
    feet = machine.footrest * _BOTH_SIDES + np.outer(SIDES, (math.cos(phase), 0, math.sin(phase))) * CRANK_M
    hip = machine.seat
    if rng.random() < FOOT_DOWN_SHARE:
        hip = np.array([rng.uniform(-0.15, 0.05), 0, 0.92])
        feet[0] = (0.03, -rng.uniform(0.2, 0.34), ANKLE_M)
    elif rng.random() < 0.04:  # out of the saddle
        hip = np.array([-0.02, 0, 1.12])
    pose = Pose(hip, _lean_to_grips(rng, hip, machine.grips), feet, machine.grips)
    parts = [machine.mesh, figure(rng, pose, 1.12 if rng.random() < 0.35 else 1, backpack_share=0.35)]
    if rng.random() < 0.04:  # a courier's backpack
        parts.append(block((-0.33, 0, 0.15), (0.38, 0.44, 0.45), M.CLOTH).placed(hip, pitch=pose.lean))
    if rng.random() < 0.04:  # a child's bicycle
        parts = [Mesh.join(parts).placed(scale=rng.uniform(0.68, 0.88))]
    return _ridden(rng, "bicycle", parts)


def kick_scooter_rider(rng: Generator) -> Asset:
    machine = cycles.kick_scooter(rng)
    feet = machine.footrest * _BOTH_SIDES + np.outer(SIDES, (rng.uniform(0.05, 0.17), 0, 0))
    pose = Pose(machine.seat, rng.uniform(0.02, 0.2), feet, machine.grips, rng.normal(0, 0.15))
    return _ridden(rng, "bicycle", [machine.mesh, figure(rng, pose)])


def motorcyclist(rng: Generator, build: Callable[[Generator], Machine]) -> Asset:
    machine = build(rng)
    hip = machine.seat
    feet = machine.footrest * _BOTH_SIDES
    if rng.random() < FOOT_DOWN_SHARE * 1.5:
        down = rng.integers(1, 3)
        feet[:down] = (np.array([0, rng.uniform(0.28, 0.38), ANKLE_M]) * _BOTH_SIDES)[:down]
    head_scale = HELMET_SCALE if rng.random() < 0.7 else 1
    pose = Pose(hip, _lean_to_grips(rng, hip, machine.grips), feet, machine.grips)
    parts = [machine.mesh, figure(rng, pose, head_scale, backpack_share=0.15)]
    if rng.random() < PASSENGER_SHARE:
        pillion = hip + np.array([-0.34, 0, 0.03])
        ankles = np.array([-0.35, 0.27, 0.4]) * _BOTH_SIDES
        hands = hip + np.array([0, 0.2, 0.15]) * _BOTH_SIDES
        parts.append(figure(rng, Pose(pillion, pose.lean * 0.7, ankles, hands), head_scale))
    elif build is cycles.motor_scooter and rng.random() < 0.08:  # a rain cape over the handlebars
        centres = [hip + np.array([0.25, 0, -0.2]), hip + np.array([0.25, 0, 0.22]), hip + np.array([0.08, 0, 0.55])]
        parts.append(column(centres, [(0.62, 0.38), (0.55, 0.38), (0.15, 0.2)], M.CLOTH))
    return _ridden(rng, "motorcycle", parts)


def three_wheeler(rng: Generator, build: Callable[[Generator], Machine]) -> Asset:
    machine = build(rng)
    pose = Pose(machine.seat, rng.uniform(0, 0.25), machine.footrest * _BOTH_SIDES, machine.grips)
    return _ridden(rng, "motorcycle", [machine.mesh, figure(rng, pose, backpack_share=0)], roll=0)
