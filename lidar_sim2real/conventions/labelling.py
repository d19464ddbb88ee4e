"""Naming, drawing and scoring what a network has found, in a convention."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lidar_sim2real.conventions.config import LabelConvention, ScoreMap, TypicalSizes
from lidar_sim2real.conventions.drawing import Drawing
from lidar_sim2real.geometry.boxes import Boxes, wrap_angle
from lidar_sim2real.kinds import KINDS, category_of

_LEAST_CLASS_PROBABILITY = 0.05  # for a box to be given under that class, with `multi_label`
_SUREST = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Objects:
    """What a network has found in one frame, each object once, in level axes."""

    boxes: np.ndarray  # (N, 7)
    qualities: np.ndarray  # (N,) the chance that a box fits an object
    class_probabilities: np.ndarray  # (N, K) the chance of each of the network's classes, if it does
    spans: np.ndarray | None = None  # (N, 3, 3) from `visible_spans`, where a drawing needs them

    def __getitem__(self, rows: Any) -> Self:
        spans = None if self.spans is None else self.spans[rows]
        return type(self)(self.boxes[rows], self.qualities[rows], self.class_probabilities[rows], spans)

    @classmethod
    def join(cls, parts: Sequence["Objects"]) -> Self:
        """Of parts that have spans."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Learnt:
    """What a network's output means."""

    class_kinds: Mapping[str, str]  # of its classes, in its order
    labels: LabelConvention  # of its simulated training data
    typical_sizes: TypicalSizes  # of the objects in that data

    def tells_kinds(self) -> bool:
        """Whether its classes are the kinds, and not some data set's."""
        return sorted(self.class_kinds.values()) == sorted(KINDS) and all(
            len(rule.classes) == 1 for rule in self.labels.kinds.values()
        )

    def kind_table(self) -> np.ndarray:
        """(K, kinds) 1 for the kind that each class stands for."""
        return np.array([[kind == each for each in KINDS] for kind in self.class_kinds.values()], np.float64)


class Labeller:
    """Turns `Objects` into the `Boxes` of a convention."""

    def __init__(self, convention: LabelConvention, learnt: Learnt) -> None:
        self.convention = convention
        typical = learnt.typical_sizes
        self.drawing = Drawing.of(convention, typical).after(Drawing.of(learnt.labels, typical))
        self._kind_table = learnt.kind_table()
        self._names, self._kinds = np.array(list(convention.class_kinds().items()), np.str_).reshape(-1, 2).T
        categories = np.array([category_of(kind) for kind in self._kinds])
        self._same_category = categories[:, None] == categories
        maps = [convention.scores.get(name, ScoreMap()) for name in self._names]
        self._slopes = np.array([each.slope for each in maps])
        self._biases = np.array([each.bias for each in maps])
        # (K, C) the chance of each of the convention's classes, given one of the network's.
        if _class_rules(convention) == _class_rules(learnt.labels):  # it has learnt their confusions already
            self._class_table = (np.array(list(learnt.class_kinds))[:, None] == self._names).astype(np.float64)
        else:
            self._class_table = self._kind_table @ convention.class_shares()

    def __call__(self, objects: Objects) -> Boxes:
        """Surest first."""
        probabilities = self._class_probabilities(objects)
        rows, classes = np.nonzero(probabilities * objects.qualities[:, None] > 0)
        # A box is drawn for what it would be under its class: a rider who is named Person keeps a rider's box.
        given_class = objects.class_probabilities[rows] * self._class_table.T[classes]
        given_class /= given_class.sum(axis=1, keepdims=True)
        values = self.boxes(replace(objects[rows], class_probabilities=given_class))
        logits = score_logits(objects.qualities[rows] * probabilities[rows, classes])
        scores = sigmoid(logits * self._slopes[classes] + self._biases[classes])
        return Boxes.of(values, self._names[classes], scores, kinds=self._kinds[classes]).by_score()

    def boxes(self, objects: Objects) -> np.ndarray:
        """(N, 7) each object's drawn box."""
        values = self.drawing.mixed(objects.class_probabilities @ self._kind_table)(objects.boxes, objects.spans)
        values[:, 6] = wrap_angle(values[:, 6])
        return values

    def _class_probabilities(self, objects: Objects) -> np.ndarray:
        """(N, C), with 0 for the classes that a box is not given under."""
        probabilities = objects.class_probabilities @ self._class_table
        if not self.convention.multi_label and len(self._names):
            # Doubt between car and van is no doubt that there is a vehicle, so the likeliest class gets their sum.
            pooled = probabilities @ self._same_category
            category = self._same_category[pooled.argmax(axis=1)]
            probabilities = pooled * np.eye(len(self._names))[(probabilities * category).argmax(axis=1)]
        return np.where(probabilities >= _LEAST_CLASS_PROBABILITY, probabilities, 0)


def score_logits(scores: np.ndarray) -> np.ndarray:
    scores = np.minimum(scores, _SUREST)
    return np.log(scores / (1 - scores))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _class_rules(convention: LabelConvention) -> dict[str, dict[str, float]]:
    return {kind: rule.classes for kind, rule in convention.kinds.items()}
