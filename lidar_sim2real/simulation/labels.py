"""Boxes as a target's labellers would draw them."""

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.simulation.config import LabelConvention
from lidar_sim2real.simulation.world.actors import actor_boxes
from lidar_sim2real.simulation.world.asset_library import AssetLibrary

_THINNEST_M = 0.2


def label(
    convention: LabelConvention,
    actors: np.ndarray,
    library: AssetLibrary,
    world_to_rig: np.ndarray,
    points: np.ndarray,
    owners: np.ndarray,
) -> Boxes:
    """Labels in the rig's axes, as the (N, 4) `points` are. `owners` is each point's index among the actors, or -1."""
    point_counts = np.bincount(owners + 1, minlength=len(actors) + 1)[1:]
    values = actor_boxes(actors)
    names = np.full(len(actors), "", object)
    hugs = np.zeros(len(actors))
    for kind, rule in convention.kinds.items():
        rows = np.flatnonzero((library.kinds[actors["asset"]] == kind) & (point_counts >= convention.min_points))
        if not len(rows):
            continue
        totals = np.cumsum(list(rule.classes.values()))
        names[rows] = np.array(list(rule.classes))[np.searchsorted(totals, actors["label_draw"][rows] * totals[-1])]
        hugs[rows] = rule.hug
        if rule.size_m:
            relative_sizes = values[rows, 3:6] / library.typical_sizes[actors["asset"][rows]]
            sizes = rule.size_m * relative_sizes**rule.follow
            values[rows, 2] += (sizes[:, 2] - values[rows, 5]) * (0.5 - convention.sink)
            values[rows, 3:6] = sizes
    class_kinds = convention.class_kinds()
    kinds = [class_kinds.get(name, "") for name in names]
    boxes = Boxes.of(values, names, ids=actors["id"], velocities=actors["velocity"], kinds=kinds)
    boxes = boxes.transformed(world_to_rig)
    for row in np.flatnonzero(hugs * point_counts):
        _shrink_to_points(boxes.values[row], points[owners == row], hugs[row])
    return boxes[names != ""]


def _shrink_to_points(box: np.ndarray, points: np.ndarray, share: float) -> None:
    axes = make_pose(yaw=box[6])[:3, :3].T
    local = np.clip((points[:, :3] - box[:3]) @ axes.T, -box[3:6] / 2, box[3:6] / 2)
    low, high = local.min(axis=0), local.max(axis=0)
    box[:3] += (low + high) / 2 @ axes * share
    box[3:6] += (np.maximum(high - low, _THINNEST_M) - box[3:6]) * share
