"""Fitting a convention's sizes, looseness and offsets to labels that are paired with a network's boxes.

It is a robust regression of the labels' faces on the drawn ones, with the starting convention as its prior. A change
is the sum of one for all road users, one for a category and one for a kind, so rare kinds learn from common ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.conventions.drawing import Drawing
from lidar_sim2real.conventions.labelling import Learnt, Objects
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import turned
from lidar_sim2real.kinds import CATEGORIES, KINDS, category_of

FEWEST_PAIRS = 3  # of a category, for its boxes and scores to change at all

# A kind's parameters, as columns of a table.
_LOG_SIZE, _FOLLOW, _MARGIN, _HUG, _OFFSET = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 10), slice(10, 13)
_LOWEST = np.repeat([np.log(0.1), 0, -2, 0, -2], [3, 3, 3, 1, 3])
_HIGHEST = np.repeat([np.log(50), 1.2, 2, 1, 2], [3, 3, 3, 1, 3])
# The standard deviations of the changes that are expected.
_FOR_ALL = np.repeat([0.01, 0.05, 0.02, 0.1, 0.03], [3, 3, 3, 1, 3])
_FOR_A_CATEGORY = np.repeat([0.04, 0.15, 0.08, 0.15, 0.01], [3, 3, 3, 1, 3])
_FOR_A_KIND = np.repeat([0.04, 0.1, 0.04, 0.03, 0.01], [3, 3, 3, 1, 3])
_CATEGORY_TABLE = np.array([[category_of(kind) == category for category in CATEGORIES] for kind in KINDS])
_MEMBERSHIP = np.hstack([np.ones((len(KINDS), 1)), _CATEGORY_TABLE, np.eye(len(KINDS))])  # (kinds, groups)
_PRIOR = np.vstack([_FOR_ALL, *[_FOR_A_CATEGORY] * len(CATEGORIES), *[_FOR_A_KIND] * len(KINDS)])
_PRIOR[:, _MARGIN.stop - 1] = 1e-6  # a height grows from the ground, so its margin has nothing to say

# How far a face usually is from its label's: so much, and so much for each metre of the extent.
_FACE_ERROR_M = 0.05
_FACE_ERROR_SHARE = 0.03
_ITERATIONS = 20
_STEP = 1e-4
_BOUND_STIFFNESS = 1e5
_DECIMALS = 3


@dataclass(frozen=True, eq=False)
class Pairs:
    """Found objects, and the label of each in the same row. All are in level axes."""

    objects: Objects
    labels: Boxes


def fit_boxes(start: LabelConvention, learnt: Learnt, pairs: Pairs) -> LabelConvention:
    """`start`, drawing its boxes as near to these labels as they justify."""
    kinds = pairs.objects.class_probabilities @ learnt.kind_table()
    is_fitted = np.isin([category_of(kind) for kind in KINDS], common_categories(pairs.labels))
    first = Drawing.of(start, learnt.typical_sizes)
    earlier = Drawing.of(learnt.labels, learnt.typical_sizes)
    margin_m = np.where(first.anchored, first.margin_m, (first.size_m - first.usual_m).clip(0))
    first_table = np.hstack([np.log(first.size_m), first.follow, margin_m, first.hug, first.offset_m])
    boxes = pairs.objects.boxes
    label_faces = _faces(pairs.labels.values, boxes)
    scales_m = np.tile(_FACE_ERROR_M + _FACE_ERROR_SHARE * boxes[:, 3:6], 2)

    def errors(table: np.ndarray) -> np.ndarray:
        """(N, 6) of each face, in units of the usual error."""
        drawn = _drawing(first, table).after(earlier).mixed(kinds)(boxes, pairs.objects.spans)
        return (_faces(drawn, boxes) - label_faces) / scales_m

    # Gauss-Newton, reweighted for a Cauchy loss, under which a wrong label has next to no pull.
    changes = np.zeros(_PRIOR.shape)
    steps = np.eye(first_table.shape[1]) * _STEP
    of_table = np.kron(_MEMBERSHIP, np.eye(len(steps)))  # the table's derivatives by the changes
    for _ in range(_ITERATIONS if is_fitted.any() else 0):
        table = first_table + _MEMBERSHIP @ changes
        current = errors(table)
        slopes = np.stack([errors(table + step) - current for step in steps], axis=-1) / _STEP
        jacobian = np.einsum("nk,nfp->nfkp", kinds, slopes).reshape(current.size, table.size)
        weighted = jacobian.T * (1 / (1 + current.ravel() ** 2))
        excess = (table - table.clip(np.minimum(_LOWEST, first_table), np.maximum(_HIGHEST, first_table))).ravel()
        curvature = weighted @ jacobian + np.diag(_BOUND_STIFFNESS * (excess != 0))
        gradient = weighted @ current.ravel() + _BOUND_STIFFNESS * excess
        changes -= np.linalg.solve(
            of_table.T @ curvature @ of_table + np.diag(_PRIOR.ravel() ** -2),
            of_table.T @ gradient + (changes / _PRIOR**2).ravel(),
        ).reshape(changes.shape)

    fitted = _drawing(first, (first_table + _MEMBERSHIP @ changes).clip(_LOWEST, _HIGHEST))
    rules = dict(start.kinds)
    for row, kind in enumerate(KINDS):
        if is_fitted[row] and kind in rules:
            names = ("size_m", "follow", "margin_m", "offset_m")
            triples = {name: getattr(fitted, name)[row].round(_DECIMALS).tolist() for name in names}
            rules[kind] = rules[kind].replace(**triples, hug=round(float(fitted.hug[row, 0]), _DECIMALS))
    return start.replace(kinds=rules)


def common_categories(labels: Boxes) -> list[str]:
    """Those with enough labels to be fitted."""
    return [category for category in CATEGORIES if (labels.categories == category).sum() >= FEWEST_PAIRS]


def _drawing(first: Drawing, table: np.ndarray) -> Drawing:
    return replace(
        first,
        size_m=np.exp(table[:, _LOG_SIZE]),
        follow=table[:, _FOLLOW],
        margin_m=table[:, _MARGIN],
        anchored=np.ones_like(first.anchored),
        hug=table[:, _HUG],
        offset_m=table[:, _OFFSET],
    )


def _faces(boxes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """(N, 6) where the low and then the high faces of boxes lie, along the axes of the references in the same rows."""
    centres = turned(boxes[:, :3] - references[:, :3], -references[:, 6])
    turns = boxes[:, 6:] - references[:, 6:]
    sizes = np.where(np.abs(np.sin(turns)) > np.abs(np.cos(turns)), boxes[:, [4, 3, 5]], boxes[:, 3:6])
    return np.hstack([centres - sizes / 2, centres + sizes / 2])
