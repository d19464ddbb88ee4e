"""A model-labelled set: labelling every recording of a source, and writing the result in one of the formats."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges.apollo import files
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import levelling, lumpi
from lidar_sim2real.formats.model_labelled import MANIFEST, Format, Manifest
from lidar_sim2real.formats.recordings import (
    Recording,
    by_recording,
    find_trajectories,
    open_recordings,
    recording_notes,
)
from lidar_sim2real.formats.sequences import find_sequences
from lidar_sim2real.guard.ids import PathClues
from lidar_sim2real.labelling import road_users
from lidar_sim2real.labelling.recording import LabelledRecording, label_recording
from lidar_sim2real.labelling.report import labelling_report
from lidar_sim2real.labelling.writers import WRITERS, Frame, Writer, one_word
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import map_in_threads
from lidar_sim2real.report.notes import counted, refusal_notes
from lidar_sim2real.report.page import write_report
from lidar_sim2real.report.tables import Cell, to_csv, write_csv

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

_ROAD_USERS = "road_users.csv"
_SUMMARIES = (files.STATES, _ROAD_USERS, levelling.FILE_NAME, "report.html", MANIFEST)
_RESULTS = (*dict.fromkeys(name for writer in WRITERS.values() for name in writer.folders), *_SUMMARIES)
_NAME_DIGITS = 6


@dataclass(frozen=True)
class LabellingJob:
    """The options of the `label` verb."""

    frames: str | Path
    checkpoint: str | Path | Sequence[str | Path]
    poses: str | Path | None
    topic: str | None
    format: Format
    convention: str | Path | None
    min_score: float
    rate_hz: float
    thorough: bool
    clouds: bool
    columns: int | None
    out: Path

    @property
    def writer(self) -> Writer:
        return WRITERS[self.format]

    def run(self) -> Outcome:
        self._check_out()
        sequences = find_sequences(self.frames, self.columns, self.topic)
        poses = self.poses or (self.frames if find_trajectories(self.frames) else None)
        recordings = open_recordings(sequences, poses, self.rate_hz)
        clouds = by_recording(sequences, recordings)

        from lidar_sim2real.detection.detector import Detector

        detector = Detector.load(self.checkpoint, self.thorough, convention=self.convention)
        detector = detector.for_data(self.writer.convention, f"format={self.format}")
        labelled: dict[str, LabelledRecording] = {}
        next_id = 0
        for name, recording in recordings.items():
            labelled[name] = label_recording(detector, recording, clouds[name], self.min_score, next_id)
            next_id = max(next_id, labelled[name].next_id)
        return self._write(labelled, detector)

    def _check_out(self) -> None:
        """Any earlier set is replaced as a whole, so a correction in any format's files stops the run."""
        results = [self.out / name for name in _RESULTS]
        source = Path(self.frames).resolve()
        if source == self.out.resolve() or any(source.is_relative_to(path.resolve()) for path in results):
            raise InputError(f"The labels would replace the frames in {self.frames}. Choose another folder with out=.")
        storage.check_replaceable(*results)

    def _write(self, labelled: Mapping[str, LabelledRecording], detector: "Detector") -> Outcome:
        sequences = _frames(labelled)
        frames = [frame for each in sequences.values() for frame in each]
        recordings = {name: each.recording for name, each in labelled.items()}
        users = {
            name: road_users.road_users(name, each, list(map(self.writer.file_name, sequences[name])))
            for name, each in labelled.items()
        }
        manifest = self._manifest(frames, detector)
        boxes = sum(len(frame.level_boxes) for frame in frames)
        notes = [
            f"{counted(sum(map(len, users.values())), 'road user')} with {counted(boxes, 'box', 'boxes')} in "
            f"{counted(len(frames), 'frame')}. They are model-labelled, so check them before you rely on them.",
            detector.convention_note,
            *refusal_notes(refusal for each in labelled.values() for refusal in each.refusals),
            *recording_notes(recordings),
        ]
        if self.writer.is_level and not all(frame.levelling.is_identity for frame in frames):
            notes.append(f"Clouds and boxes were turned level, as that format needs. {levelling.FILE_NAME} says how.")

        with storage.results(self.out, _RESULTS) as staged:
            for path, content in self.writer.label_files(frames):
                _write_file(staged / path, content)
            if self.clouds:
                self._write_clouds(staged, frames)
            self._write_states(staged, sequences, recordings)
            rows = (user.summary.row() for each in users.values() for user in each)
            (staged / _ROAD_USERS).write_bytes(to_csv(road_users.COLUMNS, rows))
            levellings = {f"{frame.sequence}/{frame.source_id}": frame.levelling for frame in frames}
            (staged / levelling.FILE_NAME).write_bytes(levelling.levelling_bytes(levellings))
            (staged / MANIFEST).write_bytes(manifest.content())
            write_report(staged, labelling_report(labelled, users, notes, manifest.provenance))
            written = [self.out / name for name in _RESULTS if (staged / name).exists()]
            self._check_out()  # someone may have corrected the earlier labels in the meantime
        return Outcome(written, notes=notes)

    def _write_clouds(self, staged: Path, frames: Sequence[Frame]) -> None:
        contents = progress.track(map_in_threads(self.writer.cloud_content, frames), "Writing clouds", len(frames))
        for content, frame in zip(contents, frames, strict=True):
            _write_file(staged / self.writer.cloud_path(frame), content)

    def _write_states(
        self, staged: Path, sequences: Mapping[str, Sequence[Frame]], recordings: Mapping[str, Recording]
    ) -> None:
        """As `track` does, and with each frame's name in the set."""
        with (staged / files.STATES).open("wb") as file:
            write_csv(file, (*files.STATE_COLUMNS, "file"), self._state_rows(sequences, recordings))

    def _state_rows(
        self, sequences: Mapping[str, Sequence[Frame]], recordings: Mapping[str, Recording]
    ) -> Iterator[list[Cell]]:
        for sequence, frames in sequences.items():
            for number, frame in enumerate(frames):
                name = self.writer.file_name(frame)
                for row in files.state_rows(frame.own_boxes, sequence, recordings[sequence], number):
                    yield [*row, name]

    def _manifest(self, frames: Sequence[Frame], detector: "Detector") -> Manifest:
        checkpoints = [self.checkpoint] if isinstance(self.checkpoint, str | Path) else self.checkpoint
        first = frames[0].source
        return Manifest(
            format=self.format,
            checkpoints=[Path(checkpoint).name for checkpoint in checkpoints],
            convention=detector.convention.model_dump(mode="json"),
            class_kinds={one_word(name): kind for name, kind in detector.class_kinds.items()},
            provenance=detector.provenance.model_dump(mode="json"),
            from_lumpi=lumpi.is_lumpi_frame(first.path.resolve()),
            sources={
                self.writer.cloud_path(frame): PathClues.of(frame.source.path.resolve().as_posix()).short
                for frame in frames
            },
        )


def _frames(labelled: Mapping[str, LabelledRecording]) -> dict[str, list[Frame]]:
    """The frames of one sequence keep their numbers, if their names are such. Any others are counted from 0."""
    ids = [frame for each in labelled.values() for frame in each.recording.frames]
    keeps_numbers = len(labelled) == 1 and all(frame.name.isdecimal() for frame in ids)
    numbers = [frame.name if keeps_numbers else str(row) for row, frame in enumerate(ids)]
    digits = max(_NAME_DIGITS, *map(len, numbers))
    names = (number.zfill(digits) for number in numbers)
    return {
        sequence: [
            Frame(sequence, frame, next(names), cloud, level, boxes)
            for frame, cloud, level, boxes in zip(
                each.recording.frames, each.clouds, each.levellings, each.boxes, strict=True
            )
        ]
        for sequence, each in labelled.items()
    }


def _write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
