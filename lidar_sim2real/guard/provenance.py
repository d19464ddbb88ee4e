"""The record of everything that a checkpoint or twin was made from."""

from typing import Any, Literal, Self

from pydantic import Field

from lidar_sim2real.settings import Settings

Dataset = Literal["lumpi", "kitti", "apollo"]
Use = Literal["calibration", "label_statistics", "validation", "training"]


class RealFrame(Settings):
    """A real frame that something was fitted to. It holds hashes, never points."""

    id: str  # the file's name, with the folder that says which recording it is from
    dataset: Dataset = "lumpi"
    use: Use = "calibration"
    sha256: str  # of the float32 coordinates
    sketch: str = Field(
        default="", pattern=r"^([0-9a-f]{8})*$"
    )  # lets a kit that arrives later recognise its test frames


class Provenance(Settings):
    generator: dict[str, Any] = Field(default_factory=dict)  # the config of the simulation that made the training data
    seeds: list[int] = Field(default_factory=list)
    real_frames: list[RealFrame] = Field(default_factory=list)
    other_training_data: list[str] = Field(default_factory=list)  # what our generator did not make

    def including(self, *parents: "Provenance") -> Self:
        """This record, plus all that went into a twin, a labelled set or an earlier checkpoint."""
        records: list[Provenance] = [self, *parents]
        return self.replace(
            seeds=list(dict.fromkeys(seed for record in records for seed in record.seeds)),
            real_frames=list(dict.fromkeys(frame for record in records for frame in record.real_frames)),
            other_training_data=list(dict.fromkeys(name for record in records for name in record.other_training_data)),
        )
