"""The `train` verb."""

from pathlib import Path

from pydantic import NonNegativeInt

from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.experiment import FlowExperiment
from lidar_sim2real.formats.labelled_sets import find_labelled
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import is_main_process
from lidar_sim2real.settings import find_preset
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.training.experiment import Experiment


def train(
    experiment: DetectionExperiment | FlowExperiment | str | Path = "lumpi",
    *,
    simulation: Simulation | None = None,
    seed: NonNegativeInt | None = None,
    reference: str | Path | None = None,
    out: str | Path = "outputs/train",
) -> Outcome:
    """Train a detector or a flow network on simulated data.

    An interrupted run carries on where it stopped, and a finished one is not repeated.

    Args:
        experiment: a preset's name or a YAML file. Any of its settings can be given as an option.
        simulation: replaces the experiment's simulation.
        seed: fixes the data and the first weights.
        reference: real labelled frames to score a detector on when it is done, as `validate` does.
        out: the folder for checkpoint.pt and metrics.csv.

    Examples:
        lidar-sim2real train experiment=quick
        lidar-sim2real train experiment=lumpi simulation.twin=outputs/twin steps=8000
        lidar-sim2real train experiment=flow
    """
    settings = _load(experiment).replace(
        **{k: v for k, v in {"simulation": simulation, "seed": seed}.items() if v is not None}
    )
    if isinstance(settings, FlowExperiment):
        if reference:
            raise InputError("reference= scores detectors. Score a flow network with submit challenge=kitti_flow.")
        from lidar_sim2real.flow.training import train_flow

        return train_flow(settings, Path(out))
    from lidar_sim2real.detection.training import train_detector
    from lidar_sim2real.verbs.validate import validate

    if reference:
        find_labelled(reference)  # a mistyped folder should not cost a training run
    trained = train_detector(settings, Path(out))
    if not reference or not is_main_process():
        return trained
    checked = validate(checkpoint=trained.written[0], labels=reference, kit=settings.kit, out=Path(out) / "validation")
    return Outcome(trained.written + checked.written, checked.scores | trained.scores, trained.notes + checked.notes)


def _load(experiment: DetectionExperiment | FlowExperiment | str | Path) -> DetectionExperiment | FlowExperiment:
    if not isinstance(experiment, str | Path):
        return experiment
    values = Experiment.read_file(find_preset(Experiment.group, experiment))
    is_flow = isinstance(values, dict) and values.get("task") == "flow"
    return FlowExperiment.model_validate(values) if is_flow else DetectionExperiment.model_validate(values)
