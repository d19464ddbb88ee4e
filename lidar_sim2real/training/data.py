"""The Lightning data module. A batch is a function of its number, so a resumed run is the same run."""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from multiprocessing.connection import Connection
from typing import Any, Protocol

import pytorch_lightning as pl
import torch
from pytorch_lightning.trainer.states import TrainerFn
from torch.utils.data import DataLoader, Dataset

from lidar_sim2real.errors import InputError
from lidar_sim2real.processes import exit_with_parent
from lidar_sim2real.training.shared_memory import InSharedMemory

_WORKER_NICENESS = 10  # so that workers fill the time that the training's threads leave, and don't hold them up


class TrainingBlocks(Protocol):
    """Training data, made a block of batches at a time in worker processes. It must be picklable."""

    batches_per_block: int

    def __getitem__(self, index: int) -> Sequence[Any]:
        """The same `batches_per_block` batches for the same index."""


class ValidationSet(Protocol):
    """Items that are made in worker processes and scored in the training one. It must be picklable."""

    name: str  # its scores are logged as name/score
    curve_length: int  # how many of the first items are scored during training; at the end, all are

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Any: ...

    def evaluate(self, network: Any, item: Any, device: torch.device) -> Any:
        """What `scores` needs to know of the network's predictions for one item."""

    def scores(self, results: Sequence[Any]) -> dict[str, float]:
        """The headline first."""


class TrainingDataModule(pl.LightningDataModule):
    trainer: pl.Trainer

    def __init__(
        self, blocks: TrainingBlocks, validation_sets: Sequence[ValidationSet], workers: int, mixed_blocks: int = 1
    ) -> None:
        super().__init__()
        self.blocks = blocks
        self.validation_sets = [each for each in validation_sets if len(each)]
        self.workers = workers
        self.mixed_blocks = mixed_blocks

    def setup(self, stage: str) -> None:
        self._stop_receiver, self._stop_sender = multiprocessing.Pipe(duplex=False)

    def teardown(self, stage: str) -> None:
        self._stop_sender.send_bytes(b"stop")

    def on_exception(self, exception: BaseException) -> None:
        if hasattr(self, "_stop_sender"):
            self.teardown("fit")

    def train_dataloader(self) -> "RemainingBatches":
        return RemainingBatches(self)

    def val_dataloader(self) -> list[DataLoader]:
        is_final = self.trainer.state.fn == TrainerFn.VALIDATING
        ranks = self.trainer.world_size
        loaders = []
        for validation_set in self.validation_sets:
            count = len(validation_set) if is_final else validation_set.curve_length
            # Ranks wait for one another, so all get equally many items. One that is given twice is scored once.
            padded = range(self.trainer.global_rank, math.ceil(count / ranks) * ranks, ranks)
            loaders.append(self.loader(validation_set, [index % count for index in padded]))
        return loaders

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """A validation item also holds its labels, which stay on the host, so its set moves what is needed."""
        if self.trainer.training:
            return super().transfer_batch_to_device(batch, device, dataloader_idx)
        return _checked(batch)

    def loader(self, items: TrainingBlocks | ValidationSet, indices: Sequence[int]) -> DataLoader:
        """Gives (index, item) pairs in order."""
        feeds_gpu = self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(
            _Numbered(items, share_memory=feeds_gpu and self.workers > 0 and sys.platform == "linux"),
            batch_size=None,
            sampler=indices,
            num_workers=min(self.workers, len(indices)),
            collate_fn=tuple,
            worker_init_fn=partial(_start_worker, self._stop_receiver),
        )


class RemainingBatches:
    """This rank's batches, from the trainer's present step to its last, whatever the number of workers."""

    def __init__(self, data: TrainingDataModule) -> None:
        self._data = data

    def __iter__(self) -> Iterator[Any]:
        trainer = self._data.trainer
        mixed = self._data.mixed_blocks
        per_round = self._data.blocks.batches_per_block * mixed
        first_round, used = divmod(trainer.global_step * trainer.accumulate_grad_batches, per_round)
        round_count = math.ceil(trainer.max_steps * trainer.accumulate_grad_batches / per_round)
        ranks = trainer.world_size
        indices = range(first_round * mixed * ranks + trainer.global_rank, round_count * mixed * ranks, ranks)
        blocks = (block for _, block in map(_checked, self._data.loader(self._data.blocks, indices)))
        for _ in range(first_round, round_count):
            turns = zip(*islice(blocks, mixed), strict=True)
            yield from islice(chain.from_iterable(turns), used, None)
            used = 0


class _Numbered(Dataset):
    def __init__(self, items: TrainingBlocks | ValidationSet, share_memory: bool) -> None:
        self._items = items
        self._share_memory = share_memory

    def __getitem__(self, index: int) -> tuple[int, Any]:
        try:
            item = self._items[index]
        except InputError as error:  # raised here, its message would be buried in the worker's traceback
            return index, InputError(str(error))
        return index, InSharedMemory(item) if self._share_memory else item


def _checked(numbered: tuple[int, Any]) -> tuple[int, Any]:
    if isinstance(numbered[1], InputError):
        raise numbered[1]
    return numbered


def _start_worker(stop: Connection, worker_id: int) -> None:
    """A worker ends when its parent says so or dies, and not by a signal.

    Ctrl-C and job schedulers signal every process, and torch fails the parent as soon as a worker is gone, which
    would be before it has saved its state.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    exit_with_parent()
    if hasattr(os, "nice"):
        os.nice(_WORKER_NICENESS)

    def wait_for_stop() -> None:
        stop.poll(None)
        os._exit(0)

    threading.Thread(target=wait_for_stop, daemon=True).start()
