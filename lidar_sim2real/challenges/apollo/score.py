"""The contest's table, from results and labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lidar_sim2real.challenges.apollo.rules import DETECTION_POINTS, TRACKING_POINTS
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.apollo import Results
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.labelled_sets.simulated import Simulated
from lidar_sim2real.formats.recordings import Recording, by_recording
from lidar_sim2real.formats.sequences import (
    BySequence,
    Frames,
    by_sequence,
    each_frame,
    frame_keys,
    named_like,
    sequence_of,
)
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.metrics import contest
from lidar_sim2real.metrics.clear_mot import velocity_errors
from lidar_sim2real.metrics.matching import FrameMatch


@dataclass(frozen=True, eq=False)
class Scoring:
    scores: dict[str, float | None]  # those that can be had come first
    detections: BySequence[FrameMatch]
    tracks: BySequence[FrameMatch]  # empty without tracks, or without ids in the labels
    notes: list[str]

    def velocity_scores(self, recordings: Mapping[str, Recording]) -> dict[str, float | None]:
        errors: list[float] = []
        for name, matches in self.tracks.items():
            recording = recordings[name]
            rows = [row for row, frame in enumerate(recording.frames) if frame in matches]
            errors.extend(velocity_errors(list(matches.values()), recording.poses[rows], recording.times_s[rows]))
        return {"velocity_error_mps": contest.mean_or_none(errors)}


def read_reference(source: str | Path, frames: Frames) -> BySequence[Boxes]:
    """Labels in the contest's layouts, or in any that `simulate` writes. `frames` are those known to exist."""
    if not Simulated.recognises([path.absolute() for path in list_files(source)]):
        return apollo.read_labels(source, frames)
    folder = Path(source).absolute()
    files = Simulated(folder.parent if folder.name == "labels" else folder).labelled_files()
    return by_sequence((f.frame.path, sequence_of(f.frame.path), FrameId(f.frame.name), f.boxes) for f in files)


def labels_for(recordings: Mapping[str, Recording], frames: Frames, reference: str | Path) -> BySequence[Boxes]:
    """The labels of those of the recordings' `frames` that have any."""
    found = read_reference(reference, frames)
    labels = by_recording(found, recordings)
    if not any(labels.values()):
        raise InputError(
            f"{reference} labels none of these frames: it has the sequences {', '.join(found)}, "
            f"and the frames are from {', '.join(frames)}."
        )
    return labels


def score_results(results: Results, labels: BySequence[Boxes]) -> Scoring:
    """Every labelled frame needs its results."""
    notes = []
    tracks = _match(results.tracks, labels, "tracking") if results.tracks is not None else {}
    detections = _match(results.detections, labels, "detection") if results.detections is not None else tracks
    if results.detections is None:
        notes.append("There are no detection results, so AP is that of the tracks' boxes.")
    if results.tracks is None:
        notes.append("There are no tracking results, so there is no MOTA and no total.")
    elif any((boxes.ids < 0).any() for boxes in each_frame(labels)):
        tracks = {}
        notes.append("The labels have no track ids, so there is no MOTA and no total.")
    if unlabelled := len(each_frame(results.detections or results.tracks or {})) - len(each_frame(labels)):
        notes.append(f"Frames without labels were not scored: {unlabelled}.")

    parts = contest.detection_scores(each_frame(detections))
    parts |= contest.tracking_scores([list(frames.values()) for frames in tracks.values()])
    mean_ap = parts["mAP"]
    mota = parts["MOTA"]
    total = None if mean_ap is None or mota is None else DETECTION_POINTS * mean_ap + TRACKING_POINTS * mota
    scores = dict(sorted({"total": total, **parts}.items(), key=lambda item: item[1] is None))
    return Scoring(scores, detections, tracks, notes)


def _match(results: BySequence[Boxes], labels: BySequence[Boxes], task: str) -> BySequence[FrameMatch]:
    results = named_like(results, labels)
    if missing := [f"{name}/{frame}.txt" for name, frame in frame_keys(labels) if frame not in results.get(name, ())]:
        raise InputError(
            f"The {task} results lack {missing[0]} ({len(missing)} in all). The contest wants a file for every frame, "
            "empty if nothing was found. To score part of a set, give only that part's labels as the reference."
        )
    return {
        name: {frame: contest.match(results[name][frame], boxes) for frame, boxes in frames.items()}
        for name, frames in labels.items()
    }
