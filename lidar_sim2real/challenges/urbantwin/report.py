"""What `report.html` says about an UrbanTwin entry."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sim2real.challenges.urbantwin.advice import unmeasured_parts
from lidar_sim2real.challenges.urbantwin.score import (
    DETECTION_WEIGHT,
    REALISM_WEIGHT,
    Result,
    realism_terms,
    reference_points,
)
from lidar_sim2real.challenges.urbantwin.submission import Submission
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.kit import Reference, Track
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.report.page import Curve, Report, Table
from lidar_sim2real.report.pictures import Picture, birds_eye
from lidar_sim2real.report.tables import Cell

_RUNNER_UP_AP = {
    "Person": 0.316,
    "Car": 0.683,
    "Bicycle": 0.143,
    "Motorcycle": 0.018,
    "Bus": 0.0,
    "Truck": 0.07,
    "Van": 0.153,
}
PUBLISHED = {
    "first in 2026": {"score_combined": 0.5541, "mAP_3d_0.5_R40": 0.2047},
    "second in 2026": {
        "score_combined": 0.5430,
        "score_realism": 0.9342,
        "mAP_3d_0.5_R40": 0.1975,
        **{f"AP_3d_0.5_R40_{name}": ap for name, ap in _RUNNER_UP_AP.items()},
    },
    "third in 2026": {"score_combined": 0.5377, "score_realism": 0.9402},
}
PICTURED_FRAMES = 4
PICTURED_SCORE = 0.3


def describe(
    submission: Submission,
    reference: Reference,
    result: Result,
    test_frames: Mapping[str, Path],
    notes: list[str],
    provenance: Mapping[str, Any],
) -> Report:
    track = reference.track
    return Report(
        f"UrbanTwin Sim2Real: {track.track_name}",
        notes,
        result.summary(),
        PUBLISHED if track.track_name.upper() == "LUMPI" else {},  # not beside the demo's simulated score
        lost_points(result, track),
        [Curve(name, ranking.recall, ranking.precision) for name, ranking in result.rankings.items()],
        [_class_table(submission, result, track)],
        _pictures(submission, reference, result, test_frames),
        provenance,
    )


def lost_points(result: Result, track: Track) -> dict[str, float]:
    """How the gap to a combined score of 1 divides among the distances and the classes."""
    lost = {f"{part}: unmeasured, so up to": weight for part, weight in unmeasured_parts(result.scores).items()}
    if result.scores.get("score_realism") is not None:
        terms = realism_terms(result.scores, track)
        lost |= {f"Realism: {name}": REALISM_WEIGHT * (1 - term) / len(terms) for name, term in terms.items()}
    if (detection := result.scores.get("score_detection")) is not None:
        full_marks = track.normalization["AP"][1]
        gaps = {name: max(full_marks - ranking.average_precision(), 0) for name, ranking in result.rankings.items()}
        share = DETECTION_WEIGHT * (1 - detection) / (sum(gaps.values()) or 1)
        lost |= {f"Detection: {name}": share * gap for name, gap in gaps.items()}
    return lost


def _class_table(submission: Submission, result: Result, track: Track) -> Table:
    found = Boxes.join(list(submission.predictions.values()))
    labels = Boxes.join(list(result.labels.values()))
    groups = (np.strings.lower(boxes.names) for boxes in (found, found[found.scores >= PICTURED_SCORE], labels))
    counts = [[int((names == name.lower()).sum()) for name in track.class_names] for names in groups]
    columns: dict[str, Sequence[Cell]] = {
        "Class": track.class_names,
        "Detections": counts[0],
        f"With a score of {PICTURED_SCORE} or more": counts[1],
    }
    if result.rankings:
        columns["Labels"] = counts[2]
        columns["AP"] = [
            result.scores[f"AP_3d_0.5_R40_{name}"] if name in result.rankings else "no labels"
            for name in track.class_names
        ]
    return Table("Classes", list(columns), list(zip(*columns.values(), strict=True)))


def _pictures(
    submission: Submission, reference: Reference, result: Result, test_frames: Mapping[str, Path]
) -> list[Picture]:
    x_min, y_min, _, x_max, y_max, _ = reference.track.point_cloud_range
    extent = (x_min, y_min, x_max, y_max)
    pictures = []
    ids = reference.track.detection_test_frame_ids
    for frame in ids[:: max(len(ids) // PICTURED_FRAMES, 1)][:PICTURED_FRAMES]:
        boxes = submission.predictions[frame]
        labels = result.labels.get(frame) or None
        caption = f"Detections with a score of {PICTURED_SCORE} or more." + (" Labels are white." if labels else "")
        shown = boxes[(boxes.scores >= PICTURED_SCORE) & np.isfinite(boxes.values).all(axis=1)]
        points = read_cloud(test_frames[frame]) if frame in test_frames else np.empty((0, 3), np.float32)
        pictures.append(birds_eye(points, shown, labels, title=f"Test frame {frame}", caption=caption, extent_m=extent))
    pictures += [
        birds_eye(reference_points(path, []), title="A reference frame", extent_m=extent)
        for path in reference.frames[:1]
    ]
    return [*pictures, birds_eye(submission.frames[0], title="A submitted frame", extent_m=extent)]
