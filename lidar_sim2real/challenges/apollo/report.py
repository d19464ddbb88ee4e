"""What the contest's report shows: frames with their results, and the causes of the errors."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.challenges.apollo import rules
from lidar_sim2real.challenges.apollo.score import Scoring
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.sequences import BySequence, each_frame, frame_keys
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.metrics import breakdown, contest
from lidar_sim2real.metrics.clear_mot import count_errors
from lidar_sim2real.report.mistakes import mistake_pictures
from lidar_sim2real.report.page import Curve, Report, Table
from lidar_sim2real.report.pictures import Picture, birds_eye
from lidar_sim2real.report.tables import Cell

if TYPE_CHECKING:
    from lidar_sim2real.simulation.config import Simulation

PICTURED_FRAMES = 4


def beside_simulated(points: np.ndarray, simulation: "Simulation") -> list[Picture]:
    """A real frame's (N, 3 or more) level points, and a frame like those that the detector was trained on."""
    from lidar_sim2real.simulation.generator import Generator

    if simulation.input_files():  # a twin or a mesh doesn't travel with the checkpoint
        return []
    frame = next(iter(Generator(simulation).frames(1)))
    extent_m = (-contest.RANGE_M, -contest.RANGE_M, contest.RANGE_M, contest.RANGE_M)
    return [
        birds_eye(points, title="A real frame", extent_m=extent_m),
        birds_eye(frame.points, labels=frame.boxes, title="A simulated training frame", extent_m=extent_m),
    ]


def frame_pictures(
    results: BySequence[Boxes], labels: BySequence[Boxes] | None, clouds: BySequence[FrameFile] | None = None
) -> list[Picture]:
    keys = frame_keys(labels or results)
    return [
        birds_eye(
            clouds[name][frame].read() if clouds else np.zeros((0, 3)),
            results[name][frame],
            labels[name][frame] if labels else None,
            title=f"{name}/{frame}",
        )
        for name, frame in keys[:: len(keys) // PICTURED_FRAMES + 1]
    ]


def with_errors(report: Report, scoring: Scoring, clouds: BySequence[FrameFile] | None = None) -> Report:
    """The report with the baseline, the points lost to each cause, the curves and, given clouds, the worst mistakes."""
    keys = frame_keys(scoring.detections)
    matches = each_frame(scoring.detections)
    files = [clouds[name][frame] for name, frame in keys] if clouds else None
    diagnoses = [
        breakdown.diagnose(match, files[row].read() if files else None)
        for row, match in enumerate(progress.track(matches, "Finding the causes of errors"))
    ]
    lost = breakdown.lost_map(diagnoses, contest.all_point_ap)
    if (mota := scoring.scores["MOTA"]) is not None:  # the headline is then the total
        lost = {cause: rules.DETECTION_POINTS * cost for cause, cost in lost.items()}
        lost["tracking"] = rules.TRACKING_POINTS * (1 - mota)
    names = [f"{name}/{frame}" for name, frame in keys]
    mistakes = mistake_pictures(diagnoses, names, lambda row: files[row].read()) if files else {}
    return replace(
        report,
        published={"The contest's baseline": rules.BASELINE},
        lost_points=lost,
        curves=[Curve(name, c.recall, c.precision) for name, c in contest.precision_curves(matches).items()],
        tables=_tracking_tables(scoring),
        pictures=[*report.pictures, *mistakes.values()],
    )


def _tracking_tables(scoring: Scoring) -> list[Table]:
    rows: list[list[Cell]] = [
        [sequence, name, count.labels, count.misses, count.false_results, count.mismatches, count.mota]
        for sequence, frames in scoring.tracks.items()
        for name in contest.CLASSES
        if (count := count_errors(list(frames.values()), name)).labels
    ]
    columns = ["sequence", "class", "labels", "misses", "false results", "mismatches", "MOTA"]
    return [Table("Tracking", columns, rows)] if rows else []
