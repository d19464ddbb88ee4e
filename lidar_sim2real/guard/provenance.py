"""The record of everything that a checkpoint or twin was made from."""

import hashlib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.settings import Settings

Dataset = Literal["lumpi", "ut_lumpi", "kitti", "apollo", "other"]
Use = Literal["calibration", "label_statistics", "validation", "training"]
UT_LUMPI = "UT-LUMPI"  # how its entry in `other_training_data` begins


class RealFrame(Settings):
    """A frame from outside that something was fitted to. It holds hashes, never points."""

    id: str  # the file's name, with the folders that say which frame of which recording it is
    link_target: str | None = None  # the same of the file behind it, if it was a link
    possible_scenes: tuple[int, ...] | None = None  # of a V2X-Real scenario, as far as a kit's frames showed
    dataset: Dataset = "lumpi"
    use: Use = "calibration"
    sha256: str  # of the float32 coordinates
    sketch: str = Field(default="", pattern=r"^([0-9a-f]{8})*$")  # lets a later kit recognise its test frames


class InputFile(Settings):
    """A file that the generator read, such as its twin."""

    path: str  # absolute
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path=str(path.resolve()), sha256=hashlib.sha256(read_bytes(path)).hexdigest())


class Provenance(Settings):
    generator: dict[str, Any] = Field(default_factory=dict)  # the config of the simulation that made the training data
    input_files: dict[str, InputFile] = Field(default_factory=dict)  # by the paths that `generator` gives
    seeds: list[int] = Field(default_factory=list)
    real_frames: list[RealFrame] = Field(default_factory=list)
    other_training_data: list[str] = Field(default_factory=list)  # what our generator did not make
    shipped_checkpoints: list[str] = Field(default_factory=list)  # those that these weights are, or descend from

    def including(self, *parents: "Provenance") -> Self:
        """This record, plus all that went into a twin, a labelled set or an earlier checkpoint."""
        inherited = {
            name: list(dict.fromkeys(item for record in (self, *parents) for item in getattr(record, name)))
            for name in ("seeds", "real_frames", "other_training_data", "shipped_checkpoints")
        }
        return self.replace(**inherited)
