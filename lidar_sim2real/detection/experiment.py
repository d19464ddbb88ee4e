"""How a detector is trained."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from lidar_sim2real.detection.config import Model
from lidar_sim2real.settings import Settings
from lidar_sim2real.simulation.config import Rig, Share, Simulation, Span
from lidar_sim2real.training.experiment import Experiment


class Variant(Settings):
    """A share of the training scenes that is procedural, even with a twin, and may have another sensor."""

    share: Share
    sensor: Rig | None = None


class DetectionExperiment(Experiment):
    task: Literal["detection"]
    model: Model
    simulation: Simulation
    variants: tuple[Variant, ...] = ()
    twin_share: Share = 0.6  # with a twin: the share of the other scenes that use it
    frames_per_scene: PositiveInt = 16
    repeats: PositiveInt = 3  # how often each frame is used, differently augmented
    sector_deg: Annotated[float, Field(gt=0, le=360)] = (
        360  # of a vehicle's sweep; narrow ones make batches more varied
    )
    densities: Annotated[tuple[Share, ...], Field(min_length=1)] = (1,)  # a scene keeps one of these shares of its rays
    thinning: Span = (1, 1)  # each use keeps a share of the points in this span; from 1 up, all
    proposals: PositiveInt = 28  # boxes a frame that the second stage learns from
    cached_scenes: NonNegativeInt = 200  # the first scenes are kept on disk for runs with the same simulation
    start_from: str | None = None  # a checkpoint to fine-tune
    labelled: Path | None = None  # real labels, or UT-LUMPI, to train on as well
    labelled_share: Share = 0.5
    kit: Path | None = None  # whose forbidden frames the guard keeps out of `labelled`
