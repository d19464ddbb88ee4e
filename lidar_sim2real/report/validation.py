"""A detector measured on labelled frames: its scores, the causes of what it loses, and pictures of its mistakes."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lidar_sim2real import progress, storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.text import json_bytes
from lidar_sim2real.geometry.plausibility import ImplausiblePoints
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.metrics import breakdown, contest
from lidar_sim2real.metrics.labelled import LabelledScorer
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import map_in_threads
from lidar_sim2real.report.mistakes import mistake_pictures
from lidar_sim2real.report.notes import describe_cause, found_note
from lidar_sim2real.report.page import LEAST_LOSS_TO_NAME, Curve, Report, Table, write_report
from lidar_sim2real.report.pictures import encode_png
from lidar_sim2real.report.scorecard import Scorecard
from lidar_sim2real.report.tables import align

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

RESULTS = ("scores.json", "provenance.json", "false_objects.png", "misses.png", "report.html")
_TIMED_FRAMES = 15
_MOST_CAUSES_NAMED = 3


def validate_detector(
    detector: "Detector", frames: LabelledSet, scorer: LabelledScorer, min_score: float, out: Path
) -> Outcome:
    """Errors are counted and pictured from `min_score` up."""
    storage.check_replaceable(*(out / name for name in RESULTS))
    found = detector.detect_each([file.frame for file in frames.files], lambda frame: frame.read())
    detections = list(progress.track(found, "Detecting", len(frames)))

    def level_points(index: int) -> np.ndarray:
        return detections[index].levelling.points(frames[index].points)

    scored = [(each.boxes, file, each.levelling) for each, file in zip(detections, frames.files, strict=True)]
    matches = [scorer.match(*frame) for frame in scored]
    headline = scorer.scores(matches)
    if headline["mAP"] is None:
        raise InputError(f"{frames.source.folder} has no label of a scored class within range: nothing to measure.")
    card = Scorecard.of(scorer, scored)
    scores = headline | card.scores()

    def diagnose(index: int) -> breakdown.Diagnosis:
        return breakdown.diagnose(matches[index], level_points(index), scorer.min_iou)

    diagnoses = list(map_in_threads(diagnose, range(len(matches))))
    curves = contest.precision_curves(matches)
    by_range = breakdown.ap_by_range(matches, scorer.average_precision)
    lost = breakdown.lost_map(diagnoses, scorer.average_precision)
    errors = {name: breakdown.error_counts(diagnoses, name, min_score) for name in curves}
    pictures = mistake_pictures(diagnoses, [record.id for record in frames.records], level_points, min_score)
    notes = [
        *_training_overlap_notes(detector.provenance, frames),
        *(f"No boxes for {each.refusal}" for each in detections if each.refusal),
        found_note(each.boxes for each in detections),
        detector.convention_note,
        _method_note(frames, scorer),
        *card.notes(),
        "mAP by range: " + ", ".join(f"{band} {row['mAP']:.3f}" for band, row in by_range.items()) + ".",
        _loss_note(lost),
        *frames.notes,
    ]

    made_from = detector.provenance.model_dump(mode="json")
    validated_on = [record.model_dump(mode="json") for record in frames.records]
    report = Report(
        "Validation",
        notes,
        headline,
        lost_points=lost,
        curves=[Curve(name, curve.recall, curve.precision) for name, curve in curves.items()],
        tables=[
            *card.tables(),
            card.reliability_table(),
            _table("AP by range", by_range),
            _table(f"Errors at a score threshold of {min_score:g}", errors),
        ],
        pictures=list(pictures.values()),
        provenance=made_from,
    )
    files = {
        "scores.json": json_bytes(
            {**scores, **card.details(), "by_range": by_range, "lost_mAP": lost, "errors": errors}
        ),
        "provenance.json": json_bytes({"checkpoint": made_from, "validated_on": validated_on}),
        **{f"{name}.png": encode_png(picture.image) for name, picture in pictures.items()},
    }
    with storage.results(out, RESULTS) as staged:
        for name, content in files.items():
            (staged / name).write_bytes(content)
        write_report(staged, report)
    summary = "\n\n".join([align(list(headline.items())), *map(_as_text, card.tables())])
    return Outcome([out / name for name in (*files, "report.html")], scores, notes, summary, intervals=card.intervals())


def frames_per_second(detector: "Detector", frames: LabelledSet) -> float:
    """From points to boxes, one frame at a time, by the median of a few frames."""
    seconds = []
    for row in np.linspace(0, len(frames) - 1, _TIMED_FRAMES, dtype=int):
        points = frames.files[row].frame.read()
        start = time.perf_counter()
        with suppress(ImplausiblePoints):
            detector(points)
        seconds.append(time.perf_counter() - start)
    return 1 / float(np.median(seconds))


def _training_overlap_notes(provenance: Provenance, frames: LabelledSet) -> list[str]:
    notes = []
    for use, subject in (("training", "checkpoint was trained on"), ("label_statistics", "convention was fitted to")):
        used = {frame.sha256 for frame in provenance.real_frames if frame.use == use}
        if seen := sum(record.sha256 in used for record in frames.records):
            notes.append(f"The {subject} {seen:,} of these frames, so the scores flatter it.")
    return notes


def _method_note(frames: LabelledSet, scorer: LabelledScorer) -> str:
    recalls = scorer.layout.recall_points or "all"
    view = ", within the view of the camera" if frames.files[0].view else ""
    return f"The labels are in the {frames.layout} layout. AP is {recalls}-point, at 3D IoU {scorer.min_iou:g}{view}."


def _loss_note(lost: Mapping[str, float]) -> str:
    largest = sorted(lost.items(), key=lambda loss: -loss[1])[:_MOST_CAUSES_NAMED]
    causes = [f"{describe_cause(cause)} ({cost:.3f})" for cause, cost in largest if cost >= LEAST_LOSS_TO_NAME]
    return f"Most mAP is lost to {', '.join(causes)}." if causes else "No mAP was lost."


def _table(title: str, columns: Mapping[str, Mapping[str, float | None]]) -> Table:
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    cells = [[describe_cause(row), *(column.get(row, "no labels") for column in columns.values())] for row in rows]
    return Table(title, ["", *columns], cells)


def _as_text(table: Table) -> str:
    return f"{table.title}\n{align([table.columns, *table.rows])}"
