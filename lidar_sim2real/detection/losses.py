"""The losses of either stage. They are computed in torch, on the device."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from lidar_sim2real.detection.coders import ResidualCoder, turned
from lidar_sim2real.detection.iou import box_iou
from lidar_sim2real.detection.structures import Predictions, Targets
from lidar_sim2real.errors import InputError


class Loss(ABC):
    @abstractmethod
    def __call__(self, predictions: Predictions, targets: Targets) -> dict[str, Tensor]:
        """Named scalars, already weighted. Training logs each, and minimises their sum."""


class BoxLoss(ABC):
    """The regression term of `DetectionLoss`."""

    @abstractmethod
    def __call__(self, predictions: Predictions, boxes: Tensor) -> Tensor:
        """(P,) losses of P predictions, against the (P, 7) labels that they are matched with."""


@dataclass
class DetectionLoss(Loss):
    """A quality focal loss (Li et al. 2020) on all predictions, and box and class losses on the positives.

    A positive's quality target is `quality_offset + quality_slope * IoU`, within 0 to 1, for the IoU that it reaches.
    """

    box: BoxLoss
    quality_weight: NonNegativeFloat = 3.0
    box_weight: NonNegativeFloat = 1.0
    class_weight: NonNegativeFloat = 0.5
    iou_weight: NonNegativeFloat = 0.0  # of 1 - IoU
    focal_gamma: NonNegativeFloat = 2.0  # 0: plain binary cross-entropy
    quality_offset: float = 0.3
    quality_slope: float = 0.7
    extra_positives: PositiveFloat = 10.0  # added to the normaliser, so that a nearly empty batch doesn't dominate

    def __call__(self, predictions: Predictions, targets: Targets) -> dict[str, Tensor]:
        positives = predictions[targets.positives]
        weights = targets.weights / (targets.weights[targets.positives].sum() + self.extra_positives)
        positive_weights = weights[targets.positives]

        quality_targets = torch.zeros_like(weights)
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.iou_weight > 0):
            ious = box_iou(positives.boxes().float(), targets.labels.boxes.float())
        quality_targets[targets.positives] = (self.quality_offset + self.quality_slope * ious.detach()).clamp(0, 1)

        quality_loss = quality_focal_loss(predictions.quality_logits, quality_targets, self.focal_gamma)
        box_loss = self.box(positives, targets.labels.boxes)
        class_loss = functional.cross_entropy(positives.class_logits, targets.labels.classes, reduction="none")
        losses = {
            "quality": self.quality_weight * (quality_loss * weights).sum(),
            "box": self.box_weight * (box_loss * positive_weights).sum(),
            "class": self.class_weight * (class_loss * positive_weights).sum(),
        }
        if self.iou_weight:
            losses["iou"] = self.iou_weight * ((1 - ious) * positive_weights).sum()
        return losses


def quality_focal_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    """(N,) binary cross-entropies against soft targets, each scaled by its error to the power `gamma`."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    errors = (logits.sigmoid() - targets).abs().clamp(min=1e-12)  # at 0, a power below 1 has no finite gradient
    return cross_entropy * errors**gamma


@dataclass
class RelativeBoxLoss(BoxLoss):
    """Smooth L1 on the codes of `ResidualCoder`, with each error scaled by what it costs in IoU, to first order.

    So the centre's error is measured along the label's own axes, as shares of its size, and the axis of a long box
    counts for more than that of a square one.
    """

    centre_weight: NonNegativeFloat = 1.5
    size_weight: NonNegativeFloat = 1.0
    axis_weight: NonNegativeFloat = 0.2  # times the label's length over its width, up to `max_aspect`
    direction_weight: NonNegativeFloat = 0.04
    max_aspect: PositiveFloat = 3.0
    round_aspect: NonNegativeFloat = 1.8  # a label with less length than this many widths has no clear axis
    beta: NonNegativeFloat = 0.02

    def __call__(self, predictions: Predictions, boxes: Tensor) -> Tensor:
        coder = predictions.coder
        if not isinstance(coder, ResidualCoder):
            raise InputError(f"RelativeBoxLoss needs the codes of ResidualCoder, not those of {type(coder).__name__}.")
        references = predictions.references
        with torch.no_grad():
            codes = coder.encode(self._measured_along(predictions.boxes()[:, 6], boxes), references).float()
        errors = predictions.box_codes - codes
        turns = (boxes[:, 6] - references[:, 6]).float()
        sizes = boxes[:, 3:6].float()
        centre_errors = turned(errors[:, coder.OFFSET] * references[:, 3:6].float(), -turns) / sizes
        aspects = (sizes[:, 0:1] / sizes[:, 1:2]).clamp(1, self.max_aspect)
        terms = torch.column_stack(
            [
                self.centre_weight * centre_errors,
                self.size_weight * errors[:, coder.LOG_SIZE],
                self.axis_weight * aspects * errors[:, coder.AXIS],
                self.direction_weight * errors[:, coder.DIRECTION],
            ]
        )
        return functional.smooth_l1_loss(terms, torch.zeros_like(terms), beta=self.beta, reduction="none").sum(dim=1)

    def _measured_along(self, headings: Tensor, boxes: Tensor) -> Tensor:
        """Nobody can tell which way a far person faces, so round labels are measured along the predicted axes."""
        lengths = boxes[:, 3]
        widths = boxes[:, 4]
        exchange = (headings - boxes[:, 6]).sin() ** 2 * (lengths - widths) * (lengths < self.round_aspect * widths)
        return torch.column_stack([boxes[:, :3], lengths - exchange, widths + exchange, boxes[:, 5:]])
