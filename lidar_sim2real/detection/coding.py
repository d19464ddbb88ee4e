"""What both stages predict: a quality, a class, and a box relative to a reference box."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor, nn
from torch.nn import functional

from lidar_sim2real.geometry.boxes import wrap_angle
from lidar_sim2real.geometry.iou import paired_iou

# The centre's offset, the log of the size, then the turn twice: doubled for the axis, and plain for the direction.
_BOX_VALUES = 10
_STOCKY = 1.8
QUALITY, BOX, CLASSES = 0, slice(1, 1 + _BOX_VALUES), slice(1 + _BOX_VALUES, None)


@dataclass(frozen=True, eq=False)
class Guesses:
    boxes: np.ndarray  # (N, 7)
    qualities: np.ndarray  # (N,) about the chance that the box reaches IoU 0.5 with an object
    classes: np.ndarray  # (N, K) the chance of each class, if it does

    def __getitem__(self, rows: np.ndarray) -> "Guesses":
        return Guesses(self.boxes[rows], self.qualities[rows], self.classes[rows])


class Head(nn.Linear):
    """Always float32, since boxes need more digits than bfloat16 has."""

    def __init__(self, width: int, class_count: int, prior_logit: float) -> None:
        super().__init__(width, 1 + _BOX_VALUES + class_count)
        with torch.no_grad():
            self.weight.mul_(0.1)
            self.bias.zero_()
            self.bias[QUALITY], self.bias[BOX][7] = prior_logit, 1

    def forward(self, features: Tensor) -> Tensor:
        return functional.linear(features.float() * 0.25, self.weight, self.bias)


def _turned(xy: np.ndarray, angles: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([xy[:, 0] * cos - xy[:, 1] * sin, xy[:, 0] * sin + xy[:, 1] * cos], axis=1)


def encode(boxes: np.ndarray, references: np.ndarray) -> np.ndarray:
    offsets = boxes[:, :3] - references[:, :3]
    offsets[:, :2] = _turned(offsets, -references[:, 6])
    turns = (boxes[:, 6] - references[:, 6])[:, None] * (2, 2, 1, 1) + (0, np.pi / 2, 0, np.pi / 2)
    return np.hstack([offsets / references[:, 3:6], np.log(boxes[:, 3:6] / references[:, 3:6]), np.sin(turns)])


def decode_boxes(codes: np.ndarray, references: np.ndarray) -> np.ndarray:
    offsets = codes[:, :3] * references[:, 3:6]
    offsets[:, :2] = _turned(offsets, references[:, 6])
    turn = np.arctan2(codes[:, 6], codes[:, 7]) / 2
    turn += np.pi * (np.sin(turn) * codes[:, 8] + np.cos(turn) * codes[:, 9] < 0)
    sizes = np.clip(references[:, 3:6] * np.exp(np.minimum(codes[:, 3:6], 4)), 0.1, 30)
    return np.column_stack([references[:, :3] + offsets, sizes, wrap_angle(references[:, 6] + turn)])


def decode(outputs: np.ndarray, references: np.ndarray) -> Guesses:
    classes = softmax(outputs[:, CLASSES], axis=1) if len(outputs) else outputs[:, CLASSES]
    return Guesses(decode_boxes(outputs[:, BOX], references), expit(outputs[:, QUALITY]), classes)


def _sized_for(headings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Nobody can tell which way a far person faces, so stocky labels are measured along the guessed axes instead."""
    lengths, widths = labels[:, 3], labels[:, 4]
    exchange = np.sin(headings - labels[:, 6]) ** 2 * (lengths - widths) * (lengths < _STOCKY * widths)
    return labels + np.outer(exchange, (0, 0, 0, -1, 1, 0, 0))


def match_losses(
    outputs: Tensor, references: np.ndarray, labels: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[Tensor, Tensor, np.ndarray]:
    """For rows that are matched with labels: the summed box and class losses, and the IoU that each reaches.

    Errors are measured along the label's own axes as shares of its size, which is what IoU loses to first order.
    """

    def tensor(values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=outputs.device)

    guessed = decode_boxes(outputs[:, BOX].detach().cpu().numpy(), references)
    codes = encode(_sized_for(guessed[:, 6], labels), references)
    errors = outputs[:, BOX] - tensor(codes)
    x, y, z = (errors[:, :3] * tensor(references[:, 3:6])).unbind(1)
    sin, cos = tensor(codes[:, 8:]).unbind(1)
    shares = torch.stack([x * cos + y * sin, y * cos - x * sin, z], dim=1) / tensor(labels[:, 3:6])
    slenderness = np.clip(labels[:, 3] / labels[:, 4], 1, 3)[:, None]
    terms = torch.cat(
        [shares * 1.5, errors[:, 3:6], errors[:, 6:8] * tensor(slenderness * 0.2), errors[:, 8:] * 0.04], dim=1
    )
    box = functional.smooth_l1_loss(terms, torch.zeros_like(terms), beta=0.02, reduction="none").sum(dim=1)
    wrong = functional.cross_entropy(
        outputs[:, CLASSES], torch.as_tensor(classes, device=outputs.device), reduction="none"
    )
    return box @ tensor(weights), wrong @ tensor(weights), paired_iou(guessed, labels)
