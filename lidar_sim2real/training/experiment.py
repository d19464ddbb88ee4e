"""The settings that every training run has."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from lidar_sim2real.parts import Part
from lidar_sim2real.settings import Preset, Settings, find_preset
from lidar_sim2real.settings.yaml_files import read_yaml

Parts = dict[str, Part | None]  # by a name of the user's choice; None switches one off

_LEARNING_RATE = 0.004
# Lightning's arguments that another setting decides.
_DECIDED_BY = {
    "max_steps": "steps",
    "max_epochs": "steps",
    "min_epochs": "steps",
    "num_nodes": "trainer.nodes",
    "callbacks": "callbacks",
    "default_root_dir": "out",
    "check_val_every_n_epoch": "trainer.val_check_interval",
}
# Settings that change where a run trains or what it reports, and not what it learns. Devices count as ranks.
_WITHOUT_EFFECT = {
    *("accelerator", "devices", "nodes", "workers", "threads", "save_every_s", "benchmark", "deterministic"),
    *("log_every_n_steps", "logger", "profiler", "detect_anomaly", "enable_progress_bar", "enable_model_summary"),
    *("val_check_interval", "limit_val_batches", "num_sanity_val_steps", "inference_mode"),
}


class TrainerSettings(Settings):
    """Where and how Lightning trains. Any further key is passed to its `Trainer`."""

    model_config = ConfigDict(extra="allow")

    accelerator: str = "auto"
    devices: Annotated[int, Field(ge=1, le=64)] = 1  # on each node
    nodes: Annotated[int, Field(ge=1, le=1024)] = 1
    workers: Annotated[int, Field(ge=0, le=128)] | None = None  # simulating processes a device; None: half the cores
    threads: Annotated[int, Field(ge=1, le=512)] | None = None  # None: the other half
    save_every_s: PositiveFloat = 60
    # None: bf16-mixed where the hardware multiplies bfloat16 natively, and otherwise 32-true.
    precision: Literal["32-true", "bf16-mixed", "16-mixed", "32", "bf16", "16", 32, 16] | None = None
    gradient_clip_val: NonNegativeFloat | None = 10
    accumulate_grad_batches: Annotated[int, Field(ge=1, le=1024)] = 1
    log_every_n_steps: PositiveInt = 50
    val_check_interval: PositiveInt | Annotated[float, Field(gt=0, le=1)] | None = None  # steps, or a share of them
    limit_val_batches: NonNegativeInt | Annotated[float, Field(ge=0, le=1)] = 1.0

    @model_validator(mode="before")
    @classmethod
    def _leaves_ours_alone(cls, values: Any) -> Any:
        for name, setting in _DECIDED_BY.items():
            if isinstance(values, dict) and name in values:
                raise ValueError(f"set {setting} instead of trainer.{name}")
        return values

    @model_validator(mode="after")
    def _trains_in_this_process(self) -> Self:
        if re.search("spawn|fork|notebook", str(getattr(self, "strategy", ""))):
            raise ValueError("that strategy trains in other processes, out of reach of the run's files; use ddp")
        return self

    @property
    def ranks(self) -> int:
        return self.devices * self.nodes


class Experiment(Preset):
    group: ClassVar[str] = "experiment"
    without_effect: ClassVar[set[str]] = set()  # a task's own settings that can't change the weights

    task: str
    steps: Annotated[int, Field(ge=1, le=10_000_000)]
    batch_size: Annotated[int, Field(ge=1, le=1024)] = 8  # per device
    mixed_blocks: Annotated[int, Field(ge=1, le=64)] = 1  # blocks of data that are held at once, and take turns
    learning_rate: PositiveFloat | None = None  # None: `default_learning_rate`
    weight_decay: NonNegativeFloat = 0.05
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    optimizer: Part = Field("muon", validate_default=True)  # type: ignore[assignment]
    scheduler: Part | None = Field("default", validate_default=True)  # type: ignore[assignment]
    callbacks: Parts = Field(default_factory=dict)
    augmentations: Parts = Field("default", validate_default=True)  # type: ignore[assignment]
    trainer: TrainerSettings = TrainerSettings()

    @field_validator("optimizer", "scheduler", "callbacks", "augmentations", mode="before")
    @classmethod
    def _expand_name(cls, value: Any, field: ValidationInfo) -> Any:
        return read_yaml(find_preset(str(field.field_name), value)) if isinstance(value, str | Path) else value

    def default_learning_rate(self) -> float:
        return _LEARNING_RATE

    @property
    def peak_learning_rate(self) -> float:
        return self.learning_rate or self.default_learning_rate()

    def monitors(self, validation_set: str) -> bool:
        """Whether a callback, such as early stopping, acts on that set's scores, which then decide the weights."""
        monitored = [str(part.root.get("monitor")) for part in self.callbacks.values() if part]
        return any(name.startswith(f"{validation_set}/") for name in monitored)

    def stored_settings(self) -> dict[str, Any]:
        """Plain data for the checkpoint, without the hardware."""
        settings = self.model_dump(mode="json", exclude={"trainer": _WITHOUT_EFFECT})
        settings["trainer"]["devices"] = self.trainer.ranks
        settings["learning_rate"] = self.peak_learning_rate
        return settings

    def deciding_settings(self) -> dict[str, Any]:
        """Plain data that changes with every setting that decides the weights, and with no other."""
        if self.monitors("val") or self.monitors("reference"):
            return self.stored_settings() | {"val_check_interval": self.trainer.val_check_interval}
        return {name: value for name, value in self.stored_settings().items() if name not in self.without_effect}
