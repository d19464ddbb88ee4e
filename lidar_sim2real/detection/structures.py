"""What the parts of a detector pass to each other.

A box is `x y z length width height heading`, in metres and radians, in the axes of its levelled frame.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lidar_sim2real.detection.coders import BoxCoder
from lidar_sim2real.sparse.transfers import to_device, to_host

BACKGROUND = -1
_FRAME_SPACING_M = 512.0  # over twice the largest reach
_FRAMES_IN_A_ROW = 8  # laid out in a square, they stay near enough to the origin for float32


def side_by_side(boxes: Tensor, frames: Tensor) -> Tensor:
    """(N, 7) boxes of (N,) frames as one scene, with the frames so far apart that their boxes can't meet."""
    places = torch.column_stack([frames % _FRAMES_IN_A_ROW, frames // _FRAMES_IN_A_ROW])
    return torch.column_stack([boxes[:, :2] + _FRAME_SPACING_M * places, boxes[:, 2:]])


@dataclass(frozen=True, eq=False)
class Rows:
    """Arrays of one length. Indexing selects the same rows of them all."""

    def __getitem__(self, rows: Any) -> Self:
        arrays: Any = {name: value for name, value in vars(self).items() if isinstance(value, Tensor | np.ndarray)}
        if isinstance(rows, Tensor):  # much faster than indexing, forwards and backwards
            rows = rows.nonzero()[:, 0] if rows.dtype == torch.bool else rows
            return replace(self, **{name: tensor.index_select(0, rows) for name, tensor in arrays.items()})
        return replace(self, **{name: array[rows] for name, array in arrays.items()})


@dataclass(frozen=True, eq=False)
class Labels(Rows):
    """The labelled objects of a batch, on the device."""

    boxes: Tensor  # (L, 7) float64
    classes: Tensor  # (L,) indices into the network's classes
    frames: Tensor  # (L,) indices into the batch


@dataclass(frozen=True, eq=False)
class Candidates(Rows):
    """Decoded boxes of one frame, on the host: proposals, or detections that have no names yet."""

    boxes: np.ndarray  # (N, 7) float64
    qualities: np.ndarray  # (N,) about the chance that the box reaches IoU 0.5 with an object
    class_probabilities: np.ndarray  # (N, K) the chance of each class, if it does
    sites: np.ndarray  # (N,) the row of the backbone's features that each box came from

    @classmethod
    def join(cls, parts: "list[Candidates]") -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Predictions(Rows):
    """The raw output of either stage for a batch, on the device. There is a row for each reference box."""

    references: Tensor  # (N, 7) float64: anchors, a box standing at each site, or proposals
    quality_logits: Tensor  # (N,)
    box_codes: Tensor  # (N, coder.size) relative to the references
    class_logits: Tensor  # (N, K)
    frames: Tensor  # (N,) indices into the batch
    sites: Tensor  # (N,) rows of the backbone's features
    coder: BoxCoder
    reference_classes: Tensor | None = None  # (N,) where each reference box stands for one class, as an anchor does

    def boxes(self) -> Tensor:
        """(N, 7) decoded boxes. Gradients pass through."""
        return self.coder.decode(self.box_codes, self.references)

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def on_host(self) -> Self:
        """A detached copy, in which rows can be picked by their values without waiting for the device each time."""
        tensors = self.tensors()
        copies: Any = dict(zip(tensors, to_host(*tensors.values()), strict=True))
        return replace(self, **copies)

    @torch.no_grad()
    def candidates(self) -> Candidates:
        columns = (self.boxes(), self.quality_logits.sigmoid(), self.class_logits.softmax(dim=1), self.sites)
        return Candidates(*(column.numpy() for column in to_host(*columns)))


@dataclass(frozen=True, eq=False)
class Targets:
    """What an assigner wants of a batch's N predictions, P of which are positives."""

    matches: Tensor  # (N,) rows of `batch_labels`, or BACKGROUND
    weights: Tensor  # (N,) of each prediction in the loss; 0 ignores it
    batch_labels: Labels

    @cached_property
    def positives(self) -> Tensor:
        """(P,) rows of the predictions. Their number decides the shapes in a loss, so the host has to read them."""
        (matches,) = to_host(self.matches)
        return to_device(np.flatnonzero(matches.numpy() != BACKGROUND), self.matches.device)

    @cached_property
    def labels(self) -> Labels:
        """The label of each positive."""
        return self.batch_labels[self.matches[self.positives]]
