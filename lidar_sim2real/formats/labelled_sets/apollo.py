"""The Apollo contest: a folder of clouds for each sequence, with a label file for each frame or sequence."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.labelled_sets.base import Layout
from lidar_sim2real.formats.sequences import APOLLO_SEQUENCE, BySequence, find_sequences, named_like, sequence_of
from lidar_sim2real.geometry.boxes import Boxes


class Apollo(Layout):
    name = "apollo"
    convention = "apollo"
    priority = -1  # numbered text files could be anyone's

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        stems = (path.stem for path in files if path.suffix.lower() == ".txt")
        return any(stem[-1:].isdecimal() or APOLLO_SEQUENCE.fullmatch(stem) for stem in stems)

    def labels(self, cloud: Path) -> Boxes | None:
        sequence = sequence_of(cloud)
        labels = named_like(self._labels, self._frames or [sequence])
        return labels.get(sequence, {}).get(FrameId(FrameFile(cloud).name))

    @cached_property
    def _frames(self) -> BySequence[FrameFile]:
        return find_sequences(self.folder) if self.clouds() else {}

    @cached_property
    def _labels(self) -> BySequence[Boxes]:
        return apollo.read_labels(self.folder, self._frames)
