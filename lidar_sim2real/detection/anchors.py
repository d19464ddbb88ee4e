"""Detection with anchors, as in SECOND (Yan et al. 2018) and PointPillars (Lang et al. 2019).

The head, the coder, the assigner and the loss here go together.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, model_validator
from torch import Tensor, nn
from torch.nn import functional

from lidar_sim2real.conventions.config import Size
from lidar_sim2real.detection.assigners import Assigner, nearby_pairs
from lidar_sim2real.detection.coders import BoxCoder, sizes_from_logs
from lidar_sim2real.detection.config import by_class
from lidar_sim2real.detection.heads import Head, rows_of_sites
from lidar_sim2real.detection.losses import Loss, quality_focal_loss
from lidar_sim2real.detection.structures import BACKGROUND, Labels, Predictions, Targets
from lidar_sim2real.errors import InputError
from lidar_sim2real.settings import Settings
from lidar_sim2real.simulation.config import Share
from lidar_sim2real.sparse.precision import full_precision
from lidar_sim2real.sparse.tensor import SparseTensor
from lidar_sim2real.sparse.transfers import to_device, to_host

_FIRST_BOX_WEIGHTS = 0.001  # their deviation, so that training starts from the anchors themselves
_TIE = 1e-9  # between IoUs


class Anchor(Settings):
    size_m: Size
    bottom_m: float  # in the frame's own z, not above the ground


class IouThresholds(Settings):
    """Between the two, an anchor is ignored."""

    positive: Annotated[float, Field(gt=0, le=1)]
    negative: Annotated[float, Field(gt=0, le=1)]

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.negative > self.positive:
            raise ValueError("the negative threshold can't be above the positive one")
        return self


class AnchorHead(Head):
    """Each site has an anchor for each class and heading. Every anchor predicts a box, and a score for every class."""

    def __init__(
        self,
        in_channels: int,
        class_kinds: dict[str, str],
        coder: BoxCoder,
        anchors: dict[str, Anchor],
        headings_deg: Annotated[tuple[float, ...], Field(min_length=1, max_length=16)] = (0, 90),
        prior_logit: float = -4.6,
    ) -> None:
        super().__init__()
        self.coder = coder
        self.class_count = len(class_kinds)
        self.anchors = np.array(
            [
                (0, 0, anchor.bottom_m + anchor.size_m[2] / 2, *anchor.size_m, math.radians(heading))
                for anchor in by_class(anchors, class_kinds, "model.head.anchors")
                for heading in headings_deg
            ]
        )
        self.anchor_classes = np.repeat(np.arange(self.class_count), len(headings_deg))
        self.scores = nn.Linear(in_channels, len(self.anchors) * self.class_count)
        self.boxes = nn.Linear(in_channels, len(self.anchors) * coder.size)
        nn.init.constant_(self.scores.bias, prior_logit)
        nn.init.normal_(self.boxes.weight, std=_FIRST_BOX_WEIGHTS)
        nn.init.zeros_(self.boxes.bias)

    def forward(self, features: SparseTensor, positions: Tensor) -> Predictions:
        device = positions.device
        with full_precision(device):
            inputs = features.features.float()
            class_logits = self.scores(inputs).view(-1, self.class_count)
            box_codes = self.boxes(inputs).view(-1, self.coder.size)
        shifts = functional.pad(positions[:, None, :2], (0, 5))
        references = (to_device(self.anchors, device) + shifts).flatten(0, 1)
        frames, sites = rows_of_sites(features, len(self.anchors))
        classes = to_device(self.anchor_classes, device).repeat(len(positions))
        quality_logits = class_logits.amax(dim=1)
        return Predictions(references, quality_logits, box_codes, class_logits, frames, sites, self.coder, classes)


@dataclass
class AnchorCoder(BoxCoder):
    """VoxelNet's seven residuals, and the two logits of SECOND's direction classifier.

    The turn gives only the box's axis. Bin 0 says that the heading lies in the half circle from `direction_offset_deg`
    on, and bin 1 that it lies in the other. The offset keeps their border away from the commonest headings.
    """

    direction_offset_deg: float = 45.0

    size = 9
    OFFSET = slice(0, 3)
    LOG_SIZE = slice(3, 6)
    TURN = 6
    DIRECTION = slice(7, 9)

    def encode(self, boxes: Tensor, references: Tensor) -> Tensor:
        offsets = (boxes[:, :3] - references[:, :3]) / _offset_units(references)
        log_sizes = torch.log(boxes[:, 3:6] / references[:, 3:6])
        turns = boxes[:, 6] - references[:, 6]
        bins = (boxes[:, 6] - math.radians(self.direction_offset_deg)) % math.tau >= math.pi
        return torch.column_stack([offsets, log_sizes, turns, ~bins, bins])

    def decode(self, codes: Tensor, references: Tensor) -> Tensor:
        centres = references[:, :3] + codes[:, self.OFFSET] * _offset_units(references)
        sizes = references[:, 3:6] * sizes_from_logs(codes[:, self.LOG_SIZE])
        border = math.radians(self.direction_offset_deg)
        axes = (references[:, 6] + codes[:, self.TURN] - border) % math.pi + border
        headings = torch.where(codes[:, self.DIRECTION].argmax(dim=1) == 1, axes - math.pi, axes)
        return torch.column_stack([centres, sizes, headings])


def _offset_units(anchors: Tensor) -> Tensor:
    diagonals = torch.hypot(anchors[:, 3], anchors[:, 4])
    return torch.column_stack([diagonals, diagonals, anchors[:, 5]])


@dataclass
class MaxIouAssigner(Assigner):
    """An anchor matches the label of its class that it overlaps most, if that reaches the class's threshold.

    The anchors that overlap a label most are positives whatever their IoU. As published, the IoU is that of the
    footprints once each is turned to the nearest of the x and y axes.
    """

    class_kinds: dict[str, str]
    thresholds: dict[str, IouThresholds]

    def __post_init__(self) -> None:
        of_classes = by_class(self.thresholds, self.class_kinds, "model.assigner.thresholds")
        self._thresholds = np.array([(each.positive, each.negative) for each in of_classes])

    def assign(self, predictions: Predictions, labels: Labels) -> tuple[Tensor, Tensor]:
        label_sides = _aligned_sides(labels.boxes)
        longest_anchor = predictions.references[:, 3:5].amax()
        rows, label_rows = nearby_pairs(predictions, labels, (label_sides + longest_anchor) / 2)
        ious = _aligned_iou(predictions.references[rows], labels.boxes[label_rows])

        best_of_anchor = ious.new_zeros(len(predictions.frames)).scatter_reduce_(0, rows, ious, "amax")[rows]
        best_of_label = ious.new_zeros(len(labels.boxes)).scatter_reduce_(0, label_rows, ious, "amax")[label_rows]
        positive_iou, negative_iou = to_device(self._thresholds, ious.device)[labels.classes[label_rows]].T
        is_best_anchor = (ious > 0) & (ious >= best_of_label - _TIE)
        is_positive = _any_by_row(is_best_anchor | (ious >= positive_iou), rows, len(predictions.frames))
        is_near = _any_by_row(ious >= negative_iou, rows, len(predictions.frames))

        claims = torch.where(is_positive[rows] & (ious == best_of_anchor), label_rows, BACKGROUND)
        matches = torch.full_like(predictions.frames, BACKGROUND).scatter_reduce_(0, rows, claims, "amax")
        return matches, (is_positive | ~is_near).float()


def _any_by_row(flags: Tensor, rows: Tensor, count: int) -> Tensor:
    return torch.zeros(count, device=rows.device).index_add_(0, rows, flags.float()) > 0


def _aligned_sides(boxes: Tensor) -> Tensor:
    """(N, 2) extents along x and y of (N, 7) boxes that are turned to the nearest axis."""
    lies_along_x = (2 * boxes[:, 6:7]).cos() >= 0
    return torch.where(lies_along_x, boxes[:, 3:5], boxes[:, 3:5].flip(1))


def _aligned_iou(first: Tensor, second: Tensor) -> Tensor:
    """(N,) of each of (N, 7) boxes with the one in the same row."""
    first_sides, second_sides = _aligned_sides(first), _aligned_sides(second)
    overlaps = (first_sides + second_sides) / 2 - (first[:, :2] - second[:, :2]).abs()
    shared = overlaps.minimum(first_sides).minimum(second_sides).clamp(min=0).prod(dim=1)
    return shared / (first_sides.prod(dim=1) + second_sides.prod(dim=1) - shared)


@dataclass
class AnchorLoss(Loss):
    """A focal loss on every class's score, and on the positives smooth L1 and the direction's cross-entropy.

    Each frame's terms are divided by its number of positives. The heading's error is the sine of the difference,
    which is 0 for a box that faces backwards too.
    """

    class_weight: NonNegativeFloat = 1.0
    box_weight: NonNegativeFloat = 2.0
    direction_weight: NonNegativeFloat = 0.2
    focal_alpha: Share = 0.25
    focal_gamma: NonNegativeFloat = 2.0
    beta: NonNegativeFloat = 1 / 9

    def __call__(self, predictions: Predictions, targets: Targets) -> dict[str, Tensor]:
        coder = predictions.coder
        if not isinstance(coder, AnchorCoder):
            raise InputError(f"AnchorLoss needs the codes of AnchorCoder, not those of {type(coder).__name__}.")
        positives = predictions[targets.positives]
        weights = targets.weights * _frame_weights(predictions.frames, positives.frames)[predictions.frames]
        positive_weights = weights[targets.positives]

        wanted_scores = torch.zeros_like(predictions.class_logits)
        wanted_scores[targets.positives, targets.labels.classes] = wanted_scores.new_ones(())
        class_loss = self._focal_loss(predictions.class_logits, wanted_scores)

        codes = coder.encode(targets.labels.boxes, positives.references).float()
        errors = positives.box_codes - codes
        errors = torch.column_stack([errors[:, coder.OFFSET], errors[:, coder.LOG_SIZE], errors[:, coder.TURN].sin()])
        box_loss = functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=self.beta, reduction="none")
        direction_logits = positives.box_codes[:, coder.DIRECTION]
        direction_loss = functional.cross_entropy(direction_logits, codes[:, coder.DIRECTION], reduction="none")
        return {
            "class": self.class_weight * (class_loss * weights[:, None]).sum(),
            "box": self.box_weight * (box_loss * positive_weights[:, None]).sum(),
            "direction": self.direction_weight * (direction_loss * positive_weights).sum(),
        }

    def _focal_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        balance = 1 - self.focal_alpha + (2 * self.focal_alpha - 1) * targets
        return balance * quality_focal_loss(logits, targets, self.focal_gamma)


def _frame_weights(frames: Tensor, positive_frames: Tensor) -> Tensor:
    """For each frame of a batch, the weight that takes the mean over its positives, and then over the frames."""
    count = int(to_host(frames)[0].numpy().max(initial=0)) + 1
    ones = torch.ones_like(positive_frames, dtype=torch.float32)
    return 1 / (count * ones.new_zeros(count).index_add_(0, positive_frames, ones).clamp(min=1))
