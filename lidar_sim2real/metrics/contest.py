"""The Apollo contest's measures: all-point AP, MOTA and mismatch rate at 3D IoU 0.5 within 50 m."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.nms import non_max_suppression
from lidar_sim2real.kinds import CATEGORIES, UNKNOWN
from lidar_sim2real.metrics.average_precision import Ranking
from lidar_sim2real.metrics.clear_mot import count_errors
from lidar_sim2real.metrics.matching import ANY_CLASS, FrameMatch, match_frame

CLASSES = CATEGORIES
RANGE_M = 50.0
_SAME_RESULT_IOU = 0.5


def all_point_ap(curve: Ranking) -> float:
    """The area under the precision envelope."""
    return float(np.diff(curve.recall, prepend=0) @ np.maximum.accumulate(curve.precision[::-1])[::-1])


def in_scored_classes(boxes: Boxes) -> Boxes:
    categories = boxes.categories
    return replace(boxes, names=np.where(categories == UNKNOWN, ANY_CLASS, categories))


def as_results(boxes: Boxes) -> Boxes:
    """Each object once, surest first: a box that is both Car and Truck is one vehicle, and its copy is false."""
    return boxes[distinct_rows(boxes)]


def distinct_rows(boxes: Boxes) -> np.ndarray:
    """The rows that `as_results` keeps."""
    categories = boxes.categories
    classes = np.where(categories == UNKNOWN, boxes.names, categories)
    return non_max_suppression(boxes.values, boxes.scores, _SAME_RESULT_IOU, classes=classes).kept


def in_range(boxes: Boxes) -> np.ndarray:
    return np.hypot(boxes.values[:, 0], boxes.values[:, 1]) <= RANGE_M


def match(results: Boxes, labels: Boxes) -> FrameMatch:
    """One frame under the contest's rules. Boxes count by their kinds, whatever their classes are named."""
    results = in_scored_classes(results)
    return match_frame(results[results.names != ANY_CLASS], in_scored_classes(labels), in_range)


def precision_curves(frames: Sequence[FrameMatch]) -> dict[str, Ranking]:
    """Pooled over the frames, for each class that has labels."""
    results = Boxes.join([frame.results for frame in frames])
    hits = np.concatenate([np.zeros(0, bool), *(frame.hits for frame in frames)])
    ranked = np.argsort(-results.scores, kind="stable")
    names, counts = np.unique(Boxes.join([frame.labels for frame in frames]).names, return_counts=True)
    curves = {}
    for name, count in zip(names.tolist(), counts, strict=True):
        rows = ranked[results.names[ranked] == name]
        found = np.cumsum(hits[rows])
        curves[name] = Ranking(found / count, found / np.arange(1, len(rows) + 1))
    return curves


def detection_scores(frames: Sequence[FrameMatch]) -> dict[str, float | None]:
    """`mAP` and `AP_<class>`. A class without labels has None, and stays out of the mean."""
    areas = {name: all_point_ap(curve) for name, curve in precision_curves(frames).items()}
    return {"mAP": mean_or_none(list(areas.values())), **{f"AP_{name}": areas.get(name) for name in CLASSES}}


def tracking_scores(sequences: Sequence[Sequence[FrameMatch]]) -> dict[str, float | None]:
    """`MOTA` and `mismatch_rate`: the mean over each sequence's labelled classes, then over the sequences."""
    motas = []
    rates = []
    for frames in sequences:
        if counts := [count for name in CLASSES if (count := count_errors(frames, name)).labels]:
            motas.append(max(0.0, float(np.mean([count.mota for count in counts]))))
            rates.append(float(np.mean([count.mismatch_rate for count in counts])))
    return {"MOTA": mean_or_none(motas), "mismatch_rate": mean_or_none(rates)}


def mean_or_none(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
