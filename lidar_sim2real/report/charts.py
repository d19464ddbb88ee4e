"""Figures over the steps of a training, for a report."""

import csv
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_TRAINING_COLUMNS = {"loss": "Training loss", "val/mAP": "mAP on simulated frames, during training"}


@dataclass(frozen=True, eq=False)
class Chart:
    """Both axes start at 0."""

    title: str
    points: np.ndarray  # (N, 2) step and value

    @property
    def ends(self) -> list[float]:
        return [float(end) or 1.0 for end in self.points.max(axis=0).clip(0)]

    def shares(self) -> list[list[float]]:
        """The points, as shares of each axis."""
        return (self.points.clip(0) / self.ends).tolist()


def training_charts(metrics: Path) -> list[Chart]:
    """From a training's metrics.csv. A checkpoint may have come without one, or beside someone else's."""
    charts = []
    with suppress(OSError, ValueError, KeyError, TypeError, csv.Error):
        rows = list(csv.DictReader(metrics.read_text(encoding="utf-8").splitlines()))
        for column, title in _TRAINING_COLUMNS.items():
            points = [(float(row["step"]), float(row[column])) for row in rows if row.get(column)]
            if points := [point for point in points if math.isfinite(sum(point))]:
                charts.append(Chart(title, np.array(points)))
    return charts
