import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.linalg import sqrtm
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from lidar_sim2real.metrics.realism import chamfer_distance, squared_frechet_distance, squared_mmd
from lidar_sim2real.metrics.transport import wasserstein_distance


def best_matching(first, second):
    costs = cdist(first, second)
    return costs[linear_sum_assignment(costs)].mean()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays(np.float32, st.tuples(st.just(2), st.integers(1, 70), st.just(3)), elements=st.floats(-50, 50, width=32)))
def test_wasserstein_distance_is_optimal_whatever_the_ties(sets):
    assert wasserstein_distance(*sets) == pytest.approx(best_matching(*sets), abs=1e-9)


@pytest.mark.parametrize("case", ["alike", "shifted", "repeated", "on a line", "far away"])
def test_wasserstein_distance_is_optimal_on_larger_sets(case):
    first, second = np.random.default_rng(0).normal(0, (20, 20, 1), (2, 700, 3))
    first, second = {
        "alike": (first, second),
        "shifted": (first * 0.1 + 30, second),
        "repeated": (first[np.arange(700) % 9], np.where(np.arange(700)[:, None] < 220, 0, second)),
        "on a line": (first * (1, 0, 0), second * (1, 0, 0)),
        "far away": (first + 4e6, second + 4e6),
    }[case]
    assert wasserstein_distance(first, second) == pytest.approx(best_matching(first, second), abs=1e-9)


@pytest.mark.parametrize("gamma", [5e-4, 0.01, 3.0])
def test_mmd_equals_the_sum_over_pairs(gamma):
    rng = np.random.default_rng(1)
    x, y = rng.uniform(-40, 40, (300, 3)), rng.uniform(-20, 40, (200, 3))
    xx, yy, xy = (np.exp(-gamma * cdist(a, b, "sqeuclidean")) for a, b in ((x, x), (y, y), (x, y)))
    expected = (xx.sum() - 300) / (300 * 299) + (yy.sum() - 200) / (200 * 199) - 2 * xy.mean()
    assert squared_mmd(x, y, gamma) == pytest.approx(expected, abs=1e-13)


def test_chamfer_and_frechet_distances_follow_their_definitions():
    x, y = np.random.default_rng(2).normal(size=(2, 200, 3)) @ np.array([[3, 1, 0], [0, 2, 0], [0, 1, 1]])
    y = y[:, ::-1] + 1
    squared = cdist(x, y, "sqeuclidean")
    a, b = np.cov(x.T), np.cov(y.T)
    assert chamfer_distance(x, y) == pytest.approx(squared.min(axis=0).mean() + squared.min(axis=1).mean())
    expected = np.sum((x.mean(axis=0) - y.mean(axis=0)) ** 2) + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert squared_frechet_distance(x, y) == pytest.approx(expected)
