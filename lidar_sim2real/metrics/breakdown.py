"""Why a detector loses AP: a cause for every false result and every miss, and AP by range."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import count_inside
from lidar_sim2real.geometry.iou import overlaps
from lidar_sim2real.metrics.average_precision import Area
from lidar_sim2real.metrics.contest import mean_or_none, precision_curves
from lidar_sim2real.metrics.matching import FrameMatch

FALSE_CAUSES = ("background", "wrong class", "poor box", "duplicate")
MISS_CAUSES = ("not detected", "wrong class", "poor box", "hardly visible")
RANGES_M = (0, 15, 30, 50, np.inf)
FEW_POINTS = 5
_TOUCHING_IOU = 0.1


@dataclass(frozen=True, eq=False)
class Diagnosis:
    match: FrameMatch
    false_causes: np.ndarray  # per result, one of FALSE_CAUSES, or "" for a hit
    miss_causes: np.ndarray  # per label, one of MISS_CAUSES, or "" where it was found at any score
    label_points: np.ndarray | None  # per label, the points in it


def diagnose(match: FrameMatch, points: np.ndarray | None = None, min_iou: float = 0.5) -> Diagnosis:
    """`points` are the frame's, (N, 3 or more) and in the boxes' axes. With them, a miss may be hardly visible."""
    results = match.results
    labels = match.labels
    false_rows = np.flatnonzero(~match.hits)
    pairs = overlaps(results.values[false_rows], labels.values, _TOUCHING_IOU)
    result_rows = false_rows[pairs.rows]
    same_class = results.names[result_rows] == labels.names[pairs.columns]

    # Of several causes, the one that is set last holds.
    false_causes = np.full(len(results), "background", object)
    false_causes[result_rows[~same_class]] = "wrong class"
    false_causes[result_rows[same_class]] = "poor box"
    false_causes[result_rows[same_class & (pairs.ious >= min_iou)]] = "duplicate"
    false_causes[match.hits] = ""

    miss_causes = np.full(len(labels), "not detected", object)
    miss_causes[pairs.columns[~same_class]] = "wrong class"
    miss_causes[pairs.columns[same_class]] = "poor box"
    label_points = None if points is None else count_inside(points, labels)
    if label_points is not None:
        miss_causes[label_points < FEW_POINTS] = "hardly visible"
    miss_causes[~match.missed] = ""
    return Diagnosis(match, false_causes.astype(np.str_), miss_causes.astype(np.str_), label_points)


def lost_map(frames: Sequence[Diagnosis], area: Area) -> dict[str, float]:
    """Shares of 1 - mAP by cause. Each kind of false result is removed in turn; what then remains is misses."""
    lost = {}
    areas = class_areas([frame.match for frame in frames], area)
    for step, cause in enumerate(FALSE_CAUSES, 1):
        cleaned = [
            frame.match.keeping(
                ~np.isin(frame.false_causes, FALSE_CAUSES[:step]), np.ones(len(frame.miss_causes), bool)
            )
            for frame in frames
        ]
        before = areas
        areas = class_areas(cleaned, area)
        lost[f"false: {cause}"] = sum((areas[name] - before[name]) / len(areas) for name in areas)
    misses = Counter(pair for frame in frames for pair in zip(frame.match.labels.names, frame.miss_causes, strict=True))
    totals = {name: max(1, sum(misses[name, cause] for cause in MISS_CAUSES)) for name in areas}
    for cause in MISS_CAUSES:
        shares = ((1 - areas[name]) * misses[name, cause] / totals[name] for name in areas)
        lost[f"missed: {cause}"] = sum(share / len(areas) for share in shares)
    return lost


def error_counts(frames: Sequence[Diagnosis], name: str, min_score: float) -> dict[str, int]:
    """For one class, as a user who keeps the results from `min_score` up would see it."""
    counts = Counter[str]()
    for frame in frames:
        results = frame.match.results
        labels = frame.match.labels
        of_class = results.names == name
        kept = results.scores >= min_score
        counts["labels"] += int((labels.names == name).sum())
        counts["found"] += int((of_class & kept & frame.match.hits).sum())
        counts["missed: low score"] += int((of_class & ~kept & frame.match.hits).sum())
        counts.update(f"missed: {cause}" for cause in frame.miss_causes[labels.names == name])
        counts.update(f"false: {cause}" for cause in frame.false_causes[of_class & kept])
    causes = [*(f"missed: {c}" for c in ("low score", *MISS_CAUSES)), *(f"false: {c}" for c in FALSE_CAUSES)]
    return {key: counts[key] for key in ("labels", "found", *causes)}


def ap_by_range(frames: Sequence[FrameMatch], area: Area) -> dict[str, dict[str, float | None]]:
    """mAP and each class's AP in the bands that have labels. A hit counts where its label is."""
    bands = {}
    for near, far in pairwise(RANGES_M):
        inside = [f.keeping(f.hits | _between(f.results, near, far), _between(f.labels, near, far)) for f in frames]
        if areas := class_areas(inside, area):
            band = f"{near} to {far} m" if far < np.inf else f"over {near} m"
            bands[band] = {"mAP": mean_or_none(list(areas.values())), **areas}
    return bands


def class_areas(frames: Sequence[FrameMatch], area: Area) -> dict[str, float]:
    return {name: area(curve) for name, curve in precision_curves(frames).items()}


def _between(boxes: Boxes, near_m: float, far_m: float) -> np.ndarray:
    range_m = np.hypot(boxes.values[:, 0], boxes.values[:, 1])
    return (range_m >= near_m) & (range_m < far_m)
