"""Fitting a convention to a few labelled frames, and measuring what that gains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lidar_sim2real.conventions.box_fitting import Pairs, fit_boxes
from lidar_sim2real.conventions.class_fitting import fit_classes, fit_scores, in_classes
from lidar_sim2real.conventions.config import PRESETS, LabelConvention, load_convention
from lidar_sim2real.conventions.labelling import Labeller, Learnt, Objects
from lidar_sim2real.formats.labelled_sets import LabelledFile
from lidar_sim2real.geometry.boxes import Boxes, renamed
from lidar_sim2real.geometry.iou import overlaps, paired_iou
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.kinds import UNKNOWN, kind_of
from lidar_sim2real.metrics import reliability
from lidar_sim2real.metrics.labelled import LabelledScorer
from lidar_sim2real.metrics.matching import FALSE, Comparison, by_iou, greedy_match

FOLDS = 5
_LEAST_QUALITY_TO_PAIR = 0.2
_LEAST_IOU_TO_PAIR = 0.15  # from above: low, since a label may hug a corner of its object
_LEAST_SCORE_TO_FIT = 0.05
# Another preset's boxes replace the starting ones if so many labels fit them better, by so much IoU on average.
_FEWEST_PAIRS_TO_SWITCH = 5
_LEAST_GAIN_TO_SWITCH = 0.03
_NARROWEST_BLIND_SECTOR = np.radians(120)
_SLACK_RAD = np.radians(3)
_SLACK_M = 2.0


@dataclass(frozen=True, eq=False)
class FoundFrame:
    """A labelled frame, with what the network found in it."""

    file: LabelledFile
    objects: Objects
    levelling: Levelling


@dataclass(frozen=True, eq=False)
class Calibration:
    """Fits conventions to the labels of one set."""

    learnt: Learnt
    scorer: LabelledScorer
    start: LabelConvention
    may_switch: bool  # whether a preset that fits the labels better may replace the boxes of `start`

    def fit(self, frames: Sequence[FoundFrame]) -> LabelConvention:
        pairs = self.pairs(frames)
        convention = in_classes(self.start, self._class_kinds(frames))
        if preset := self.better_preset(pairs):
            convention = convention.drawn_like(self._presets[preset])
        if not self.learnt.tells_kinds():  # it has learnt its labellers' confusions, and gives each plausible class
            is_confused = any(len(rule.classes) > 1 for rule in self.learnt.labels.kinds.values())
            convention = convention.replace(multi_label=convention.multi_label or is_confused)
        else:
            kinds = pairs.objects.class_probabilities @ self.learnt.kind_table()
            convention = fit_classes(convention, kinds, pairs.labels.names)
        convention = fit_boxes(convention, self.learnt, pairs)
        return fit_scores(convention, *self._results_and_hits(convention, frames)) if len(pairs.labels) else convention

    def compare(self, convention: LabelConvention, frames: Sequence[FoundFrame]) -> list[Comparison]:
        label = Labeller(convention, self.learnt)
        return [
            self.scorer.compare(frame.levelling.to_frame(label(frame.objects)), frame.file, frame.levelling)
            for frame in frames
        ]

    def cross_validate(self, frames: Sequence[FoundFrame]) -> list[Comparison]:
        """Each frame under a convention fitted without it."""
        return [each for others, fold in folds_of(frames) for each in self.compare(self.fit(others), fold)]

    def pairs(self, frames: Sequence[FoundFrame]) -> Pairs:
        """Surest first, each object takes the label that it overlaps most, of whatever class."""
        objects = []
        labels = []
        for frame in frames:
            found = frame.objects[np.argsort(-frame.objects.qualities, kind="stable")]
            found = found[found.qualities >= _LEAST_QUALITY_TO_PAIR]
            boxes = self._labels(frame)
            near = overlaps(found.boxes, boxes.values, _LEAST_IOU_TO_PAIR, bev=True)
            label_rows = greedy_match(near, len(found.boxes), len(boxes))
            objects.append(found[label_rows != FALSE])
            labels.append(boxes[label_rows[label_rows != FALSE]])
        return Pairs(Objects.join(objects), Boxes.join(labels))

    def better_preset(self, pairs: Pairs) -> str | None:
        """A layout may hold another data set's boxes, which that one's preset then foretells for rare classes too."""
        if not self.may_switch or len(pairs.labels) < _FEWEST_PAIRS_TO_SWITCH:
            return None

        def mean_iou(convention: LabelConvention) -> float:
            drawn = Labeller(convention, self.learnt).boxes(pairs.objects)
            return float(paired_iou(drawn, pairs.labels.values).mean())

        ious = {name: mean_iou(preset) for name, preset in self._presets.items()}
        best = max(ious, key=ious.__getitem__)
        return best if ious[best] >= mean_iou(self.start) + _LEAST_GAIN_TO_SWITCH else None

    @cached_property
    def _presets(self) -> dict[str, LabelConvention]:
        return {name: LabelConvention.load(name) for name in PRESETS}

    def _labels(self, frame: FoundFrame) -> Boxes:
        """Those of road users, in level axes and under the classes that the layout scores."""
        boxes = frame.levelling.to_level(frame.file.boxes)
        if self.scorer.layout.classes is not None:
            boxes = renamed(boxes, self.scorer.layout.classes)
        return boxes[(boxes.kinds != UNKNOWN) & (boxes.values[:, 3:6] > 0).all(axis=1)]

    def _class_kinds(self, frames: Sequence[FoundFrame]) -> dict[str, str]:
        """The classes that the set has: those that its layout lists or usually has, and those seen in these frames."""
        layout = self.scorer.layout
        listed = layout.classes or (load_convention(layout.convention).class_kinds() if layout.convention else {})
        known = dict(listed) if isinstance(listed, dict) else {name: kind_of(name) for name in listed}
        labels = Boxes.join([self._labels(frame) for frame in frames])
        return dict(zip(labels.names.tolist(), labels.kinds.tolist(), strict=True)) | known

    def _results_and_hits(self, convention: LabelConvention, frames: Sequence[FoundFrame]) -> tuple[Boxes, np.ndarray]:
        """The results where labels are complete, under the convention's classes and with unmapped scores."""
        label = Labeller(convention.replace(scores={}), self.learnt)
        results = []
        hits = []
        for frame in frames:
            boxes = label(frame.objects)
            # Scoring may rename and drop boxes, so each carries its row along.
            numbered = frame.levelling.to_frame(replace(boxes, ids=np.arange(len(boxes))))
            match = self.scorer.compare(numbered, frame.file, frame.levelling).match(by_iou(reliability.MIN_IOU))
            results.append(boxes[match.results.ids])
            hits.append(match.hits)
        pooled = Boxes.join(results)
        places = Boxes.join([self._labels(frame) for frame in frames]).values[:, :2]
        counts = (pooled.scores >= _LEAST_SCORE_TO_FIT) & _where_labelled(pooled.values[:, :2], places)
        return pooled[counts], np.concatenate(hits)[counts]


def folds_of(frames: Sequence[FoundFrame]) -> Iterator[tuple[Sequence[FoundFrame], Sequence[FoundFrame]]]:
    """The frames outside each fold, and those in it. Folds are runs of frames, as neighbours share objects."""
    for fold in np.array_split(np.arange(len(frames)), min(FOLDS, len(frames))):
        yield [*frames[: fold[0]], *frames[fold[-1] + 1 :]], frames[fold[0] : fold[-1] + 1]


def _where_labelled(places: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(N,) which places lie within the range and the bearings of the (M, 2) labels.

    Many sets are labelled only nearby or in a camera's view, and don't say so.
    """
    bearings = np.sort(np.arctan2(labels[:, 1], labels[:, 0]))
    gaps = np.diff(bearings, append=bearings[0] + 2 * np.pi)
    into_gap = (np.arctan2(places[:, 1], places[:, 0]) - bearings[gaps.argmax()]) % (2 * np.pi)
    is_blind = (gaps.max() >= _NARROWEST_BLIND_SECTOR) & (into_gap > _SLACK_RAD) & (into_gap < gaps.max() - _SLACK_RAD)
    return ~is_blind & (np.hypot(*places.T) <= np.hypot(*labels.T).max() + _SLACK_M)
