"""A convention's settings, and its file."""

import hashlib
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import yaml
from pydantic import Field, NonNegativeInt, ValidationError, model_validator

from lidar_sim2real.errors import InputError
from lidar_sim2real.guard.provenance import Provenance, RealFrame
from lidar_sim2real.kinds import KINDS, Kind, kind_of
from lidar_sim2real.settings import Preset, Settings, schema

FORMAT_VERSION = 1
PHYSICAL = "physical"
PRESETS = (PHYSICAL, "kitti", "lumpi", "apollo", "v2x_real", "nuscenes", "lyft", "av2")
# By the digests of their rules. Checkpoints that learnt these are still drawn as they are when asked for that name.
_EARLIER_PRESETS = {
    "8cc9faeafe2cac8e": "kitti",
    "5a880ae212ab7cbc": "kitti",
    "805b03b29cddf384": "lumpi",
    "5de77fb99d9003ce": "apollo",
}

Share = Annotated[float, Field(ge=0, le=1)]
Extent = Annotated[float, Field(gt=0, le=100)]
Exponent = Annotated[float, Field(ge=-10, le=10)]
Shift = Annotated[float, Field(ge=-10, le=10)]
Size = tuple[Extent, Extent, Extent]
TypicalSizes = Mapping[Kind, Size]  # the median true size of each kind, in a simulation


class LabelRule(Settings):
    """How a data set labels one kind of road user. Triples are for length, width and height."""

    # Class names, and how often each is used.
    classes: Annotated[dict[str, Annotated[float, Field(gt=0, le=1e9)]], Field(min_length=1)]
    size_m: Size | None = None  # the median label; none: the true size, plus any margin
    follow: tuple[Exponent, Exponent, Exponent] = (1, 1, 1)  # 1: labels vary as the objects do; 0: they don't
    # Looseness: how much larger a label is than its object, between the faces that are seen. Any other change of size
    # then moves the hidden face. Without a margin, a box grows or shrinks about its centre.
    margin_m: tuple[Shift, Shift, Shift] | None = None
    hug: Share = 0  # how far boxes shrink to the visible points
    offset_m: tuple[Shift, Shift, Shift] = (0, 0, 0)  # along x, y and z of the level frame


class ScoreMap(Settings):
    """Platt scaling: a score's logit is multiplied by `slope`, and `bias` is added."""

    slope: Annotated[float, Field(gt=0, le=100)] = 1
    bias: Annotated[float, Field(ge=-100, le=100)] = 0


class LabelConvention(Preset):
    group: ClassVar[str] = "labels"

    kinds: dict[Kind, LabelRule]  # a kind left out is not labelled
    min_points: NonNegativeInt = 3  # simulated objects with fewer have no label
    sink: Share = 0.3  # the share of a label's extra height that lies below the ground
    multi_label: bool = False  # whether a detection is given under each plausible class, or only the likeliest
    scores: dict[str, ScoreMap] = Field(default_factory=dict)  # of detections, by class
    fitted_to: tuple[RealFrame, ...] = ()  # the real frames whose labels it was fitted to

    @classmethod
    def values_of(cls, source: Any) -> Any:
        """A file without a `format_version` is of the first."""
        values = super().values_of(source)
        if not isinstance(values, dict) or values.get("format_version") != FORMAT_VERSION:
            return values
        return {key: value for key, value in values.items() if key != "format_version"}

    @model_validator(mode="before")
    @classmethod
    def _is_readable(cls, source: Any) -> Any:
        values = cls.values_of(source)
        if isinstance(values, dict) and "format_version" in values:
            raise ValueError(
                f"the convention has format version {values['format_version']}, and this release reads "
                f"{FORMAT_VERSION}. Upgrade lidar-sim2real"
            )
        return values

    @model_validator(mode="after")
    def _scores_its_own_classes(self) -> Self:
        if unknown := self.scores.keys() - self.classes():
            raise ValueError(f"`scores` names {min(unknown)}, which is not one of the classes {self.classes()}")
        return self

    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for rule in self.kinds.values() for name in rule.classes))

    def class_kinds(self) -> dict[str, Kind]:
        """The kind that each class stands for: the one that its name says, or else the one most often given it."""

        def claim(name: str, kind: Kind) -> tuple[bool, bool, float]:
            weights = self.kinds[kind].classes
            return name in weights, kind == kind_of(name), weights.get(name, 0) / sum(weights.values())

        kinds = [kind for kind in KINDS if kind in self.kinds]
        return {name: max(kinds, key=partial(claim, name)) for name in self.classes()}

    def class_shares(self) -> np.ndarray:
        """(kinds, classes) the chance that an object of each of `KINDS` is given each class."""
        names = self.classes()
        weights = np.zeros((len(KINDS), len(names)))
        for kind, rule in self.kinds.items():
            weights[KINDS.index(kind)] = [rule.classes.get(name, 0) for name in names]
        totals = weights.sum(axis=1, keepdims=True)
        return weights / np.where(totals > 0, totals, 1)

    def is_physical(self) -> bool:
        return self.kinds == LabelConvention.load(PHYSICAL).kinds

    def preset_name(self) -> str | None:
        """Of the shipped preset that this is, or that it was in an earlier release."""
        rules = {kind: rule.model_dump(mode="json", exclude_defaults=True) for kind, rule in self.kinds.items()}
        digest = hashlib.sha256(json.dumps(rules, sort_keys=True).encode()).hexdigest()[:16]
        current = (name for name in PRESETS if self == LabelConvention.load(name))
        return None if self.scores else _EARLIER_PRESETS.get(digest) or next(current, None)

    def drawn_like(self, other: "LabelConvention") -> Self:
        """These classes, with the boxes of `other` for the kinds that it labels."""
        rules = {kind: other.kinds.get(kind, rule).replace(classes=rule.classes) for kind, rule in self.kinds.items()}
        return self.replace(kinds=rules, sink=other.sink)

    def named_by_kind(self) -> "LabelConvention":
        """The same boxes, under the classes of `physical`."""
        physical = LabelConvention.load(PHYSICAL)
        return physical.drawn_like(self).replace(min_points=self.min_points, fitted_to=self.fitted_to)

    def including(self, provenance: Provenance) -> Self:
        """With the record that it was fitted to these real frames too."""
        return self.replace(fitted_to=tuple(dict.fromkeys([*self.fitted_to, *provenance.real_frames])))

    def file_content(self) -> bytes:
        values = {"format_version": FORMAT_VERSION, **self.model_dump(mode="json", exclude_defaults=True)}
        return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=120).encode()


def load_convention(source: "LabelConvention | str | Path | dict[str, Any]") -> LabelConvention:
    """As `LabelConvention.load`, with an `InputError` that names the file."""
    try:
        return LabelConvention.model_validate(source)
    except ValidationError as error:
        name = source if isinstance(source, str | Path) else "The convention"
        causes = schema.explain(error, LabelConvention.model_fields)
        raise InputError(f"{name} can't be used. {causes}") from error
