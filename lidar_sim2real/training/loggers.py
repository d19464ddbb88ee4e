"""metrics.csv, as a Lightning logger."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from lidar_sim2real import storage


class MetricsCsv(Logger):
    """One row a step. Unlike Lightning's `CSVLogger`, it is written whole, and carries on after an interruption."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.rows: dict[int, dict[str, float]] = {}

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        values = {name: float(value) for name, value in metrics.items() if name != "epoch"}  # data never repeats
        if values:
            self.rows.setdefault(int(step or 0), {}).update(values)

    def latest(self, name: str) -> float | None:
        return next((row[name] for _, row in sorted(self.rows.items(), reverse=True) if name in row), None)

    def read(self) -> None:
        for row in csv.DictReader(self.path.read_text(encoding="utf-8").splitlines()):
            step = int(row.pop("step"))
            self.rows[step] = {name: float(value) for name, value in row.items() if value}

    @rank_zero_only
    def write(self, path: Path | None = None) -> None:
        text = io.StringIO()
        columns = dict.fromkeys(name for row in self.rows.values() for name in row)
        writer = csv.DictWriter(text, ["step", *columns])
        writer.writeheader()
        for step, row in sorted(self.rows.items()):
            writer.writerow({"step": step} | {name: f"{value:.6g}" for name, value in row.items()})
        storage.write_atomic(path or self.path, text.getvalue().encode())
