"""LUMPI: `MeasurementN/lidar/NNNNNN.ply`, with a `Label.csv` beside the frames or in a tree of its own."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import lumpi
from lidar_sim2real.formats.archive import read_bytes
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.labelled_sets.base import Layout
from lidar_sim2real.geometry.boxes import Boxes


class Lumpi(Layout):
    name = "lumpi"
    convention = "lumpi"
    classes = lumpi.SCORED_CLASSES
    half_width_m = lumpi.HALF_WIDTH_M
    recall_points = 40

    def __init__(self, folder: str | Path, columns: int | None = None) -> None:
        super().__init__(Path(folder).parent if _is_table(Path(folder)) else folder, columns)
        self._labels: dict[Path, dict[int, Boxes]] = {}
        self._claims: dict[tuple[Path, int], Path] = {}

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        return any(map(_is_table, files))

    def labels(self, cloud: Path) -> Boxes | None:
        name = FrameFile(cloud).name
        table = self._table_for(cloud)
        if table is None or not name.isdecimal():
            return None
        number = int(name)
        if (rival := self._claims.setdefault((table, number), cloud)) != cloud:
            raise InputError(f"{table} could belong to either {rival} or {cloud}. Keep one of them.")
        if table not in self._labels:
            self._labels[table] = lumpi.read_labels(table)
        labels = self._labels[table]
        is_covered = bool(labels) and next(iter(labels)) <= number <= next(reversed(labels))
        return labels.get(number, Boxes.of()) if is_covered else None

    def _table_for(self, cloud: Path) -> Path | None:
        tables = self._tables
        found = next((tables[key] for key in (_recording(cloud), *cloud.parents) if key in tables), None)
        if found is None and len(tables) == 1 and not cloud.is_relative_to(self.folder):
            return next(iter(tables.values()))
        return found

    @cached_property
    def _tables(self) -> dict[int | Path, Path]:
        tables: dict[int | Path, Path] = {}
        for table in filter(_is_table, self.files):
            other = tables.setdefault(_recording(table), table)
            if other != table and read_bytes(other) != read_bytes(table):
                raise InputError(f"{other} and {table} label the same frames differently. Keep one of them.")
        return tables


def _is_table(path: Path) -> bool:
    return path.name.lower() == "label.csv"


def _recording(path: Path) -> int | Path:
    """The measurement's number or, where the path gives none, the file's folder."""
    measurement = lumpi.measurement_of(path)
    return path.parent if measurement is None else measurement
