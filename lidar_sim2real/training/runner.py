"""The Lightning loop. Data and randomness are functions of the step, so a resumed run is the same run."""

import csv
import io
import logging
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from lidar_sim2real import progress, recording, storage
from lidar_sim2real.processes import usable_cores
from lidar_sim2real.training.experiment import Experiment
from lidar_sim2real.training.optimiser import Muon, schedule

METRICS = "metrics.csv"
_STEPS_PER_ROW = 50
log = logging.getLogger(__name__)


class Batches(Protocol):
    """Training data, made a block of batches at a time in worker processes. It must be picklable."""

    steps_per_block: int

    def block(self, index: int) -> Sequence[Any]:
        """The same `steps_per_block` batches for the same index."""


class _Blocks(Dataset):
    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __getitem__(self, index: int) -> Sequence[Any]:
        return self.batches.block(index)


def _unchanged(block: Any) -> Any:
    return block


class Learner(pl.LightningModule):
    """Trains a network whose `losses(batch, step)` gives named terms to add up, and moves the batch itself."""

    def __init__(self, network: nn.Module, batches: Batches, experiment: Experiment, workers: int) -> None:
        super().__init__()
        self.network, self.batches, self.experiment, self.workers = network, batches, experiment, workers
        self.history: list[dict[str, float]] = []
        self.recent: list[dict[str, float]] = []

    def train_dataloader(self) -> Any:
        return self._remaining_batches()

    def _remaining_batches(self) -> Iterator[Any]:
        per_block, ranks = self.batches.steps_per_block, self.trainer.world_size
        first, skip = divmod(self.global_step, per_block)
        indices = [block * ranks + self.global_rank for block in range(first, -(-self.experiment.steps // per_block))]
        loader = DataLoader(
            _Blocks(self.batches), None, sampler=indices, num_workers=self.workers, collate_fn=_unchanged
        )
        for block in loader:
            yield from ([batch] for batch in block[skip:])
            skip = 0

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def training_step(self, wrapped: list[Any]) -> Tensor:
        losses = self.network.losses(wrapped[0], self.global_step)  # type: ignore[operator]
        total = torch.stack(list(losses.values())).sum()
        self.recent.append({name: float(value.detach()) for name, value in {"loss": total, **losses}.items()})
        return total

    def configure_optimizers(self) -> Any:
        optimiser = Muon(self.network, self.experiment.learning_rate, self.experiment.weight_decay)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: schedule(step, self.experiment.steps))
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = [self.history, self.recent]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self.recent = checkpoint["history"]


class _Bookkeeping(pl.Callback):
    """Progress, `metrics.csv`, and the state to resume from."""

    def __init__(self, state: Path, task: progress.Task) -> None:
        self.state_path, self.task, self.saved_at, self.row_at = state, task, time.monotonic(), time.monotonic()

    def on_train_batch_end(self, trainer: pl.Trainer, learner: Any, *_: Any) -> None:
        step, history, now = trainer.global_step, learner.history, time.monotonic()
        if step % _STEPS_PER_ROW == 0 or step == trainer.max_steps:
            means = {name: sum(row[name] for row in learner.recent) / len(learner.recent) for name in learner.recent[0]}
            history.append(
                {"step": step, "seconds": now - self.row_at + (history[-1]["seconds"] if history else 0), **means}
            )
            learner.recent, self.row_at = [], now
            recording.log_metrics(means, step)
        self.task.advance(note=f"loss {history[-1]['loss']:.3f}" if history else "")
        due = now - self.saved_at > learner.experiment.trainer.save_every_s and step < trainer.max_steps
        if trainer.strategy.broadcast(due):
            self.saved_at = now
            self._save(trainer, history)

    def _save(self, trainer: pl.Trainer, history: list[dict[str, float]]) -> None:
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.state_path)  # only meets the others at the barrier
            return
        with storage.atomic_file(self.state_path) as staged:
            trainer.save_checkpoint(staged)
        write_history(self.state_path.with_name(METRICS), history)


def write_history(path: Path, history: list[dict[str, float]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(history[0]) if history else ["step"])
    writer.writeheader()
    writer.writerows({name: round(value, 5) for name, value in row.items()} for row in history)
    storage.write_atomic(path, text.getvalue().encode())


def last_metrics(out: Path) -> dict[str, float | None]:
    """The loss and the training time of the finished run in `out`."""
    rows = csv.DictReader((out / METRICS).read_text().splitlines()) if (out / METRICS).is_file() else ()
    return {name: float(row[name]) for row in list(rows)[-1:] for name in ("loss", "seconds")}


def fit(
    network: nn.Module, batches: Batches, experiment: Experiment, out: Path, inputs: str, finish: Callable[[], object]
) -> None:
    """Train in place, resuming an interrupted run with the same `inputs` digest.

    `finish` stores the result. It is called on the first rank only, before the resume state is dropped.
    """
    hardware, state = experiment.trainer, out / f"resume-{inputs}.ckpt"
    cores = usable_cores() // hardware.devices
    workers = min(cores // 2, 8) if hardware.workers is None else hardware.workers
    learner = Learner(network.train(), batches, experiment, workers)
    done = torch.load(state, map_location="cpu", weights_only=True)["global_step"] if state.exists() else 0
    if done:
        log.info("Resuming at step %d of %d.", done, experiment.steps)
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    threads = torch.get_num_threads()
    with progress.task("Training", experiment.steps, done) as task, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        trainer = pl.Trainer(
            accelerator="cpu"
            if hardware.accelerator == "auto" and not torch.cuda.is_available()
            else hardware.accelerator,
            devices=hardware.devices,
            num_nodes=hardware.nodes,
            strategy=DDPStrategy(find_unused_parameters=True) if hardware.devices * hardware.nodes > 1 else "auto",
            max_steps=experiment.steps,
            gradient_clip_val=10,
            callbacks=[_Bookkeeping(state, task)],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
            default_root_dir=out,
        )
        torch.set_num_threads(hardware.threads or max(cores - workers, 1))
        try:
            trainer.fit(learner, ckpt_path=state if done else None, weights_only=True)
        finally:
            torch.set_num_threads(threads)
    network.eval()
    if trainer.is_global_zero:
        write_history(out / METRICS, learner.history)
        finish()
        storage.remove(state)
    trainer.strategy.barrier()
