"""What frames' names say: which frame is which, their order, and often their times."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise

import numpy as np

from lidar_sim2real.errors import InputError

UNITS_PER_S = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
LONGEST_STEP_S = 10.0  # between the frames of a recording. A thousandth of it is the shortest

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_SPLIT_STAMP = re.compile(r"(?<![0-9])([0-9]{10})[_-]([0-9]{9}|[0-9]{6})(?![0-9])")
_DATE_AND_TIME = re.compile(
    r"(?<![0-9])(20[0-9]{2})[-_]?([0-9]{2})[-_]?([0-9]{2})[-_T ]?([0-9]{2})[-_:.]?([0-9]{2})[-_:.]?([0-9]{2})"
    r"(?:[-_.]?([0-9]+))?(?![0-9])"
)
_COUNTER = re.compile(r"(?<![0-9.])0[0-9]{3,5}(?![0-9.])|frame[ _-]?[0-9]{1,6}(?![0-9.])", re.IGNORECASE)
_UNIX_TIMES_S = (9e8, 4.2e9)  # 1998 to 2103
_LONGEST_UNIX_STEP_S = 3600.0
_LARGEST_FRAME_STEP = 25  # frame numbers that are further apart, at the usual 10 a second, could not be tracked
_NANOSECOND_DIGITS = 9


@dataclass(frozen=True)
class FrameId:
    """A frame's name. Two are equal if they hold the same numbers, so `000233` finds `233` and `scan_233`."""

    name: str = field(compare=False)
    numbers: tuple[Decimal, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        plain = _SPLIT_STAMP.sub(r"\1.\2", _DATE_AND_TIME.sub(_as_unix_time, self.name))
        object.__setattr__(self, "numbers", tuple(map(Decimal, _NUMBER.findall(plain))))

    def __str__(self) -> str:
        return self.name


def in_time_order(ids: Iterable[FrameId]) -> list[FrameId]:
    ids = sorted(ids, key=lambda frame: frame.numbers)
    with suppress(InputError):  # unrelated frames have no order in time, and need none
        return sorted(ids, key=dict(zip(ids, frame_numbers(ids), strict=True)).__getitem__)
    return ids


def frame_numbers(ids: Sequence[FrameId]) -> list[Decimal]:
    """The number in each name that counts the frames or times them: 7 for `os1_000007` among its like."""
    for frame in ids:
        if not frame.numbers or len(frame.numbers) != len(ids[0].numbers):
            raise InputError(f"The names {ids[0]} and {frame} don't say which frame comes first. Number them alike.")
    if len(ids) < 2:
        return [max(frame.numbers) for frame in ids]
    columns = [list(column) for column in zip(*(frame.numbers for frame in ids), strict=True)]
    stamps = [column for column in columns if unix_unit(column) and len(set(column)) == len(ids)]
    if stamps:
        return _with_padded_nanoseconds(stamps[0])
    last = [column for column in columns if len(set(column)) > 1][-1]
    by_name = [number for _, number in sorted(zip((frame.numbers for frame in ids), last, strict=True))]
    if any(earlier >= later for earlier, later in pairwise(by_name)):
        raise InputError(
            f"The frames {ids[0]} to {ids[-1]} are not named like one recording. Give each its own folder."
        )
    return _with_padded_nanoseconds(last)


def time_unit(ids: Sequence[FrameId], rate_hz: float) -> str | None:
    """Which of UNITS_PER_S the `frame_numbers` are in, or None if they only count frames, `rate_hz` to the second."""
    numbers = frame_numbers(ids)
    if unit := unix_unit(numbers):
        return unit
    if all(number.as_tuple().exponent == -_NANOSECOND_DIGITS for number in numbers):  # as a bag's frames are named
        return "seconds"
    step = usual_step(numbers)
    whole = all(number == number.to_integral_value() for number in numbers)
    first = ids[numbers.index(min(numbers))]
    spelt_as_counter = min(numbers) in FrameId(" ".join(_COUNTER.findall(first.name))).numbers
    if whole and (spelt_as_counter or step < _LARGEST_FRAME_STEP * max(1, rate_hz / 10)):
        return None
    return unit_of_step(step)


def unix_unit(stamps: Sequence[Decimal] | np.ndarray) -> str | None:
    """The unit in which these are the Unix times of one recording, if there is one."""
    for unit, per_s in UNITS_PER_S.items():
        is_a_date = _UNIX_TIMES_S[0] < float(stamps[0]) / per_s < _UNIX_TIMES_S[1]
        if is_a_date and usual_step(stamps) / per_s <= _LONGEST_UNIX_STEP_S:
            return unit
    return None


def unit_of_step(step: float, longest_s: float = LONGEST_STEP_S) -> str:
    """The largest unit in which a clock that advances by `step` a frame has its frames under `longest_s` apart."""
    return next((unit for unit, per_s in UNITS_PER_S.items() if step / per_s < longest_s), "nanoseconds")


def usual_step(numbers: Sequence[Decimal] | np.ndarray) -> float:
    return float(np.median(np.diff(np.sort(np.array(numbers, np.float64))))) if len(numbers) > 1 else 0.0


def _as_unix_time(match: re.Match[str]) -> str:
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    try:
        return f"{datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp():.0f}.{match[7] or 0}"
    except ValueError:
        return match[0]


def _with_padded_nanoseconds(stamps: list[Decimal]) -> list[Decimal]:
    """`f"{sec}.{nsec}"` drops the nanoseconds' leading zeros. Of both readings, the steadier one is true."""
    digits = [-int(stamp.as_tuple().exponent) for stamp in stamps]
    if max(digits) != _NANOSECOND_DIGITS or min(digits) == _NANOSECOND_DIGITS:
        return stamps
    pairs = zip(stamps, digits, strict=True)
    padded = [int(stamp) + (stamp - int(stamp)).scaleb(count - _NANOSECOND_DIGITS) for stamp, count in pairs]
    return min(stamps, padded, key=lambda reading: np.diff(np.sort(np.array(reading, np.float64))).std())
