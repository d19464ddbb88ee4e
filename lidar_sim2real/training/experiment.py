"""The settings that every training run has."""

from importlib.metadata import version
from typing import ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from lidar_sim2real.settings import Preset, Settings


class Hardware(Settings):
    """Where training runs. With more than one device or node, Lightning's DDP is used."""

    accelerator: str = "auto"
    devices: PositiveInt = 1
    nodes: PositiveInt = 1
    workers: NonNegativeInt | None = None  # simulating processes per device; by default, half the cores
    threads: PositiveInt | None = None  # by default, the other half
    save_every_s: PositiveFloat = 60


class Experiment(Preset):
    group: ClassVar[str] = "experiment"

    task: str
    steps: PositiveInt
    batch_size: PositiveInt = 8  # per device
    learning_rate: PositiveFloat = 0.004
    weight_decay: NonNegativeFloat = 0.05
    seed: NonNegativeInt = 0
    trainer: Hardware = Hardware()

    def result_digest(self) -> str:
        """Like `digest`, with the release and without the hardware settings that can't change the weights."""
        ranks = Hardware(devices=self.trainer.devices * self.trainer.nodes)
        return self.replace(trainer=ranks).digest() + version("lidar-sim2real")
