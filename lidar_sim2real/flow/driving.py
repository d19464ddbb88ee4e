"""Kernels that match the points in a (7,) box of the first scan, under motions that a vehicle can make."""

import numpy as np

from lidar_sim2real.flow.align import add_equations, apply_step, misfits, moved, solve
from lidar_sim2real.flow.matching import SLACK_M, Matching
from lidar_sim2real.jit import kernel

MARGIN_M = (0.3, 0.2, 0.3)  # around a box, for its errors and for mirrors
POINT_ERROR_M = 0.1  # more than the noise, since neighbouring points err alike
# How far a motion may stray from driving along the heading, as standard deviations.
SLIP_M = 0.02
SLIP_PER_M = 0.035  # of advance: a heading that is 2° off
RISE_M = 0.01
RISE_PER_M = 0.015
TURN_RAD = 0.003
TURN_PER_M = 0.08  # when slow, a circle of 12 m radius
SIDEWAYS_PULL_M = 0.02  # when fast, turn × advance: at 10 Hz, 2 m/s²
AXLE_BEHIND = 0.3  # the rear axle's distance from the middle, in lengths
RIGID = 1e4  # the stiffness against pitch and roll
FREE = 0.03  # and against a shift that nothing else decides


@kernel
def search(
    matching: Matching, box: np.ndarray, own: np.ndarray, arrived: np.ndarray, advances_m: np.ndarray
) -> np.ndarray:
    """For each of the advances, the misfit of the vehicle's points and of those that are new in the second scan."""
    costs = np.empty(len(advances_m))
    for k in range(len(costs)):
        pose = driven(matching, box, advances_m[k])
        inverse = _inverted(pose)
        costs[k] = misfits(matching.second, own, pose, SLACK_M)[0].mean()
        carried = arrived[inside(arrived, inverse, box)]
        if len(carried):
            costs[k] -= (1 - misfits(matching.first, carried, inverse, SLACK_M)[0]).sum() / len(arrived)
    return costs


@kernel
def driven(matching: Matching, box: np.ndarray, advance_m: float) -> np.ndarray:
    """The (4, 4) pose of a vehicle that drives straight on."""
    x, y = advance_m * np.cos(box[6]), advance_m * np.sin(box[6])
    pose = matching.ego.copy()
    pose[0, 3], pose[1, 3], pose[2, 3] = moved(matching.ego, np.array([x, y, matching.gradient * x]))
    return pose


@kernel
def refine(
    matching: Matching, box: np.ndarray, own: np.ndarray, others: np.ndarray, start: np.ndarray, scales_m: np.ndarray
) -> np.ndarray:
    """ICP both ways at once. Of the second scan's points, `others`, those count that the moved box holds."""
    pose = start.copy()
    for scale_m in scales_m:
        inverse = _inverted(pose)
        carried = others[inside(others, inverse, box)]
        pivot = np.array(moved(pose, box))
        system = np.zeros((6, 7))
        add_equations(system, matching.first, carried, np.ones(len(carried)), inverse, box[:3].copy(), scale_m, SLACK_M)
        for axis in range(6):
            system[axis, 6] *= -1  # a step of the inverse pose is the opposite step of the pose
        add_equations(system, matching.second, own, np.ones(len(own)), pose, pivot, scale_m, SLACK_M)
        _add_steering(system, matching, box, pose)
        solve(system)
        apply_step(pose, system[:, 6], pivot)
    return pose


@kernel
def _add_steering(system: np.ndarray, matching: Matching, box: np.ndarray, pose: np.ndarray) -> None:
    """Hold the motion near a bicycle model's: the rear axle does not slip, and the wheels stay on the road."""
    ego = matching.ego
    x, y, z = moved(pose, box)
    rest_x, rest_y, rest_z = moved(ego, box)
    x, y, z = x - rest_x, y - rest_y, z - rest_z
    ego_turn = np.arctan2(ego[1, 0], ego[0, 0])
    turn = np.arctan2(pose[1, 0], pose[0, 0]) - ego_turn
    cos, sin = np.cos(box[6] + ego_turn), np.sin(box[6] + ego_turn)
    advance_m = cos * x + sin * y
    distance_m = abs(advance_m)
    lever_m = advance_m / 2 + np.sign(advance_m) * AXLE_BEHIND * box[3]
    usual_turn = TURN_RAD + min(TURN_PER_M * distance_m, SIDEWAYS_PULL_M / (distance_m + 1e-6))
    slip_m = cos * y - sin * x - lever_m * turn
    rise_m = z - matching.gradient * x
    _hold(system, (-sin, cos, 0.0, 0.0, 0.0, -lever_m), slip_m, SLIP_M + SLIP_PER_M * distance_m)
    _hold(system, (-matching.gradient, 0.0, 1.0, 0.0, 0.0, 0.0), rise_m, RISE_M + RISE_PER_M * distance_m)
    _hold(system, (0.0, 0.0, 0.0, 0.0, 0.0, 1.0), turn, usual_turn)
    for axis in range(5):
        system[axis, axis] += FREE if axis < 3 else RIGID


@kernel
def _hold(system: np.ndarray, jacobian: tuple[float, ...], value: float, deviation: float) -> None:
    """Add the equation that a value is zero, give or take its standard deviation."""
    weight = (POINT_ERROR_M / deviation) ** 2
    for a in range(6):
        system[a, 6] -= weight * jacobian[a] * value
        for b in range(6):
            system[a, b] += weight * jacobian[a] * jacobian[b]


@kernel
def _inverted(pose: np.ndarray) -> np.ndarray:
    inverse = np.zeros((4, 4))
    inverse[3, 3] = 1
    for a in range(3):
        for b in range(3):
            inverse[a, b] = pose[b, a]
            inverse[a, 3] -= pose[b, a] * pose[b, 3]
    return inverse


@kernel
def inside(points: np.ndarray, pose: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(N,) whether each point, after a (4, 4) pose, is within the margin of the box."""
    cos, sin = np.cos(box[6]), np.sin(box[6])
    inside = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        x, y, z = moved(pose, points[i])
        inside[i] = _excess(x, y, z, box, cos, sin) < 1
    return inside


@kernel
def claim(points: np.ndarray, boxes: np.ndarray, margins: float) -> np.ndarray:
    """(N,) for each point, the box that it lies deepest in, or -1 if it is more than so many margins from all."""
    owners = np.full(len(points), -1)
    least = np.full(len(points), margins)
    for index in range(len(boxes)):
        box = boxes[index]
        cos, sin = np.cos(box[6]), np.sin(box[6])
        for i in range(len(points)):
            excess = _excess(points[i, 0], points[i, 1], points[i, 2], box, cos, sin)
            if excess < least[i]:
                least[i] = excess
                owners[i] = index
    return owners


@kernel
def _excess(x: float, y: float, z: float, box: np.ndarray, cos: float, sin: float) -> float:
    """How far a point lies outside a box, in margins. It is negative within."""
    x, y, z = x - box[0], y - box[1], z - box[2]
    along = (abs(cos * x + sin * y) - box[3] / 2) / MARGIN_M[0]
    across = (abs(cos * y - sin * x) - box[4] / 2) / MARGIN_M[1]
    return max(along, across, (abs(z) - box[5] / 2) / MARGIN_M[2])
