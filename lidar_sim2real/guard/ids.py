"""Recognising a forbidden frame by its name, however that is spelt."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Self

from lidar_sim2real.formats import lumpi

MARGIN_FRAMES = 20
LUMPI_MEASUREMENT = 4
LUMPI_WINDOW = (6497, 8109)  # the first and last forbidden frame

_DATE = (
    r"(?<![0-9])20[0-9]{2}(-[0-9]{2}){2,5}(?![0-9])(_[0-9]{1,2}_[0-9]\b)?"  # as in the names of V2X-Real's scenarios
)
_NO_FRAME_NUMBER = re.compile(
    "|".join(
        [
            lumpi.MEASUREMENT,
            _DATE,
            r"\b[1-9][0-9]{9}\.[0-9]+",  # a time in seconds
            r"\([0-9]{1,2}\)",  # a copy
            r"(?<![a-z])(?!scene|frame)[a-z]{2,}[0-9](-(32|64|128))?(?![0-9])",  # a sensor, such as os1-64
        ]
    ),
    re.IGNORECASE,
)
_FRAME_FOLDER = re.compile(r"((frame|sample|scan|sweep)[ _-]?)?([0-9]+_)?[0-9]{4,}", re.IGNORECASE)
_SCENE_FOLDER = re.compile(r"(?:scene[ _-]?)?0*([0-9]{1,3})", re.IGNORECASE)
_V2X_REAL_PATH = re.compile(rf"(?:(?:.*/)?(?P<split>[^/]*)/)?([^/]+/-[12]|{_DATE}/[12])/[^/]+")
_V2X_REAL_FREE_SPLITS = ("val", "validate", "test")  # every forbidden frame is of the train split


@dataclass(frozen=True)
class PathClues:
    """What a path says about which frame it holds."""

    numbers: tuple[int, ...]  # whichever could be the frame's number
    scenes: tuple[int, ...]  # and its scene's
    measurement: int | None  # LUMPI's
    split: str | None  # in V2X-Real's own layout
    short: str  # the end of the path, as far as it says any of this: records don't give away where files are kept

    @classmethod
    def of(cls, name: str) -> Self:
        path = PurePosixPath(name.replace("\\", "/"))
        measurement = lumpi.measurement_of(path)
        v2x_real = _V2X_REAL_PATH.fullmatch(str(path))
        numbers, scenes = _numbers_and_scenes(path.stem if path.suffix[1:].isalpha() else path.name)
        kept_parts = 4 if v2x_real else 2
        named = [path]
        # There may be a folder for each frame, as in 006498/cloud.ply or 006498/lidar/0.ply.
        for depth, folder in enumerate(path.parents[:2], 2):
            if _FRAME_FOLDER.fullmatch(folder.name) or (depth == 2 and not numbers):
                folder_numbers, folder_scenes = _numbers_and_scenes(folder.name)
                numbers += folder_numbers
                scenes += folder_scenes
                named.append(folder)
                kept_parts = max(kept_parts, depth)
        if not v2x_real:
            for each in named:
                numbered = list(takewhile(_SCENE_FOLDER.fullmatch, (folder.name for folder in each.parents)))
                scenes += [int(_SCENE_FOLDER.sub(r"\1", name)) for name in numbered]
                kept_parts = max(kept_parts, len(path.parts) - len(each.parts) + 1 + len(numbered))
        parts = path.relative_to(path.anchor).parts[-kept_parts:]
        if measurement is not None:
            parts = (f"Measurement{measurement}", *parts[-1 if len(named) == 1 and not scenes else 0 :])
        split = (v2x_real["split"] or "").lower() if v2x_real else None
        return cls(tuple(numbers), tuple(scenes), measurement, split, "/".join(parts))

    @property
    def is_in_lumpi_window(self) -> bool:
        return any(map(is_in_lumpi_window, self.numbers))


def is_in_lumpi_window(number: int) -> bool:
    return LUMPI_WINDOW[0] - MARGIN_FRAMES <= number <= LUMPI_WINDOW[1] + MARGIN_FRAMES


class ForbiddenIds:
    """A kit's ids, which are frame numbers (LUMPI) or `scene_frame` (V2X-Real), and LUMPI's window."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self._frames: dict[int | None, dict[int, str]] = {}  # by scene, then number: the id as the kit spells it
        for spelt in ids:
            scene, _, number = spelt.rpartition("_")
            if number.isdecimal():
                self._frames.setdefault(int(scene) if scene.isdecimal() else None, {})[int(number)] = spelt

    @property
    def scenes(self) -> list[int]:
        return [scene for scene in self._frames if scene is not None]

    def objection(self, frame: PathClues, is_lumpi: bool, possible_scenes: Collection[int] | None = None) -> str | None:
        """Why a frame is forbidden, if it is.

        `is_lumpi` holds it to LUMPI's window. `possible_scenes` narrows down a scene that its name doesn't give.
        """
        return self._number_objection(frame, is_lumpi) or self._scene_objection(frame, possible_scenes)

    def _number_objection(self, frame: PathClues, is_lumpi: bool) -> str | None:
        if frame.measurement not in (None, LUMPI_MEASUREMENT):
            return None
        if found := self._near(None, frame.numbers):
            return found
        if frame.is_in_lumpi_window and (is_lumpi or frame.measurement == LUMPI_MEASUREMENT):
            number = next(filter(is_in_lumpi_window, frame.numbers))
            window = "LUMPI's forbidden window, {:06d} to {:06d}".format(*LUMPI_WINDOW)
            return f"frame {number:06d} is in or within {MARGIN_FRAMES} frames of {window}"
        return None

    def _scene_objection(self, frame: PathClues, possible_scenes: Collection[int] | None) -> str | None:
        if frame.split in _V2X_REAL_FREE_SPLITS and not frame.scenes:
            return None
        scenes = frame.scenes or (self.scenes if possible_scenes is None else possible_scenes)
        found = next(filter(None, (self._near(scene, frame.numbers) for scene in scenes)), None)
        if found and not frame.scenes and len(scenes) > 1:
            return f"nothing shows its scene, so for all we know {found}"
        return found

    def _near(self, scene: int | None, numbers: Iterable[int]) -> str | None:
        frames = self._frames.get(scene, {})
        steps = range(-MARGIN_FRAMES, MARGIN_FRAMES + 1)
        gaps = ((abs(step), frames[number + step]) for number in numbers for step in steps if number + step in frames)
        gap, spelt = min(gaps, default=(MARGIN_FRAMES + 1, ""))
        if gap > MARGIN_FRAMES:
            return None
        return f"it is {f'within {MARGIN_FRAMES} frames of ' if gap else ''}forbidden frame {spelt}"


def _numbers_and_scenes(name: str) -> tuple[list[int], list[int]]:
    """A frame number has four digits or more, if any number in the name does. Short ones before it may be scenes."""
    digits = re.findall(r"[0-9]+", _NO_FRAME_NUMBER.sub(" ", name))
    places = [place for place, number in enumerate(digits) if len(number) >= 4]
    places = places or list(range(len(digits)))[len(digits) > 1 :]
    scenes = [int(number) for number in digits[: max(places, default=0)] if int(number) < 1000]
    return [int(digits[place]) for place in places], scenes
