"""Non-maximum suppression of oriented boxes, by the overlap of their footprints."""

from typing import NamedTuple

import numpy as np

from lidar_sim2real.geometry.iou import pair_iou, touching_radii
from lidar_sim2real.geometry.nearby import PlaceIndex, index_places, places_within
from lidar_sim2real.jit import kernel


class Suppression(NamedTuple):
    kept: np.ndarray  # (K,) rows of the boxes that survive, in falling score order
    keepers: np.ndarray  # (N,) per box, the place in `kept` of itself or of the surer box that overlaps it most; or -1
    ious: np.ndarray  # (N,) its overlap with that box: 1 with itself, and 0 with none


def non_max_suppression(
    values: np.ndarray,
    scores: np.ndarray,
    max_iou: float,
    *,
    classes: np.ndarray | None = None,
    limit: int | None = None,
) -> Suppression:
    """Keep those of (N, 7) boxes that no surer kept box overlaps by more than `max_iou`. Ties go to the earlier row.

    With (N,) `classes`, a box only suppresses others of its class. At most `limit` boxes are kept.
    """
    values = np.ascontiguousarray(values, np.float64)
    order = np.argsort(-scores, kind="stable")
    groups = np.zeros(len(values), np.int64) if classes is None else np.unique(classes, return_inverse=True)[1]
    radii = touching_radii(values, values)
    limit = len(values) if limit is None else limit
    count = len(values)
    result = Suppression(np.empty(count, np.int64), np.full(count, -1), np.zeros(count))
    scratch = np.zeros(count, bool), np.empty(count, np.int64), np.empty((2, 16, 2))
    kept = _suppress(values, order, groups, index_places(values), radii, float(max_iou), limit, result, scratch)
    return result._replace(kept=result.kept[:kept])


@kernel
def _suppress(
    values: np.ndarray,
    order: np.ndarray,
    groups: np.ndarray,
    index: PlaceIndex,
    radii: np.ndarray,
    max_iou: float,
    limit: int,
    result: Suppression,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Fill `result`, and count the kept boxes."""
    kept, keepers, ious = result
    settled, near, polygons = scratch
    count = 0
    for row in order:
        settled[row] = True
        if keepers[row] >= 0 or count == limit:
            continue
        kept[count] = row
        keepers[row] = count
        ious[row] = 1.0
        for other in near[: places_within(index, values[row, 0], values[row, 1], radii[row], near)]:
            if not settled[other] and groups[other] == groups[row]:
                iou = pair_iou(values[row], values[other], True, polygons)
                if iou > max(max_iou, ious[other]):
                    keepers[other] = count
                    ious[other] = iou
        count += 1
    return count
