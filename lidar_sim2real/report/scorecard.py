"""The figures that papers give for a detector, as named scores, as tables and as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

from lidar_sim2real.formats.labelled_sets import LabelledFile
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.metrics import bootstrap, kitti, measures
from lidar_sim2real.metrics.bootstrap import Estimate
from lidar_sim2real.metrics.labelled import LabelledScorer
from lidar_sim2real.metrics.reliability import BIN_EDGES, Reliability
from lidar_sim2real.report.notes import counted
from lidar_sim2real.report.page import Table
from lidar_sim2real.report.tables import Cell

_TITLES = {"iou50": "IoU 0.5", "iou70": "IoU 0.7", "centre": "By centre distance", "3d": "3D", "bev": "bird's-eye"}
_FEW_FRAMES = 20


@dataclass(frozen=True)
class Scorecard:
    frame_count: int
    classes: measures.ApTable
    categories: measures.ApTable  # empty where they are the classes
    kitti_cells: list[kitti.KittiAp]  # empty unless the labels have KITTI's difficulties
    reliability: Reliability
    calibration_error: Estimate | None

    @classmethod
    def of(cls, scorer: LabelledScorer, frames: Sequence[tuple[Boxes, LabelledFile, Levelling]]) -> Self:
        """From each frame's detections in its own axes, its labels and its levelling."""
        resamples = bootstrap.resample(range(len(frames)))
        compared = [scorer.compare(*frame) for frame in frames]
        classes = measures.ap_table(compared, scorer.average_precision, resamples)
        categories = {}
        if scorer.layout.classes is not None:
            merged = [measures.by_category(frame) for frame in compared]
            categories = measures.ap_table(merged, scorer.average_precision, resamples)
        kitti_cells = []
        views = [file.view for _, file, _ in frames]
        if all(views) and any(view and view.visibility for view in views):
            kitti_cells = kitti.kitti_table([kitti.KittiFrame.of(*frame) for frame in frames], resamples)
        reliability = Reliability.of(compared)
        return cls(len(frames), classes, categories, kitti_cells, reliability, reliability.error(resamples))

    def scores(self) -> dict[str, float | None]:
        values = {name: estimate.value for name, estimate in self._estimates().items()}
        return {**measures.mean_scores(self.classes), "calibration_error": None, **values}

    def intervals(self) -> dict[str, tuple[float, float]]:
        return {name: estimate.interval for name, estimate in self._estimates().items() if estimate.interval}

    def details(self) -> dict[str, Any]:
        """What `scores.json` holds about the scores, under their names."""
        estimates = self._estimates()
        details = {
            "intervals": {name: estimate.interval for name, estimate in estimates.items()},
            "counts": {name: estimate.count for name, estimate in estimates.items()},
            "reliability": self.reliability.bins(),
        }
        devkit = {cell.score_name: cell.devkit_ap for cell in self.kitti_cells}
        return details | ({"kitti_devkit": devkit} if devkit else {})

    def tables(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [name, row["iou50"].count, *(ap.text() for ap in row.values())]
            for name, row in (self.classes | self.categories).items()
        ]
        columns = ["", "Labels", *(_TITLES[name] for name in measures.CRITERIA)]
        by_view = groupby(self.kitti_cells, lambda cell: cell.view)
        kitti_tables = [_kitti_table(view, list(cells)) for view, cells in by_view]
        return [Table("AP (95 % interval)", columns, rows), *kitti_tables]

    def reliability_table(self) -> Table:
        rows: list[list[Cell]] = [[band, *row.values()] for band, row in self.reliability.bins().items()]
        return Table("Calibration of the scores", ["Score", "Detections", "Mean score", "Precision"], rows)

    def notes(self) -> list[str]:
        notes = []
        if error := self.calibration_error:
            results = f"{counted(error.count, 'detection')} scoring {BIN_EDGES[0]:g} or more"
            notes.append(f"Calibration error {error.text()}, over {results}.")
        moderate = [cell for cell in self.kitti_cells if (cell.view, cell.difficulty) == ("3d", "moderate")]
        if moderate:
            figures = ", ".join(f"{cell.name} {cell.devkit_ap:.1f}" for cell in moderate)
            note = f"Sampled as by KITTI's devkit, moderate 3D AP is {figures}."
            if any(cell.ap.count <= kitti.RECALL_POINTS for cell in moderate):
                note += f" That under-reports a class with {kitti.RECALL_POINTS} labels or fewer."
            notes.append(note)
        if 1 < self.frame_count < _FEW_FRAMES:
            notes.append(f"Intervals from only {self.frame_count} frames are likely to be too narrow.")
        return notes

    def _estimates(self) -> dict[str, Estimate]:
        return {
            **({"calibration_error": self.calibration_error} if self.calibration_error else {}),
            **measures.named_estimates(self.classes | self.categories),
            **{cell.score_name: cell.ap for cell in self.kitti_cells},
        }


def _kitti_table(view: str, cells: Sequence[kitti.KittiAp]) -> Table:
    rows: list[list[Cell]] = []
    for name, of_class in groupby(cells, lambda cell: cell.name):
        found = {cell.difficulty: cell.ap for cell in of_class}
        aps = [found.get(difficulty.name) for difficulty in kitti.DIFFICULTIES]
        counts = " / ".join(str(ap.count if ap else 0) for ap in aps)
        rows.append([name, counts, *(ap.text(decimals=1) if ap else None for ap in aps)])
    columns = ["", "Labels", *(difficulty.name.capitalize() for difficulty in kitti.DIFFICULTIES)]
    return Table(f"KITTI's {_TITLES[view]} AP at 40 recalls, in percent", columns, rows)
