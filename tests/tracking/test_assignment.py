import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from lidar_sim2real.tracking.assignment import best_assignment

seeds = st.integers(0, 2**32)


@settings(deadline=None, max_examples=200, derandomize=True)
@given(seeds, st.integers(0, 12), st.integers(0, 12), st.integers(0, 3))
def test_assignment_gains_as_much_as_scipys(seed, rows, columns, decimals):
    random = np.random.default_rng(seed)
    gains = random.normal(1, 1, (rows, columns)).round(decimals)
    allowed = random.random((rows, columns)) < 0.6
    pairs = np.ascontiguousarray(np.argwhere(allowed))
    chosen = best_assignment(pairs, gains[allowed], rows, columns)
    chosen = chosen[chosen >= 0]
    dense = np.maximum(gains * allowed, 0)
    assert len(set(pairs[chosen, 1])) == len(chosen)
    assert gains[allowed][chosen].sum() == pytest.approx(dense[linear_sum_assignment(dense, True)].sum())
