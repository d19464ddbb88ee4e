"""A flow network's architecture, and how one is trained."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from lidar_sim2real.settings import Preset, find_preset
from lidar_sim2real.settings.yaml_files import read_yaml
from lidar_sim2real.simulation.config import Share, Site
from lidar_sim2real.training.experiment import Experiment, Parts

Width = Annotated[int, Field(ge=4, le=1024)]
SituationName = Literal["standstill", "town", "turn", "fast", "lorry", "crossing", "passing", "railing"]


class FlowModel(Preset):
    group: ClassVar[str] = "model"

    network: Literal["selector", "paper"]
    widths: Annotated[tuple[Width, ...], Field(min_length=2, max_length=6)]  # of the encoder's levels
    block_width: Width = 64  # of the paper's blocks between scan and image


class FlowExperiment(Experiment):
    without_effect: ClassVar[set[str]] = {"validation_pairs"}

    task: Literal["flow"]
    model: FlowModel
    start_from: str | None = None  # a checkpoint of the same model to fine-tune
    site: Site = Field("street", validate_default=True)  # type: ignore[assignment]
    # Scenes are simulated once, kept on disk, and seen many times through different windows.
    scenes: Annotated[int, Field(ge=1, le=1_000_000)] = 320
    pairs_per_scene: Annotated[int, Field(ge=1, le=256)] = 4
    situations: dict[SituationName, NonNegativeFloat] = Field(
        default={
            "standstill": 0.04,
            "town": 0.28,
            "turn": 0.08,
            "fast": 0.2,
            "lorry": 0.1,
            "crossing": 0.12,
            "passing": 0.1,
            "railing": 0.08,
        }
    )
    grid_share: Share = 0.3  # of the pairs, reduced to the benchmark's grids first
    validation_pairs: Annotated[int, Field(ge=0, le=10_000)] = 20

    # Training as the paper did, on real scans with flow computed from images, instead of on simulated pairs.
    real: Path | None = None  # KITTI Tracking's or raw drives
    real_flow: Path | None = None  # DRIVE/FRAME.flo or .png
    mapping: Path | None = None  # Flow 2015's train_mapping.txt; by default, the one beside the drives
    test_scans: Path | None = None  # raw drives with Flow 2015's pairs; by default, those in `real`

    @field_validator("augmentations")
    @classmethod
    def _has_no_augmentations(cls, augmentations: Parts) -> Parts:
        """The default ones come with every training's config."""
        ours = read_yaml(find_preset("augmentations", "default"))
        if any(part and part.root != ours.get(name) for name, part in augmentations.items()):
            raise ValueError("they are for detectors; a flow network augments its own examples")
        return {}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.real is None) != (self.real_flow is None):
            raise ValueError("real and real_flow go together: scans, and the flow computed from their images")
        if not sum(self.situations.values()):
            raise ValueError("at least one of the situations needs a share")
        return self
