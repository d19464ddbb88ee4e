"""People who stand, walk, run, stoop or sit, and what they wear, carry and push."""

import math

import numpy as np
from numpy.random import Generator

from lidar_sim2real.simulation.assets.bodywork import wheels
from lidar_sim2real.simulation.assets.cycles import parked_bicycle
from lidar_sim2real.simulation.assets.figures import ANKLE_M, LEG_M, SIDES, STATURE_M, Pose, figure, neck_of
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.assets.primitives import block, column, ellipsoid, pair, tube
from lidar_sim2real.simulation.sampling import pick, pick_weighted

ADULT_STATURE_M = (1.74, 0.095)  # the mean and the standard deviation, in shoes
CHILD_STATURE_M = (1.0, 1.5)
CHILD_SHARE = 0.07
RUNNING_SHARE = 0.05  # of those who move
LONG_CLOTHES_SHARE = 0.22
BURDENS = {
    "none": 62, "bag": 12, "shoulder_bag": 12, "umbrella": 3, "suitcase": 2.5, "stick": 1.5, "dog": 1,
    "pram": 2.5, "trolley": 1, "bicycle": 2.5,
}  # fmt: skip
# The lowest and the highest place of a hand: forwards, outwards and upwards from the neck.
_HANDS = {
    "pocket": ((0.03, 0.15, -0.58), (0.12, 0.2, -0.48)),
    "chest": ((0.18, -0.05, -0.36), (0.34, 0.14, -0.15)),
    "ear": ((0.06, 0.1, 0.05), (0.14, 0.14, 0.14)),
    "pushing": ((0.3, 0.16, -0.48), (0.45, 0.22, -0.4)),
    "reaching": ((0.25, 0.15, -0.4), (0.5, 0.4, 0.1)),
}


def _hand(rng: Generator, hold: str, side: int, swing: float) -> np.ndarray:
    """From the neck."""
    if hold in _HANDS:
        return rng.uniform(*_HANDS[hold]) * (1, side, 1)
    angle = rng.normal(0.08 + swing, 0.08)
    return np.array([0.61 * math.sin(angle), side * rng.uniform(0.21, 0.31), -0.05 - 0.61 * math.cos(angle)])


def _hands(rng: Generator, neck: np.ndarray, swing: float = 0, hold: str | None = None) -> np.ndarray:
    both = hold or pick_weighted(rng, {"hanging": 72, "pocket": 14, "chest": 14})
    holds = [both, both]
    if not hold and rng.random() < 0.25:
        holds[1] = pick_weighted(rng, {"chest": 3, "ear": 1, "reaching": 1})
    return neck + np.array([_hand(rng, held, side, -side * swing) for held, side in zip(holds, SIDES, strict=True)])


def _feet(ahead: np.ndarray | float, apart: float) -> np.ndarray:
    feet = np.full((2, 3), ANKLE_M)
    feet[:, 0] = ahead
    feet[:, 1] = SIDES * apart
    return feet


def _striding(rng: Generator, hold: str | None) -> Pose:
    running = not hold and rng.random() < RUNNING_SHARE
    phase = rng.uniform(0, 2 * np.pi)
    stride = math.sin(phase) * (rng.uniform(0.4, 0.6) if running else rng.uniform(0.28, 0.5))
    hip = np.array([0, 0, LEG_M * math.cos(stride * 0.8) + ANKLE_M - 0.04 * running])
    feet = _feet(SIDES * LEG_M * math.sin(stride) - 0.03, rng.uniform(0.07, 0.13))
    feet[feet[:, 0].argmin(), 2] += rng.uniform(0.1, 0.4) if running else rng.uniform(0, 0.16)
    lean = abs(rng.normal(0.04, 0.07)) + 0.12 * running
    hands = _hands(rng, neck_of(hip, lean), stride * rng.uniform(0.3, 1.3), "chest" if running else hold)
    return Pose(hip, lean, feet, hands, rng.normal(stride * 0.25, 0.08))


def _standing(rng: Generator, hold: str | None) -> Pose:
    hip = np.array([0, 0, LEG_M + ANKLE_M - rng.uniform(0, 0.01)])
    lean = rng.normal(0.02, 0.06)
    feet = _feet(rng.normal(0, 0.07, 2), rng.uniform(0.07, 0.19))
    return Pose(hip, lean, feet, _hands(rng, neck_of(hip, lean), hold=hold), rng.normal(0, 0.2))


def _draw_stature(rng: Generator) -> float:
    if rng.random() < CHILD_SHARE:
        return rng.uniform(*CHILD_STATURE_M)
    return min(max(rng.normal(*ADULT_STATURE_M), 1.48), 2.02)


def _person(rng: Generator, pose: Pose, worn: list[Mesh], beside: list[Mesh]) -> Asset:
    """Their box holds what is `worn` or carried, and leaves out what is `beside` them."""
    scale = _draw_stature(rng) / STATURE_M
    hull = Mesh.join([figure(rng, pose, head_scale=scale**-0.6), *worn])
    return Asset.around("person", [hull.placed(scale=scale)], [part.placed(scale=scale) for part in beside])


def _upright(rng: Generator, walks: bool) -> Asset:
    burden = pick_weighted(rng, BURDENS)
    hold = "pushing" if burden in ("pram", "trolley", "bicycle") else None
    pose = _striding(rng, hold) if walks else _standing(rng, hold)
    worn = _carried(rng, burden, pose)
    if rng.random() < LONG_CLOTHES_SHARE:  # a coat, skirt or robe, which the legs spread
        hem = rng.uniform(0.15, 0.68)
        spread = abs(pose.feet[0, 0]) * (1 - hem / pose.hip[2])
        radii = np.array([(max(0.17, spread + 0.08), 0.22), (0.14, 0.195)]) * rng.uniform(0.95, 1.15)
        worn.append(column([(0, 0, hem), pose.hip + np.array([0, 0, 0.1])], radii, pick(rng, [M.CLOTH, M.DARK_CLOTH])))
    return _person(rng, pose, worn, _led(rng, burden, pose))


def _carried(rng: Generator, burden: str, pose: Pose) -> list[Mesh]:
    if burden == "bag":
        size = rng.uniform((0.22, 0.08, 0.2), (0.45, 0.18, 0.4))
        return [block(pose.hands[0] - (0, 0.02, size[2] + 0.05), size, M.CLOTH)]
    if burden == "shoulder_bag":
        centre = pose.hip + rng.uniform((-0.12, -0.27, -0.05), (0.08, -0.2, 0.22))
        return [ellipsoid(centre, rng.uniform((0.11, 0.05, 0.09), (0.2, 0.08, 0.18)), M.DARK_CLOTH, 5, 3)]
    return []


def _led(rng: Generator, burden: str, pose: Pose) -> list[Mesh]:
    hand = pose.hands[0]
    match burden:
        case "umbrella":
            centres = np.outer([0, 0.17, 0.23], (0, 0, 1)) + rng.uniform((0, -0.15, 1.7), (0.15, 0, 1.85))
            return [column(centres, np.outer([0.5, 0.3, 0.02], (1, 1)), pick(rng, [M.CLOTH, M.DARK_CLOTH]))]
        case "suitcase":
            case = block((0, 0, 0), rng.uniform((0.2, 0.34, 0.5), (0.3, 0.48, 0.78)), M.DARK_CLOTH)
            return [case.placed((-0.8, -0.3, 0.12), pitch=0.6)]
        case "stick":
            return [tube([hand, (hand[0] + 0.15, hand[1] - 0.05, 0)], 0.015, M.METAL, 3)]
        case "dog":
            parts = [
                ellipsoid((0, 0, 0.42), (0.36, 0.12, 0.15), M.CLOTH, 5),
                ellipsoid((0.42, 0, 0.6), 0.1, M.CLOTH, 4, 3),
            ]
            parts += [block((x, 0, 0), (0.06, 0.16, 0.35), M.CLOTH) for x in (-0.26, 0.24)]
            return [Mesh.join(parts).placed((rng.uniform(-0.3, 1.2), -0.6, 0), scale=rng.uniform(0.5, 1.1))]
        case "pram" | "trolley":
            cot = ellipsoid((0.95, 0, 0.68), (0.42, 0.23, rng.uniform(0.18, 0.33)), M.DARK_CLOTH)
            basket = block((0.95, 0, 0.45), (0.85, 0.52, 0.5), M.RAILING)
            handles = pair(tube([(0.42, 0.22, 1.0), (1.0, 0.22, 0.25)], 0.015, M.METAL, 3))
            return [cot if burden == "pram" else basket, handles, wheels([0.65, 1.25], 0.55, 0.11, 0.04)]
        case "bicycle":
            return [parked_bicycle(rng).placed((0.1, -0.5, 0))]
    return []


def walker(rng: Generator) -> Asset:
    return _upright(rng, walks=True)


def bystander(rng: Generator) -> Asset:
    return _upright(rng, walks=False)


def stooper(rng: Generator) -> Asset:
    """Bent over, or crouching."""
    crouches = rng.random() < 0.3
    lean = rng.uniform(0.3, 0.7) if crouches else rng.uniform(0.35, 1.3)
    hip = np.array([-0.2 * math.sin(lean), 0, rng.uniform(0.3, 0.5) if crouches else rng.uniform(0.84, 0.91)])
    hands = neck_of(hip, lean) + rng.uniform((0, 0.1, -0.5), (0.3, 0.25, -0.3), (2, 3)) * [(1, -1, 1), (1, 1, 1)]
    return _person(rng, Pose(hip, lean, _feet(rng.normal(0, 0.08, 2), rng.uniform(0.1, 0.2)), hands), [], [])


def sitter(rng: Generator) -> Asset:
    """With the bench, chair, wall or step that they sit on."""
    seat = pick_weighted(rng, {"bench": 4, "chair": 2, "wall": 2, "step": 1.5})
    level = rng.uniform(0.12, 0.3) if seat == "step" else rng.uniform(0.42, 0.5)
    length = 0.45 if seat == "chair" else rng.uniform(1.2, 2.2)
    aside = rng.uniform(-0.5, 0.5) * (length - 0.45)
    if seat in ("bench", "chair"):
        furniture = [
            block((0.05, aside, level - 0.05), (0.45, length, 0.05), M.WOOD),
            block((-0.22, aside, level + 0.1), (0.04, length, 0.33), M.WOOD),
            *(block((0.05, aside + side * length * 0.45, 0), (0.4, 0.04, level), M.RAILING) for side in SIDES),
        ]
    else:
        furniture = [block((0, aside, 0), (0.5, length, level), M.WALL)]
    hip = np.array([0, 0, level + 0.09])
    feet = _feet(rng.uniform(0.35, 0.65) + rng.normal(0, 0.04, 2), rng.uniform(0.08, 0.2))
    hands = hip + rng.uniform((0.2, 0.05, 0.1), (0.4, 0.2, 0.3), (2, 3)) * [(1, -1, 1), (1, 1, 1)]
    return _person(rng, Pose(hip, rng.uniform(-0.12, 0.5), feet, hands), [], furniture)
