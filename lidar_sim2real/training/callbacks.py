"""The callbacks that every run has: for its losses, and for its validation scores."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, distributed

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError


class DivergenceError(InputError):
    def __init__(self, cause: str, step: int) -> None:
        super().__init__(
            f"Training diverged: by step {step}, {cause}. No checkpoint was saved. Lower learning_rate, or check the "
            "labels and any parts of your own."
        )


def check_weights(module: pl.LightningModule) -> None:
    """Parameters must be finite in half precision too, in which checkpoints store them."""
    weights = dict(module.named_buffers()) | {name: weight.half() for name, weight in module.named_parameters()}
    finite = torch.stack([weight.isfinite().all() for weight in weights.values()]).tolist()
    if not all(finite):
        name = list(weights)[finite.index(False)]
        raise DivergenceError(f"{name} is not finite in half precision", module.global_step)


def _log(trainer: pl.Trainer, values: Mapping[str, float], step: int) -> None:
    """By the steps done. `LightningModule.log` counts from 0, and passes over a last step between its intervals."""
    for logger in trainer.loggers:
        logger.log_metrics(dict(values), step)


class _WithProgress(pl.Callback):
    def __init__(self) -> None:
        self._open_tasks = ExitStack()

    def _start_progress(self, description: str, total: int, done: int = 0) -> None:
        self._task = self._open_tasks.enter_context(progress.task(description, total, done))

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, exception: BaseException) -> None:
        self._open_tasks.close()


class LossCurves(_WithProgress):
    """Logs the mean losses `every_n_steps`, and ends a run that has diverged.

    In between, losses stay on the device, so that a step never waits for it.
    """

    def __init__(self, every_n_steps: int) -> None:
        super().__init__()
        self._every_n_steps = every_n_steps
        self._unlogged: defaultdict[str, list[Tensor]] = defaultdict(list)
        self._seconds = 0.0  # of training, without validation
        self._note = ""

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._start_progress("Training", trainer.max_steps, trainer.global_step)
        self._timed_at = time.monotonic()

    def on_train_batch_start(self, trainer: pl.Trainer, *_: Any) -> None:
        self._learning_rate = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, *_: Any) -> None:
        for name, loss in outputs["losses"].items():
            self._unlogged[name].append(loss)
        now = time.monotonic()
        self._seconds += now - self._timed_at
        self._timed_at = now
        if trainer.global_step > self._task.completed:  # and not still accumulating gradients
            if trainer.global_step % self._every_n_steps == 0:
                self._log_losses(trainer)
                module.log("step", float(trainer.global_step))  # puts other callbacks' values into the same row
            self._task.advance(note=self._note)

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._log_losses(trainer)

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._timed_at = time.monotonic()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._open_tasks.close()
        self._log_losses(trainer)

    def state_dict(self) -> dict[str, Any]:
        return {"unlogged": dict(self._unlogged), "seconds": self._seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._unlogged.update(state_dict["unlogged"])
        self._seconds = state_dict["seconds"]

    def _log_losses(self, trainer: pl.Trainer) -> None:
        if not self._unlogged:
            return
        device = trainer.lightning_module.device  # those of a resumed run may be elsewhere
        stacks = [torch.stack([loss.to(device) for loss in losses]) for losses in self._unlogged.values()]
        means = dict(zip(self._unlogged, torch.stack([each.float().mean() for each in stacks]).tolist(), strict=True))
        self._unlogged.clear()
        for name, mean in reversed(means.items()):  # a term says more than their sum
            if not math.isfinite(mean):
                raise DivergenceError(f"the loss '{name}' is {mean}", trainer.global_step)
        _log(trainer, {"seconds": self._seconds, **means, "learning_rate": self._learning_rate}, trainer.global_step)
        self._note = f"loss {means['loss']:.3f}"


class ValidationScores(_WithProgress):
    """Pools the results of every rank, and logs each validation set's scores."""

    def __init__(self) -> None:
        super().__init__()
        self.scores: dict[str, float] = {}  # the latest
        self.earlier_steps = 0  # of weights that this trainer has not trained itself

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._results: defaultdict[int, dict[int, Any]] = defaultdict(dict)  # by set, then by item
        self._start_progress("Validating", int(sum(trainer.num_val_batches)))

    def on_validation_batch_end(
        self,
        trainer: pl.Trainer,
        module: pl.LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        index, result = outputs
        self._results[dataloader_idx][index] = result
        self._task.advance()

    def on_validation_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._open_tasks.close()
        if trainer.sanity_checking:
            return
        of_ranks = [self._results] * trainer.world_size
        if trainer.world_size > 1:
            distributed.all_gather_object(of_ranks, self._results)
        self.scores = {}
        for number, validation_set in enumerate(trainer.datamodule.validation_sets):  # type: ignore[attr-defined]
            results = {index: result for of_rank in of_ranks for index, result in of_rank[number].items()}
            scores = validation_set.scores([results[index] for index in sorted(results)])
            self.scores |= {f"{validation_set.name}/{name}": score for name, score in scores.items()}
        step = trainer.global_step or self.earlier_steps
        _log(trainer, self.scores, step)
        module.log_dict(self.scores, logger=False)  # for callbacks that monitor a score
        module.log("step", float(step))
