"""Measure a detector at a fixed site that has no labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, PositiveInt

from lidar_sim2real import progress
from lidar_sim2real.guard.guard import AdmittedFrame, Guard
from lidar_sim2real.guard.provenance import Dataset
from lidar_sim2real.metrics.coverage import ON_NOTHING, ON_STRUCTURE, FrameCoverage, cover, coverage_scores
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.page import Report, write_report
from lidar_sim2real.report.pictures import Picture, birds_eye, encode_png
from lidar_sim2real.simulation.twin.background import Background
from lidar_sim2real.simulation.twin.survey import Bounds, crop, survey
from lidar_sim2real.storage import check_replaceable, write_atomic, write_json

_PICTURES, _PICTURE_PX, _MISSED_COLOUR = 4, 1200, (255, 40, 40)  # never more pictures than the fewest frames
_NOTES = [
    "No labels were used: this is not AP, and says nothing of classes or of how well boxes fit.",
    "Still objects have a road user's size and never leave: parked cars and people standing, but also bins.",
]


def coverage(
    *,
    checkpoint: str | Path | Sequence[str | Path],
    frames: str | Path,
    kit: str | Path | None = None,
    dataset: Dataset = "lumpi",
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.3,
    thorough: bool = False,
    columns: PositiveInt | None = None,
    out: str | Path = "outputs/coverage",
) -> Outcome:
    """Measure a detector at a fixed site without labels: how much traffic it boxes, and how many boxes are false.

    Args:
        checkpoint: a shipped name or a path. Several in a list are fused.
        frames: a folder or zip of the site's frames: 16 or more, best some seconds apart.
        kit: a starting kit. Its forbidden frames are left out under any name, and only its range is measured.
        dataset: whose frame numbers these are. LUMPI's forbidden numbers apply only to lumpi.
        min_score: the score from which a box counts as confident.
        thorough: fuse eight flipped and turned views of each frame.
        columns: values per point in .bin files, where their layout doesn't say.
        out: the folder to write to.

    Examples:
        lidar-sim2real coverage checkpoint=lumpi frames=Measurement4/lidar kit=starting_kit
    """
    from lidar_sim2real.detection.detector import Detector

    out, guard = Path(out), Guard(kit, dataset)
    picture_paths = [out / f"worst_{rank + 1}.png" for rank in range(_PICTURES)]
    check_replaceable(out / "scores.json", out / "report.html", *picture_paths)
    detector = Detector.load(checkpoint, thorough)

    def admitted(description: str) -> Iterator[AdmittedFrame]:
        return progress.track(guard.admit(frames, columns, "validation"), description)

    range_m = guard.kit.range_m if guard.kit else None
    background = Background(survey((frame.points for frame in admitted("Finding what stands still")), range_m))
    counts: Counter[str] = Counter()
    worst: list[tuple[str, np.ndarray, FrameCoverage]] = []
    for frame in admitted("Detecting"):
        points = crop(frame.points, background.bounds_m)
        boxes = detector(points)
        result = cover(points, background.layers(points), boxes[boxes.scores >= min_score])
        counts += result.counts() + Counter(frames=1)
        worst = sorted([*worst, (frame.path.name, points, result)], key=lambda each: -len(each[2].missed))[:_PICTURES]

    scores, notes = coverage_scores(counts) | {"frames": counts["frames"]}, [*guard.notes, *_NOTES]
    pictures = [_picture(*each, background.bounds_m) for each in worst]
    written = [write_atomic(path, encode_png(p.image)) for path, p in zip(picture_paths, pictures, strict=True)]
    report = write_report(out, Report(f"Coverage at score {min_score:g}", notes, scores, pictures=pictures))
    return Outcome([write_json(out / "scores.json", scores), report, *written], scores, notes)


def _picture(name: str, points: np.ndarray, result: FrameCoverage, bounds_m: Bounds) -> Picture:
    left, bottom, _, right, top, _ = bounds_m
    caption = f"Red: the {len(result.missed):,} of {result.transient:,} transient points missed. Ringed: false boxes."
    extent_m = left, bottom, right, top
    picture = birds_eye(points, result.boxes, title=name, caption=caption, extent_m=extent_m, size_px=_PICTURE_PX)
    size_px = np.array(picture.image.shape[1::-1])

    def pixels(places: np.ndarray) -> np.ndarray:
        return ((places[:, :2] - (left, top)) / (right - left, bottom - top) * size_px).astype(int).clip(0, size_px - 1)

    columns, rows = pixels(points[result.missed]).T
    picture.image[rows, columns] = _MISSED_COLOUR
    for centre in pixels(result.boxes.values[np.isin(result.verdicts, (ON_STRUCTURE, ON_NOTHING))]).tolist():
        cv2.circle(picture.image, centre, 18, (255, 255, 255), 1, cv2.LINE_AA)
    return picture
