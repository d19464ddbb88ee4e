"""The state that a run resumes from, and stopping on a signal without losing any."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.utilities import rank_zero_only

from lidar_sim2real import storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.processes import is_main_process
from lidar_sim2real.training.callbacks import check_weights
from lidar_sim2real.training.loggers import MetricsCsv

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_ECHO_S = 2.0  # wrappers such as `timeout` deliver one signal twice; a later one means "stop now"
_tell = rank_zero_only(logging.getLogger(__name__).info)


class _Stopped(BaseException):
    """Lightning turns KeyboardInterrupt into exit status 1, and lets this through."""


class ResumeState(pl.Callback):
    """Saves the state every so often, before each validation, and on SIGTERM or Ctrl-C.

    While there are unsaved steps, a signal waits for the end of the present one. It must be the last callback, so that
    the others have finished that step.
    """

    def __init__(self, path: Path, every_s: float, curves: MetricsCsv) -> None:
        self._path = path
        self._every_s = every_s
        self._curves = curves
        self._has_unsaved_steps = False
        self._signal: int | None = None
        self._signalled_at = math.inf
        self._launcher: Any = None

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """A signal leaves the block as KeyboardInterrupt or SystemExit(143), as it would leave the command line."""
        earlier = self._handle_signals()
        try:
            yield
        except _Stopped:
            if not is_main_process():  # Lightning would kill the first rank for another's failure
                raise SystemExit(0) from None
            if self._launcher:
                self._launcher.kill(signal.SIGTERM)
            if self._signal == signal.SIGINT:
                raise KeyboardInterrupt from None
            raise SystemExit(128 + signal.SIGTERM) from None
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def mark_saved(self) -> None:
        """Nothing would be lost now, so a signal that was waiting ends the run, as does any that comes."""
        self._has_unsaved_steps = False
        if self._signal:
            raise _Stopped

    def setup(self, trainer: pl.Trainer, module: pl.LightningModule, stage: str) -> None:
        self._launcher = trainer.strategy.launcher
        # Each rank finds the state by itself. Ranks that started at different steps would wait for each other for ever.
        own = (self._path.name, stage == "fit" and self._path.exists())
        if not trainer.strategy.reduce_boolean_decision(trainer.strategy.broadcast(own) == own, all=True):
            raise InputError(
                "The ranks don't see the same code, input files and folder. If one was edited as they started, "
                "run the command again."
            )

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._handle_signals()  # in place of Lightning's handler, which would stop without saving
        self._saved_at = time.monotonic()
        if trainer.global_step:
            _tell("Resuming at step %d of %d.", trainer.global_step, trainer.max_steps)

    def on_train_batch_start(self, trainer: pl.Trainer, *_: Any) -> None:
        self._has_unsaved_steps = True
        self._step_at_start = trainer.global_step

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        is_accumulating = trainer.global_step == self._step_at_start
        is_due = bool(self._signal) or time.monotonic() - self._saved_at > self._every_s
        if not is_accumulating and trainer.strategy.reduce_boolean_decision(is_due, all=False):
            self._save(trainer)

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._handle_signals()
        if self._has_unsaved_steps and self._save(trainer):
            self.mark_saved()

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._saved_at = -math.inf  # so that the next step writes these scores out

    def state_dict(self) -> dict[str, Any]:
        return {"curves": self._curves.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._curves.rows = state_dict["curves"]

    def _save(self, trainer: pl.Trainer) -> bool:
        """Whether it did. After the last step it is the checkpoint that is saved, and a signal waits for that."""
        if trainer.global_step >= trainer.max_steps or trainer.should_stop:
            return False
        check_weights(trainer.lightning_module)
        if trainer.is_global_zero:
            with storage.atomic_file(self._path) as staged:
                trainer.save_checkpoint(staged, weights_only=False)
            self._curves.write()
        else:
            trainer.save_checkpoint(self._path, weights_only=False)  # writes nothing, but the first rank waits for it
        self._saved_at = time.monotonic()
        if trainer.strategy.reduce_boolean_decision(bool(self._signal), all=False):
            _tell("Saved the state at step %d of %d.", trainer.global_step, trainer.max_steps)
            raise _Stopped
        return True

    def _handle_signals(self) -> dict[signal.Signals, Any]:
        """Gives the earlier handlers. Python lets only the main thread set any."""
        if threading.current_thread() is not threading.main_thread():
            return {}
        return {number: signal.signal(number, self._on_signal) for number in _SIGNALS}

    def _on_signal(self, number: int, frame: Any) -> None:
        if self._signal:
            if time.monotonic() - self._signalled_at > _ECHO_S:
                raise _Stopped
            return
        self._signal = number
        self._signalled_at = time.monotonic()
        if not self._has_unsaved_steps:
            raise _Stopped
