"""A backbone whose sites vote for boxes, and a second stage that corrects and scores them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lidar_sim2real.detection.backbone import Backbone, SparseUNet
from lidar_sim2real.detection.baselines import PointPillars, Second
from lidar_sim2real.detection.cloud import Cloud
from lidar_sim2real.detection.coding import QUALITY, Guesses, Head, decode, match_losses
from lidar_sim2real.detection.config import Model, Trained
from lidar_sim2real.detection.fusion import fuse
from lidar_sim2real.detection.refiner import Refiner
from lidar_sim2real.detection.targets import centre_targets, voting_targets
from lidar_sim2real.geometry.iou import iou_matrix

BACKBONES: dict[str, type[Backbone]] = {"sparse_unet": SparseUNet, "pointpillars": PointPillars, "second": Second}
FINAL_OVERLAP = 0.12
_PROPOSAL_OVERLAP, _FAINTEST_LOGIT, _MATCH_IOU = 0.3, -3.0, 0.2
_REFERENCE_SIZE_M = 2.0
_WORTH_ANOTHER_LOOK, _TRUSTED_PROPOSAL = 0.02, 0.35


@dataclass(frozen=True, eq=False)
class Batch:
    clouds: list[Cloud]
    labels: list[np.ndarray]  # (N, 7) for each cloud
    classes: list[np.ndarray]
    proposals: int  # per cloud, for the second stage
    seed: int


@dataclass(frozen=True, eq=False)
class _Votes:
    features: Tensor
    outputs: Tensor
    values: np.ndarray  # the outputs again
    references: np.ndarray  # a box standing at each site
    rows: list[np.ndarray]  # of each cloud

    def best(self, cloud: int, most: int) -> tuple[Guesses, np.ndarray]:
        """One cloud's proposals, and the site that leads each."""
        rows = self.rows[cloud]
        rows = rows[self.values[rows, QUALITY] > _FAINTEST_LOGIT]
        rows = rows[np.argsort(-self.values[rows, QUALITY], kind="stable")[: most * 40]]
        guesses, leaders, _ = fuse(decode(self.values[rows], self.references[rows]), _PROPOSAL_OVERLAP, most)
        return guesses, rows[leaders]


def prepare(model: Model, points: np.ndarray) -> Cloud:
    return BACKBONES[model.backbone].prepare(model, points)


class Network(nn.Module):
    def __init__(self, spec: Trained) -> None:
        super().__init__()
        self.spec, model, class_count = spec, spec.model, len(spec.classes)
        self.backbone = BACKBONES[model.backbone](model)
        self.head = Head(self.backbone.width, class_count, prior_logit=-4 if self.backbone.dense else -2)
        widths = model.refiner_widths
        self.refiner = Refiner(widths, self.backbone.width, class_count, model.sensor_at_origin) if widths else None

    def _vote(self, clouds: Sequence[Cloud]) -> _Votes:
        features, cells = self.backbone(clouds, self.head.weight.device)
        outputs, rows = self.head(features), [np.flatnonzero(cells[:, 0] == index) for index in range(len(clouds))]
        references = np.zeros((len(cells), 7))
        references[:, 3:6] = _REFERENCE_SIZE_M
        for cloud, own in zip(clouds, rows, strict=True):
            xy = cloud.origin + (cells[own, 1:] + 0.5) * self.backbone.stride_m
            references[own, :2], references[own, 2] = xy, cloud.ground.at(xy) + 0.9
        return _Votes(features, outputs, outputs.detach().cpu().numpy(), references, rows)

    @torch.inference_mode()
    def guess(self, cloud: Cloud, most: int) -> Guesses:
        votes = self._vote([cloud])
        guesses, sites = votes.best(0, most)
        return fuse(
            self._refined(cloud, guesses, votes.features[sites]) if self.refiner else guesses, FINAL_OVERLAP, most
        )[0]

    def _refined(self, cloud: Cloud, proposals: Guesses, context: Tensor) -> Guesses:
        """Two looks, the second from the corrected box."""

        def look(boxes: np.ndarray, features: Tensor) -> Guesses:
            assert self.refiner
            return decode(self.refiner([cloud], [boxes], features).cpu().numpy(), boxes)

        result = look(proposals.boxes, context)
        rows = np.flatnonzero(result.qualities > _WORTH_ANOTHER_LOOK)
        again = look(result.boxes[rows], context[rows])
        result.boxes[rows], result.classes[rows] = again.boxes, again.classes
        result.qualities[rows] = np.sqrt(result.qualities[rows] * again.qualities)
        # The second stage learns from a frame's best proposals, and is too kind to the faint ones below them.
        result.qualities[:] *= np.minimum(proposals.qualities / _TRUSTED_PROPOSAL, 1)
        return result

    def losses(self, batch: Batch, step: int) -> dict[str, Tensor]:
        votes = self._vote(batch.clouds)
        owners, weights = np.empty(len(votes.values), np.int64), np.empty(len(votes.values))
        assign, first = centre_targets if self.backbone.dense else voting_targets, 0
        for rows, labels in zip(votes.rows, batch.labels, strict=True):
            own, weights[rows] = assign(votes.references[rows], labels, self.backbone.stride_m)
            owners[rows] = np.where(own >= 0, own + first, -1)
            first += len(labels)
        labels, classes, on = np.concatenate(batch.labels), np.concatenate(batch.classes), np.flatnonzero(owners >= 0)
        weights /= weights[on].sum() + 10
        box, wrong, reached = match_losses(
            votes.outputs[on], votes.references[on], labels[owners[on]], classes[owners[on]], weights[on]
        )
        targets = np.zeros(len(owners))
        targets[on] = 1 if self.backbone.dense else 0.3 + 0.7 * reached
        logits, wanted = votes.outputs[:, QUALITY], votes.outputs.new_tensor(targets)
        surprise = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        quality = (surprise * (logits.sigmoid() - wanted).square()) @ logits.new_tensor(weights)
        losses = {"quality": 3 * quality, "box": box, "class": 0.5 * wrong}
        return losses | self._refiner_losses(batch, votes, owners) if self.refiner else losses

    def _refiner_losses(self, batch: Batch, votes: _Votes, owners: np.ndarray) -> dict[str, Tensor]:
        """It learns from the first stage's own best guesses, so its negatives are the hard ones."""
        assert self.refiner
        rng, parts, first = np.random.default_rng(batch.seed), [], 0
        for cloud, labels in enumerate(batch.labels):
            guesses, sites = votes.best(cloud, batch.proposals)
            # Single sites' guesses add the poorer boxes that real frames will bring.
            rows = rng.permutation(votes.rows[cloud][owners[votes.rows[cloud]] >= 0])
            rows = rng.permutation(rows[np.unique(owners[rows], return_index=True)[1]])[
                : min(batch.proposals, len(labels)) // 3
            ]
            rough = decode(votes.values[rows], votes.references[rows]).boxes
            rough[:, :2] += rng.normal(0, 0.06, (len(rows), 2)) * rough[:, 4:5]
            rough[:, 3:6] *= np.exp(rng.normal(0, 0.07, (len(rows), 3)))
            boxes = np.vstack([guesses.boxes, rough])
            overlaps = np.column_stack([np.full(len(boxes), _MATCH_IOU), iou_matrix(boxes, labels, bev=True)]).argmax(
                axis=1
            )
            parts.append((boxes, np.concatenate([sites, rows]), np.where(overlaps > 0, overlaps - 1 + first, -1)))
            first += len(labels)
        boxes, sites, matches = (np.concatenate(column) for column in zip(*parts, strict=True))
        context = votes.features.index_select(0, torch.as_tensor(sites, device=votes.features.device))
        outputs, on = self.refiner(batch.clouds, [part[0] for part in parts], context), np.flatnonzero(matches >= 0)
        labels, classes = np.concatenate(batch.labels)[matches[on]], np.concatenate(batch.classes)[matches[on]]
        box, wrong, reached = match_losses(
            outputs[on], boxes[on], labels, classes, np.full(len(on), 1 / (len(on) + 10))
        )
        targets = np.zeros(len(boxes))
        targets[on] = np.clip(2 * reached - 0.5, 0, 1)
        quality = functional.binary_cross_entropy_with_logits(
            outputs[:, QUALITY], outputs.new_tensor(targets), reduction="sum"
        )
        return {"refined_quality": quality / (len(on) + 10), "refined_box": box, "refined_class": 0.5 * wrong}
