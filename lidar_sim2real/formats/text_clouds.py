"""Clouds as tables of text, as VeloView, LidarView, CloudCompare and spreadsheets save them."""

import io
import re
from itertools import islice

import numpy as np

from lidar_sim2real.formats.records import Fields, check_count

_MOST_LEADING_LINES = 100
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|[-+]?(nan|inf)", re.IGNORECASE)
_DECIMAL_COMMAS_AND_SPACES = re.compile(r"(?!.*\.)([^\s,]+(,[0-9][^\s,]*)? +){2,}[^\s,]+(,[0-9][^\s,]*)?")
_UNIT = re.compile(r"\s*[(\[]\w*[)\]]$|_m$")
# VeloView may save the same coordinates more than once. The first of these that a file has is read.
_COORDINATE_NAMES = (
    ("x", "y", "z"),
    ("points_m_xyz:0", "points_m_xyz:1", "points_m_xyz:2"),
    ("points:0", "points:1", "points:2"),
    ("points_0", "points_1", "points_2"),
)
_NAMES_WITHOUT_HEADER = ["x", "y", "z", "intensity"]


def parse_text(text: str, intensity_names: tuple[str, ...]) -> Fields:
    """The coordinates, and the first of `intensity_names` that there is. Raises ValueError with the cause."""
    lines = text.replace('"', "").splitlines()
    start, delimiter, columns = _layout(lines, intensity_names)
    rows = [line for line in lines[start:] if line.strip(",; \t") and not line.startswith("#")]
    if not check_count(len(rows)):
        return {name: np.empty(0) for name in columns}
    if len(_split(rows[-1], delimiter)) < len(_split(rows[0], delimiter)):
        raise ValueError("it is truncated: its last line has fewer values than its first")
    body = "\n".join(rows) if delimiter == "," else "\n".join(rows).replace(",", ".")
    try:
        table = np.loadtxt(io.StringIO(body), delimiter=delimiter, usecols=list(columns.values()), ndmin=2)
    except ValueError as error:
        raise ValueError(_first_fault(lines, start, delimiter, columns) or str(error)) from error
    if delimiter == "," and body.count(",") != len(rows) * rows[0].count(","):
        raise ValueError("its lines have different numbers of commas. Save it with decimal points")
    return dict(zip(columns, table.T, strict=True))


def _layout(lines: list[str], intensity_names: tuple[str, ...]) -> tuple[int, str | None, dict[str, int]]:
    """The first line of points, the delimiter, and each field's column. Titles and a count may come first."""
    above: list[str] = []
    for row, line in enumerate(islice(lines, _MOST_LEADING_LINES)):
        delimiter = _delimiter(line)
        cells = _split(line.lstrip("/# "), delimiter)
        if columns := _named_columns(cells, intensity_names):
            has_count = "".join(lines[row + 1 : row + 2]).strip().isdecimal()  # CloudCompare can add one
            start = row + 1 + has_count
            first = next((line for line in lines[start:] if line.strip()), line)
            if (count := len(_split(first, _delimiter(first)))) > len(cells):
                raise ValueError(
                    f"it names {len(cells)} columns but has {count}. Name them all, and use decimal points"
                )
            return start, _delimiter(first), columns
        if len(cells) >= 3 and all(map(_NUMBER.fullmatch, cells)) and not line.startswith("#"):
            if len(above) == len(cells):
                raise ValueError(f"its columns are {', '.join(above[:8])}. Name the coordinates x, y and z")
            # More columns may be colours, normals or anything else.
            names = _NAMES_WITHOUT_HEADER[: 4 if len(cells) == 4 else 3]
            return row, delimiter, {name: column for column, name in enumerate(names)}
        above = cells if cells and not line.startswith("#") else above
    raise ValueError("it has neither columns named x, y and z, nor lines of three or more numbers")


def _delimiter(line: str) -> str | None:
    """None stands for white space."""
    if explicit := next((each for each in ";\t|" if each in line.strip()), None):
        return explicit
    return "," if "," in line and not _DECIMAL_COMMAS_AND_SPACES.fullmatch(line.strip()) else None


def _split(line: str, delimiter: str | None) -> list[str]:
    return [cell.strip() for cell in line.rstrip(",; \t").split(delimiter)]


def _named_columns(cells: list[str], intensity_names: tuple[str, ...]) -> dict[str, int] | None:
    names = [_UNIT.sub("", cell.lower()) for cell in cells]
    coordinates = next((each for each in _COORDINATE_NAMES if set(each) <= set(names)), None)
    if coordinates is None:
        return None
    columns = {axis: names.index(name) for axis, name in zip("xyz", coordinates, strict=True)}
    intensity = next((name for name in intensity_names if name in names), None)
    return columns | ({intensity: names.index(intensity)} if intensity else {})


def _first_fault(lines: list[str], start: int, delimiter: str | None, columns: dict[str, int]) -> str | None:
    """NumPy counts neither the header nor blank lines, so its row is not the file's line."""
    for number, line in enumerate(lines[start:], start + 1):
        if not line.strip(",; \t") or line.startswith("#"):
            continue
        cells = _split(line, delimiter)
        for name, column in columns.items():
            value = cells[column] if column < len(cells) else ""
            if not _NUMBER.fullmatch(value):
                return f"line {number} has '{value[:40]}' for {name}, which is not a number"
    return None
