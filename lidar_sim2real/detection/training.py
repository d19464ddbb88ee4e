"""Training a detector: from an experiment to a checkpoint."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from lidar_sim2real.detection.config import NetworkSpec
from lidar_sim2real.detection.data import DetectionBlocks, LevelledFrames, build_augmentations
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.loading import load_network
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.validation import ReferenceValidation, SimulatedValidation
from lidar_sim2real.errors import InputError
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.training.checkpoint import FILE_NAME, Checkpoint, find_checkpoint
from lidar_sim2real.training.data import ValidationSet
from lidar_sim2real.training.runner import TrainingJob, run_training


def train_detector(experiment: DetectionExperiment, out: Path, reference: str | Path | None = None) -> Outcome:
    """The scores are those of the simulated validation set. `reference` names real labels that get curves too."""
    network = _new_network(experiment)
    spec = network.spec
    prepare = network.preprocessor()
    seed = experiment.simulation.seed + experiment.seed
    provenance = Generator(experiment.simulation).provenance().replace(seeds=[seed])
    inputs: list[Any] = [_new_network, spec, spec.model.code(), DetectionBlocks, build_augmentations]
    inputs += [part.code() for part in experiment.augmentations.values() if part]
    notes = []

    if experiment.start_from:
        parent_file = find_checkpoint(experiment.start_from)
        if parent_file.resolve() == (out / FILE_NAME).resolve():
            raise InputError(
                f"Training into {out} would replace start_from={experiment.start_from}. Choose another out=."
            )
        parent = Checkpoint.load(parent_file, "detection")
        _inherit_weights(network, parent, experiment)
        provenance = provenance.including(parent.provenance)
        inputs.append(parent_file)

    def levelled(frames: LabelledSet) -> LevelledFrames:
        return LevelledFrames(frames, spec.class_kinds, spec.sensor_at_origin)

    labelled = experiment.labelled_set()
    if labelled:
        provenance = provenance.including(labelled.provenance)
        inputs += [LevelledFrames, labelled.reuse_key(), labelled.provenance]
        notes += labelled.notes
    augmentations = build_augmentations(experiment, spec)
    blocks = DetectionBlocks(experiment, prepare, augmentations, levelled(labelled) if labelled else None)
    inputs.append(blocks.scenes.key)

    simulated = SimulatedValidation(experiment, prepare)
    validation_sets: list[ValidationSet] = [simulated]
    if reference:
        real = LabelledSet(reference, experiment.kit, "validation", count=experiment.validation.reference_frames)
        validation_sets.append(ReferenceValidation(levelled(real), prepare))
        if experiment.monitors(ReferenceValidation.name):
            provenance = provenance.including(real.provenance)
            inputs += [ReferenceValidation, real.reuse_key()]

    def checkpoint(key: str) -> Checkpoint:
        settings = experiment.stored_settings()
        return Checkpoint("detection", network.stored_spec(), network.state_dict(), provenance, settings, key)

    validation_inputs = [SimulatedValidation, experiment.validation, simulated.scenes.key]
    job = TrainingJob(experiment, network, blocks, validation_sets, inputs, validation_inputs, checkpoint)
    outcome = run_training(job, out)
    if any(name.startswith(f"{simulated.name}/") for name in outcome.scores):
        notes.append(f"The val/ scores are of {simulated.frame_count:,} simulated frames, which no seed changes.")
    return replace(outcome, notes=[*outcome.notes, *notes])


def _new_network(experiment: DetectionExperiment) -> Network:
    other_rigs = [variant.sensor for variant in experiment.variants]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(experiment.seed)
        return Network(NetworkSpec.of(experiment.model, experiment.simulation, other_rigs=other_rigs))


def _inherit_weights(network: Network, parent: Checkpoint, experiment: DetectionExperiment) -> None:
    """The earlier network may lack layers that start at zero, since they change nothing yet."""
    earlier = load_network(parent, str(experiment.start_from), packages=experiment.model.packages())
    weights = {name: weight for name, weight in network.state_dict().items() if not weight.any()} | earlier.state_dict()
    if earlier.spec.classes != network.spec.classes or _shapes(weights) != _shapes(network.state_dict()):
        raise InputError(f"{experiment.start_from} has another network or other classes than this experiment.")
    network.load_state_dict(weights)


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in weights.items()}
