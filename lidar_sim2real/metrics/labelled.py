"""Scoring detections on a labelled set, by the classes, range and AP that its layout has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.formats.labelled_sets import LabelledFile, Layout
from lidar_sim2real.geometry.boxes import Boxes, renamed
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.nms import non_max_suppression
from lidar_sim2real.kinds import STAND_INS, Kind
from lidar_sim2real.metrics import breakdown, contest
from lidar_sim2real.metrics.average_precision import Ranking
from lidar_sim2real.metrics.matching import ANY_CLASS, Comparison, FrameMatch, by_iou

_DUPLICATE_IOU = 0.3


def predictions_in(
    boxes: Boxes, classes: Sequence[str] | Mapping[str, str], stand_ins: Mapping[str, tuple[Kind, ...]] = STAND_INS
) -> Boxes:
    """Those that fit one of `classes`, renamed. Of a Car and a Van that become one vehicle, the surer stays."""
    boxes = renamed(boxes, classes, ANY_CLASS, stand_ins)
    boxes = boxes[boxes.names != ANY_CLASS]
    return boxes[non_max_suppression(boxes.values, boxes.scores, _DUPLICATE_IOU, classes=boxes.names).kept]


@dataclass(frozen=True)
class LabelledScorer:
    layout: Layout
    min_iou: float = 0.5
    range_m: float | None = None  # a circle, in place of the layout's own range

    def match(self, predictions: Boxes, file: LabelledFile, levelling: Levelling) -> FrameMatch:
        return self.compare(predictions, file, levelling).match(by_iou(self.min_iou))

    def compare(self, predictions: Boxes, file: LabelledFile, levelling: Levelling) -> Comparison:
        """`predictions` are in the frame's own axes. The comparison is in level ones, where boxes stand upright."""

        def in_scope(boxes: Boxes) -> np.ndarray:
            near = self._in_range(boxes.values[:, :2])
            return near & file.view.contains(levelling.to_frame(boxes).values) if file.view else near

        if self.layout.classes is None:
            predictions = contest.in_scored_classes(contest.as_results(levelling.to_level(predictions)))
            labels = contest.in_scored_classes(levelling.to_level(file.boxes))
        else:
            predictions = predictions_in(levelling.to_level(predictions), self.layout.classes)
            labels = renamed(levelling.to_level(file.boxes), self.layout.classes, ANY_CLASS)
        return Comparison.of(predictions, labels, in_scope)

    def average_precision(self, curve: Ranking) -> float:
        if count := self.layout.recall_points:
            return curve.average_precision(np.linspace(1 / count, 1, count))
        return contest.all_point_ap(curve)

    def scores(self, matches: Sequence[FrameMatch]) -> dict[str, float | None]:
        """`mAP`, and `AP_<class>` for the classes that have labels."""
        areas = breakdown.class_areas(matches, self.average_precision)
        return {"mAP": contest.mean_or_none(list(areas.values())), **{f"AP_{name}": ap for name, ap in areas.items()}}

    def _in_range(self, xy: np.ndarray) -> np.ndarray:
        if self.layout.half_width_m and self.range_m is None:
            return np.abs(xy).max(axis=1) <= self.layout.half_width_m
        return np.hypot(*xy.T) <= (self.range_m or contest.RANGE_M)
