"""`report.html`: what a challenge says about an entry, as one self-contained page."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml
from pydantic_core import to_jsonable_python

from lidar_sim2real import storage
from lidar_sim2real.report import wandb_logging
from lidar_sim2real.report.charts import Chart
from lidar_sim2real.report.notes import describe_cause
from lidar_sim2real.report.pictures import Picture, encode_png
from lidar_sim2real.report.tables import Cell, format_cell

MOST_POINTS_ON_A_CURVE = 400
MOST_SCORES_AS_TILES = 6
LEAST_LOSS_TO_NAME = 5e-4


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision against recall, of any length."""

    label: str
    recall: np.ndarray
    precision: np.ndarray

    def thinned(self) -> np.ndarray:
        """(N, 2) recall and precision, few enough to draw, evenly spaced along the curve."""
        points = np.nan_to_num(np.column_stack([self.recall, self.precision]).astype(float))
        points = np.vstack([points[:1] * (0, 1), points])  # from recall 0, so that even one detection is a line
        if len(points) <= MOST_POINTS_ON_A_CURVE:
            return points
        length = np.abs(np.diff(points, axis=0, prepend=points[:1])).sum(axis=1).cumsum()
        return points[np.unique(np.searchsorted(length, np.linspace(0, length[-1], MOST_POINTS_ON_A_CURVE)))]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""


@dataclass(frozen=True)
class Report:
    """All text is shown as text. Empty parts are left out."""

    title: str
    notes: Sequence[str] = ()  # what the reader must know first, such as "scored on simulated data"
    scores: Mapping[str, float | None] = field(default_factory=dict)  # the headline first
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # entrant -> keys of `scores`
    lost_points: Mapping[str, float] = field(default_factory=dict)  # cause -> how much of the headline it costs
    curves: Sequence[Curve] = ()
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()  # shown two abreast, so real and simulated frames go in pairs
    provenance: Mapping[str, Any] = field(default_factory=dict)  # plain data
    alerts: Sequence[str] = ()  # failed checks, which lead the page
    advice: Sequence[str] = ()  # what to try next, the most useful first
    charts: Sequence[Chart] = ()


def write_report(out: str | Path, report: Report) -> Path:
    """Write `out/report.html`."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(cell=format_cell, data_url=_data_url)
    losses = [(describe_cause(cause), float(cost)) for cause, cost in report.lost_points.items()]
    losses = [(cause, cost) for cause, cost in losses if math.isfinite(cost) and cost >= LEAST_LOSS_TO_NAME]
    provenance = to_jsonable_python(report.provenance, fallback=str)
    page = templates.get_template("page.html").render(
        report=report,
        tiles=[item for item in report.scores.items() if item[1] is not None][:MOST_SCORES_AS_TILES],
        scores=_scores_beside_published(report),
        losses=sorted(losses, key=lambda loss: -loss[1]),
        provenance=yaml.safe_dump(provenance, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110),
    )
    wandb_logging.log_curves(report.curves)
    wandb_logging.log_pictures(report.pictures)
    return storage.write_atomic(Path(out) / "report.html", page.encode(errors="backslashreplace"))


def _scores_beside_published(report: Report) -> Table:
    """A score that is neither measured nor published has no row."""
    measured = {name: value for name, value in report.scores.items() if value is not None}
    if not report.published:
        return Table("Scores", ["Score", "Value"], list(measured.items()))
    published: dict[str, list[str]] = {name: [] for name in measured}
    for entrant, scores in report.published.items():
        for name, value in scores.items():
            published.setdefault(name, []).append(f"{value:g} ({entrant})")
    rows: list[list[Cell]] = [
        [name, measured.get(name, "not measured"), "; ".join(others)] for name, others in published.items()
    ]
    caption = "Published results come from the organisers' test data, and compare only with scores on the same data."
    return Table("Scores", ["Score", "This entry", "Published"], rows, caption)


def _data_url(image: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(encode_png(image)).decode()
