"""Assigners: which label, if any, each prediction should match, and how much it counts in the loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from lidar_sim2real.detection.iou import iou_matrix
from lidar_sim2real.detection.structures import BACKGROUND, Labels, Predictions, Targets
from lidar_sim2real.simulation.config import Share
from lidar_sim2real.sparse.precision import full_precision
from lidar_sim2real.sparse.transfers import to_device, to_host


class Assigner(ABC):
    """Its constructor may ask for `stride_m`, the distance between sites."""

    @abstractmethod
    def assign(self, predictions: Predictions, labels: Labels) -> tuple[Tensor, Tensor]:
        """For one frame's N predictions: (N,) rows of its labels or BACKGROUND, and (N,) float32 loss weights.

        The frame has at least one of each.
        """

    @torch.no_grad()
    def __call__(self, predictions: Predictions, labels: Labels) -> Targets:
        """The targets of a whole batch."""
        matches = torch.full_like(predictions.frames, BACKGROUND)
        weights = torch.ones_like(matches, dtype=torch.float32)
        # Frames beyond the last one with both predictions and labels are all background.
        for rows, label_rows in zip(_rows_by_frame(predictions.frames), _rows_by_frame(labels.frames), strict=False):
            if len(rows) and len(label_rows):
                with full_precision(rows.device):
                    own_matches, weights[rows] = self.assign(predictions[rows], labels[label_rows])
                matches[rows] = torch.where(own_matches == BACKGROUND, BACKGROUND, label_rows[own_matches])
        return Targets(matches, weights, labels)


def _rows_by_frame(frames: Tensor) -> tuple[Tensor, ...]:
    """From the (N,) frame of each row, the rows of frame 0, of frame 1 and so on."""
    on_host = to_host(frames)[0].numpy()
    rows = to_device(np.argsort(on_host, kind="stable"), frames.device)
    return rows.split(np.bincount(on_host, minlength=1).tolist())


@dataclass
class FootprintAssigner(Assigner):
    """Every site on an object's footprint predicts it. Where footprints overlap, the one it lies deepest in wins."""

    stride_m: float
    margin: NonNegativeFloat = 0.55  # around a footprint, in strides
    positive_weight: PositiveFloat = 2.0
    balance: Share = 0.6  # 0: all sites count alike, so lorries outweigh people; 1: all objects count alike

    def assign(self, predictions: Predictions, labels: Labels) -> tuple[Tensor, Tensor]:
        boxes = labels.boxes.float()
        cos, sin = boxes[:, 6].cos(), boxes[:, 6].sin()
        half_sizes = boxes[:, 3:5] / 2 + self.margin * self.stride_m
        along = torch.stack([cos, sin]) / half_sizes[:, 0]
        across = torch.stack([-sin, cos]) / half_sizes[:, 1]
        sites = predictions.references[:, :2].float()
        # (N, L): 0 at a label's centre, and 1 at the edge of its margin.
        distances = torch.maximum(
            torch.addmm(-(boxes[:, :2].T * along).sum(0), sites, along).abs_(),
            torch.addmm(-(boxes[:, :2].T * across).sum(0), sites, across).abs_(),
        )
        distance, nearest = distances.min(dim=1)
        inside = distance < 1
        site_counts = torch.zeros(len(boxes), device=boxes.device).index_add_(0, nearest, inside.float())
        weights = self.positive_weight * site_counts[nearest] ** -self.balance
        return torch.where(inside, nearest, BACKGROUND), torch.where(inside, weights, 1)


@dataclass
class CentreAssigner(Assigner):
    """CenterNet's: only the site at an object's centre predicts it, and a Gaussian lightens the negatives near it."""

    stride_m: float
    spread: PositiveFloat = 0.25  # the Gaussian's deviation, as a share of the root of the footprint's area
    min_spread: PositiveFloat = 0.8  # in strides
    beta: NonNegativeFloat = 4.0  # a negative's weight is (1 - Gaussian) ** beta

    def assign(self, predictions: Predictions, labels: Labels) -> tuple[Tensor, Tensor]:
        boxes = labels.boxes.float()
        x, y = predictions.references[:, :2].float().T.contiguous()
        squared_distances = (x - boxes[:, 0:1]).square_() + (y - boxes[:, 1:2]).square_()
        deviations = (self.spread * boxes[:, 3:5].prod(1).sqrt()).clamp(min=self.min_spread * self.stride_m)
        gaussian = (squared_distances / (-2 * deviations[:, None] ** 2)).amax(dim=0).exp()
        nearest_squares, centres = squared_distances.min(dim=1)
        rows = torch.arange(len(boxes), device=boxes.device)
        claims = torch.where(nearest_squares < self.stride_m**2, rows, BACKGROUND)
        matches = torch.full_like(predictions.frames, BACKGROUND).scatter_reduce_(0, centres, claims, "amax")
        return matches, torch.where(matches == BACKGROUND, (1 - gaussian) ** self.beta, 1)


@dataclass
class IouAssigner(Assigner):
    """Each reference box matches the label whose footprint it overlaps most, if that is by more than `min_iou`."""

    min_iou: Share = 0.2

    def assign(self, predictions: Predictions, labels: Labels) -> tuple[Tensor, Tensor]:
        ious, best = iou_matrix(predictions.references.float(), labels.boxes.float(), bev=True).max(dim=1)
        return torch.where(ious > self.min_iou, best, BACKGROUND), torch.ones_like(ious)
