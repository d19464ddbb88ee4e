"""A detector's coverage of a fixed site, with pictures of the frames where it missed the most."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from lidar_sim2real import progress, storage
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.geometry.points import Bounds
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.metrics.coverage import ON_NOTHING, ON_STRUCTURE, FrameCoverage, cover, coverage_scores
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.notes import CONFIDENT_SCORE, found_note
from lidar_sim2real.report.page import Report, write_report
from lidar_sim2real.report.pictures import Picture, birds_eye, encode_png
from lidar_sim2real.simulation.twin.background import Background
from lidar_sim2real.simulation.twin.site_frames import FEWEST_FRAMES, read_site

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

_PICTURES = [f"worst_{rank + 1}.png" for rank in range(FEWEST_FRAMES)]
RESULTS = ("scores.json", "report.html", *_PICTURES)
_PICTURE_PX = 1200
_RING_PX = 18
_MISSED_COLOUR = (255, 40, 40)
_NOTES = [
    "No labels were used: this is not AP, and says nothing of classes or of how well boxes fit.",
    "Still objects have a road user's size and never leave: parked cars and people standing, but also bins.",
]


@dataclass(frozen=True, eq=False)
class _CoveredFrame:
    name: str
    points: np.ndarray  # (N, 3) in the site's level axes
    coverage: FrameCoverage


def measure_coverage(
    detector: "Detector", files: Sequence[FrameFile], guard: Guard, min_score: float, out: Path
) -> Outcome:
    """Score the frames that the guard admits, within its kit's range, and write `RESULTS` into `out`."""
    site, records = read_site(files, guard, guard.kit.range_m if guard.kit else None, "validation")
    background = Background(site)
    counts: Counter[str] = Counter()
    found = []
    passed_over = []
    worst: list[_CoveredFrame] = []
    detected = detector.detect_each(records, lambda file: site.select(file.read()))
    for file, detections in zip(progress.track(records, "Detecting"), detected, strict=True):
        if detections.refusal:
            passed_over.append(f"Passed over {detections.refusal}")
            continue
        points = site.level(file.read())
        boxes = site.levelling.to_level(detections.boxes)
        coverage = cover(points, background.classify(points), boxes[boxes.scores >= min_score])
        counts += coverage.counts()
        found.append(boxes[boxes.scores >= CONFIDENT_SCORE])
        worst.append(_CoveredFrame(file.path.name, points, coverage))
        worst = sorted(worst, key=lambda frame: -len(frame.coverage.missed))[: len(_PICTURES)]

    scores = coverage_scores(counts) | {"frames": len(found)}
    notes = [*guard.notes, *passed_over, found_note(found), *_NOTES]
    pictures = [_picture(frame, site.bounds_m) for frame in worst]
    with storage.results(out, RESULTS) as staged:
        written = [
            storage.write_json(staged / "scores.json", scores),
            write_report(staged, Report(f"Coverage at score {min_score:g}", notes, scores, pictures=pictures)),
        ]
        for name, picture in zip(_PICTURES, pictures, strict=False):
            written.append(storage.write_atomic(staged / name, encode_png(picture.image)))
    return Outcome([out / path.name for path in written], scores, notes)


def _picture(frame: _CoveredFrame, bounds_m: Bounds) -> Picture:
    left, bottom, _, right, top, _ = bounds_m
    coverage = frame.coverage
    missed = f"the {len(coverage.missed):,} of {coverage.transient:,} transient points missed"
    picture = birds_eye(
        frame.points,
        coverage.boxes,
        title=frame.name,
        caption=f"Red: {missed}. Ringed: false boxes.",
        extent_m=(left, bottom, right, top),
        size_px=_PICTURE_PX,
    )
    size_px = np.array(picture.image.shape[1::-1])

    def pixels(places: np.ndarray) -> np.ndarray:
        return ((places[:, :2] - (left, top)) / (right - left, bottom - top) * size_px).astype(int).clip(0, size_px - 1)

    columns, rows = pixels(frame.points[coverage.missed]).T
    picture.image[rows, columns] = _MISSED_COLOUR
    false_boxes = coverage.boxes.values[np.isin(coverage.verdicts, (ON_STRUCTURE, ON_NOTHING))]
    for centre in pixels(false_boxes).tolist():
        cv2.circle(picture.image, centre, _RING_PX, (255, 255, 255), 1, cv2.LINE_AA)
    return picture
