"""Detection behind the `train` verb: from an experiment to a checkpoint."""

import hashlib
from pathlib import Path

import torch

from lidar_sim2real import storage
from lidar_sim2real.detection.config import Trained
from lidar_sim2real.detection.data import TrainingData
from lidar_sim2real.detection.detector import load_network
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.network import Network
from lidar_sim2real.errors import InputError
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.training.checkpoint import FILE_NAME, Checkpoint, find_checkpoint, is_trained
from lidar_sim2real.training.runner import METRICS, fit, last_metrics


def _first_network(experiment: DetectionExperiment, parent: Checkpoint | None) -> Network:
    spec = Trained(model=experiment.model, classes=tuple(experiment.simulation.labels.classes()))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(experiment.seed)
        network = Network(spec)
    if parent:
        earlier = load_network(parent, str(experiment.start_from))
        shapes = [{name: weight.shape for name, weight in each.state_dict().items()} for each in (network, earlier)]
        if earlier.spec.classes != spec.classes or shapes[0] != shapes[1]:
            raise InputError(f"{experiment.start_from} has another network or other classes than this experiment.")
        network.load_state_dict(earlier.state_dict())
    return network


def train_detector(experiment: DetectionExperiment, out: Path) -> Outcome:
    provenance = (
        Generator(experiment.simulation).provenance().replace(seeds=[experiment.simulation.seed + experiment.seed])
    )
    inputs = hashlib.sha256((experiment.result_digest() + experiment.simulation.digest()).encode())
    parent = Checkpoint.load(experiment.start_from, "detection") if experiment.start_from else None
    if parent:
        provenance = provenance.including(parent.provenance)
        inputs.update(find_checkpoint(str(experiment.start_from)).read_bytes())
    labelled = LabelledSet(experiment.labelled, experiment.kit) if experiment.labelled else None
    if labelled is not None:
        provenance = provenance.including(labelled.provenance)
        inputs.update(labelled.provenance.digest().encode())
        for file in labelled.files:
            inputs.update(file.boxes.values.tobytes() + file.boxes.names.tobytes())
    path, key, notes = out / FILE_NAME, inputs.hexdigest()[:16], labelled.notes if labelled is not None else []
    written = [path, out / METRICS]
    if is_trained(path, key):
        return Outcome(written, last_metrics(out), [*notes, f"{path} was already trained with these settings."])
    storage.check_replaceable(*written)
    network = _first_network(experiment, parent)

    def save() -> None:
        spec, settings = network.spec.model_dump(mode="json"), experiment.model_dump(mode="json", exclude={"trainer"})
        Checkpoint("detection", spec, network.state_dict(), provenance, settings, key).save(path)

    fit(network, TrainingData(experiment, network.spec.classes, labelled), experiment, out, key, save)
    return Outcome(written, last_metrics(out), notes)
