"""Cells of tables, for people and for spreadsheets."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import BinaryIO

Cell = str | float | None

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def format_cell(cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, str | int):
        return str(cell)
    if abs(cell) >= 100:
        return f"{cell:.1f}".removesuffix(".0")
    return f"{cell:.4f}" if cell == 0 or abs(cell) >= 1e-4 else f"{cell:.2e}"


def align(rows: Sequence[Sequence[Cell]]) -> str:
    texts = [[format_cell(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts)


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """What `write_csv` writes."""
    content = io.BytesIO()
    write_csv(content, columns, rows)
    return content.getvalue()


def write_csv(file: BinaryIO, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Row by row. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = codecs.getwriter("utf-8")(file, "backslashreplace")
    csv.writer(text).writerows([_defuse(cell) for cell in row] for row in chain([columns], rows))


def _defuse(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
