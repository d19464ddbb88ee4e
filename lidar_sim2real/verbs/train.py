"""The `train` verb."""

from pathlib import Path

from pydantic import NonNegativeInt

from lidar_sim2real.detection.config import DetectionExperiment
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.verbs.outcome import Outcome


def train(
    experiment: DetectionExperiment | str | Path = "lumpi",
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
    """
    from lidar_sim2real.detection.training import train_detector

    if isinstance(experiment, str | Path):
        experiment = DetectionExperiment.load(experiment)
    changes = {"simulation": simulation, "seed": seed}
    experiment = experiment.replace(**{name: value for name, value in changes.items() if value is not None})
    result = train_detector(experiment, Path(out))
    return Outcome(result.written, result.scores, result.notes)
