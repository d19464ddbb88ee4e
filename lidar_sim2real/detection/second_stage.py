"""Second stages, which correct and score the first stage's proposals."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from lidar_sim2real.detection.assigners import Assigner
from lidar_sim2real.detection.batch import Batch, frame_indices
from lidar_sim2real.detection.blocks import ConvNormAct, ResidualBlock
from lidar_sim2real.detection.coders import BoxCoder
from lidar_sim2real.detection.config import Width
from lidar_sim2real.detection.heads import OutputLayer
from lidar_sim2real.detection.losses import Loss
from lidar_sim2real.detection.roi_features import CHANNELS, RoiGrid, roi_features
from lidar_sim2real.detection.sight_lines import CHANNELS as SIGHT_CHANNELS
from lidar_sim2real.detection.sight_lines import sight_features
from lidar_sim2real.detection.structures import Candidates, Predictions, Targets
from lidar_sim2real.geometry.boxes import axis_turns, wrap_angle
from lidar_sim2real.geometry.poses import turned
from lidar_sim2real.processes import map_in_threads
from lidar_sim2real.simulation.config import Share
from lidar_sim2real.sparse.layers import StridedConv, SubmanifoldConv
from lidar_sim2real.sparse.precision import full_precision
from lidar_sim2real.sparse.tensor import SparseTensor
from lidar_sim2real.sparse.transfers import joined_on_device, to_host

_ROI_STRIDE = 8
_GEOMETRY_CHANNELS = 8
_MOST_AVERAGED_TURN = 0.6  # radians


class SecondStage(nn.Module, ABC):
    """Its constructor may ask for what a head's may. `proposals` has an entry for each frame of the batch."""

    @abstractmethod
    def refine(self, batch: Batch, features: SparseTensor, proposals: list[Candidates]) -> list[Candidates]:
        """Each frame's corrected and rescored boxes. `features` are the backbone's."""

    @abstractmethod
    def losses(
        self, batch: Batch, features: SparseTensor, proposals: list[Candidates], first: Predictions, targets: Targets
    ) -> dict[str, Tensor]:
        """Named, weighted scalars. `first` and `targets` are the first stage's, for drawing further proposals."""


class RoiRefiner(SecondStage):
    """A small sparse network on the raw points around each proposal, in that box's own axes.

    Args:
        sight_lines: whether it also sees which places around the box are hidden from a sensor at the origin.
        passes: how often a box is refined, each time from the last result.
        repeat_weight: of a repeated pass, against the result so far. Their mean is steadier than either.
        mirror_repeats: every other pass sees the region mirrored, so that its errors are less like the last one's.
        min_repeat_quality: fainter boxes get only the first pass.
        trusted_quality: below this, a proposal's own quality scales the result's. That is for a stage that has
            learnt only from each frame's best proposals, and is too kind to the faint ones.
        jittered_share: training adds this share of the labels, as single sites predict them and with noise, for the
            poorer boxes that real frames bring.
        centre_noise: as a share of the box's width.
        size_noise: of the logarithm of each size.
    """

    def __init__(
        self,
        in_channels: int,
        classes: tuple[str, ...],
        coder: BoxCoder,
        sensor_at_origin: bool,
        assigner: Assigner,
        loss: Loss,
        roi_widths: tuple[Width, Width, Width, Width] = (32, 64, 96, 128),
        hidden_width: Width = 256,
        prior_logit: float = -1.0,
        grid_size: Annotated[int, Field(ge=_ROI_STRIDE, le=48, multiple_of=_ROI_STRIDE)] = 24,
        length_scale: PositiveFloat = 1.15,
        margin_m: NonNegativeFloat = 0.9,
        below_m: NonNegativeFloat = 0.45,
        above_m: NonNegativeFloat = 0.8,
        sight_lines: bool = False,
        passes: Annotated[int, Field(ge=1, le=4)] = 2,
        repeat_weight: Share = 1.0,
        mirror_repeats: bool = False,
        min_repeat_quality: Share = 0.02,
        trusted_quality: Share = 0.35,
        jittered_share: Share = 0.34,
        centre_noise: NonNegativeFloat = 0.06,
        size_noise: NonNegativeFloat = 0.07,
    ) -> None:
        super().__init__()
        self.sensor_at_origin = sensor_at_origin
        self.assigner = assigner
        self.loss = loss
        self.grid = RoiGrid(grid_size, length_scale, margin_m, below_m, above_m)
        self.passes = passes
        self.repeat_weight = repeat_weight
        self.mirror_repeats = mirror_repeats
        self.min_repeat_quality = min_repeat_quality
        self.trusted_quality = trusted_quality
        self.jittered_share = jittered_share
        self.centre_noise = centre_noise
        self.size_noise = size_noise

        self.encoder = nn.Sequential(
            ConvNormAct(SubmanifoldConv(CHANNELS, roi_widths[0])),
            ResidualBlock(roi_widths[0], layers=1),
            ConvNormAct(StridedConv(roi_widths[0], roi_widths[1])),
            ResidualBlock(roi_widths[1], layers=2),
            ConvNormAct(StridedConv(roi_widths[1], roi_widths[2])),
            ResidualBlock(roi_widths[2], layers=1),
            ConvNormAct(StridedConv(roi_widths[2], roi_widths[3])),
        )
        self.roi_projection = nn.Linear(roi_widths[3] * (grid_size // _ROI_STRIDE) ** 2, hidden_width)
        self.context_projection = nn.Linear(in_channels + _GEOMETRY_CHANNELS, hidden_width, bias=False)
        self.sight_projection = nn.Linear(SIGHT_CHANNELS, hidden_width, bias=False) if sight_lines else None
        if self.sight_projection:
            nn.init.zeros_(self.sight_projection.weight)  # so that a network without it can be fine-tuned into this one
        self.hidden = nn.Sequential(
            nn.LayerNorm(hidden_width), nn.ReLU(), nn.Linear(hidden_width, hidden_width), nn.ReLU()
        )
        self.output = OutputLayer(hidden_width, len(classes), coder, prior_logit)

    def forward(
        self, batch: Batch, features: SparseTensor, proposals: list[Candidates], mirrored: bool = False
    ) -> Predictions:
        """A prediction for each proposal, from its RoI features, its site's features and its own geometry.

        If `mirrored`, it is of the mirror image of each region, about its proposal's length axis.
        """
        grid = self.grid._replace(handedness=-1.0) if mirrored else self.grid
        joined = Candidates.join(proposals)
        boxes = batch.tensor(joined.boxes)
        sites = batch.tensor(joined.sites)
        frames = batch.tensor(frame_indices([each.boxes for each in proposals]))
        rois = self.encoder(self._roi_grids(batch, proposals, grid)).dense().movedim(1, -1).flatten(1).float()
        geometry = self._box_geometry(boxes, batch.ground_heights(frames, boxes[:, :2]), grid)
        context = torch.cat([features.features.index_select(0, sites).float(), geometry], dim=1)
        with full_precision(batch.device):  # bfloat16 products are compiled anew for every number of rows
            projected = self.roi_projection(rois) + self.context_projection(context)
            if self.sight_projection and self.sensor_at_origin:
                projected = projected + self.sight_projection(self._sight_features(batch, proposals, grid))
            hidden = self.hidden(projected)
        return self.output.predict(hidden, boxes, frames, sites)

    def refine(self, batch: Batch, features: SparseTensor, proposals: list[Candidates]) -> list[Candidates]:
        frames = frame_indices([each.boxes for each in proposals])

        def by_frame(candidates: Candidates, frames: np.ndarray) -> list[Candidates]:
            return [candidates[frames == frame] for frame in range(len(proposals))]

        refined = self(batch, features, proposals).candidates()
        for repeat in range(1, self.passes):
            rows = refined.qualities > self.min_repeat_quality
            mirrored = self.mirror_repeats and repeat % 2 == 1
            again = self(batch, features, by_frame(refined[rows], frames[rows]), mirrored).candidates()
            if mirrored:
                again = replace(again, boxes=_mirror_images(again.boxes, refined.boxes[rows]))
            kept_share = 1 - self.repeat_weight
            refined.boxes[rows] = again.boxes + kept_share * _differences(refined.boxes[rows], again.boxes)
            refined.class_probabilities[rows] *= kept_share
            refined.class_probabilities[rows] += self.repeat_weight * again.class_probabilities
            refined.qualities[rows] = np.sqrt(refined.qualities[rows] * again.qualities)
        if self.trusted_quality:
            trust = np.minimum(Candidates.join(proposals).qualities / self.trusted_quality, 1)
            refined = replace(refined, qualities=refined.qualities * trust)
        return by_frame(refined, frames)

    def losses(
        self, batch: Batch, features: SparseTensor, proposals: list[Candidates], first: Predictions, targets: Targets
    ) -> dict[str, Tensor]:
        """It learns from the first stage's best boxes, so its negatives are the hard ones."""
        jittered = self._jittered_positives(batch, first, targets)
        predictions = self(
            batch, features, [Candidates.join([*pair]) for pair in zip(proposals, jittered, strict=True)]
        )
        return self.loss(predictions, self.assigner(predictions, batch.labels))

    def _roi_grids(self, batch: Batch, proposals: list[Candidates], grid: RoiGrid) -> SparseTensor:
        """A batch with one small grid for each proposal."""

        def pooled(frame: int) -> tuple[np.ndarray, np.ndarray]:
            return roi_features(batch.frames[frame].buckets, proposals[frame].boxes, grid)

        all_cells = []
        all_features = []
        count = 0
        frames = range(len(proposals))
        results = map(pooled, frames) if batch.device.type == "cpu" else map_in_threads(pooled, frames)  # a GPU waits
        for own, (cells, features) in zip(proposals, results, strict=True):
            cells[:, 0] += count
            count += len(own.boxes)
            all_cells.append(cells)
            all_features.append(features)
        values = joined_on_device(all_features, batch.device)
        return SparseTensor(values, batch.tensor(np.concatenate(all_cells)), (grid.size,) * 2, count)

    def _sight_features(self, batch: Batch, proposals: list[Candidates], grid: RoiGrid) -> Tensor:
        pairs = zip(batch.frames, proposals, strict=True)
        return joined_on_device([sight_features(frame.scan, own.boxes, grid) for frame, own in pairs], batch.device)

    def _box_geometry(self, boxes: Tensor, ground_heights: Tensor, grid: RoiGrid) -> Tensor:
        """What the stretched grid hides, scaled to about 1: the size, the gap to the ground, and the sensor's place."""
        x, y, z, _, _, height, heading = boxes.unbind(1)
        log_sizes = torch.log(boxes[:, 3:6] / 1.5)
        clearance = (z - height / 2 - ground_heights).clamp(-1, 1)
        distance = torch.hypot(x, y)
        bearing = grid.handedness * (torch.atan2(y, x) - heading)
        viewpoint = torch.stack([bearing.cos(), bearing.sin(), distance / 30 - 1, torch.log(distance / 20 + 0.05)], 1)
        return 2 * torch.column_stack([log_sizes, 2 * clearance, viewpoint * self.sensor_at_origin]).float()

    def _jittered_positives(self, batch: Batch, first: Predictions, targets: Targets) -> list[Candidates]:
        """For each frame, some of its labels as one random positive predicts them, with noise."""
        rng = np.random.default_rng(batch.seed)
        positives, all_matches = to_host(targets.positives, targets.matches)
        matches = all_matches[positives].numpy()
        shuffled = rng.permutation(len(matches))
        one_for_each_label = rng.permutation(shuffled[np.unique(matches[shuffled], return_index=True)[1]])
        chosen = first.on_host()[positives[one_for_each_label]]
        jittered = chosen.candidates()
        boxes = jittered.boxes
        boxes[:, :2] += rng.normal(0, self.centre_noise, (len(boxes), 2)) * boxes[:, 4:5]
        boxes[:, 3:6] *= np.exp(rng.normal(0, self.size_noise, (len(boxes), 3)))
        frames = chosen.frames.numpy()
        counts = [int(self.jittered_share * min(batch.proposals, len(frame.boxes))) for frame in batch.frames]
        return [jittered[frames == index][:count] for index, count in enumerate(counts)]


def _mirror_images(boxes: np.ndarray, mirrors: np.ndarray) -> np.ndarray:
    """(N, 7) boxes, each mirrored about the length axis of its one of the (N, 7) `mirrors`."""
    offsets = turned(boxes[:, :3] - mirrors[:, :3], -mirrors[:, 6]) * (1, -1, 1)
    centres = mirrors[:, :3] + turned(offsets, mirrors[:, 6])
    return np.column_stack([centres, boxes[:, 3:6], wrap_angle(2 * mirrors[:, 6] - boxes[:, 6])])


def _differences(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N, 7) steps from `others` to `boxes`. There is none where their axes differ so much that a mean fits neither."""
    steps = boxes - others
    steps[:, 6] = axis_turns(others[:, 6], boxes[:, 6])
    return steps * (np.abs(steps[:, 6:]) < _MOST_AVERAGED_TURN)
