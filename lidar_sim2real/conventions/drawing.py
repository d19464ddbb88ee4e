"""From an object's box to the one that a data set's labellers would draw around it."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lidar_sim2real.conventions.config import LabelConvention, LabelRule, TypicalSizes
from lidar_sim2real.geometry.poses import turned
from lidar_sim2real.kinds import KINDS

_THINNEST_M = 0.2
_ALONG = np.array([True, False, False])  # of length, width and height; mirrors stand out from the sides
_TINY_M = 1e-6
_ONE_SIDED_SHARE = 0.25  # of an extent: with the points' mean this far off centre, only one face is seen
_UNLABELLED = LabelRule(classes={"": 1})


@dataclass(frozen=True, eq=False)
class Drawing:
    """A convention's geometry as arrays, with a row for each of `KINDS`, or for each box. See `LabelRule`."""

    usual_m: np.ndarray  # (N, 3) the median of the boxes that come in
    size_m: np.ndarray  # (N, 3) and of those that go out
    follow: np.ndarray  # (N, 3)
    margin_m: np.ndarray  # (N, 3)
    anchored: np.ndarray  # (N, 1) 1 where the rule has a margin, and otherwise 0
    hug: np.ndarray  # (N, 1)
    sink: np.ndarray  # (N, 1)
    offset_m: np.ndarray  # (N, 3)

    @classmethod
    def of(cls, convention: LabelConvention, typical_sizes: TypicalSizes) -> Self:
        """For true boxes, whose medians are `typical_sizes`."""
        rules = [convention.kinds.get(kind, _UNLABELLED) for kind in KINDS]
        typical = np.array([typical_sizes[kind] for kind in KINDS], np.float64)
        margin_m = np.array([rule.margin_m or (0, 0, 0) for rule in rules], np.float64)
        loose_m = np.maximum(typical + margin_m, _THINNEST_M)
        return cls(
            usual_m=typical,
            size_m=np.array([rule.size_m or size for rule, size in zip(rules, loose_m, strict=True)]),
            follow=np.array([rule.follow if rule.size_m else (1, 1, 1) for rule in rules], np.float64),
            margin_m=margin_m,
            anchored=np.array([[rule.margin_m is not None] for rule in rules], np.float64),
            hug=np.array([[rule.hug] for rule in rules], np.float64),
            sink=np.full((len(KINDS), 1), convention.sink),
            offset_m=np.array([rule.offset_m for rule in rules], np.float64),
        )

    def after(self, earlier: Self) -> Self:
        """For boxes that `earlier` has drawn already. Undoing that is approximate: what it levelled out is lost."""
        growth_m = earlier.size_m - earlier.usual_m
        follow = np.divide(self.follow, earlier.follow, np.ones_like(self.follow), where=earlier.follow > self.follow)
        offset_m = self.offset_m - earlier.offset_m
        offset_m[:, 2:] += growth_m[:, 2:] * (earlier.sink - self.sink)
        return type(self)(
            usual_m=earlier.size_m,
            size_m=self.size_m,
            follow=np.where(earlier.follow == 1, self.follow, follow.clip(0, 1)),
            margin_m=(self.margin_m - np.where(earlier.anchored, earlier.margin_m, growth_m)) * self.anchored,
            anchored=self.anchored,
            hug=(self.hug - earlier.hug) / np.maximum(1 - earlier.hug, earlier.hug),  # at most doubles what is hidden
            sink=self.sink,
            offset_m=offset_m,
        )

    @property
    def needs_points(self) -> bool:
        return bool(self.anchored.any() or self.hug.any())

    def mixed(self, kind_probabilities: np.ndarray) -> Self:
        """A row for each box, from its (N, kinds) chances of being each kind."""
        return type(self)(*(kind_probabilities @ getattr(self, field.name) for field in fields(self)))

    def __call__(self, boxes: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        """(N, 7) boxes in level axes, one for each row. `spans` are their `visible_spans`, if it `needs_points`."""
        sizes = boxes[:, 3:6].clip(_TINY_M)
        has_points = np.zeros((len(boxes), 1), bool) if spans is None else ~np.isnan(spans[:, 0, :1])
        low, mean, high = np.zeros((3, len(boxes), 3)) if spans is None else np.nan_to_num(spans).transpose(1, 0, 2)
        added_m = self.margin_m.clip(0)
        new_sizes = self.size_m * ((sizes + added_m) / (self.usual_m + added_m)) ** self.follow

        # Labellers draw around the points that they see. So a margin goes to both sides, and any other change to the
        # hidden face, which is the one that the points lie away from.
        change = new_sizes - sizes
        hidden_side = -(mean / (sizes * _ONE_SIDED_SHARE)).clip(-1, 1) * self.anchored
        shifts = (change - self.margin_m) * hidden_side / 2
        shifts[:, 2:] = change[:, 2:] * (0.5 - self.sink)

        # However short their usual label, they don't cut off a part that they see.
        encloses = has_points & (self.anchored > 0.5) & _ALONG
        seen_from, seen_to = (end.clip(-sizes / 2, sizes / 2) for end in (low, high))
        start = np.minimum(shifts - new_sizes / 2, np.where(encloses, seen_from - self.margin_m / 2, np.inf))
        end = np.maximum(shifts + new_sizes / 2, np.where(encloses, seen_to + self.margin_m / 2, -np.inf))
        shifts, new_sizes = (start + end) / 2, end - start

        hug = self.hug * has_points
        low, high = (end.clip(shifts - new_sizes / 2, shifts + new_sizes / 2) for end in (low, high))
        shifts += ((low + high) / 2 - shifts) * hug
        new_sizes += (np.maximum(high - low, _THINNEST_M) - new_sizes) * hug

        moves = turned(shifts, boxes[:, 6]) + self.offset_m
        return np.column_stack([boxes[:, :3] + moves, new_sizes, boxes[:, 6]])
