"""The layouts in which `detect` writes its boxes, each with the frames' levelling beside them."""

from pathlib import Path
from typing import TYPE_CHECKING

from lidar_sim2real.challenges.apollo import files, rules
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo, levelling, predictions
from lidar_sim2real.formats.clouds import FrameFile, find_frames
from lidar_sim2real.formats.sequences import each_frame, find_sequences, sequence_of, shaped_like
from lidar_sim2real.metrics.contest import as_results
from lidar_sim2real.report.notes import found_note

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detections

ALL_FILES = (predictions.FILE_NAME, *files.DETECTION_FILES, levelling.FILE_NAME)


class PredictionsFile:
    """UrbanTwin's. A frame's id is its name or, if the frames lie in several folders, SEQUENCE/NAME."""

    names = (predictions.FILE_NAME, levelling.FILE_NAME)

    def __init__(self, source: str | Path, columns: int | None, topic: str | None) -> None:
        self.frames = find_frames(source, columns, topic)
        in_one_folder = len({frame.path.parent for frame in self.frames}) == 1
        self._ids: dict[str, FrameFile] = {}
        for frame in self.frames:
            frame_id = frame.name if in_one_folder else f"{sequence_of(frame.path)}/{frame.name}"
            if (other := self._ids.setdefault(frame_id, frame)) is not frame:
                raise InputError(f"{other.path} and {frame.path} would have the same id. Give just one of them.")

    def write(self, staged: Path, found: list["Detections"]) -> list[str]:
        """Returns notes for the user."""
        by_id = dict(zip(self._ids, found, strict=True))
        boxes = {frame_id: frame.boxes for frame_id, frame in by_id.items()}
        levellings = {frame_id: frame.levelling for frame_id, frame in by_id.items()}
        (staged / predictions.FILE_NAME).write_bytes(predictions.predictions_bytes(boxes))
        (staged / levelling.FILE_NAME).write_bytes(levelling.levelling_bytes(levellings))
        return [found_note(boxes.values())]


class ResultFolder:
    """The Apollo contest's."""

    names = (*files.DETECTION_FILES, levelling.FILE_NAME)

    def __init__(self, source: str | Path, columns: int | None, topic: str | None) -> None:
        self._sequences = find_sequences(source, columns, topic)
        self.frames = each_frame(self._sequences)

    def write(self, staged: Path, found: list["Detections"]) -> list[str]:
        """Returns notes for the user."""
        results = shaped_like(self._sequences, (rules.within_limit(as_results(frame.boxes)) for frame in found))
        files.write_results(staged, apollo.DETECTIONS, results)
        files.write_levellings(staged, shaped_like(self._sequences, (frame.levelling for frame in found)))
        return [found_note(each_frame(results)), *files.unscored_notes(results)]
