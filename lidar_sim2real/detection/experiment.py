"""How a detector is trained and validated."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.detection.config import Model
from lidar_sim2real.errors import InputError
from lidar_sim2real.parts import Part
from lidar_sim2real.settings import Settings
from lidar_sim2real.simulation.config import Rig, Share, Simulation, Site, Span
from lidar_sim2real.training.experiment import Experiment

if TYPE_CHECKING:
    from lidar_sim2real.guard.labelled import LabelledSet

Densities = Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(min_length=1)]
Sector = Annotated[float, Field(gt=0, le=360)]

MOST_USES_PER_BLOCK = 4096  # frames that are shuffled together, and so held in memory at once
_STEPS_AT_FULL_RATE = 16_000  # a shorter fine-tuning has a lower learning rate


class Variant(Settings):
    """A share of the training scenes that is procedural, even with a twin, and may have another sensor."""

    share: Share
    sensor: Rig | None = None


class Validation(Settings):
    """The simulated frames that a run is scored on. Where a setting is None, they follow the training data."""

    frames: Annotated[int, Field(ge=0, le=100_000)] | None = None  # None: in proportion to `steps`
    curve_share: Annotated[float, Field(gt=0, le=1)] = 0.1  # of those frames, scored during training too
    site: Site | None = None
    sensors: Annotated[tuple[Rig, ...], Field(min_length=1)] | None = None
    densities: Densities | None = None
    sector_deg: Sector = 90
    min_iou: Annotated[float, Field(gt=0, le=1)] = 0.5
    range_m: PositiveFloat = 50
    reference_frames: Annotated[int, Field(ge=1)] = 100  # of the real labels, scored during training
    reference_split: str | None = None  # as `labelled_split`, for the real labels


class DetectionExperiment(Experiment):
    without_effect: ClassVar[set[str]] = {"validation", "cached_scenes", "convention"}

    task: Literal["detection"]
    model: Model
    simulation: Simulation
    convention: LabelConvention | None = None  # how a network that learns physical labels draws boxes by default
    variants: tuple[Variant, ...] = ()
    twin_share: Share = 0.6  # with a twin: the share of the other scenes that use it
    frames_per_scene: Annotated[int, Field(ge=1, le=256)] = 16
    repeats: Annotated[int, Field(ge=1, le=64)] = 3  # how often each frame is used, differently augmented
    sector_deg: Sector = 360  # of a vehicle's sweep; narrow ones make batches more varied
    densities: Densities = (1,)  # a scene keeps one of these shares of its rays
    thinning: Span = (1, 1)  # each use keeps a share of the points in this span; from 1 up, all
    ground_error_m: Annotated[float, Field(ge=0, le=1)] = 0  # the largest deviation of errors added to its estimate
    proposals: Annotated[int, Field(ge=1, le=4096)] = 28  # boxes a frame that the second stage learns from
    cached_scenes: NonNegativeInt = 200  # the first scenes are kept on disk for runs with the same simulation
    start_from: str | None = None  # a checkpoint to fine-tune
    labelled: Path | Part | None = None  # labels to train on as well: a folder, or a part that builds a Layout
    labelled_share: Share = 0.5
    labelled_split: str | None = None  # only the frames that this list names: a file, or a name in ImageSets/
    true_sizes: bool = True  # whether labelled vehicles of a known wrong size, as UT-LUMPI's are, get their real one
    kit: Path | None = None  # whose forbidden frames the guard keeps out of `labelled` and `reference`
    validation: Validation = Validation()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(variant.share for variant in self.variants) > 1 + 1e-9:
            raise ValueError("the shares of the variants add up to more than 1")
        if self.frames_per_scene * self.repeats > MOST_USES_PER_BLOCK:
            raise ValueError(f"frames_per_scene times repeats is over the limit of {MOST_USES_PER_BLOCK:,}")
        return self

    def default_learning_rate(self) -> float:
        """At the full rate, a short fine-tuning forgets more than it has time to learn again."""
        share = min(self.steps / _STEPS_AT_FULL_RATE, 1) ** 0.5 if self.start_from else 1
        return share * super().default_learning_rate()

    def labelled_set(self) -> "LabelledSet | None":
        """The frames of `labelled` that the guard admits for training."""
        from lidar_sim2real.formats.labelled_sets import Layout
        from lidar_sim2real.guard.labelled import LabelledSet

        if self.labelled is None:
            return None
        source = self.labelled.build() if isinstance(self.labelled, Part) else self.labelled
        if not isinstance(source, Path | Layout):
            raise InputError(f"labelled must be a folder or name a subclass of Layout, not {type(source).__name__}.")
        return LabelledSet(source, self.kit, split=self.labelled_split)

    def reference_set(self, folder: str | Path, count: int | None = None) -> "LabelledSet":
        """The frames of `reference=` that the guard admits for validation."""
        from lidar_sim2real.guard.labelled import LabelledSet

        return LabelledSet(folder, self.kit, "validation", count=count, split=self.validation.reference_split)
