"""The checkpoint file: tensors and plain data only, so that loading one runs no code."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from lidar_sim2real.errors import InputError
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.storage import write_atomic

Network = TypeVar("Network", bound=nn.Module)
FORMAT_VERSION = 1
FILE_NAME = "checkpoint.pt"
SHIPPED = Path(str(files("lidar_sim2real.checkpoints")))


def find_checkpoint(source: str | Path) -> Path:
    """A shipped name, a file, or the folder that `train` wrote."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.pt"))}
    path = shipped.get(str(source), Path(source))
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"checkpoint '{source}' is neither a file nor one of those shipped: {', '.join(shipped)}.")
    return path


@dataclass(frozen=True, eq=False)
class Checkpoint:
    task: str
    model: dict[str, Any]  # the config that builds the network
    weights: dict[str, Tensor]
    provenance: Provenance
    experiment: dict[str, Any]  # how it was trained
    inputs: str = ""  # a digest of everything that decided the weights

    def network(self, build: Callable[[dict[str, Any]], Network], source: str | Path) -> Network:
        """What `build` makes of the model config, with these weights. `source` names the file in errors."""
        try:
            network = build(dict(self.model))
            network.load_state_dict(self.weights)
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{source} is damaged: its weights and its model config don't fit together.") from error
        return network

    def save(self, path: Path) -> Path:
        """Matrices are stored in half precision."""
        weights = {name: (w.half() if w.ndim > 1 else w).detach().cpu() for name, w in self.weights.items()}
        record = {**vars(self), "provenance": self.provenance.model_dump(mode="json"), "weights": None}
        buffer = io.BytesIO()
        torch.save({**json.loads(json.dumps(record)), "format_version": FORMAT_VERSION, "weights": weights}, buffer)
        return write_atomic(path, buffer.getvalue())

    @classmethod
    def load(cls, source: str | Path, task: str | None = None) -> "Checkpoint":
        path = find_checkpoint(source)
        try:
            stored = dict(torch.load(path, map_location="cpu", weights_only=True))
            version = stored.pop("format_version")
            if version == FORMAT_VERSION:
                checkpoint = cls(**{**stored, "provenance": Provenance.model_validate(stored["provenance"])})
        except Exception as error:  # torch reports a damaged or foreign file in many ways
            raise InputError(f"{path} is damaged, or is not a lidar-sim2real checkpoint of plain data.") from error
        if version != FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade it.")
        if task and checkpoint.task != task:
            raise InputError(f"{path} is a {checkpoint.task} checkpoint, and {task} needs its own.")
        return checkpoint


def is_trained(path: Path, inputs: str) -> bool:
    """Whether `path` already holds the result of training with these inputs."""
    try:
        return Checkpoint.load(path).inputs == inputs
    except InputError:
        return False
