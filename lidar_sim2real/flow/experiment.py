"""A flow network's architecture, and how one is trained."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from lidar_sim2real.settings import Preset
from lidar_sim2real.simulation.config import Share, Site
from lidar_sim2real.training.experiment import Experiment

Width = Annotated[int, Field(ge=4, le=1024)]
SituationName = Literal["standstill", "town", "turn", "fast", "lorry"]


class FlowModel(Preset):
    group: ClassVar[str] = "model"

    network: Literal["selector", "paper"]
    widths: Annotated[tuple[Width, ...], Field(min_length=2, max_length=6)]  # of the encoder's levels
    block_width: Width = 64  # of the paper's blocks between scan and image


class FlowExperiment(Experiment):
    task: Literal["flow"]
    model: FlowModel
    site: Site = Field("street", validate_default=True)  # type: ignore[assignment]
    scenes: PositiveInt = 320  # simulated once, kept on disk, and seen many times through different windows
    pairs_per_scene: PositiveInt = 4
    situations: dict[SituationName, NonNegativeFloat] = Field(
        default={"standstill": 0.12, "town": 0.5, "turn": 0.13, "fast": 0.15, "lorry": 0.1}
    )
    grid_share: Share = 0.3  # of the pairs, reduced to the benchmark's grids first
    validation_pairs: NonNegativeInt = 20  # scored when training is done

    # Training as the paper did, on real scans with flow computed from images, instead of on simulated pairs.
    real: Path | None = None  # KITTI Tracking's or raw drives
    real_flow: Path | None = None  # DRIVE/FRAME.flo or .png
    mapping: Path | None = None  # Flow 2015's train_mapping.txt; by default, the one beside the drives
    test_scans: Path | None = None  # raw drives with Flow 2015's pairs; by default, those in `real`

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.real is None) != (self.real_flow is None):
            raise ValueError("real and real_flow go together: scans, and the flow computed from their images")
        if not sum(self.situations.values()):
            raise ValueError("at least one of the situations needs a share")
        return self
