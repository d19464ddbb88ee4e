"""Lightning's Trainer, from an experiment's settings."""

import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint, ModelSummary, ProgressBar
from pytorch_lightning.loggers import Logger, WandbLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lidar_sim2real import recording
from lidar_sim2real.errors import InputError, unknown_name
from lidar_sim2real.parts import Part
from lidar_sim2real.sparse.precision import best_dtype
from lidar_sim2real.training.experiment import Experiment, TrainerSettings

_VALIDATIONS = 5  # in a run, the last one included
_FEWEST_STEPS_BETWEEN_VALIDATIONS = 10
_NOT_LIGHTNINGS = {"nodes", "workers", "threads", "save_every_s"}


def build_callbacks(experiment: Experiment) -> list[pl.Callback]:
    callbacks = {name: part.build() for name, part in experiment.callbacks.items() if part}
    for name, callback in callbacks.items():
        if not isinstance(callback, pl.Callback):
            raise InputError(f"callbacks.{name} must name a subclass of pytorch_lightning.Callback.")
    return list(callbacks.values())


def build_trainer(experiment: Experiment, callbacks: Sequence[pl.Callback], curves: Logger, out: Path) -> pl.Trainer:
    settings = experiment.trainer
    accelerator = settings.accelerator
    if accelerator == "auto":  # Lightning would also take Apple's GPUs, for which there are no sparse kernels
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"

    def has(kind: type) -> bool:
        return any(isinstance(callback, kind) for callback in callbacks)

    defaults: dict[str, Any] = {
        "strategy": "ddp_find_unused_parameters_true" if settings.ranks > 1 else "auto",
        "plugins": _cluster_environment(settings),
        "enable_checkpointing": has(Checkpoint),
        "enable_progress_bar": has(ProgressBar),
        "enable_model_summary": has(ModelSummary),
        "num_sanity_val_steps": 0,
    }
    chosen = _chosen_arguments(settings)
    decided: dict[str, Any] = {
        "accelerator": accelerator,
        "num_nodes": settings.nodes,
        "precision": settings.precision or _best_precision(accelerator),
        "max_steps": experiment.steps,
        "max_epochs": -1,
        "val_check_interval": _steps_between_validations(experiment) * settings.accumulate_grad_batches,
        "check_val_every_n_epoch": None,
        "callbacks": list(callbacks),
        "logger": [curves, *_further_loggers(chosen.get("logger"))],
        "use_distributed_sampler": False,
        "default_root_dir": out,
    }
    try:
        trainer = pl.Trainer(**defaults | chosen | decided)
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"Lightning refuses the trainer's settings: {error}") from error
    if trainer.world_size != settings.ranks:
        raise InputError(
            f"trainer.devices={settings.devices} and trainer.nodes={settings.nodes} need {settings.ranks} processes, "
            f"but this job has {trainer.world_size}. Under Slurm, ask for one task for each device, and start them "
            "with srun."
        )
    return trainer


def _chosen_arguments(settings: TrainerSettings) -> dict[str, Any]:
    """The settings that are the Trainer's own arguments, with any parts among them, such as a logger, built."""
    arguments = settings.model_dump(exclude=_NOT_LIGHTNINGS)
    known = [*TrainerSettings.model_fields, *inspect.signature(pl.Trainer).parameters]
    for name in arguments.keys() - known:
        raise unknown_name("option", f"trainer.{name}", [f"trainer.{each}" for each in known])
    return Part.of(_as_dict, **arguments).build()


def _as_dict(**arguments: Any) -> dict[str, Any]:
    return arguments


def _cluster_environment(settings: TrainerSettings) -> LightningEnvironment | None:
    """In a Slurm job, Lightning expects a task for each rank. Given only one, it must start the others itself."""
    is_single_task = os.environ.get("SLURM_NTASKS") == "1"
    return LightningEnvironment() if is_single_task and settings.nodes == 1 else None


def _best_precision(accelerator: str) -> str:
    device = "cuda" if accelerator in ("cuda", "gpu") and torch.cuda.is_available() else "cpu"
    return "bf16-mixed" if best_dtype(device) == torch.bfloat16 else "32-true"


def _steps_between_validations(experiment: Experiment) -> int:
    interval = experiment.trainer.val_check_interval
    if interval is None:  # the added step keeps them off the last one, which has a validation of its own
        return max(experiment.steps // _VALIDATIONS, _FEWEST_STEPS_BETWEEN_VALIDATIONS) + 1
    return interval if isinstance(interval, int) else max(round(interval * experiment.steps), 1)


def _further_loggers(configured: Any) -> list[Logger]:
    loggers = configured if isinstance(configured, list) else [configured]
    if run := recording.open_run():
        loggers = [*loggers, WandbLogger(experiment=run)]
    return [logger for logger in loggers if not isinstance(logger, bool | None)]
