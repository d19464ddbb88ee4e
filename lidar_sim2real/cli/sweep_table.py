"""The table that ends a sweep."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from lidar_sim2real import storage
from lidar_sim2real.cli import terminal
from lidar_sim2real.errors import unknown_name
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.tables import Cell, align, format_cell, to_csv

MOST_SCORES_SHOWN = 5


@dataclass
class Run:
    folder: str
    settings: dict[str, Any]
    scores: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    intervals: dict[str, Sequence[float]] = field(default_factory=dict)
    error: str = ""

    def score(self, name: str | None) -> float:
        """By default the headline. NaN if there is none."""
        value = self.scores.get(name or next(iter(self.scores), ""))
        return math.nan if value is None else value

    def with_interval(self, name: str) -> Cell:
        value = self.scores.get(name)
        if value is None or name not in self.intervals:
            return value
        low, high = self.intervals[name]
        return f"{value:.3f} ({low:.3f} to {high:.3f})"

    @property
    def status(self) -> str:
        return "failed" if self.error else "done"

    @property
    def apart_from_seed(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key.rpartition(".")[2] != "seed"}


def summarise(
    runs: list[Run], folders: Sequence[Path], objectives: Mapping[str, str], notes: list[str], show: Sequence[str] = ()
) -> bool:
    """Print the table, and write it into each of `folders`. `objectives` may give a score to maximize or minimize.

    `show` names the scores to print, which then have their intervals. Says whether the sweep succeeded.
    """
    names = list(dict.fromkeys(name for run in runs for name in run.scores))
    notes = [*notes, *(note for note in runs[0].notes if all(note in run.notes for run in runs))]
    succeeded = not any(run.error for run in runs)
    for direction, objective in objectives.items():
        if objective in names:
            names.sort(key=lambda name: name != objective)
            runs = _ranked(runs, objective, sign=-1 if direction == "maximize" else 1)
        elif not all(run.error for run in runs):
            succeeded = False
            lack = f"These runs have no scores, so there is no {objective} to {direction}."
            notes.append(str(unknown_name("score", objective, names)) if names else lack)

    keys = list(runs[0].settings)
    shown = [name for name in show if name in names] or names[:MOST_SCORES_SHOWN]
    if names and (absent := [name for name in show if name not in names]):
        notes.append(f"These runs have no {', '.join(absent)} to show.")
    cell = Run.with_interval if show else lambda run, name: run.scores.get(name)
    rows = [
        [*map(short, run.settings.values()), *(cell(run, name) for name in shown), run.status, run.folder]
        for run in runs
    ]
    print(align([[*keys, *shown, "status", "folder"], *rows]), end="\n\n")
    over_seeds = names if runs[0].apart_from_seed.keys() != set(keys) else []
    if over_seeds:
        print(f"Mean ± standard deviation over seeds:\n{align(_seed_rows(runs, shown))}", end="\n\n")

    columns = [*keys, *names, *(f"{name}_{part}" for name in over_seeds for part in ("mean", "std"))]
    with_interval = [name for name in show if any(name in run.intervals for run in runs)]
    columns += [f"{name}_{end}" for name in with_interval for end in ("low", "high")]
    rows = [
        [
            *map(as_text, run.settings.values()),
            *map(run.scores.get, names),
            *(part for name in over_seeds for part in _mean_and_deviation(_repeats(run, runs), name)),
            *(end for name in with_interval for end in run.intervals.get(name, (None, None))),
            *(run.status, run.folder, run.error),
        ]
        for run in runs
    ]
    content = to_csv([*columns, "status", "folder", "error"], rows)
    tables = [storage.write_atomic(folder / "sweep.csv", content) for folder in folders]
    notes += [f"{Path(run.folder).name} failed: {run.error}" for run in runs if run.error]
    terminal.print_outcome(Outcome(tables[:1], notes=notes))
    return succeeded


def short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else as_text(value)


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _ranked(runs: list[Run], objective: str, sign: int) -> list[Run]:
    """Best first. Settings are ranked by their mean over seeds, so that one lucky seed doesn't decide."""

    def rank(run: Run) -> tuple[bool, float, float]:
        mean, _ = _mean_and_deviation(_repeats(run, runs), objective)
        own = run.score(objective)
        return (False, sign * mean, sign * own) if mean is not None and math.isfinite(own) else (True, 0, 0)

    return sorted(runs, key=rank)


def _repeats(run: Run, runs: list[Run]) -> list[Run]:
    """The runs that differ from this one in their seed at most."""
    return [other for other in runs if other.apart_from_seed == run.apart_from_seed]


def _mean_and_deviation(runs: list[Run], name: str) -> tuple[float | None, float | None]:
    values = [score for run in runs if math.isfinite(score := run.score(name))]
    return fmean(values) if values else None, stdev(values) if len(values) > 1 else None


def _seed_rows(runs: list[Run], names: list[str]) -> list[list[Cell]]:
    rows: list[list[Cell]] = [[*runs[0].apart_from_seed, *names, "seeds"]]
    for run in runs:
        repeats = _repeats(run, runs)
        if repeats[0] is run:
            spreads = [" ± ".join(map(format_cell, _mean_and_deviation(repeats, name))) for name in names]
            rows.append([*map(short, run.apart_from_seed.values()), *spreads, sum(not each.error for each in repeats)])
    return rows
