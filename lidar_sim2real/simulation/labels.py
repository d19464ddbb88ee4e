"""Boxes as a target's labellers would draw them."""

from collections.abc import Iterable

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.simulation.assets.catalogue import TYPICAL_SIZE_M
from lidar_sim2real.simulation.config import LabelConvention
from lidar_sim2real.simulation.world.actors import actor_boxes
from lidar_sim2real.simulation.world.asset_library import AssetLibrary

_THINNEST_M = 0.2


def _hug(box: np.ndarray, points: np.ndarray, share: float) -> None:
    axes = make_pose(yaw=box[6])[:3, :3].T
    local = np.clip((points[:, :3] - box[:3]) @ axes.T, -box[3:6] / 2, box[3:6] / 2)
    low, high = local.min(axis=0), local.max(axis=0)
    box[:3] += (low + high) / 2 @ axes * share
    box[3:6] += (np.maximum(high - low, _THINNEST_M) - box[3:6]) * share


def label(
    convention: LabelConvention,
    actors: np.ndarray,
    library: AssetLibrary,
    to_rig: np.ndarray,
    points: np.ndarray,
    owners: np.ndarray,
) -> Boxes:
    """Labels in the rig's axes. `owners` is each point's index among the actors, or -1."""
    counts = np.bincount(owners + 1, minlength=len(actors) + 1)[1:]
    values, names, hugs = actor_boxes(actors), np.full(len(actors), "", object), np.zeros(len(actors))
    for kind, rule in convention.kinds.items():
        rows = np.flatnonzero((library.kinds[actors["asset"]] == kind) & (counts >= convention.min_points))
        if not len(rows):
            continue
        totals = np.cumsum(list(rule.classes.values()))
        names[rows] = np.array(list(rule.classes))[np.searchsorted(totals, actors["label_draw"][rows] * totals[-1])]
        hugs[rows] = rule.hug
        if rule.size_m:
            sizes = rule.size_m * (values[rows, 3:6] / library.typical_sizes[actors["asset"][rows]]) ** rule.follow
            values[rows, 2] += (sizes[:, 2] - values[rows, 5]) * (0.5 - convention.sink)
            values[rows, 3:6] = sizes
    boxes = Boxes.of(values, names, ids=actors["id"], velocities=actors["velocity"]).transformed(to_rig)
    for row in np.flatnonzero(hugs * counts):
        _hug(boxes.values[row], points[owners == row], hugs[row])
    return boxes[names != ""]


def fit_convention(base: LabelConvention, labels: Iterable[Boxes]) -> LabelConvention:
    """`base`, resized so that each class has the median size of these labels. No point is looked at."""
    boxes = Boxes.join(list(labels))
    kinds = dict(base.kinds)
    main_class = {kind: max(rule.classes, key=rule.classes.__getitem__) for kind, rule in kinds.items()}
    for name in set(main_class.values()):
        sizes = boxes.values[np.char.lower(boxes.names) == name.lower(), 3:6]
        members = [kind for kind in kinds if main_class[kind] == name]
        if len(sizes):
            # A class's first kind is its commonest, and the others keep their proportions to it.
            current = [np.array(kinds[kind].size_m or TYPICAL_SIZE_M[kind]) for kind in members]
            for kind, size in zip(members, current, strict=True):
                kinds[kind] = kinds[kind].replace(size_m=tuple(size * np.median(sizes, axis=0) / current[0]), hug=0)
    return base.replace(kinds=kinds)
