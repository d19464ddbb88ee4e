"""What an entry does to a detector's boxes for the challenge's sake. Boxes are in the track's classes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lidar_sim2real.formats.kit import Track
from lidar_sim2real.formats.lumpi import SCORED_CLASSES
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.nms import non_max_suppression
from lidar_sim2real.kinds import kind_of

_SAME_OBJECT_IOU = 0.3
_BACKGROUND_WEIGHTS = (0.3, 1, 0.05)  # the default first

# LUMPI's habits, as entrants report them from the labels of permitted frames.
_LONG_VEHICLES = ("Bus", "Truck")
_BUS_LENGTH_M = (10.5, 13.5)
_BUS_HEIGHT_M = (2.8, 3.45)
_BUS_SHARES = (0.1, 0.8)  # of long vehicles outside those sizes, and within them
_SIZE_ERRORS_M = (0.5, 0.1)  # of a detection's length and height, which blur those limits
_RIDERS = ("Bicycle", "Motorcycle")
_RIDER_AS_PERSON = 0.4  # the share of its score that a rider has under that class
_MISTAKEN_FOR = {
    "Car": ("Van",),
    "Van": ("Car", "Truck"),
    "Truck": ("Van",),
    "Person": ("Bicycle",),
    "Bicycle": ("Motorcycle",),
    "Motorcycle": ("Bicycle",),
}
_COPY_SHARE = 0.02  # of its score, which ranks a copy below the boxes that the detector gave that class itself


@dataclass(frozen=True)
class PostProcessing:
    """The first three follow LUMPI's labellers, and need its classes. With the defaults, nothing changes."""

    buses_by_size: bool = False
    riders_as_people: bool = False
    low_copies: bool = False
    background_weight: float = 1  # what is left of the score of a box that holds nothing but static structure

    @classmethod
    def for_track(cls, track: Track, has_background: bool) -> Self:
        is_lumpi = "lumpi" in track.track_name.lower() and set(SCORED_CLASSES) <= set(track.class_names)
        return cls(is_lumpi, is_lumpi, is_lumpi, _BACKGROUND_WEIGHTS[0] if has_background else 1)

    def changes(self) -> list[dict[str, Any]]:
        """Those that are worth trying on labels."""
        habits = [{name: False} for name, value in vars(self).items() if value is True]
        return [*habits, *({"background_weight": weight} for weight in _BACKGROUND_WEIGHTS[1:])]

    def __call__(self, boxes: Boxes, structure_shares: np.ndarray | None = None) -> Boxes:
        """`structure_shares` are (N,), from `RealSite.structure_shares`."""
        if structure_shares is not None:
            boxes = replace(boxes, scores=boxes.scores * (1 - (1 - self.background_weight) * structure_shares))
        if self.buses_by_size:
            boxes = _with_buses_by_size(boxes)
        copies = []
        if self.riders_as_people:
            copies += [_copies(boxes, name, "Person", _RIDER_AS_PERSON) for name in _RIDERS]
        if self.low_copies:
            copies += [_copies(boxes, old, new, _COPY_SHARE) for old, names in _MISTAKEN_FOR.items() for new in names]
        boxes = Boxes.join([boxes, *copies])
        return boxes[non_max_suppression(boxes.values, boxes.scores, _SAME_OBJECT_IOU, classes=boxes.names).kept]

    def description(self) -> str:
        steps = {
            "Bus or Truck by length and height": self.buses_by_size,
            "riders as Person too": self.riders_as_people,
            "low-scored copies under similar classes": self.low_copies,
            f"scores times {self.background_weight:g} on static structure": self.background_weight < 1,
        }
        return ", ".join(step for step, is_taken in steps.items() if is_taken) or "none"


def _copies(boxes: Boxes, old: str, new: str, share: float) -> Boxes:
    return _named(boxes[boxes.names == old], new, share)


def _named(boxes: Boxes, name: str, shares: float | np.ndarray) -> Boxes:
    return Boxes.of(boxes.values, [name] * len(boxes), boxes.scores * shares, kinds=[kind_of(name)] * len(boxes))


def _with_buses_by_size(boxes: Boxes) -> Boxes:
    """A long vehicle's scores under both classes are pooled, and shared out again: half by its size, half as they were.

    A detection's size may be wrong, and the detector's own class tells of the true one too.
    """
    is_long = np.isin(boxes.names, _LONG_VEHICLES)
    long = boxes[is_long]
    same = non_max_suppression(long.values, long.scores, _SAME_OBJECT_IOU)
    totals = np.bincount(same.keepers, long.scores, len(same.kept))
    vehicles = replace(long[same.kept], scores=np.minimum(totals, 1.0))
    fits = _within(vehicles.values[:, 3], _BUS_LENGTH_M, _SIZE_ERRORS_M[0])
    fits *= _within(vehicles.values[:, 5], _BUS_HEIGHT_M, _SIZE_ERRORS_M[1])
    bus_scores = np.bincount(same.keepers, long.scores * (long.names == "Bus"), len(totals))
    as_detected = bus_scores / np.maximum(totals, 1e-12)
    buses = (as_detected + np.interp(fits, (0, 1), _BUS_SHARES)) / 2
    return Boxes.join([boxes[~is_long], _named(vehicles, "Bus", buses), _named(vehicles, "Truck", 1 - buses)])


def _within(values: np.ndarray, span: tuple[float, float], error: float) -> np.ndarray:
    """About the chance that the true values lie in the span."""
    return (np.tanh((values - span[0]) / error) - np.tanh((values - span[1]) / error)) / 2
