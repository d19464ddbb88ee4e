"""Text files as people save them: with or without a BOM, CRLF, tabs and blank lines."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes

LARGEST_INTEGER = 2**53  # that a float64 holds exactly


@dataclass(frozen=True, slots=True)
class Row:
    """One line of a table. Its errors name the file and the line."""

    path: Path
    line: int
    fields: list[str]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {cause}")

    def numbers(self, start: int = 0, stop: int | None = None) -> list[float]:
        """The fields from `start` up to `stop`, which must be there, as finite numbers."""
        if stop is not None and len(self.fields) < stop:
            raise self.error(f"expected at least {stop} values, found {len(self.fields)}.")
        fields = self.fields[start:stop]
        if (values := _finite_numbers(fields)) is None:
            wrong = next(field for field in fields if _finite_numbers([field]) is None)
            raise self.error(f"'{wrong[:40]}' is not a finite number.")
        return values

    def integer(self, index: int) -> int:
        """Also takes `3.0`, which is how NumPy and spreadsheets save a 3."""
        (value,) = self.numbers(index, index + 1)
        if not value.is_integer() or abs(value) > LARGEST_INTEGER:
            raise self.error(f"'{self.fields[index]}' is not a whole number of at most 15 digits.")
        return int(value)


def _finite_numbers(fields: list[str]) -> list[float] | None:
    try:
        values = list(map(float, fields))
    except ValueError:
        return None
    return values if all(map(math.isfinite, values)) else None


def decode(content: bytes, name: str | Path) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it again as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text. Save it again as UTF-8.")
    return text


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path), path)


def read_rows(path: str | Path, widths: Collection[int] | None = None) -> list[Row]:
    """A whitespace table, without blank lines and `#` comments. `widths` lists the field counts allowed."""
    path = Path(path)
    lines = (line.partition("#")[0].split() for line in read_text(path).splitlines())
    rows = [Row(path, number, fields) for number, fields in enumerate(lines, 1) if fields]
    for row in rows:
        if widths is not None and len(row.fields) not in widths:
            expected = " or ".join(map(str, sorted(widths)))
            raise row.error(f"expected {expected} values separated by spaces, found {len(row.fields)}.")
    return rows


def parse_json(content: bytes, name: str | Path) -> Any:
    text = decode(content, name)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error


def read_json(path: str | Path) -> Any:
    return parse_json(read_bytes(path), path)


def json_bytes(value: Any, indent: int | None = 2) -> bytes:
    """Strict JSON: a value that is not finite is an error."""
    return (json.dumps(value, indent=indent, allow_nan=False) + "\n").encode()
