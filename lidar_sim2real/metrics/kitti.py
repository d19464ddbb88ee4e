"""KITTI's object benchmark: AP at 40 recalls, in 3D and from above, for three classes at three difficulties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lidar_sim2real.formats.kitti_labels import Visibility
from lidar_sim2real.formats.labelled_sets import LabelledFile
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.metrics.average_precision import Ranking
from lidar_sim2real.metrics.bootstrap import Estimate, Tally
from lidar_sim2real.metrics.labelled import predictions_in


class ScoredClass(NamedTuple):
    name: str
    min_iou: float  # a hit needs more than this
    neighbour: str = ""  # labels of this class don't count, and excuse a result


class Difficulty(NamedTuple):
    name: str
    min_height_px: float
    max_occlusion: int
    max_truncation: float


CLASSES = (
    ScoredClass("Car", 0.7, "Van"),
    ScoredClass("Pedestrian", 0.5, "Person_sitting"),
    ScoredClass("Cyclist", 0.5),
)
DIFFICULTIES = (Difficulty("easy", 40, 0, 0.15), Difficulty("moderate", 25, 1, 0.3), Difficulty("hard", 25, 2, 0.5))
VIEWS = ("3d", "bev")
RECALL_POINTS = 40
_RECALLS = np.arange(1, RECALL_POINTS + 1) / RECALL_POINTS
_NONE = -1
_RESULT_CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Cyclist")


@dataclass(frozen=True, eq=False)
class KittiFrame:
    results: Boxes  # those that reach into the image, in falling score order
    result_heights_px: np.ndarray
    labels: Boxes
    visibility: Visibility

    @classmethod
    def of(cls, predictions: Boxes, file: LabelledFile, levelling: Levelling) -> Self:
        """`predictions` are in the frame's own axes, and `file` has a camera's view."""
        assert file.view
        results = predictions_in(levelling.to_level(predictions), _RESULT_CLASSES).by_score()
        _, top, _, bottom = file.view.camera.image_boxes(levelling.to_frame(results).values).T
        seen = bottom > top
        visibility = file.view.visibility or Visibility(*np.zeros((3, len(file.boxes))))
        return cls(results[seen], (bottom - top)[seen], levelling.to_level(file.boxes), visibility)


@dataclass(frozen=True)
class KittiAp:
    """In percent, as papers give it."""

    view: str
    name: str
    difficulty: str
    ap: Estimate  # with every score as a threshold
    devkit_ap: float  # with the devkit's sample of thresholds, which can't reach every recall with under 41 labels

    @property
    def score_name(self) -> str:
        return f"kitti_{self.view}_{self.name}_{self.difficulty}"


def kitti_table(frames: Sequence[KittiFrame], resamples: np.ndarray) -> list[KittiAp]:
    """Each cell that has labels."""
    table = []
    for view in VIEWS:
        ious = [iou_matrix(frame.labels.values, frame.results.values, bev=view == "bev") for frame in frames]
        for scored in CLASSES:
            for difficulty in DIFFICULTIES:
                matchings = [_Matching.of(*pair, scored, difficulty) for pair in zip(frames, ious, strict=True)]
                if any(matching.counted.any() for matching in matchings):
                    table.append(
                        KittiAp(view, scored.name, difficulty.name, *_average_precisions(matchings, resamples))
                    )
    return table


@dataclass(frozen=True, eq=False)
class _Matching:
    """One frame's labels of one class and its neighbour, and the results that they choose from."""

    scores: np.ndarray  # (N,) falling
    eligible: np.ndarray  # (N,) results of the class that are tall enough. Only these can be hits, or false
    counted: np.ndarray  # (M,) labels of the class and difficulty. The others only excuse a result
    ious: np.ndarray  # (M, N), and 0 where the pair can't match

    @classmethod
    def of(cls, frame: KittiFrame, ious: np.ndarray, scored: ScoredClass, difficulty: Difficulty) -> Self:
        seen = frame.visibility
        label_names = np.char.capitalize(frame.labels.names)
        labels = (label_names == scored.name) | (label_names == scored.neighbour)
        counted = (
            (label_names == scored.name)
            & (seen.height_px > difficulty.min_height_px)
            & (seen.occlusion <= difficulty.max_occlusion)
            & (seen.truncation <= difficulty.max_truncation)
        )
        small = frame.result_heights_px < difficulty.min_height_px
        results = small | (frame.results.names == scored.name)  # the devkit lets a small result of any class take part
        ious = ious[labels][:, results]
        return cls(frame.results.scores[results], ~small[results], counted[labels], ious * (ious > scored.min_iou))

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """What each eligible result adds to the hits, and to the results that count, as the threshold falls past it.

        KITTI matches afresh at every threshold: label by label, each takes the free result that it overlaps most.
        """
        ious = self.ious[:, self.eligible]
        hits = np.zeros(ious.shape[1])
        counted = np.ones(ious.shape[1])
        is_contested = (np.count_nonzero(ious, axis=0) > 1).any() or (np.count_nonzero(ious, axis=1) > 1).any()
        if not is_contested:
            labels, results = np.nonzero(ious)
            hits[results] = counted[results] = self.counted[labels]
            return hits, counted
        hits_before = excused_before = 0
        for result in np.flatnonzero(ious.any(axis=0)):
            served = _choose(ious[:, : result + 1]) != _NONE
            hit_count = int((served & self.counted).sum())
            excused_count = int((served & ~self.counted).sum())
            hits[result] = hit_count - hits_before
            counted[result] -= excused_count - excused_before
            hits_before, excused_before = hit_count, excused_count
        return hits, counted

    def devkit_scores(self) -> np.ndarray:
        """The scores that the devkit draws its thresholds from. Here each label takes the surest free result."""
        chosen = _choose((self.ious > 0) * np.arange(len(self.scores), 0, -1))
        chosen = chosen[self.counted & (chosen != _NONE)]
        return self.scores[chosen[self.eligible[chosen]]]


def _choose(preferences: np.ndarray) -> np.ndarray:
    """(M,) the column that each row takes in turn: the free one that it prefers most, if any is above 0."""
    chosen = np.full(len(preferences), _NONE)
    free = np.ones(preferences.shape[1], bool)
    for row in np.flatnonzero(preferences.any(axis=1)):
        offers = preferences[row] * free
        if offers.any():
            chosen[row] = offers.argmax()
            free[chosen[row]] = False
    return chosen


def _average_precisions(matchings: Sequence[_Matching], resamples: np.ndarray) -> tuple[Estimate, float]:
    hits, counted = zip(*(matching.steps() for matching in matchings), strict=True)
    scores = [matching.scores[matching.eligible] for matching in matchings]
    tally = Tally.of(scores, hits, counted, [int(matching.counted.sum()) for matching in matchings])
    # A threshold admits equal scores together.
    last_of_ties = np.flatnonzero(np.diff(tally.scores, append=-np.inf))

    def area(curve: Ranking) -> float:
        recall = np.maximum.accumulate(curve.recall[last_of_ties])
        return 100 * Ranking(recall, curve.precision[last_of_ties]).average_precision(_RECALLS)

    thresholds = _devkit_thresholds(np.concatenate([each.devkit_scores() for each in matchings]), tally.label_count)
    last_admitted = np.searchsorted(-tally.scores, -thresholds, side="right") - 1
    precision = tally.curve(np.ones(len(matchings))).precision[last_admitted]
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return tally.estimate(area, resamples), 100 * float(envelope[1:].sum()) / RECALL_POINTS


def _devkit_thresholds(hit_scores: np.ndarray, label_count: int) -> np.ndarray:
    """For the recalls 0, 1/40 and on, the score whose own recall is nearest, until the scores are used up."""
    thresholds = []
    wanted = 0.0
    for found, score in enumerate(np.sort(hit_scores)[::-1], 1):
        next_is_nearer = (found + 1) / label_count - wanted < wanted - found / label_count
        if found == len(hit_scores) or not next_is_nearer:
            thresholds.append(score)
            wanted += 1 / RECALL_POINTS
    return np.array(thresholds)
