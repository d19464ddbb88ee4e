"""The one taxonomy: what a road user physically is, whatever a data set calls it."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, get_args

Kind = Literal["car", "small_van", "van", "truck", "bus", "person", "bicycle", "motorcycle"]
KINDS: tuple[Kind, ...] = get_args(Kind)
UNKNOWN = ""  # the kind, and the category, of anything else

CATEGORIES = ("vehicle", "pedestrian", "cyclist")
_CATEGORY_OF_KIND = {
    **dict.fromkeys(["car", "small_van", "van", "truck", "bus"], "vehicle"),
    "person": "pedestrian",
    **dict.fromkeys(["bicycle", "motorcycle"], "cyclist"),
}

# In lower case, with the words of a name run together. A bicycle or motorcycle includes its rider.
_SYNONYMS: dict[Kind, str] = {
    "car": "car vehicle automobile sedan hatchback suv taxi pickup",
    "small_van": "smallvan minivan",
    "van": "van ambulance minibus",
    "truck": "truck lorry trailer semitrailer largevehicle bigvehicle heavyvehicle constructionvehicle",
    "bus": "bus coach",
    "person": "person pedestrian people human walker adult child",
    "bicycle": "bicycle bike ebike cyclist bicyclist rider tricycle",
    "motorcycle": "motorcycle motorbike motorcyclist motorcyclerider moped scooter scooterrider",
}
_KIND_OF_SYNONYM = {synonym: kind for kind, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# What labellers who have no class for a kind call it instead, the likeliest first.
STAND_INS: Mapping[str, tuple[Kind, ...]] = {
    "car": ("small_van", "van"),
    "small_van": ("van", "car"),
    "van": ("small_van", "car"),
    "truck": ("bus",),
    "bus": ("truck",),
    "bicycle": ("motorcycle",),
    "motorcycle": ("bicycle",),
}


@lru_cache(maxsize=4096)
def kind_of(name: str) -> str:
    """The kind that a class name speaks of, or UNKNOWN.

    A name's last words say what the thing is: a DeliveryVan is a van, and a BusStop is no bus. In a dotted name such
    as vehicle.bus.rigid, the last part that is known decides.
    """
    for part in reversed(unicodedata.normalize("NFKC", name).split(".")):
        words = [word.lower() for word in _WORD.findall(part)]
        for first in range(len(words)):
            phrase = "".join(words[first:])
            if kind := _KIND_OF_SYNONYM.get(phrase) or _KIND_OF_SYNONYM.get(phrase.removesuffix("s")):
                return kind
    return UNKNOWN


def category_of(kind: str) -> str:
    """One of CATEGORIES, or UNKNOWN."""
    return _CATEGORY_OF_KIND.get(kind, UNKNOWN)


def class_for(
    name: str, kind: str, classes: Mapping[str, str], stand_ins: Mapping[str, tuple[Kind, ...]] = STAND_INS
) -> str | None:
    """Which of `classes` (name to kind) an object belongs in: its namesake, the first of its kind, or a stand-in."""
    candidates = [known for known in classes if known.lower() == name.lower()]
    if kind != UNKNOWN:
        for wanted in (kind, *stand_ins.get(kind, ())):
            candidates += [known for known, known_kind in classes.items() if known_kind == wanted]
    return candidates[0] if candidates else None
