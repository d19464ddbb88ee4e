"""Building an entry from scans, and scoring one from its files."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges.apollo import files, report, rules
from lidar_sim2real.challenges.apollo.score import labels_for, read_reference, score_results
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo, levelling
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.recordings import by_recording, find_trajectories, open_recordings, recording_notes
from lidar_sim2real.formats.sequences import (
    BySequence,
    Frames,
    each_frame,
    find_sequences,
    frame_keys,
    named_like,
    sequence_of,
    shaped_like,
)
from lidar_sim2real.formats.text import json_bytes
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.metrics.contest import as_results
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.calibration import calibrate_detector
from lidar_sim2real.report.notes import counted, found_note, refusal_notes
from lidar_sim2real.report.page import Report, write_report
from lidar_sim2real.report.tables import format_cell
from lidar_sim2real.tracking.config import Tracking
from lidar_sim2real.tracking.recordings import track_recordings
from lidar_sim2real.tracking.sensor_motion import with_poses
from lidar_sim2real.tracking.tracker import Tracker

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detections, Detector

_SUMMARIES = (files.SCORES, "report.html")
_PROVENANCE = "provenance.json"
_ENTRY = (*files.DETECTION_FILES, *files.TRACK_FILES, levelling.FILE_NAME, _PROVENANCE, *_SUMMARIES)
_FITTED_FRAMES = 100
_MOST_ODD_SHARE = 0.02  # of a sequence's frames: a passing lorry may cover the sensor


def build_entry(
    frames: str | Path,
    poses: str | Path | None,
    checkpoint: str | Path | Sequence[str | Path],
    convention: str | Path | None,
    validation: str | Path | None,
    reference: str | Path | None,
    thorough: bool,
    columns: int | None,
    topic: str | None,
    out: Path,
) -> Outcome:
    """As `Apollo.submit`."""
    storage.check_replaceable(*(out / name for name in _ENTRY))
    settings = Tracking(scores="calibrated")
    sequences = find_sequences(frames, columns, topic)
    poses = poses or (frames if find_trajectories(frames) else None)
    recordings = open_recordings(sequences, poses, settings.rate_hz)
    clouds = by_recording(sequences, recordings)
    labels = labels_for(recordings, sequences, reference) if reference else None
    labelled = LabelledSet(validation, None, "label_statistics", columns, _FITTED_FRAMES) if validation else None

    from lidar_sim2real.detection.detector import Detector

    detector = Detector.load(checkpoint, thorough, convention=convention).for_data("apollo", "challenge=apollo")
    fitting_notes: list[str] = []
    if labelled:
        detector, fitting_notes = _fitted(detector, labelled, labels or {}, out / "calibration")
    first_cloud = each_frame(clouds)[0]
    (first,) = detector.detect_each([first_cloud], FrameFile.read)
    Tracker().update(as_results(first.boxes))  # compiles, before the clock starts

    started_s = time.perf_counter()
    found = each_frame(_detect(detector, clouds))
    detections = shaped_like(clouds, (rules.within_limit(as_results(frame.boxes)) for frame in found))
    levellings = shaped_like(clouds, (frame.levelling for frame in found))
    recordings = {name: with_poses(each, clouds[name], detections[name]) for name, each in recordings.items()}
    tracks = track_recordings(recordings, detections, settings, levellings)
    with storage.results(out, _ENTRY) as staged:
        files.write_results(staged, apollo.DETECTIONS, detections)
        files.write_results(staged, apollo.TRACKS, tracks)
        rate_hz = len(found) / (time.perf_counter() - started_s)
        files.write_levellings(staged, levellings)
        files.write_states(staged, tracks, recordings)
        files.write_animation(staged, tracks, recordings, levellings, clouds)

        notes = [
            found_note(each_frame(detections)),
            detector.convention_note,
            *fitting_notes,
            *refusal_notes(frame.refusal for frame in found),
            *files.unscored_notes(detections),
            rules.rate_note(rate_hz),
            *recording_notes(recordings),
        ]
        provenance = detector.provenance.model_dump(mode="json")
        pictures = report.beside_simulated(first.levelling.points(first_cloud.read()), detector.simulation)
        pictures += report.frame_pictures(tracks, labels, clouds)
        page = Report(rules.TITLE, provenance=provenance, pictures=pictures)
        scores: dict[str, float | None] = {}
        if labels:
            scoring = score_results(apollo.Results(detections, tracks), labels)
            scores = scoring.scores | scoring.velocity_scores(recordings)
            notes += [*scoring.notes, rules.BASELINE_NOTE]
            page = report.with_errors(page, scoring, clouds)
        scores["frames_per_second"] = rate_hz
        (staged / _PROVENANCE).write_bytes(json_bytes(provenance))
        _write_summaries(staged, replace(page, notes=notes, scores=scores))
    return Outcome([out / name for name in _ENTRY], scores, notes)


def score_entry(submission: Path, reference: Path, out: Path) -> Outcome:
    """As `Apollo.score`."""
    storage.check_replaceable(*(out / name for name in _SUMMARIES))
    results = apollo.read_results(submission)
    boxes = results.tracks or results.detections or {}
    labels = read_reference(reference, boxes)
    scoring = score_results(results, labels)
    notes = [*scoring.notes, rules.BASELINE_NOTE]
    page = Report(rules.TITLE, notes, scoring.scores, pictures=report.frame_pictures(named_like(boxes, labels), labels))
    with storage.results(out, _SUMMARIES) as staged:
        _write_summaries(staged, report.with_errors(page, scoring))
    return Outcome([out / name for name in _SUMMARIES], scoring.scores, notes)


def _fitted(detector: "Detector", labelled: LabelledSet, scored: Frames, out: Path) -> tuple["Detector", list[str]]:
    """The detector in a convention fitted to the labels, as by `calibrate`, and notes."""
    fit = calibrate_detector(detector, labelled, out)
    before, after = (format_cell(fit.scores[name]) for name in ("mAP_iou50_before", "mAP_iou50"))
    notes = [f"On {counted(len(labelled), 'frame')} of validation=, fitting took mAP from {before} to {after}."]
    fitted_on = {(sequence_of(file.frame.path), FrameId(file.frame.name)) for file in labelled.files}
    if fitted_on.intersection(frame_keys(scored)):
        notes.append("The scores flatter the entry: some of their frames are those that the convention was fitted to.")
    return detector.redrawn(fit.written[0], "it was fitted to validation="), notes


def _write_summaries(staged: Path, page: Report) -> None:
    (staged / files.SCORES).write_bytes(json_bytes(page.scores))
    write_report(staged, page)


def _detect(detector: "Detector", clouds: BySequence[FrameFile]) -> BySequence["Detections"]:
    """Frames that the detector refuses would be packed as empty, so there may be hardly any."""
    frames = each_frame(clouds)
    found = shaped_like(clouds, progress.track(detector.detect_each(frames, FrameFile.read), "Detecting", len(frames)))
    for name, sequence in found.items():
        refusals = [frame.refusal for frame in sequence.values() if frame.refusal]
        if len(refusals) > _MOST_ODD_SHARE * len(sequence):
            raise InputError(
                f"Of sequence {name}'s {len(sequence)} frames, {len(refusals)} can't be used. {refusals[0]}"
            )
    return found
