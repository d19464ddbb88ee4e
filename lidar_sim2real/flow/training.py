"""Training a flow network: from an experiment to a checkpoint."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.candidates import STRIDE
from lidar_sim2real.flow.data import FlowBlocks, PairSource, SimulatedPairs, TrainingPair
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.experiment import FlowExperiment, FlowModel
from lidar_sim2real.flow.model import build_network
from lidar_sim2real.flow.networks.base import FlowNetwork
from lidar_sim2real.flow.real import RealPairs
from lidar_sim2real.formats.flow import FlowTruth, benchmark_window
from lidar_sim2real.metrics.flow import FlowErrors
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.training.checkpoint import Checkpoint, find_parent
from lidar_sim2real.training.runner import TrainingJob, run_training

_CURVE_PAIRS = 20


class FlowValidation:
    """An item is one pair, scored within the benchmark's crop."""

    name = "val"

    def __init__(self, source: PairSource) -> None:
        self._source = source
        self.curve_length = min(len(self), _CURVE_PAIRS)

    def __len__(self) -> int:
        return self._source.validation_count

    def __getitem__(self, index: int) -> TrainingPair:
        return self._source.validation_pair(index)

    def evaluate(self, network: FlowNetwork, item: TrainingPair, device: torch.device) -> tuple[np.ndarray, FlowTruth]:
        """The estimate at the pixels where the pair's flow is given, and that flow."""
        left, top, _, _ = benchmark_window(item.camera.width, item.camera.height)
        estimate = FlowEstimator(network).estimate(item.scans, item.camera)
        estimate = estimate[top % STRIDE :: STRIDE, left % STRIDE :: STRIDE].copy()
        height, width = estimate.shape[:2]
        return estimate, FlowTruth(item.flow).cropped(math.ceil(left / STRIDE), math.ceil(top / STRIDE), width, height)

    def scores(self, results: Sequence[tuple[np.ndarray, FlowTruth]]) -> dict[str, float]:
        errors = FlowErrors()
        for estimate, truth in results:
            errors.add(estimate, truth)
        return {name: score for name, score in errors.scores().items() if score is not None}


def train_flow(experiment: FlowExperiment, out: Path) -> Outcome:
    """The scores are those of the validation pairs, under the names that `score` gives them."""
    source: PairSource = RealPairs(experiment) if experiment.real else SimulatedPairs(experiment)
    network = build_network(experiment.model, experiment.seed)
    provenance = source.provenance
    inputs = [type(network), FlowBlocks, source.inputs()]
    if experiment.start_from:
        file = find_parent(experiment.start_from, out)
        parent = Checkpoint.load(file, "flow")
        if FlowModel.model_validate(parent.model) != experiment.model:
            raise InputError(f"{experiment.start_from} has another network than this experiment.")
        parent.network(lambda _: network, file)
        provenance = provenance.including(parent.provenance)
        inputs.append(file)

    def checkpoint(key: str) -> Checkpoint:
        settings = experiment.stored_settings()
        return Checkpoint("flow", settings["model"], network.state_dict(), provenance, settings, key)

    job = TrainingJob(
        experiment,
        network,
        FlowBlocks(source, network, experiment),
        [FlowValidation(source)],
        inputs=inputs,
        validation_inputs=[FlowValidation, type(source), experiment.validation_pairs],
        checkpoint=checkpoint,
    )
    outcome = run_training(job, out)
    scores = {name.removeprefix(f"{FlowValidation.name}/"): score for name, score in outcome.scores.items()}
    return replace(outcome, scores=scores, notes=[*source.notes, *outcome.notes])
