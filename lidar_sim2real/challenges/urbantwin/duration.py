"""How long an entry's training will take, from a short trial of it on this machine."""

import tempfile
from pathlib import Path

from lidar_sim2real import progress, recording
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.training import train_detector
from lidar_sim2real.processes import is_sweep_run
from lidar_sim2real.training.loggers import MetricsCsv
from lidar_sim2real.training.runner import METRICS

_WARM_UP_STEPS = 10  # these compile kernels, and wait for the first scenes
_TIMED_STEPS = 20
_FEWEST_STEPS_TO_FORETELL = 600  # so that the trial adds a twentieth at most


def say_duration(experiment: DetectionExperiment, out: Path) -> None:
    """Only for a long training that starts afresh in `out`, on one device."""
    is_watched = is_sweep_run() or recording.open_run()  # a trial would be logged as part of the run
    if experiment.steps < _FEWEST_STEPS_TO_FORETELL or experiment.trainer.ranks > 1 or is_watched:
        return
    if (out / METRICS).exists():
        return
    progress.say(f"Timing {_WARM_UP_STEPS + _TIMED_STEPS} trial steps, to tell how long this will take.")
    step_s = seconds_per_step(experiment)
    progress.say(
        f"Expect about {spoken_duration(experiment.steps * step_s)} for training: {experiment.steps:,} steps at "
        f"{step_s:.2g} s each. The other stages add some minutes. If it is interrupted, the same command resumes it."
    )


def seconds_per_step(experiment: DetectionExperiment) -> float:
    """Simulating is included. Nothing of the trial is kept."""
    steps = _WARM_UP_STEPS + _TIMED_STEPS
    limits = {"logger": None, "max_time": None, "val_check_interval": None}
    trial = experiment.replace(
        steps=steps,
        mixed_blocks=1,
        cached_scenes=0,
        callbacks={},
        validation=experiment.validation.replace(frames=0),
        trainer=experiment.trainer.replace(log_every_n_steps=_WARM_UP_STEPS, **limits),
    )
    with tempfile.TemporaryDirectory() as folder:
        train_detector(trial, Path(folder))
        curves = MetricsCsv(Path(folder) / METRICS)
        curves.read()
    return (curves.rows[steps]["seconds"] - curves.rows[_WARM_UP_STEPS]["seconds"]) / _TIMED_STEPS


def spoken_duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 5400 else f"{max(round(seconds / 60), 1)} min"
