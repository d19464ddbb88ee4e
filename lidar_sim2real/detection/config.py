"""A detector's architecture, and how one is trained."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from lidar_sim2real.settings import Preset, Settings
from lidar_sim2real.simulation.config import Rig, Share, Simulation, Span
from lidar_sim2real.training.experiment import Experiment

Width = Annotated[int, Field(gt=0, le=1024)]


class Model(Preset):
    group: ClassVar[str] = "model"

    backbone: Literal["sparse_unet", "pointpillars", "second"]
    cell_m: Annotated[float, Field(ge=0.05, le=1)] = 0.2
    widths: Annotated[tuple[Width, ...], Field(min_length=3, max_length=6)] = (32, 64, 96, 128, 128)
    depth: Annotated[int, Field(ge=1, le=8)] = 1  # residual blocks at each level
    refiner_widths: tuple[Width, Width, Width, Width] | None = (32, 64, 96, 128)  # none: one stage only
    reach_m: Annotated[float, Field(gt=0, le=200)] = 80  # points further out in x or y are ignored
    # Whether frames are in a single sensor's own axes, so that range and bearing mean something.
    sensor_at_origin: bool = True
    # Classes that labellers or the network confuse. A box is given under each that is plausible, or if
    # `second_class` is off, once with their joint score.
    kin: tuple[tuple[str, ...], ...] = ()
    second_class: bool = False


class Trained(Settings):
    """What a checkpoint needs to rebuild its network."""

    model: Model
    classes: Annotated[tuple[str, ...], Field(min_length=1, max_length=256)]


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
