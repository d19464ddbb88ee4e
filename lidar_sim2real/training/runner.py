"""A training run in its folder: trained, resumed or found finished, and then validated."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch import nn

from lidar_sim2real import storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import usable_cores
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.sparse.threads import kernel_threads
from lidar_sim2real.training.callbacks import LossCurves, ValidationScores, check_weights
from lidar_sim2real.training.checkpoint import FILE_NAME, Checkpoint, is_trained
from lidar_sim2real.training.data import RemainingBatches, TrainingBlocks, TrainingDataModule, ValidationSet
from lidar_sim2real.training.experiment import Experiment, TrainerSettings
from lidar_sim2real.training.loggers import MetricsCsv
from lidar_sim2real.training.module import TrainingModule
from lidar_sim2real.training.resuming import ResumeState
from lidar_sim2real.training.trainer import build_callbacks, build_trainer

METRICS = "metrics.csv"
UNFINISHED_METRICS = "metrics.unfinished.csv"  # while metrics.csv still describes an earlier checkpoint
SCORES = "scores.json"
REFERENCE_REPORT = "validation"
_SCORES_VERSION = 1
_MOST_WORKERS = 8
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """What a task gives `run_training`."""

    experiment: Experiment
    network: nn.Module  # with its first weights
    blocks: TrainingBlocks
    validation_sets: Sequence[ValidationSet]  # the first gives the run's scores
    inputs: Sequence[Any]  # for `reuse_key`: the code and files that decide the weights, besides the settings
    validation_inputs: Sequence[Any]  # likewise, what decides the scores besides the weights
    checkpoint: Callable[[str], Checkpoint]  # of the network as it then is, given the run's reuse key

    def reuse_key(self) -> str:
        experiment = self.experiment
        parts = [experiment.optimizer, experiment.scheduler, *experiment.callbacks.values()]
        code = [TrainingModule, RemainingBatches.__iter__, *(part.code() for part in parts if part)]
        monitored = self.validation_inputs if experiment.monitors("val") else []
        return reuse_key(experiment.deciding_settings(), code, list(self.inputs), list(monitored))


def run_training(job: TrainingJob, out: Path) -> Outcome:
    """The scores are those of the first validation set, the last loss, and the seconds that training took."""
    key = job.reuse_key()
    scores_key = reuse_key(key, list(job.validation_inputs), job.experiment.trainer.limit_val_batches)
    written = [out / FILE_NAME, out / METRICS, out / SCORES]
    is_finished = is_trained(out / FILE_NAME, key)
    notes = [f"{out / FILE_NAME} was already trained with these settings."] if is_finished else []
    scores = _stored_scores(out / SCORES, scores_key)
    if not is_finished or scores is None:
        storage.check_replaceable(*(written[1:] if is_finished else written))
        scores = _train_and_validate(job, out, key, scores_key, is_finished)
    return Outcome([path for path in written if path.exists()], scores, notes)


def _stored_scores(path: Path, key: str) -> dict[str, float | None] | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(path.read_bytes())
        if (stored["format_version"], stored["inputs"]) == (_SCORES_VERSION, key):
            return stored["scores"]
    return None


def _train_and_validate(
    job: TrainingJob, out: Path, key: str, scores_key: str, is_finished: bool
) -> dict[str, float | None]:
    experiment = job.experiment
    state = out / f"resume-{key}.ckpt"
    holds_another_run = (out / FILE_NAME).exists() and not is_finished
    curves = MetricsCsv(out / (UNFINISHED_METRICS if holds_another_run else METRICS))
    validation = ValidationScores()
    resuming = ResumeState(state, experiment.trainer.save_every_s, curves)
    module = TrainingModule(job.network.train(), experiment)
    workers, torch_threads, sparse_threads = _share_cores(experiment.trainer)
    data = TrainingDataModule(job.blocks, job.validation_sets, workers, experiment.mixed_blocks)
    with _torch_and_lightning_set_up(torch_threads), kernel_threads(sparse_threads), resuming.stopping_on_signals():
        losses = LossCurves(experiment.trainer.log_every_n_steps)
        callbacks = [losses, validation, *build_callbacks(experiment), resuming]
        trainer = build_trainer(experiment, callbacks, curves, out)
        if not is_finished:
            _fit(trainer, module, data, state)
            if trainer.is_global_zero:
                outdated = [SCORES, REFERENCE_REPORT, UNFINISHED_METRICS, state.name]
                with storage.results(out, [METRICS, FILE_NAME, *outdated]) as staged:
                    curves.write(staged / METRICS)
                    job.checkpoint(key).save(staged / FILE_NAME)
            trainer.strategy.barrier()
            resuming.mark_saved()
        elif curves.path.exists():
            curves.read()

        # The stored weights are rounded, and it is they that users get.
        job.network.load_state_dict(Checkpoint.load(out / FILE_NAME).weights)
        validation.earlier_steps = max(curves.rows, default=0)
        trainer.validate(module, data, verbose=False)

    prefix = f"{job.validation_sets[0].name}/"
    scores: dict[str, float | None] = {}
    scores |= {name: score for name, score in validation.scores.items() if name.startswith(prefix)}
    scores |= {name: curves.latest(name) for name in ("loss", "seconds")}
    if trainer.is_global_zero:
        with storage.results(out, [METRICS, SCORES]) as staged:
            curves.write(staged / METRICS)
            record = {"format_version": _SCORES_VERSION, "inputs": scores_key, "scores": scores}
            storage.write_json(staged / SCORES, record)
    return scores


def _fit(trainer: pl.Trainer, module: TrainingModule, data: TrainingDataModule, state: Path) -> None:
    if state.exists():
        try:
            torch.load(state, map_location="cpu", weights_only=True)
        except Exception as error:  # torch reports a damaged file in many ways
            raise InputError(
                f"{state} can't be resumed from: it is damaged, or a part's state in it is not plain data. "
                "Delete it to start again."
            ) from error
    try:
        trainer.fit(module, data, ckpt_path=state if state.exists() else None, weights_only=True)
    except InputError:
        raise
    except MisconfigurationException as error:
        raise InputError(f"Lightning refuses this experiment: {error}") from error
    except Exception:
        check_weights(module)  # weights that are not finite break other code in obscure ways
        raise
    check_weights(module)
    if trainer.global_step < trainer.max_steps:
        log.warning("A callback or time limit ended training at step %d of %d.", trainer.global_step, trainer.max_steps)


def _share_cores(settings: TrainerSettings) -> tuple[int, int, int]:
    """The loader's workers, torch's threads and the sparse kernels' threads, for each device."""
    cores = usable_cores() // settings.devices
    workers = min(cores // 2, _MOST_WORKERS) if settings.workers is None else settings.workers
    return workers, settings.threads or max(cores - workers, 1), settings.threads or max(cores, 1)


@contextmanager
def _torch_and_lightning_set_up(threads: int) -> Iterator[None]:
    """The caller gets its threads and random state back. Lightning's advice is on loaders that users don't see."""
    earlier_threads = torch.get_num_threads()
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    logging.getLogger("lightning_fabric").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(earlier_threads)
