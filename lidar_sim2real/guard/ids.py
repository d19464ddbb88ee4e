"""Recognising a forbidden frame by its name, however that is spelt."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import PurePosixPath

from lidar_sim2real.guard.provenance import Dataset

MARGIN_FRAMES = 20
LUMPI_MEASUREMENT = 4
LUMPI_WINDOW = (6497, 8109)  # the first and last forbidden frame
_MEASUREMENT = r"measure?ment[ _-]?([0-9]+)"


class ForbiddenIds:
    """A kit's ids, either frame numbers (LUMPI) or `scene_frame` (V2X-Real), and always LUMPI's window."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self._scenes: dict[int | None, dict[int, str]] = {}
        for spelt in ids:
            if numbers := _numbers(spelt):
                self._scenes.setdefault(numbers[-2] if len(numbers) > 1 else None, {})[numbers[-1]] = spelt

    def objection(self, name: str, dataset: Dataset = "lumpi") -> str | None:
        """Why the frame of this id or path is forbidden, if it is."""
        path = PurePosixPath(name.replace("\\", "/"))
        measurement = _measurement(path)
        if measurement != LUMPI_MEASUREMENT and (measurement is not None or dataset != "lumpi"):
            return None
        numbers = _numbers(re.sub(_MEASUREMENT, "", path.name, flags=re.IGNORECASE))
        if found := self._near(None, numbers):
            return found
        first, last = LUMPI_WINDOW
        for number in numbers:
            if first - MARGIN_FRAMES <= number <= last + MARGIN_FRAMES:
                window = f"LUMPI's forbidden window, {first:06d} to {last:06d}"
                return f"frame {number:06d} is in or within {MARGIN_FRAMES} frames of {window}"
        return self._scene_objection(numbers, path.parent.name) if measurement is None else None

    def _scene_objection(self, numbers: list[int], folder: str) -> str | None:
        if len(numbers) == 1 and (scene := re.fullmatch(r"(?:scene[ _-]?)?([0-9]+)", folder, re.IGNORECASE)):
            numbers = [int(scene[1]), *numbers]
        if len(numbers) > 1:
            return next(filter(None, (self._near(scene, [frame]) for scene, frame in pairwise(numbers))), None)
        found = next(filter(None, (self._near(scene, numbers) for scene in self._scenes)), None)
        return found and f"its name gives no scene, so for all we know {found}. Name frames like 10_000043"

    def _near(self, scene: int | None, numbers: list[int]) -> str | None:
        frames = self._scenes.get(scene, {})
        gaps = ((abs(number - frame), spelt) for number in numbers for frame, spelt in frames.items())
        gap, spelt = min(gaps, default=(MARGIN_FRAMES + 1, ""))
        if gap > MARGIN_FRAMES:
            return None
        return (
            f"it is within {MARGIN_FRAMES} frames of forbidden frame {spelt}"
            if gap
            else f"it is forbidden frame {spelt}"
        )


def short_id(name: str) -> str:
    """As much of a path as identifies the frame, so that records don't give away where users keep their files."""
    path = PurePosixPath(name.replace("\\", "/"))
    measurement = _measurement(path)
    return str(PurePosixPath(path.parent.name if measurement is None else f"Measurement{measurement}", path.name))


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]+", name)]


def _measurement(path: PurePosixPath) -> int | None:
    """From the file's name or, as in `Measurement4/lidar/`, one of the two folders above it."""
    folders = (re.fullmatch(_MEASUREMENT + r"(\.zip)?", part, re.IGNORECASE) for part in path.parts[-2:-4:-1])
    found = re.search(_MEASUREMENT, path.name, re.IGNORECASE) or next(filter(None, folders), None)
    return int(found[1]) if found else None
