"""The checkpoint file: tensors and plain data only, so that reading one runs no code."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lidar_sim2real.errors import InputError
from lidar_sim2real.guard import shipped
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.sparse.threads import use_one_thread_after_forks
from lidar_sim2real.storage import write_atomic

Network = TypeVar("Network", bound=nn.Module)
FORMAT_VERSION = 3
READABLE_VERSIONS = (1, 2, 3)
FILE_NAME = "checkpoint.pt"
SHIPPED = Path(str(files("lidar_sim2real.checkpoints")))
_SPARE_VALUES = 2**22  # that a network may allocate beyond twice its weights, for tables and scratch


def find_checkpoint(source: str | Path) -> Path:
    """A shipped name, a file, or the folder that `train` wrote."""
    named = {path.stem: path for path in sorted(SHIPPED.glob("*.pt"))}
    path = named.get(str(source), Path(source))
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"checkpoint '{source}' is neither a file nor one of those shipped: {', '.join(named)}.")
    return path


def find_parent(source: str, out: Path) -> Path:
    """The checkpoint that a training into `out` starts from."""
    file = find_checkpoint(source)
    if file.resolve() == (out / FILE_NAME).resolve():
        raise InputError(f"Training into {out} would replace start_from={source}. Choose another out=.")
    return file


@dataclass(frozen=True, eq=False)
class Checkpoint:
    task: str
    model: dict[str, Any]  # the config that builds the network
    weights: dict[str, Tensor]
    provenance: Provenance
    experiment: dict[str, Any]  # how it was trained
    inputs: str = ""  # the reuse key of everything that decided the weights
    format_version: int = FORMAT_VERSION  # which `model` and the names of `weights` follow
    typical_sizes_m: Mapping[Any, Any] = field(default_factory=dict)  # of each kind, in a detector's simulated data

    def network(
        self, build: Callable[[dict[str, Any]], Network], source: str | Path, weights: dict[str, Tensor] | None = None
    ) -> Network:
        """What `build` makes of the model config, with the stored weights or with their renamed `weights`.

        Building stops as soon as the network outgrows its weights. `source` names the file in errors.
        """
        use_one_thread_after_forks()
        if any(weight.isnan().any() for weight in self.weights.values()):
            raise InputError(f"{source} holds weights that are NaN, as a training that diverged leaves them.")
        stored_values = sum(weight.numel() for weight in self.weights.values())
        try:
            with _AllocationLimit(2 * stored_values + _SPARE_VALUES):
                network = build(dict(self.model))
            network.load_state_dict(self.weights if weights is None else weights)
        except InputError as error:
            raise InputError(f"{source} can't be loaded: {error}") from error
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{source} is damaged: its weights and its model config don't fit together.") from error
        return network

    def save(self, path: Path) -> Path:
        """Matrices are stored in half precision."""
        record = {**vars(self), "provenance": self.provenance.model_dump(mode="json"), "weights": None}
        weights = {name: _for_storage(weight) for name, weight in self.weights.items()}
        buffer = io.BytesIO()
        torch.save({**json.loads(json.dumps(record)), "weights": weights}, buffer)
        return write_atomic(path, buffer.getvalue())

    @classmethod
    def load(cls, source: str | Path, task: str | None = None) -> "Checkpoint":
        path = find_checkpoint(source)
        try:
            stored = _read(path)
            version = stored["format_version"]
            if version in READABLE_VERSIONS:
                weights = (weight.numpy() for weight in stored["weights"].values())
                provenance = shipped.marked(Provenance.model_validate(stored["provenance"]), weights)
                checkpoint = cls(**{**stored, "provenance": provenance})
        except Exception as error:  # torch reports a damaged or foreign file in many ways
            raise InputError(f"{path} is damaged, or is not a lidar-sim2real checkpoint of plain data.") from error
        if version not in READABLE_VERSIONS:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade lidar-sim2real."
            )
        if task and checkpoint.task != task:
            raise InputError(f"{path} is a {checkpoint.task} checkpoint, and {task} needs its own.")
        return checkpoint


def is_trained(path: Path, inputs: str) -> bool:
    """Whether `path` already holds the result of training with these inputs."""
    try:
        return Checkpoint.load(path).inputs == inputs
    except InputError:
        return False


def _for_storage(weight: Tensor) -> Tensor:
    float_dtype = torch.float16 if weight.ndim > 1 else torch.float32
    return weight.detach().to("cpu", float_dtype if weight.is_floating_point() else weight.dtype, copy=True)


def _read(path: Path) -> dict[str, Any]:
    """A small file can stand for a vast one by compression, by strides of 0 or by naming one list many times over."""
    file_size = path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > file_size:
            raise ValueError("it is compressed")
    stored = dict(torch.load(path, map_location="cpu", weights_only=True))
    size = 0
    waiting: list[Any] = [stored]
    while waiting:
        value = waiting.pop()
        if isinstance(value, Tensor):
            size += value.nbytes
        elif isinstance(value, dict | list | tuple | set):
            size += len(value)
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str | bytes):
            size += len(value)
        if size > 2 * file_size:
            raise ValueError("it holds more than its size allows")
    return stored


class _AllocationLimit(TorchFunctionMode):
    """Raises before torch allocates more than so many values in all, on this thread."""

    _FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)

    def __init__(self, values: int) -> None:
        super().__init__()
        self.values_left = values

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in self._FACTORIES:
            self.values_left -= function(*args, **kwargs | {"device": "meta"}).numel()
            if self.values_left < 0:
                raise RuntimeError("the network is larger than its weights")
        return function(*args, **kwargs)
