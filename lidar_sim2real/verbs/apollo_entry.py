"""The Apollo contest behind the `submit` and `score` verbs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges import apollo as rules
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.apollo import DETECTIONS, TRACKS, BySequence
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.metrics import breakdown, contest
from lidar_sim2real.metrics.clear_mot import count_errors
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.mistakes import mistake_pictures
from lidar_sim2real.report.page import Curve, Report, Table, write_report
from lidar_sim2real.report.pictures import Picture, birds_eye
from lidar_sim2real.report.tables import Cell
from lidar_sim2real.tracking.sequences import track_sequences
from lidar_sim2real.tracking.tracker import Tracker, Tracking
from lidar_sim2real.verbs import apollo_files
from lidar_sim2real.verbs.track import FIXED_SENSOR_NOTE

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector
    from lidar_sim2real.simulation.config import Simulation

TITLE = "Apollo detection and tracking"
PICTURED_FRAMES = 4
ReadPoints = Callable[[str, int], np.ndarray]


def submit_apollo(
    *,
    frames: str | Path,
    poses: str | Path | None = None,
    checkpoint: str | Path | Sequence[str | Path] | None = None,
    reference: str | Path | None = None,
    thorough: bool = False,
    columns: int | None = None,
    out: str | Path = "outputs/submit",
) -> Outcome:
    """Detect and track every frame, pack both uploads, and score them if there are labels."""
    out, settings = Path(out), Tracking(scores="calibrated")
    summaries = [out / name for name in ("scores.json", "provenance.json", "report.html", apollo_files.ANIMATION)]
    entry = [*apollo_files.result_paths(out, DETECTIONS), *apollo_files.result_paths(out, TRACKS)]
    entry.append(out / apollo_files.STATES)
    storage.check_replaceable(*entry, *summaries)
    clouds = apollo.find_frames(frames)
    poses = poses or (frames if apollo.holds_poses(frames) else None)
    stamps = rules.poses_for(clouds, poses, settings.rate_hz)
    labels = rules.labels_for(clouds, reference) if reference else None

    from lidar_sim2real.detection.detector import Detector

    def read_points(name: str, number: int) -> np.ndarray:
        return read_cloud(clouds[name][number], columns)

    detector = Detector.load(checkpoint or "street", thorough=thorough)
    first_points = read_points(*_frame_keys(clouds)[0])
    Tracker().update(rules.as_results(detector(first_points)))  # compiles, before the clock starts
    started_s = time.perf_counter()
    detections = _detect(detector, clouds, read_points)
    tracks = track_sequences(detections, stamps, settings)
    storage.remove(*entry, *summaries)  # so that a kill from here on can't leave halves of two entries
    apollo_files.write_results(out, DETECTIONS, detections)
    apollo_files.write_results(out, TRACKS, tracks)
    rate_hz = len(apollo.each_frame(clouds)) / (time.perf_counter() - started_s)

    verdict = "meets" if rate_hz >= rules.REQUIRED_RATE_HZ else "MISSES"
    notes = [f"{rate_hz:.1f} frames/s from files to files {verdict} the contest's {rules.REQUIRED_RATE_HZ} Hz rule."]
    notes += [FIXED_SENSOR_NOTE] * (poses is None)
    provenance = detector.provenance.model_dump(mode="json")
    report = Report(TITLE, provenance=provenance)
    scores: dict[str, float | None] = {}
    if labels:
        scoring = rules.score_results(apollo.Results(detections, tracks), labels)
        scores = scoring.scores | scoring.velocity_scores(stamps)
        notes += [*scoring.notes, rules.BASELINE_NOTE]
        report = _with_errors(report, scoring, read_points)
    scores["frames_per_second"] = rate_hz

    pictures = [*_beside_simulated(first_points, detector.simulation), *_frame_pictures(tracks, labels, read_points)]
    apollo_files.write_states(out, tracks, stamps)
    apollo_files.write_animation(out, tracks, stamps, read_points)
    storage.write_json(summaries[0], scores)
    storage.write_json(summaries[1], provenance)
    write_report(out, replace(report, notes=notes, scores=scores, pictures=[*pictures, *report.pictures]))
    return Outcome([*entry, *summaries], scores, notes)


def score_apollo(*, submission: str | Path, reference: str | Path, out: str | Path = "outputs/score") -> Outcome:
    """Score a result folder or its zip, or a folder that holds both."""
    storage.check_replaceable(Path(out) / "scores.json", Path(out) / "report.html")
    results = apollo.read_results(submission)
    boxes = results.tracks or results.detections or {}
    labels = apollo.read_labels(reference, boxes)
    scoring = rules.score_results(results, labels)
    notes = [*scoring.notes, rules.BASELINE_NOTE]
    pictures = _frame_pictures(apollo.named_like(boxes, labels), labels, lambda name, number: np.zeros((0, 3)))
    report = replace(_with_errors(Report(TITLE, notes, scoring.scores), scoring, None), pictures=pictures)
    written = [storage.write_json(Path(out) / "scores.json", scoring.scores), write_report(out, report)]
    return Outcome(written, scoring.scores, notes)


def _frame_keys(sequences: rules.Frames) -> list[tuple[str, int]]:
    return [(name, number) for name, numbers in sequences.items() for number in numbers]


def _detect(detector: "Detector", clouds: BySequence[Path], read_points: ReadPoints) -> BySequence[Boxes]:
    detections: BySequence[Boxes] = {name: {} for name in clouds}
    keys = _frame_keys(clouds)
    found = progress.track(detector.each(keys, lambda key: read_points(*key)), "Detecting", len(keys))
    for (name, number), boxes in zip(keys, found, strict=True):
        detections[name][number] = rules.as_results(boxes)
    return detections


def _beside_simulated(points: np.ndarray, simulation: "Simulation") -> list[Picture]:
    from lidar_sim2real.simulation.generator import Generator

    if simulation.twin:  # its folder doesn't travel with the checkpoint
        return []
    frame, extent_m = next(iter(Generator(simulation).frames(1))), contest.RANGE_M * np.array([-1, -1, 1, 1])
    return [
        birds_eye(points, title="A real frame", extent_m=extent_m.tolist()),
        birds_eye(frame.points, labels=frame.boxes, title="A simulated training frame", extent_m=extent_m.tolist()),
    ]


def _frame_pictures(
    results: BySequence[Boxes], labels: BySequence[Boxes] | None, read_points: ReadPoints
) -> list[Picture]:
    keys = _frame_keys(labels or results)
    return [
        birds_eye(read_points(name, n), results[name][n], labels[name][n] if labels else None, title=f"{name}/{n}")
        for name, n in keys[:: len(keys) // PICTURED_FRAMES + 1]
    ]


def _with_errors(report: Report, scoring: rules.Scoring, read_points: ReadPoints | None) -> Report:
    keys = _frame_keys(scoring.detections)
    matches = apollo.each_frame(scoring.detections)
    pairs = progress.track(zip(keys, matches, strict=True), "Finding the causes of errors", len(keys))
    diagnoses = [breakdown.diagnose(match, read_points(*key) if read_points else None) for key, match in pairs]
    lost, mota = breakdown.lost_map(diagnoses, contest.all_point_ap), scoring.scores["MOTA"]
    if mota is not None:  # the headline is then the total
        lost = {cause: rules.DETECTION_POINTS * cost for cause, cost in lost.items()}
        lost["tracking"] = rules.TRACKING_POINTS * (1 - mota)
    rows: list[list[Cell]] = [
        [sequence, name, count.labels, count.misses, count.false_results, count.mismatches, count.mota]
        for sequence, frames in scoring.tracks.items()
        for name in contest.CLASSES
        if (count := count_errors(list(frames.values()), name)).labels
    ]
    columns = ["sequence", "class", "labels", "misses", "false results", "mismatches", "MOTA"]
    names = [f"{name}/{number}" for name, number in keys]
    mistakes = mistake_pictures(diagnoses, names, lambda index: read_points(*keys[index])) if read_points else {}
    return replace(
        report,
        published={"The contest's baseline": rules.BASELINE},
        lost_points=lost,
        curves=[Curve(name, c.recall, c.precision) for name, c in contest.precision_curves(matches).items()],
        tables=[Table("Tracking", columns, rows)] if rows else [],
        pictures=list(mistakes.values()),
    )
