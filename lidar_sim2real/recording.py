"""The open Weights & Biases run, for the layers that log to it."""

import sys
from typing import Any


def open_run() -> Any:
    """The run that `logger=wandb` or the caller's own `wandb.init()` opened, or None. Never imports wandb."""
    return getattr(sys.modules.get("wandb"), "run", None)
