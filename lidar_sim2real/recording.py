"""Curves for the experiment tracker. Nothing happens unless a Weights & Biases run is open in this process."""

import sys
from collections.abc import Mapping
from typing import Any


def open_run() -> Any:
    """The run that `logger=wandb` or the caller's own `wandb.init()` opened, or None. Never imports wandb."""
    return getattr(sys.modules.get("wandb"), "run", None)


def log_metrics(values: Mapping[str, float], step: int) -> None:
    if run := open_run():
        run.log({**values, "step": step})
