"""Random choices that keep their options' types, which NumPy's `choice` turns into its own."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

Option = TypeVar("Option")


def pick(rng: np.random.Generator, options: Sequence[Option]) -> Option:
    return options[int(rng.integers(len(options)))]


def pick_weighted(rng: np.random.Generator, weights: Mapping[Option, float]) -> Option:
    totals = np.cumsum(list(weights.values()))
    return list(weights)[np.searchsorted(totals, rng.random() * totals[-1], side="right")]
