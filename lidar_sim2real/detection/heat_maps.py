"""Detection by heat maps of the objects' centres, as in CenterPoint (Yin et al. 2021).

The head, the coder, the assigner and the loss here go together.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from lidar_sim2real.detection.assigners import Assigner, nearby_pairs
from lidar_sim2real.detection.blocks import dense_conv_norm_act
from lidar_sim2real.detection.coders import BoxCoder, sizes_from_logs
from lidar_sim2real.detection.config import Width
from lidar_sim2real.detection.heads import Head, rows_of_sites
from lidar_sim2real.detection.losses import Loss, quality_focal_loss
from lidar_sim2real.detection.structures import BACKGROUND, Labels, Predictions, Targets
from lidar_sim2real.errors import InputError
from lidar_sim2real.sparse.precision import full_precision
from lidar_sim2real.sparse.tensor import SparseTensor

_SURE_LOGIT = 100.0
_DEVIATIONS_ACROSS = 6  # a Gaussian's window
_ROUNDING = 1e-6  # in cells; a centre on the border of two cells then belongs to just one


class HeatMapHead(Head):
    """A shared convolution, and then two for the heat maps and two for each of the `branches` of the box's code.

    There is a prediction for each site and class. Its quality is that class's heat, and a site's classes share a box.
    """

    def __init__(
        self,
        in_channels: int,
        classes: tuple[str, ...],
        coder: BoxCoder,
        width: Width = 64,
        branches: Annotated[tuple[PositiveInt, ...], Field(max_length=32)] = (2, 1, 3, 2),
        prior_logit: float = -2.19,
    ) -> None:
        super().__init__()
        if sum(branches) != coder.size:
            raise InputError(f"model.head.branches must add up to the {coder.size} numbers of the coder's codes.")
        self.coder = coder
        self.class_count = len(classes)
        self.shared = dense_conv_norm_act(nn.Conv2d(in_channels, width, 3, padding=1, bias=False))
        sizes = (self.class_count, *branches)
        self.hidden = nn.ModuleList(
            dense_conv_norm_act(nn.Conv2d(width, width, 3, padding=1, bias=False)) for _ in sizes
        )
        outputs = [nn.Conv2d(width, size, 3, padding=1) for size in sizes]
        nn.init.constant_(outputs[0].get_parameter("bias"), prior_logit)
        self.outputs = nn.ModuleList(outputs)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, features: SparseTensor, positions: Tensor) -> Predictions:
        device = positions.device
        shared = self.shared(features.dense())
        hidden = [layer(shared) for layer in self.hidden]
        with full_precision(device):
            maps = torch.cat([layer(each.float()) for layer, each in zip(self.outputs, hidden, strict=True)], dim=1)
        frame, row, column = features.coordinates.long().T
        places = (frame * features.shape[0] + row) * features.shape[1] + column
        outputs = maps.movedim(1, -1).flatten(0, 2).index_select(0, places)
        heat_logits, box_codes = outputs.split([self.class_count, self.coder.size], dim=1)

        references = positions.new_zeros(len(positions), self.class_count, 7)
        references[..., :2] = positions[:, None, :2]
        references[..., 3:6] = 1
        frames, sites = rows_of_sites(features, self.class_count)
        classes = torch.arange(self.class_count, device=device).repeat(len(positions))
        class_logits = (_SURE_LOGIT * torch.eye(self.class_count, device=device)).repeat(len(positions), 1)
        box_codes = box_codes[:, None].expand(-1, self.class_count, -1).flatten(0, 1)
        return Predictions(
            references.flatten(0, 1), heat_logits.flatten(), box_codes, class_logits, frames, sites, self.coder, classes
        )


@dataclass
class CentreCoder(BoxCoder):
    """The centre's offset from the site in strides, its z, the log sizes, and the heading's cosine and sine.

    Of a reference box, only x and y count.
    """

    stride_m: float

    size = 8

    def encode(self, boxes: Tensor, references: Tensor) -> Tensor:
        offsets = (boxes[:, :2] - references[:, :2]) / self.stride_m
        return torch.column_stack([offsets, boxes[:, 2], boxes[:, 3:6].log(), boxes[:, 6].cos(), boxes[:, 6].sin()])

    def decode(self, codes: Tensor, references: Tensor) -> Tensor:
        offsets, z, log_sizes, cos, sin = codes.split([2, 1, 3, 1, 1], dim=1)
        centres = references[:, :2] + offsets * self.stride_m
        return torch.column_stack([centres, z, sizes_from_logs(log_sizes), torch.atan2(sin, cos)])


@dataclass
class HeatMapAssigner(Assigner):
    """The cell that holds an object's centre predicts it. A Gaussian around it lightens its class's negatives."""

    stride_m: float
    overlap: Annotated[float, Field(gt=0, lt=1)] = 0.1  # decides the radius
    min_radius: NonNegativeInt = 2  # in cells
    beta: NonNegativeFloat = 4.0  # a negative's weight is (1 - Gaussian) ** beta

    def assign(self, predictions: Predictions, labels: Labels) -> tuple[Tensor, Tensor]:
        radii = gaussian_radii(labels.boxes[:, 3:5] / self.stride_m, self.overlap).floor().clamp(min=self.min_radius)
        rows, label_rows = nearby_pairs(predictions, labels, (radii[:, None].expand(-1, 2) + 1) * self.stride_m)
        offsets = (predictions.references[rows, :2] - labels.boxes[label_rows, :2]) / self.stride_m
        cells = torch.ceil(offsets - 0.5 - _ROUNDING)  # from the one that holds the centre
        deviations = (2 * radii[label_rows] + 1) / _DEVIATIONS_ACROSS
        gaussians = torch.exp(-cells.square().sum(dim=1) / (2 * deviations**2))
        gaussians = gaussians * (cells.abs().amax(dim=1) <= radii[label_rows])

        heat = gaussians.new_zeros(len(predictions.frames)).scatter_reduce_(0, rows, gaussians, "amax")
        claims = torch.where((cells == 0).all(dim=1), label_rows, BACKGROUND)
        matches = torch.full_like(predictions.frames, BACKGROUND).scatter_reduce_(0, rows, claims, "amax")
        return matches, torch.where(matches == BACKGROUND, (1 - heat.float()) ** self.beta, 1)


def gaussian_radii(sides: Tensor, overlap: float) -> Tensor:
    """(N,) for footprints with (N, 2) sides: CornerNet's radius, as CenterPoint's code computes it.

    That code takes the least of three roots, which is always this one.
    """
    linear = overlap * sides.sum(dim=1)
    return torch.sqrt(linear**2 + 4 * overlap * (1 - overlap) * sides.prod(dim=1)) - linear


@dataclass
class HeatMapLoss(Loss):
    """CornerNet's focal loss on the heat maps and L1 on the codes, each divided by the batch's number of objects."""

    heat_weight: NonNegativeFloat = 1.0
    box_weight: NonNegativeFloat = 2.0
    focal_gamma: NonNegativeFloat = 2.0

    def __call__(self, predictions: Predictions, targets: Targets) -> dict[str, Tensor]:
        positives = predictions[targets.positives]
        count = max(len(targets.positives), 1)
        is_centre = (targets.matches != BACKGROUND).float()
        heat_loss = quality_focal_loss(predictions.quality_logits, is_centre, self.focal_gamma) * targets.weights
        codes = predictions.coder.encode(targets.labels.boxes, positives.references).float()
        box_loss = functional.l1_loss(positives.box_codes, codes, reduction="sum")
        return {"heat": self.heat_weight * heat_loss.sum() / count, "box": self.box_weight * box_loss / count}
