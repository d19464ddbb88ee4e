"""The `validate` verb."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges.apollo import as_results
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import lumpi
from lidar_sim2real.formats.labelled_sets import LabelledFile
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.guard.ids import short_id
from lidar_sim2real.guard.labelled import LabelledSet, renamed
from lidar_sim2real.metrics import breakdown, contest
from lidar_sim2real.metrics.average_precision import Ranking
from lidar_sim2real.metrics.matching import ANY_CLASS, FrameMatch, match_frame
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.mistakes import mistake_pictures
from lidar_sim2real.report.page import Curve, Report, Table, write_report
from lidar_sim2real.report.pictures import encode_png

_LUMPI_CLASSES = [name for name in lumpi.CLASSES if name != "Unknown"]
_LUMPI_HALF_WIDTH_M = 40.0


def validate(
    *,
    checkpoint: str | Path | Sequence[str | Path],
    labels: str | Path,
    kit: str | Path | None = None,
    count: PositiveInt | None = None,
    min_iou: Annotated[float, Field(gt=0, le=1)] = 0.5,
    range_m: PositiveFloat | None = None,
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.3,
    thorough: bool = False,
    columns: int | None = None,
    out: str | Path = "outputs/validate",
) -> Outcome:
    """Measure a detector on your labelled frames, and show what it gets wrong.

    Args:
        checkpoint: a shipped name or a path, or several to fuse.
        labels: a folder or zip with clouds and their labels, in the layout of LUMPI, UT-LUMPI, KITTI or Apollo.
        kit: a challenge's starting kit, whose forbidden frames are then recognised under any name.
        count: use at most this many frames, evenly spread.
        min_iou: the 3D IoU at which a result hits a label.
        range_m: score within this distance. By default, within the benchmark's own range.
        min_score: where errors are counted and pictured. AP uses every result.
        thorough: use the slower, better mode of detection.
        columns: values per point in `.bin` files, where their layout doesn't say.
        out: the folder to write to.

    Examples:
        lidar-sim2real validate checkpoint=street labels=kitti/object/training count=500
        lidar-sim2real validate checkpoint=lumpi labels=LUMPI/Measurement4 kit=starting_kit count=200
    """
    from lidar_sim2real.detection.detector import Detector

    out = Path(out)
    outputs = ("scores.json", "provenance.json", "report.html", "false_objects.png", "misses.png")
    storage.check_replaceable(*(out / name for name in outputs))
    detector = Detector.load(checkpoint, thorough=thorough)
    frames = LabelledSet(labels, kit, "validation", columns, count)
    roadside = frames.layout in ("lumpi", "ut_lumpi")
    area = Ranking.average_precision if roadside else contest.all_point_ap
    diagnoses, found = [], detector.each(range(len(frames)), lambda index: frames[index].points)
    for index, boxes in enumerate(progress.track(found, "Detecting", len(frames))):
        match = _match(boxes, frames.files[index], roadside, range_m, min_iou)
        diagnoses.append(breakdown.diagnose(match, frames[index].points, min_iou))

    matches = [diagnosis.match for diagnosis in diagnoses]
    areas = breakdown.class_areas(matches, area)
    if not areas:
        raise InputError(f"{labels} has no label of a scored class within range, so there is nothing to measure.")
    scores = {"mAP": contest.mean_or_none(list(areas.values())), **{f"AP_{name}": ap for name, ap in areas.items()}}
    by_range, lost = breakdown.ap_by_range(matches, area), breakdown.lost_map(diagnoses, area)
    errors = {name: breakdown.error_counts(diagnoses, name, min_score) for name in areas}
    notes = [
        f"Frames: {len(frames):,}, in the {frames.layout} layout; {'40-point' if roadside else 'all-point'} AP "
        f"at 3D IoU {min_iou:g}{', within the view of the camera' * (frames.layout == 'kitti')}.",
        "mAP by range: " + ", ".join(f"{band} {row['mAP']:.3f}" for band, row in by_range.items()) + ".",
        "mAP lost to " + ", ".join(f"{cause} {cost:.3f}" for cause, cost in lost.items() if cost >= 5e-4) + "."
        if max(lost.values()) >= 5e-4
        else "No mAP was lost.",
        *frames.notes,
    ]
    trained_on = {frame.sha256 for frame in detector.provenance.real_frames if frame.use == "training"}
    if seen := sum(frame.sha256 in trained_on for frame in frames.provenance.real_frames):
        notes.insert(0, f"The checkpoint was trained on {seen:,} of these frames, so the scores flatter it.")

    names = [short_id(file.cloud.as_posix()) for file in frames.files]
    pictures = mistake_pictures(diagnoses, names, lambda index: frames[index].points, min_score)
    storage.remove(*(out / name for name in outputs))
    details = {"by_range": by_range, "lost_mAP": lost, "errors": errors}
    provenance = detector.provenance.model_dump(mode="json")
    validated_on = frames.provenance.model_dump(mode="json")["real_frames"]
    report = Report(
        "Validation",
        notes,
        scores,
        lost_points=lost,
        curves=[Curve(name, c.recall, c.precision) for name, c in contest.precision_curves(matches).items()],
        tables=[
            Table(
                "AP by range", ["", *by_range], [[k, *(r.get(k) for r in by_range.values())] for k in ("mAP", *areas)]
            ),
            Table(
                f"Errors at score {min_score:g}",
                ["", *errors],
                [[cause, *(counts[cause] for counts in errors.values())] for cause in next(iter(errors.values()))],
            ),
        ],
        pictures=list(pictures.values()),
        provenance=provenance,
    )
    written = [
        storage.write_json(out / "scores.json", {**scores, **details}),
        storage.write_json(out / "provenance.json", {"checkpoint": provenance, "validated_on": validated_on}),
        *(storage.write_atomic(out / f"{name}.png", encode_png(picture.image)) for name, picture in pictures.items()),
        write_report(out, report),
    ]
    return Outcome(written, scores, notes)


def _match(results: Boxes, file: LabelledFile, roadside: bool, range_m: float | None, min_iou: float) -> FrameMatch:
    """By LUMPI's classes and square for a roadside set; otherwise by the Apollo contest's classes and circle."""

    def scope(boxes: Boxes) -> np.ndarray:
        if roadside and range_m is None:
            return np.abs(boxes.values[:, :2]).max(axis=1) <= _LUMPI_HALF_WIDTH_M
        near = np.hypot(boxes.values[:, 0], boxes.values[:, 1]) <= (range_m or contest.RANGE_M)
        return near & file.view.contains(boxes.values) if file.view else near

    if roadside:
        results, labels = (renamed(boxes, _LUMPI_CLASSES, ANY_CLASS) for boxes in (results, file.boxes))
    else:
        results, labels = contest.in_scored_classes(as_results(results)), contest.in_scored_classes(file.boxes)
    return match_frame(results[results.names != ANY_CLASS], labels, scope, min_iou)
