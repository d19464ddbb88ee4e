"""Flow behind the `train` verb: from an experiment to a checkpoint."""

import hashlib
from pathlib import Path

from lidar_sim2real import storage
from lidar_sim2real.flow.candidates import STRIDE
from lidar_sim2real.flow.data import FlowBatches, PairSource, SimulatedPairs
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.experiment import FlowExperiment
from lidar_sim2real.flow.model import build_network
from lidar_sim2real.flow.real import RealPairs
from lidar_sim2real.formats.flow import FlowTruth, benchmark_window
from lidar_sim2real.metrics.flow import FlowErrors
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.training.checkpoint import FILE_NAME, Checkpoint, is_trained
from lidar_sim2real.training.runner import METRICS, fit, last_metrics


def train_flow(experiment: FlowExperiment, out: Path) -> Outcome:
    """The scores are those of the validation pairs."""
    source: PairSource = RealPairs(experiment) if experiment.real else SimulatedPairs(experiment)
    key = hashlib.sha256((experiment.result_digest() + source.digest()).encode()).hexdigest()[:16]
    path = out / FILE_NAME
    written = [path, out / METRICS]
    if is_trained(path, key):
        notes = [*source.notes, f"{path} was already trained with these settings."]
        return Outcome(written, _validate(FlowEstimator.load(path), source) | last_metrics(out), notes)
    storage.check_replaceable(*written)
    network = build_network(experiment.model, experiment.seed)

    def save() -> None:
        settings = experiment.model_dump(mode="json", exclude={"trainer"})
        Checkpoint("flow", settings["model"], network.state_dict(), source.provenance, settings, key).save(path)

    fit(network, FlowBatches(source, network, experiment), experiment, out, key, save)
    scores = _validate(FlowEstimator(network), source)
    return Outcome(written, scores | last_metrics(out), source.notes)


def _validate(estimator: FlowEstimator, source: PairSource) -> dict[str, float | None]:
    errors = FlowErrors()
    for scans, camera, flow in source.validation():
        left, top, _, _ = benchmark_window(camera.width, camera.height)
        estimate = estimator.estimate(scans, camera)[top % STRIDE :: STRIDE, left % STRIDE :: STRIDE]
        errors.add(estimate, FlowTruth(flow).cropped(-(-left // STRIDE), -(-top // STRIDE), *estimate.shape[1::-1]))
    return {name: score for name, score in errors.scores().items() if score is not None}
