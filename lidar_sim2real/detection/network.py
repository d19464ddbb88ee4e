"""The detector's network.

An encoder turns a frame's points into features on a sparse grid, and a backbone turns those into a bird's-eye view.
At each of its sites a head predicts boxes, each with a quality and a class. The best distinct boxes are the
proposals. An optional second stage corrects and rescores them, and post-processing gives the final, named boxes.
In training, an assigner matches predictions with labels, and each stage has its loss.
"""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from lidar_sim2real.detection.assigners import Assigner
from lidar_sim2real.detection.backbones import Backbone
from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.config import NetworkSpec
from lidar_sim2real.detection.encoders import Encoder
from lidar_sim2real.detection.heads import Head
from lidar_sim2real.detection.losses import Loss
from lidar_sim2real.detection.postprocessing import PostProcessor
from lidar_sim2real.detection.preprocessing import Preprocessor
from lidar_sim2real.detection.roles import PartBuilder
from lidar_sim2real.detection.second_stage import SecondStage
from lidar_sim2real.detection.structures import Candidates, Predictions
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.sparse.tensor import SparseTensor
from lidar_sim2real.sparse.transfers import to_host


class Network(nn.Module):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        build = PartBuilder(spec)
        self.encoder: Encoder = build("encoder")
        build.context.update(in_channels=self.encoder.out_channels, in_layers=self.encoder.layers or 1)
        if spec.model.backbone.locate().takes_voxels != bool(self.encoder.layers):
            raise InputError(
                f"{spec.model.backbone.target} and {spec.model.encoder.target} don't fit together: one works on "
                "voxels and the other on pillars. Choose model/encoder and model/backbone as a pair."
            )
        self.backbone: Backbone = build("backbone")
        self.stride_m = self.backbone.stride * spec.model.cell_m
        build.context.update(in_channels=self.backbone.out_channels, stride_m=self.stride_m)
        build.context.update(coder=build("coder"))
        self.head: Head = build("head")
        self.assigner: Assigner = build("assigner")
        self.loss: Loss = build("loss")
        self.second_stage: SecondStage | None = build("second_stage")
        self.post_processing: PostProcessor = build("post_processing")
        self._stored_spec = build.explicit_spec()

    def forward(self, batch: Batch) -> tuple[SparseTensor, Predictions]:
        """The first stage: the backbone's features, and the head's predictions from them."""
        features = self.backbone(self.encoder(batch.grid))
        return features, self.head(features, batch.positions(features.coordinates, self.stride_m))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Named, weighted scalars, whose sum training minimises."""
        features, predictions = self(batch)
        targets = self.assigner(predictions, batch.labels)
        if self.second_stage is None:
            return self.loss(predictions, targets)
        to_host(targets.matches, *predictions.tensors().values())  # one wait, for the positives and the proposals
        losses = self.loss(predictions, targets)
        proposals = self._proposals(batch, predictions, limit=batch.proposals)
        refined = self.second_stage.losses(batch, features, proposals, predictions, targets)
        return losses | {f"refined_{name}": loss for name, loss in refined.items()}

    @torch.inference_mode()
    def candidates(self, batch: Batch) -> list[Candidates]:
        """Each frame's boxes after both stages, before the last suppression."""
        features, predictions = self(batch)
        proposals = self._proposals(batch, predictions)
        return proposals if self.second_stage is None else self.second_stage.refine(batch, features, proposals)

    def predict(self, batch: Batch) -> list[Boxes]:
        """Each frame's named and scored boxes, in the axes of its points."""
        return [self.post_processing.finish([candidates]) for candidates in self.candidates(batch)]

    @torch.no_grad()
    def _proposals(self, batch: Batch, predictions: Predictions, limit: int | None = None) -> list[Candidates]:
        return self.post_processing.propose_each(predictions.on_host(), len(batch.frames), limit)

    def preprocessor(self) -> Preprocessor:
        """What prepares frames for this network. It can be sent to other processes."""
        return Preprocessor(self.spec, deepcopy(self.encoder).cpu(), self.backbone.tile)

    def stored_spec(self) -> dict[str, Any]:
        """The spec as plain data for a checkpoint, with every part's defaults written out."""
        return self._stored_spec.model_dump(mode="json")
