"""A convention fitted to labelled frames: its file, what changed, and what that gains."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lidar_sim2real import progress, storage
from lidar_sim2real.conventions.box_fitting import FEWEST_PAIRS, Pairs, common_categories
from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.conventions.labelling import Labeller, Learnt
from lidar_sim2real.detection.calibration import FOLDS, Calibration, FoundFrame
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.text import json_bytes
from lidar_sim2real.geometry.iou import paired_iou
from lidar_sim2real.geometry.plausibility import ImplausiblePoints
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.kinds import CATEGORIES
from lidar_sim2real.metrics import measures
from lidar_sim2real.metrics.labelled import LabelledScorer
from lidar_sim2real.metrics.matching import Comparison
from lidar_sim2real.metrics.reliability import Reliability
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.notes import counted, refusal_notes
from lidar_sim2real.report.tables import Cell, align

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

RESULTS = ("convention.yaml", "scores.json", "provenance.json")
_CRITERIA = {"iou50": "IoU 0.5", "iou70": "IoU 0.7"}


def calibrate_detector(detector: "Detector", frames: LabelledSet, out: Path) -> Outcome:
    """The fit starts from the detector's convention."""
    found, refusals = _find_objects(detector, frames)
    finisher = detector.finisher
    may_switch = not finisher.is_settled
    calibration = Calibration(finisher.learnt, LabelledScorer(frames.source), finisher.convention, may_switch)
    pairs = calibration.pairs(found)
    if not len(pairs.labels):
        raise InputError(
            f"No label of a road user in {frames.source.folder} lies on a detection, so there is nothing to fit. "
            "Look at the labels with the view verb, or give other frames."
        )
    fitted = calibration.fit(found).including(frames.provenance)
    before = calibration.compare(finisher.convention, found)
    after = calibration.cross_validate(found) if len(found) > 1 else calibration.compare(fitted, found)
    scores, ap_rows = _scores(calibration.scorer, before, after)

    preset = calibration.better_preset(pairs)
    notes = [
        f"Fitted to {counted(len(pairs.labels), 'label')} that lie on detections, in {counted(len(found), 'frame')}.",
        f"Before the fit, boxes came from {finisher.description}.",
        *([f"The preset {preset} fits these labels better, so the fit started from its boxes."] if preset else []),
        _method_note(len(found)),
        *_unfitted_notes(pairs),
        *_class_notes(finisher.convention, fitted),
        *refusal_notes(refusals),
        *frames.notes,
        f"To use it, give convention={out / RESULTS[0]}",
    ]
    provenance = {
        "checkpoint": detector.provenance.model_dump(mode="json"),
        "calibrated_on": [record.model_dump(mode="json") for record in frames.records],
    }
    contents = [fitted.file_content(), json_bytes(scores | {"cross_validated": len(found) > 1}), json_bytes(provenance)]
    with storage.results(out, RESULTS) as staged:
        for name, content in zip(RESULTS, contents, strict=True):
            (staged / name).write_bytes(content)
    summary = f"{align(ap_rows)}\n\n{align(_box_rows(finisher.convention, fitted, finisher.learnt, pairs))}"
    return Outcome([out / name for name in RESULTS], scores, notes, summary)


def _find_objects(detector: "Detector", frames: LabelledSet) -> tuple[list[FoundFrame], list[str]]:
    """The usable frames, and why the others are not."""
    results = detector.objects_each([file.frame for file in frames.files], lambda frame: frame.read())
    found = []
    refusals = []
    for result, file in zip(progress.track(results, "Detecting", len(frames)), frames.files, strict=True):
        if isinstance(result, ImplausiblePoints):
            refusals.append(str(result))
        else:
            found.append(FoundFrame(file, *result))
    return found, refusals


def _scores(
    scorer: LabelledScorer, before: Sequence[Comparison], after: Sequence[Comparison]
) -> tuple[dict[str, float | None], list[list[Cell]]]:
    """Named as `validate` names them, with `_before` for the starting convention; and as a table."""
    no_resamples = np.empty((0, len(before)))
    scores: dict[str, float | None] = {}
    tables = []
    for suffix, compared in (("", after), ("_before", before)):
        tables.append(measures.ap_table(compared, scorer.average_precision, no_resamples, list(_CRITERIA)))
        error = Reliability.of(compared).error(no_resamples)
        named = {name: ap.value for name, ap in measures.named_estimates(tables[-1]).items()}
        named = {**measures.mean_scores(tables[-1]), **named}
        scores |= {name + suffix: value for name, value in named.items()}
        scores[f"calibration_error{suffix}"] = error.value if error else None
    rows: list[list[Cell]] = [["AP", "Labels", *(f"{title}, before and after" for title in _CRITERIA.values())]]
    for name, new in tables[0].items():
        changes = (f"{tables[1][name][criterion].value:.3f}  {new[criterion].value:.3f}" for criterion in _CRITERIA)
        rows.append([name, new["iou50"].count, *changes])
    return scores, rows


def _box_rows(start: LabelConvention, fitted: LabelConvention, learnt: Learnt, pairs: Pairs) -> list[list[Cell]]:
    drawn = [Labeller(convention, learnt).boxes(pairs.objects) for convention in (start, fitted)]
    rows: list[list[Cell]] = [["Median box, m", "Found", "Before", "After", "Labels", "Mean IoU on these"]]
    for name in dict.fromkeys(pairs.labels.names.tolist()):
        chosen = pairs.labels.names == name
        labels = pairs.labels.values[chosen]
        sizes = [np.median(boxes[:, 3:6], axis=0) for boxes in (drawn[0][chosen], drawn[1][chosen], labels)]
        ious = "  ".join(f"{paired_iou(boxes[chosen], labels).mean():.2f}" for boxes in drawn)
        rows.append([name, len(labels), *(" x ".join(f"{extent:.2f}" for extent in size) for size in sizes), ious])
    return rows


def _method_note(frame_count: int) -> str:
    if frame_count == 1:
        return "With one frame, the AP after is in-sample, and flatters the fit."
    return (
        f"The AP after is cross-validated in {min(FOLDS, frame_count)} folds of frames. "
        "It flatters the fit if the frames show the same objects."
    )


def _unfitted_notes(pairs: Pairs) -> list[str]:
    few = [category for category in CATEGORIES if category not in common_categories(pairs.labels)]
    listed = " and ".join(f"{category}s" for category in few)
    return (
        [f"Fewer than {FEWEST_PAIRS} {listed} were found, so they are drawn and scored as at the start."] if few else []
    )


def _class_notes(start: LabelConvention, fitted: LabelConvention) -> list[str]:
    def shares(classes: dict[str, float]) -> str:
        total = sum(classes.values())
        named = [f"{name} {weight / total:.0%}" for name, weight in classes.items()]
        return ", ".join(named if len(classes) > 1 else classes)

    changes = [
        f"{kind} as {shares(rule.classes)}"
        for kind, rule in fitted.kinds.items()
        if shares(rule.classes) != shares(start.kinds[kind].classes)
    ]
    return [f"It now names {'; '.join(changes)}."] if changes else []
