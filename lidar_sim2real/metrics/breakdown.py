"""Why a detector loses AP: a cause for every false result and every miss, and AP by range."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.metrics.average_precision import Ranking
from lidar_sim2real.metrics.contest import mean_or_none, precision_curves
from lidar_sim2real.metrics.matching import FrameMatch

Area = Callable[[Ranking], float]  # how a benchmark turns a curve into AP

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
    label_points: np.ndarray | None


def diagnose(match: FrameMatch, points: np.ndarray | None = None, min_iou: float = 0.5) -> Diagnosis:
    overlaps = iou_matrix(match.results.values, match.labels.values)
    same_class = match.results.names[:, None] == match.labels.names
    poor = same_class & (overlaps >= _TOUCHING_IOU) & ~match.hits[:, None]
    confused = ~same_class & (overlaps >= _TOUCHING_IOU) & ~match.hits[:, None]
    false_causes = np.select(
        [match.hits, (poor & (overlaps >= min_iou)).any(1), poor.any(1), confused.any(1)],
        ["", "duplicate", "poor box", "wrong class"],
        "background",
    )
    counts = None if points is None else _points_inside(points, match.labels)
    hidden = np.zeros(len(match.labels), bool) if counts is None else counts < FEW_POINTS
    miss_causes = np.select(
        [~match.missed, hidden, poor.any(0), confused.any(0)],
        ["", "hardly visible", "poor box", "wrong class"],
        "not detected",
    )
    return Diagnosis(match, false_causes, miss_causes, counts)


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
        before, areas = areas, class_areas(cleaned, area)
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
        results, labels = frame.match.results, frame.match.labels
        of_class, kept = results.names == name, results.scores >= min_score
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


def _points_inside(points: np.ndarray, boxes: Boxes) -> np.ndarray:
    counts, xs = [], np.ascontiguousarray(points[:, 0])
    for x, y, z, length, width, height, heading in boxes.values.tolist():
        dx, dy, dz = (points[np.abs(xs - x) <= (length + width) / 2, :3] - (x, y, z)).T
        along, across = dx * np.cos(heading) + dy * np.sin(heading), dy * np.cos(heading) - dx * np.sin(heading)
        counts.append(((abs(along) <= length / 2) & (abs(across) <= width / 2) & (abs(dz) <= height / 2)).sum())
    return np.array(counts, np.int64)
