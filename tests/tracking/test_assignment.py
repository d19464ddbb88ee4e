import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from lidar_sim2real.errors import InputError
from lidar_sim2real.tracking.assignment import best_assignment, distinct, near_pairs

seeds = st.integers(0, 2**32)


@settings(deadline=None, max_examples=200, derandomize=True)
@given(seeds, st.integers(0, 12), st.integers(0, 12), st.integers(0, 3))
def test_assignment_gains_as_much_as_scipys(seed, rows, columns, decimals):
    random = np.random.default_rng(seed)
    gains, allowed = random.normal(1, 1, (rows, columns)).round(decimals), random.random((rows, columns)) < 0.6
    pairs = np.ascontiguousarray(np.argwhere(allowed))
    chosen = best_assignment(pairs, gains[allowed], rows, columns)
    chosen, dense = chosen[chosen >= 0], np.maximum(gains * allowed, 0)
    assert len(set(pairs[chosen, 1])) == len(chosen)
    assert gains[allowed][chosen].sum() == pytest.approx(dense[linear_sum_assignment(dense, True)].sum())


@settings(deadline=None, max_examples=30, derandomize=True)
@given(seeds, st.sampled_from([(0, 0), (588_000, 4_141_000), (-588_000, -4_141_000)]))
def test_near_pairs_are_those_of_a_full_search(seed, origin):
    random = np.random.default_rng(seed)
    places = random.uniform(-40, 40, (60, 2)) + origin
    circles = np.column_stack([random.uniform(-40, 40, (20, 2)) + origin, random.uniform(0, 30, 20)])
    inside = np.linalg.norm(circles[:, None, :2] - places, axis=2) <= circles[:, 2:]
    assert sorted(near_pairs(circles, places).tolist()) == np.argwhere(inside).tolist()


def test_a_suppressed_box_suppresses_nothing():
    values = np.array([[x, 0, 0, 4, 2, 2, 0] for x in (3.0, 1.5, 0.0)])
    assert distinct(values, np.array([0.7, 0.8, 0.9]), 0.25).tolist() == [2, 0]


def test_a_heap_of_boxes_is_refused_before_it_fills_the_memory():
    with pytest.raises(InputError, match="pairs of nearby boxes"):
        distinct(np.ones((20_000, 7)), np.ones(20_000), 0.25)
