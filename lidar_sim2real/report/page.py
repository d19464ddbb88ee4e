"""`report.html`: what a challenge says about an entry, as one self-contained page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sim2real.report.pictures import Picture


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision against recall, of any length."""

    label: str
    recall: np.ndarray
    precision: np.ndarray


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]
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


def write_report(out: str | Path, report: Report) -> Path:
    """Write `out/report.html`."""
    raise NotImplementedError
