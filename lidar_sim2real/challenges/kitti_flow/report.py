"""An entry's scores, as JSON and as a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sim2real.challenges.kitti_flow.score import Scorer
from lidar_sim2real.formats.flow import FlowTruth, colour_flow, tolerance_px
from lidar_sim2real.report.page import Report, Table, write_report
from lidar_sim2real.report.pictures import Picture
from lidar_sim2real.storage import write_json

SCORE_FILES = ("scores.json", "report.html")
PUBLISHED = {
    "Vaquero et al. 2018, over 90 pairs": {
        "fl_all": 25.84,
        "fl_bg": 20.88,
        "fl_fg": 52.58,
        "fl_all_noc": 24.33,
        "fl_bg_noc": 18.65,
        "fl_fg_noc": 51.56,
    }
}
# For no truth, an error within half the tolerance, one within all of it, and an outlier.
_ERROR_COLOURS = np.array([(0, 0, 0), (50, 90, 190), (170, 210, 235), (230, 60, 40)], np.uint8)


def write_scores(
    folder: Path,
    scorer: Scorer,
    notes: Sequence[str],
    pictures: Sequence[Picture] = (),
    provenance: Mapping[str, Any] | None = None,
) -> None:
    """Write the `SCORE_FILES`."""
    scores = scorer.scores()
    write_json(folder / "scores.json", {**scores, "pairs": scorer.by_pair})
    rows = [[name, *pair_scores.values()] for name, pair_scores in scorer.by_pair.items()]
    report = Report(
        "KITTI Flow 2015: a local evaluation",
        notes,
        scores,
        published=PUBLISHED if rows else {},
        tables=[Table("Each pair", ["pair", *scores], rows, "EPE in pixels, the rest in per cent.")] if rows else [],
        pictures=pictures,
        provenance=provenance or {},
    )
    write_report(folder, report)


def pair_pictures(name: str, flow: np.ndarray, truth: FlowTruth | None) -> list[Picture]:
    """Of an (H, W, 2) estimate, and of its errors."""
    pictures = [Picture(name, colour_flow(flow), "Hue is direction, and saturation is length.")]
    if truth:
        errors = np.linalg.norm(flow - truth.flow, axis=-1) / tolerance_px(truth.flow)
        colours = _ERROR_COLOURS[1 + (errors > 0.5) + (errors > 1) - np.isnan(errors)]
        pictures.append(Picture("Its errors", colours, "Red pixels are outliers; black ones have no truth."))
    return pictures
