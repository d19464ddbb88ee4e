"""Assigners: which label, if any, each prediction should match, and how much it counts in the loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from lidar_sim2real.detection.iou import iou_matrix
from lidar_sim2real.detection.structures import BACKGROUND, Labels, Predictions, Targets, side_by_side
from lidar_sim2real.errors import InputError
from lidar_sim2real.simulation.config import Share
from lidar_sim2real.sparse.precision import full_precision
from lidar_sim2real.sparse.transfers import to_device, to_host

_MOST_PAIRS = {"cpu": 2**15}  # of predictions and labels in frames that are assigned together
_MOST_PAIRS_ON_A_GPU = 2**25


class Assigner(ABC):
    """Its constructor may ask for `stride_m`, the distance between sites."""

    # Whether only nearby labels matter to a prediction, wherever it is. Then several frames can be assigned as one.
    is_local: ClassVar[bool] = False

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
        most_pairs = _MOST_PAIRS.get(matches.device.type, _MOST_PAIRS_ON_A_GPU) if self.is_local else 0
        for rows, label_rows in _groups_of_frames(predictions.frames, labels.frames, most_pairs):
            own, own_labels = predictions[rows], labels[label_rows]
            if self.is_local:
                own = replace(own, references=side_by_side(own.references, own.frames))
                own_labels = replace(own_labels, boxes=side_by_side(own_labels.boxes, own_labels.frames))
            with full_precision(rows.device):
                own_matches, weights[rows] = self.assign(own, own_labels)
            matches[rows] = torch.where(own_matches == BACKGROUND, BACKGROUND, label_rows[own_matches])
        return Targets(matches, weights, labels)


def _groups_of_frames(frames: Tensor, label_frames: Tensor, most_pairs: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Rows of predictions and of labels, for as many frames at a time as keep their product within `most_pairs`.

    A frame that lacks either is all background, and is left out.
    """
    groups: list[list[np.ndarray]] = []
    for rows, label_rows in zip(_rows_by_frame(frames), _rows_by_frame(label_frames), strict=False):
        if not (len(rows) and len(label_rows)):
            continue
        if groups and (len(groups[-1][0]) + len(rows)) * (len(groups[-1][1]) + len(label_rows)) <= most_pairs:
            groups[-1] = [np.append(groups[-1][0], rows), np.append(groups[-1][1], label_rows)]
        else:
            groups.append([rows, label_rows])
    return ((to_device(rows, frames.device), to_device(label_rows, frames.device)) for rows, label_rows in groups)


def _rows_by_frame(frames: Tensor) -> list[np.ndarray]:
    """From the (N,) frame of each row, the rows of frame 0, of frame 1 and so on."""
    on_host = to_host(frames)[0].numpy()
    return np.split(np.argsort(on_host, kind="stable"), np.bincount(on_host).cumsum()[:-1])


def nearby_pairs(predictions: Predictions, labels: Labels, reaches_m: Tensor) -> tuple[Tensor, Tensor]:
    """Rows of reference boxes and of labels that have one class, and lie within a label's (L, 2) reach in x and y.

    Few of a dense grid's pairs do, so the rest of an assigner's work is small. On a GPU, the host waits for them.
    """
    if predictions.reference_classes is None:
        raise InputError("This assigner needs a head whose reference boxes have classes: anchors or heat_maps.")
    is_near = predictions.reference_classes.short() == labels.classes[:, None].short()
    for axis in range(2):
        distances = predictions.references[:, axis].float() - labels.boxes[:, axis, None].float()
        is_near &= distances.abs_() < reaches_m[:, axis, None].float()
    label_rows, rows = is_near.nonzero(as_tuple=True)
    return rows, label_rows


@dataclass
class FootprintAssigner(Assigner):
    """Every site on an object's footprint predicts it. Where footprints overlap, the one it lies deepest in wins."""

    is_local = True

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

    is_local = True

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

    is_local = True

    min_iou: Share = 0.2

    def assign(self, predictions: Predictions, labels: Labels) -> tuple[Tensor, Tensor]:
        ious, best = iou_matrix(predictions.references.float(), labels.boxes.float(), bev=True).max(dim=1)
        return torch.where(ious > self.min_iou, best, BACKGROUND), torch.ones_like(ious)
