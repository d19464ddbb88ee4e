"""Training a detector: from an experiment to a checkpoint."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from lidar_sim2real import storage
from lidar_sim2real.conventions.labelling import Learnt
from lidar_sim2real.detection.config import NetworkSpec
from lidar_sim2real.detection.data import DetectionBlocks, LevelledFrames, build_augmentations
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.finishing import Finisher
from lidar_sim2real.detection.learnt import finisher_of, with_settled_labels
from lidar_sim2real.detection.loading import load_network
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.validation import ReferenceValidation, SimulatedValidation
from lidar_sim2real.errors import InputError
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import is_main_process
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.labels import typical_sizes
from lidar_sim2real.training.checkpoint import FILE_NAME, Checkpoint, find_parent
from lidar_sim2real.training.data import ValidationSet
from lidar_sim2real.training.runner import TrainingJob, run_training


def train_detector(experiment: DetectionExperiment, out: Path, reference: str | Path | None = None) -> Outcome:
    """The scores are those of the simulated validation set. `reference` names real labels that get curves too."""
    labelled = experiment.labelled_set()
    parent = _load_parent(experiment, out) if experiment.start_from else None
    experiment = with_settled_labels(experiment, parent and parent.finisher, labelled)
    network = _new_network(experiment)
    spec = network.spec
    prepare = network.preprocessor()
    seed = experiment.simulation.seed + experiment.seed
    provenance = Generator(experiment.simulation).provenance().replace(seeds=[seed])
    inputs: list[Any] = [_new_network, spec, spec.model.code(), DetectionBlocks, build_augmentations]
    inputs += [part.code() for part in experiment.augmentations.values() if part]
    notes = []
    sizes = typical_sizes(experiment.simulation.site)
    learnt = Learnt(spec.class_kinds, experiment.simulation.labels, sizes)
    finisher = Finisher.of(learnt, experiment.convention or learnt.labels)

    if parent:
        _inherit_weights(network, parent.network, experiment)
        provenance = provenance.including(parent.provenance)
        inputs.append(parent.file)

    def levelled(frames: LabelledSet, true_sizes: bool = False) -> LevelledFrames:
        return LevelledFrames(frames, spec.class_kinds, spec.sensor_at_origin, true_sizes)

    labelled_frames = None
    if labelled:
        labelled_frames = levelled(labelled, experiment.true_sizes)
        provenance = provenance.including(labelled.provenance)
        inputs += [LevelledFrames, labelled.reuse_key(), labelled.provenance, labelled.source.vehicle_scale]
        notes += labelled.notes
    augmentations = build_augmentations(experiment, spec)
    blocks = DetectionBlocks(experiment, prepare, augmentations, labelled_frames)
    inputs.append(blocks.scenes.key)

    simulated = SimulatedValidation(experiment, prepare)
    validation_sets: list[ValidationSet] = [simulated]
    if reference:
        real = experiment.reference_set(reference, count=experiment.validation.reference_frames)
        like_real = finisher.suggested(real.source.convention, f"the {real.layout} layout")
        validation_sets.append(ReferenceValidation(levelled(real), prepare, like_real))
        if experiment.monitors(ReferenceValidation.name):
            provenance = provenance.including(real.provenance)
            inputs += [ReferenceValidation, real.reuse_key(), like_real.convention]

    def checkpoint(key: str) -> Checkpoint:
        settings = experiment.stored_settings()
        stored = Checkpoint("detection", network.stored_spec(), network.state_dict(), provenance, settings, key)
        return replace(stored, typical_sizes_m=sizes)

    validation_inputs = [SimulatedValidation, experiment.validation, simulated.scenes.key]
    job = TrainingJob(experiment, network, blocks, validation_sets, inputs, validation_inputs, checkpoint)
    outcome = run_training(job, out)
    if is_main_process() and out / FILE_NAME in outcome.written:
        _store_convention(experiment, out)
    notes.append(finisher.note)
    if any(name.startswith(f"{simulated.name}/") for name in outcome.scores):
        notes.append(f"The val/ scores are of {simulated.frame_count:,} simulated frames, which no seed changes.")
    return replace(outcome, notes=[*outcome.notes, *notes])


def _new_network(experiment: DetectionExperiment) -> Network:
    other_rigs = [variant.sensor for variant in experiment.variants]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(experiment.seed)
        return Network(NetworkSpec.of(experiment.model, experiment.simulation, other_rigs=other_rigs))


class _Parent(NamedTuple):
    file: Path
    network: Network
    provenance: Provenance
    finisher: Finisher


def _load_parent(experiment: DetectionExperiment, out: Path) -> _Parent:
    source = str(experiment.start_from)
    file = find_parent(source, out)
    stored = Checkpoint.load(file, "detection")
    network = load_network(stored, source, packages=experiment.model.packages())
    return _Parent(file, network, stored.provenance, finisher_of(stored, network.spec.class_kinds, source))


def _store_convention(experiment: DetectionExperiment, out: Path) -> None:
    """A finished training is reused whatever its convention, so its checkpoint may name another."""
    stored = Checkpoint.load(out / FILE_NAME)
    convention = experiment.stored_settings()["convention"]
    if stored.experiment.get("convention") != convention:
        with storage.results(out, [FILE_NAME]) as staged:
            replace(stored, experiment=stored.experiment | {"convention": convention}).save(staged / FILE_NAME)


def _inherit_weights(network: Network, earlier: Network, experiment: DetectionExperiment) -> None:
    """The earlier network may lack layers that start at zero, since they change nothing yet."""
    weights = {name: weight for name, weight in network.state_dict().items() if not weight.any()} | earlier.state_dict()
    if earlier.spec.classes != network.spec.classes or _shapes(weights) != _shapes(network.state_dict()):
        raise InputError(f"{experiment.start_from} has another network or other classes than this experiment.")
    network.load_state_dict(weights)


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in weights.items()}
