"""AP by the three usual criteria of a hit: 3D IoU 0.5, 3D IoU 0.7 and the distance between centres."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.kinds import UNKNOWN
from lidar_sim2real.metrics import contest
from lidar_sim2real.metrics.average_precision import Area
from lidar_sim2real.metrics.bootstrap import Estimate, class_tallies
from lidar_sim2real.metrics.matching import ANY_CLASS, Comparison, Criterion, by_centre, by_iou

CRITERIA: Mapping[str, Criterion] = {"iou50": by_iou(0.5), "iou70": by_iou(0.7), "centre": by_centre}
CATEGORY_PREFIX = "any_"  # a data set may have a class "vehicle" beside its class "truck"

ApTable = dict[str, dict[str, Estimate]]  # by class, then by criterion


def ap_table(
    frames: Sequence[Comparison], area: Area, resamples: np.ndarray, criteria: Sequence[str] = tuple(CRITERIA)
) -> ApTable:
    """For the classes that have labels."""
    table: ApTable = {}
    for criterion in criteria:
        matches = [frame.match(CRITERIA[criterion]) for frame in frames]
        for name, tally in class_tallies(matches).items():
            table.setdefault(name, {})[criterion] = tally.estimate(area, resamples)
    return table


def by_category(frame: Comparison) -> Comparison:
    """With the classes merged into `any_vehicle`, `any_pedestrian` and `any_cyclist`, and each object given once."""
    rows = contest.distinct_rows(frame.results)
    rows = rows[frame.results.categories[rows] != UNKNOWN]
    results = _named_by_category(frame.results[rows])
    return Comparison(results, _named_by_category(frame.labels), frame.results_in_scope[rows], frame.labels_in_scope)


def named_estimates(table: ApTable) -> dict[str, Estimate]:
    """Such as `AP_Car_iou70`."""
    return {f"AP_{name}_{criterion}": ap for name, row in table.items() for criterion, ap in row.items()}


def mean_scores(table: ApTable) -> dict[str, float]:
    """Such as `mAP_iou70`."""
    criteria = next(iter(table.values()), {})
    return {f"mAP_{name}": float(np.mean([row[name].value for row in table.values()])) for name in criteria}


def _named_by_category(boxes: Boxes) -> Boxes:
    categories = boxes.categories
    return replace(boxes, names=np.where(categories == UNKNOWN, ANY_CLASS, np.char.add(CATEGORY_PREFIX, categories)))
