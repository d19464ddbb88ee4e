"""Box coders: between boxes and the numbers that a network predicts for them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat
from torch import Tensor

_MAX_LOG_SIZE = 4  # keeps an untrained network's sizes, and their gradients, finite


class BoxCoder(ABC):
    """Codes (N, 7) boxes relative to (N, 7) reference boxes, in torch."""

    size: int  # numbers in a code

    @abstractmethod
    def encode(self, boxes: Tensor, references: Tensor) -> Tensor:
        """(N, size) codes."""

    @abstractmethod
    def decode(self, codes: Tensor, references: Tensor) -> Tensor:
        """(N, 7) boxes."""


@dataclass
class ResidualCoder(BoxCoder):
    """The centre's offset in the reference's own axes and sizes, the log of the size ratios, and the turn twice.

    The sine and cosine of the doubled turn give the box's axis, and those of the plain turn tell front from back.
    """

    min_size_m: PositiveFloat = 0.1
    max_size_m: PositiveFloat = 30.0

    size = 10
    OFFSET = slice(0, 3)
    LOG_SIZE = slice(3, 6)
    AXIS = slice(6, 8)
    DIRECTION = slice(8, 10)

    def encode(self, boxes: Tensor, references: Tensor) -> Tensor:
        offsets = turned(boxes[:, :3] - references[:, :3], -references[:, 6]) / references[:, 3:6]
        log_sizes = torch.log(boxes[:, 3:6] / references[:, 3:6])
        turns = boxes[:, 6] - references[:, 6]
        return torch.column_stack([offsets, log_sizes, (2 * turns).sin(), (2 * turns).cos(), turns.sin(), turns.cos()])

    def decode(self, codes: Tensor, references: Tensor) -> Tensor:
        centres = references[:, :3] + turned(codes[:, self.OFFSET] * references[:, 3:6], references[:, 6])
        sizes = references[:, 3:6] * sizes_from_logs(codes[:, self.LOG_SIZE])
        turns = torch.atan2(*codes[:, self.AXIS].unbind(1)) / 2
        sin, cos = codes[:, self.DIRECTION].unbind(1)
        faces_back = turns.sin() * sin + turns.cos() * cos < 0
        headings = references[:, 6] + torch.where(faces_back, turns + math.pi, turns)
        headings = headings - math.tau * torch.floor(headings / math.tau + 0.5)
        return torch.column_stack([centres, sizes.clamp(self.min_size_m, self.max_size_m), headings])


def sizes_from_logs(logs: Tensor) -> Tensor:
    return logs.clamp(max=_MAX_LOG_SIZE).exp()


def turned(vectors: Tensor, angles: Tensor) -> Tensor:
    """(..., 3) vectors, each turned about z by its one of (...) angles."""
    x, y, z = vectors.unbind(-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos, z], dim=-1)
