"""What every verb returns."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    written: list[Path] = field(default_factory=list)
    scores: dict[str, float | None] = field(default_factory=dict)  # the headline first; None where it can't be had
    notes: list[str] = field(default_factory=list)
    summary: str = ""  # where the scores are too many for a list: as tables, which a terminal shows instead
    alerts: list[str] = field(default_factory=list)  # failed checks, which a terminal shows before all else
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95 %, of the scores that have one
