"""The `train` verb."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.experiment import FlowExperiment
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import is_main_process
from lidar_sim2real.simulation.config import Simulation


def train(
    experiment: DetectionExperiment | FlowExperiment | str | Path = "lumpi",
    *,
    simulation: Simulation | None = None,
    seed: NonNegativeInt | None = None,
    reference: str | Path | None = None,
    out: str | Path = "outputs/train",
    **overrides: Any,
) -> Outcome:
    """Train a detector or a flow network on simulated data.

    An interrupted run carries on where it stopped, and a finished one is not repeated.

    Args:
        experiment: a preset's name or a YAML file. Any of its settings can be given as an option.
        simulation: replaces the experiment's simulation.
        seed: fixes the data and the first weights.
        reference: real labelled frames to score a detector on, during training and then as `validate` does.
        out: the folder for checkpoint.pt and metrics.csv.

    Examples:
        lidar-sim2real train experiment=quick
        lidar-sim2real train experiment=quick optimizer=adamw callbacks=ema trainer.precision=bf16-mixed
        lidar-sim2real train experiment=lumpi simulation.twin=outputs/twin steps=8000
        lidar-sim2real train experiment=flow
    """
    changes = {name: value for name, value in {"simulation": simulation, "seed": seed}.items() if value is not None}
    settings = _load(experiment).replace(**changes, **overrides)
    if isinstance(settings, FlowExperiment):
        if reference:
            raise InputError("reference= scores detectors. Score a flow network with submit challenge=kitti_flow.")
        from lidar_sim2real.flow.training import train_flow

        return train_flow(settings, Path(out))

    from lidar_sim2real.detection.training import train_detector

    trained = train_detector(settings, Path(out), reference)
    if not reference or not is_main_process():
        return trained
    checked = _validate(settings, reference, Path(out))
    scores = checked.scores | trained.scores
    return Outcome(
        trained.written + checked.written, scores, trained.notes + checked.notes, intervals=checked.intervals
    )


def _load(experiment: DetectionExperiment | FlowExperiment | str | Path) -> DetectionExperiment | FlowExperiment:
    if not isinstance(experiment, str | Path):
        return experiment
    values = DetectionExperiment.values_of(experiment)
    return (FlowExperiment if values.get("task") == "flow" else DetectionExperiment).model_validate(values)


def _validate(experiment: DetectionExperiment, reference: str | Path, out: Path) -> Outcome:
    from lidar_sim2real.detection.detector import Detector
    from lidar_sim2real.metrics.labelled import LabelledScorer
    from lidar_sim2real.report.validation import frames_per_second, validate_detector
    from lidar_sim2real.training.runner import REFERENCE_REPORT

    detector = Detector.load(out, packages=experiment.model.packages())
    frames = experiment.reference_set(reference)
    detector = detector.for_data(frames.source.convention, f"the {frames.layout} layout")
    checked = validate_detector(
        detector, frames, LabelledScorer(frames.source), min_score=0.3, out=out / REFERENCE_REPORT
    )
    return replace(checked, scores=checked.scores | {"frames_per_second": frames_per_second(detector, frames)})
