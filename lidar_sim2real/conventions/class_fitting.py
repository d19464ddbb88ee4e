"""Fitting what a convention calls each kind, and its scores, to labels."""

from collections.abc import Mapping

import numpy as np

from lidar_sim2real.conventions.box_fitting import common_categories
from lidar_sim2real.conventions.config import LabelConvention, ScoreMap
from lidar_sim2real.conventions.labelling import score_logits, sigmoid
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.kinds import KINDS, category_of, class_for

_PRIOR_LABELS = 6  # the starting convention's class shares count as so many labels of each kind
_UNFORESEEN_SHARE = 0.02  # the first guess for a class that the starting convention never gives to a kind
_LEAST_SHARE = 0.05  # a rarer class is taken for a slip, unless the starting convention has it
_FEWEST_LABELS = 2.5  # and so is one that is given less often
_ITERATIONS = 10

# The standard deviations of the expected changes to a score map's slope and bias.
_FOR_ALL_CLASSES = (0.15, 0.4)
_FOR_A_CLASS = (0.1, 0.3)
_LEAST_SLOPE = 0.2
_SCORE_ITERATIONS = 200
_DECIMALS = 3


def in_classes(convention: LabelConvention, class_kinds: Mapping[str, str]) -> LabelConvention:
    """With each class renamed to the one of `class_kinds` that it stands for. One that stands for none is kept."""
    names = {name: class_for(name, kind, class_kinds) or name for name, kind in convention.class_kinds().items()}
    rules = {}
    for kind, rule in convention.kinds.items():
        classes: dict[str, float] = {}
        for name, weight in rule.classes.items():
            classes[names[name]] = classes.get(names[name], 0) + weight
        rules[kind] = rule.replace(classes=classes)
    return convention.replace(kinds=rules, scores={names[name]: each for name, each in convention.scores.items()})


def fit_classes(start: LabelConvention, kind_probabilities: np.ndarray, names: np.ndarray) -> LabelConvention:
    """From the (N, kinds) chances of N objects being each kind, and the (N,) classes that they were given."""
    classes = list(dict.fromkeys([*start.classes(), *names.tolist()]))
    prior = np.pad(start.class_shares(), ((0, 0), (0, len(classes) - len(start.classes()))))
    given = (names[:, None] == np.array(classes)).astype(np.float64)
    shares = prior + _UNFORESEEN_SHARE
    for _ in range(_ITERATIONS):  # expectation-maximisation, since a label also tells of its object's kind
        kinds = kind_probabilities * (given @ shares.T) + 1e-12
        counts = (kinds / kinds.sum(axis=1, keepdims=True)).T @ given
        shares = counts + _PRIOR_LABELS * prior
        shares /= shares.sum(axis=1, keepdims=True) + 1e-12

    is_kept = (prior > 0) | ((shares >= _LEAST_SHARE) & (counts >= _FEWEST_LABELS))
    rules = dict(start.kinds)
    for kind, rule in rules.items():
        row = KINDS.index(kind)
        kept = np.flatnonzero(is_kept[row])
        weights = np.maximum(shares[row, kept] / shares[row, kept].sum(), 10**-_DECIMALS).round(_DECIMALS)
        if counts[row].sum() >= 1:
            rules[kind] = rule.replace(
                classes={classes[column]: weight for column, weight in zip(kept, weights, strict=True)}
            )
    return start.replace(kinds=rules)


def fit_scores(start: LabelConvention, results: Boxes, hits: np.ndarray) -> LabelConvention:
    """A logistic regression of the (N,) `hits` on the `results`, whose scores no map has changed yet."""
    classes = start.classes()
    maps = [start.scores.get(name, ScoreMap()) for name in classes]
    first = np.array([(each.slope, each.bias) for each in maps]).reshape(-1, 2)
    of_class = (results.names[:, None] == np.array(classes)).astype(np.float64)
    features = np.column_stack([score_logits(results.scores), np.ones(len(results))])
    first_logits = (of_class @ first * features).sum(axis=1)
    # The first two columns change every class's map.
    design = np.hstack([features, *(features * of_class[:, [column]] for column in range(len(classes)))])
    precisions = np.array([*_FOR_ALL_CLASSES, *_FOR_A_CLASS * len(classes)]) ** -2.0
    changes = np.zeros(len(precisions))
    # The curvature's upper bound takes more steps than Newton's method, but can't overshoot.
    step = np.linalg.inv(design.T @ design / 4 + np.diag(precisions))
    for _ in range(_SCORE_ITERATIONS):
        changes -= step @ (design.T @ (sigmoid(first_logits + design @ changes) - hits) + precisions * changes)
    fitted = (first + changes[:2] + changes[2:].reshape(-1, 2)).round(_DECIMALS)
    categories = common_categories(results[hits])
    scores = {
        name: ScoreMap(slope=max(slope, _LEAST_SLOPE), bias=bias)
        for (name, kind), (slope, bias) in zip(start.class_kinds().items(), fitted.tolist(), strict=True)
        if category_of(kind) in categories
    }
    return start.replace(scores=start.scores | scores)
