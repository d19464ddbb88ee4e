"""Post-processing: from many overlapping predictions to one named box for each object."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lidar_sim2real.detection.structures import Candidates, Predictions, side_by_side
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import Boxes, axis_turns, wrap_angle
from lidar_sim2real.geometry.nms import Suppression, non_max_suppression
from lidar_sim2real.simulation.config import Share

_NO_VOTE = -1


class PostProcessor(ABC):
    """Works on one frame at a time. Its constructor may ask for `class_kinds`, which maps class names to kinds."""

    @abstractmethod
    def propose(self, predictions: Predictions, limit: int | None = None) -> Candidates:
        """The first stage's best distinct boxes, from its predictions on the host. Training gives a `limit`."""

    def propose_each(self, predictions: Predictions, frame_count: int, limit: int | None = None) -> list[Candidates]:
        """The proposals of every frame of a batch. A subclass may find them all at once."""
        return [self.propose(predictions[predictions.frames == frame], limit) for frame in range(frame_count)]

    @abstractmethod
    def finish(self, views: list[Candidates]) -> Boxes:
        """Named boxes, surest first, from the final candidates of one view of the frame or of several."""

    def objects(self, views: list[Candidates], classes: list[str]) -> Candidates:
        """Each object once, for a convention to name. By default those of `finish`, each sure of its class."""
        boxes = self.finish(views)
        probabilities = (boxes.names[:, None] == np.array(classes)).astype(np.float64)
        return Candidates(boxes.values, boxes.scores, probabilities, np.zeros(len(boxes), np.int64))


@dataclass
class BoxVoting(PostProcessor):
    """Non-maximum suppression in which the suppressed boxes that agree with a kept one vote on its geometry."""

    class_kinds: dict[str, str]
    sensor_at_origin: bool
    min_proposal_logit: float = -3.0
    max_boxes: Annotated[int, Field(ge=1, le=1000)] = 400
    # Detection takes proposals under `faint_quality` only until it has `max_with_faint` in all.
    faint_quality: Share = 0.0
    max_with_faint: Annotated[int, Field(ge=0, le=1000)] = 100
    faint_share: Annotated[float, Field(ge=0, lt=1)] = 0.0  # of training's proposals, which are not a frame's best
    votes_per_box: Annotated[int, Field(ge=1, le=100)] = 40  # at most this times the limit enter the first NMS
    proposal_nms_iou: Share = 0.3
    nms_iou: Share = 0.12
    vote_iou: Share = 0.5
    max_vote_turn: float = 0.6  # radians; a voter whose axis differs by more leaves the heading as it is
    ego_radius_m: float = 1.5  # a box this near a sensor at the origin, and covering it, is the vehicle carrying it
    # Classes that labellers or the network confuse. A box is given once with their joint score, or with
    # `multi_label` under each that reaches `min_class_probability`. Where a convention names the boxes, it decides.
    confusable_classes: tuple[tuple[str, ...], ...] = ()
    multi_label: bool = False
    min_class_probability: Share = 0.05
    min_score: Share = 0.005
    # Corners of a rising line from a box's quality, which ranks it, to its chance of reaching IoU 0.5.
    score_curve: Annotated[tuple[tuple[Share, Share], ...], Field(min_length=2, max_length=100)] = ((0, 0), (1, 1))

    def __post_init__(self) -> None:
        if (np.diff(self.score_curve, axis=0) <= 0).any():
            raise InputError("model.post_processing.score_curve must rise from each corner to the next.")
        groups = {name: group for group in self.confusable_classes for name in group}
        self._confusable = np.array(
            [
                [other == name or other in groups.get(name, ()) for other in self.class_kinds]
                for name in self.class_kinds
            ]
        )

    def propose(self, predictions: Predictions, limit: int | None = None) -> Candidates:
        return self._propose_all(replace(predictions, frames=torch.zeros_like(predictions.frames)), 1, limit)[0]

    def propose_each(self, predictions: Predictions, frame_count: int, limit: int | None = None) -> list[Candidates]:
        if type(self).propose is not BoxVoting.propose:  # a subclass has its own way
            return super().propose_each(predictions, frame_count, limit)
        return self._propose_all(predictions, frame_count, limit)

    def _propose_all(self, predictions: Predictions, frame_count: int, limit: int | None) -> list[Candidates]:
        best = predictions[self._best_rows(predictions, (limit or self.max_boxes) * self.votes_per_box)]
        candidates = best.candidates()
        apart = side_by_side(torch.from_numpy(candidates.boxes), best.frames).numpy()
        most = self.max_boxes if frame_count == 1 else None
        suppression = non_max_suppression(apart, candidates.qualities, self.proposal_nms_iou, limit=most)
        proposals, _ = self._voted(candidates, suppression)
        frames = best.frames.numpy()[suppression.kept]
        rows_by_frame = [np.flatnonzero(frames == frame)[: self.max_boxes] for frame in range(frame_count)]
        if limit:
            return [proposals[self._for_training(rows, limit)] for rows in rows_by_frame]
        return [self._for_detection(proposals[rows]) for rows in rows_by_frame]

    def _best_rows(self, predictions: Predictions, most_in_a_frame: int) -> Tensor:
        """By frame, and within a frame by falling quality."""
        logits = predictions.quality_logits.numpy()
        frames = predictions.frames.numpy()
        rows = np.flatnonzero(logits > self.min_proposal_logit)
        rows = rows[np.lexsort((-logits[rows], frames[rows]))]
        ranks = np.arange(len(rows)) - np.searchsorted(frames[rows], frames[rows])
        return torch.from_numpy(rows[ranks < most_in_a_frame])

    def _for_training(self, rows: np.ndarray, limit: int) -> np.ndarray:
        """The best of a frame's rows, and some spread evenly over the rest."""
        if len(rows) <= limit:
            return rows
        faint_count = int(self.faint_share * limit)
        best, rest = np.split(rows, [limit - faint_count])
        return np.append(best, rest[np.arange(faint_count) * len(rest) // max(faint_count, 1)])

    def _for_detection(self, proposals: Candidates) -> Candidates:
        is_early = np.arange(len(proposals.boxes)) < self.max_with_faint
        return proposals[is_early | (proposals.qualities >= self.faint_quality)]

    def finish(self, views: list[Candidates]) -> Boxes:
        return self._named(self._distinct(views))

    def objects(self, views: list[Candidates], classes: list[str]) -> Candidates:
        if type(self).finish is not BoxVoting.finish:  # a subclass has the last word on its boxes
            return super().objects(views, classes)
        candidates = self._distinct(views)
        return candidates[candidates.qualities >= self.min_score]

    def _distinct(self, views: list[Candidates]) -> Candidates:
        views = [self._vote(view, self.nms_iou, self.max_boxes)[0] for view in views]
        candidates = views[0] if len(views) == 1 else self._fuse(views)
        if self.sensor_at_origin:
            boxes = candidates.boxes
            candidates = candidates[np.hypot(boxes[:, 0], boxes[:, 1]) > np.minimum(boxes[:, 3] / 2, self.ego_radius_m)]
        return replace(candidates, qualities=np.interp(candidates.qualities, *np.transpose(self.score_curve)))

    def _vote(self, candidates: Candidates, max_iou: float, limit: int | None) -> tuple[Candidates, np.ndarray]:
        suppression = non_max_suppression(candidates.boxes, candidates.qualities, max_iou, limit=limit)
        return self._voted(candidates, suppression)

    def _voted(self, candidates: Candidates, suppression: Suppression) -> tuple[Candidates, np.ndarray]:
        """The survivors of NMS with their voted boxes, and the survivor that each candidate voted for, if any."""
        kept = candidates[suppression.kept]
        voted_for = np.where(suppression.ious >= self.vote_iou, suppression.keepers, _NO_VOTE)
        voters = voted_for != _NO_VOTE
        votes = candidates.boxes[voters]
        headings = kept.boxes[voted_for[voters], 6]
        turns = axis_turns(headings, votes[:, 6])
        votes[:, 6] = headings + turns * (np.abs(turns) < self.max_vote_turn)
        weights = candidates.qualities[voters, None].astype(np.float64) ** 2 + 1e-12
        sums = _sums(np.hstack([votes * weights, weights]), voted_for[voters], len(kept.boxes))
        return replace(kept, boxes=sums[:, :7] / sums[:, 7:]), voted_for

    def _fuse(self, views: list[Candidates]) -> Candidates:
        """Weighted box fusion: a view that misses an object lowers its quality."""
        pool = Candidates.join(views)
        fused, voted_for = self._vote(pool, self.nms_iou, limit=None)
        voters = voted_for != _NO_VOTE
        votes = pool.class_probabilities[voters] * pool.qualities[voters, None]
        class_votes = _sums(votes, voted_for[voters], len(fused.boxes))
        totals = class_votes.sum(axis=1)
        qualities = np.minimum(totals / len(views), fused.qualities)
        return replace(fused, qualities=qualities, class_probabilities=class_votes / (totals[:, None] + 1e-12))

    def _named(self, candidates: Candidates) -> Boxes:
        likeliest = candidates.class_probabilities.argmax(axis=1)
        probabilities = candidates.class_probabilities * self._confusable[likeliest]
        if not self.multi_label:
            probabilities = np.eye(len(self.class_kinds))[likeliest] * probabilities.sum(axis=1, keepdims=True)
        probabilities[probabilities < self.min_class_probability] = 0
        scores = np.minimum(candidates.qualities[:, None] * probabilities, 1)
        rows, classes = np.nonzero((scores >= self.min_score) & (scores > 0))
        values = candidates.boxes[rows]
        values[:, 6] = wrap_angle(values[:, 6])
        names, kinds = np.array(list(self.class_kinds.items()))[classes].T
        return Boxes.of(values, names, scores[rows, classes], kinds=kinds).by_score()


@dataclass
class PlainNms(PostProcessor):
    """As published for one-stage detectors: the surest boxes, each under its likeliest class, without overlaps.

    A box suppresses those of every class, or with `by_class` only those of its own. Several views are pooled.
    """

    class_kinds: dict[str, str]
    min_score: Share = 0.1
    nms_iou: Share = 0.01
    by_class: bool = False
    max_candidates: Annotated[int, Field(ge=1, le=100_000)] = 4096  # that enter the suppression
    max_boxes: Annotated[int, Field(ge=1, le=1000)] = 500

    def propose(self, predictions: Predictions, limit: int | None = None) -> Candidates:
        scores = predictions.quality_logits.sigmoid().numpy()
        rows = np.flatnonzero(scores >= self.min_score)
        rows = rows[np.argsort(-scores[rows], kind="stable")[: self.max_candidates]]
        return self._suppressed(predictions[torch.from_numpy(rows)].candidates(), limit or self.max_boxes)

    def finish(self, views: list[Candidates]) -> Boxes:
        kept = self._suppressed(Candidates.join(views), self.max_boxes)
        kept.boxes[:, 6] = wrap_angle(kept.boxes[:, 6])
        names, kinds = np.array(list(self.class_kinds.items()))[kept.class_probabilities.argmax(axis=1)].T
        return Boxes.of(kept.boxes, names, kept.qualities, kinds=kinds)

    def _suppressed(self, candidates: Candidates, limit: int) -> Candidates:
        classes = candidates.class_probabilities.argmax(axis=1) if self.by_class else None
        suppression = non_max_suppression(
            candidates.boxes, candidates.qualities, self.nms_iou, classes=classes, limit=limit
        )
        return candidates[suppression.kept]


def _sums(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(count, C) sums of the (N, C) values in each group."""
    return np.stack([np.bincount(groups, column, count) for column in values.T], axis=1)
