import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.metrics.average_precision import RECALLS_11, rank


def cars(xs, scores=None, length=4):
    return Boxes.of([(x, 0, 0, length, 2, 2, 0) for x in xs], ["Car"] * len(xs), scores)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 600), st.sampled_from([0.0, 4141000.0]))
def test_labels_scored_against_themselves_give_one(count, origin):
    values = np.random.default_rng(count).uniform(0.3, 9, (count, 7)) + np.array([origin, origin, 0, 0, 0, 0, 0])
    labels = Boxes.of(values, ["Car"] * count)
    assert rank([(labels, labels)], 0.7).average_precision() == 1


def test_a_worked_example():
    ranking = rank([(cars([0, 0.1, 50], [0.9, 0.8, 0.7]), cars([0, 50])), (cars([]), cars([0, 9]))], 0.5)
    assert ranking.precision == pytest.approx([1, 1 / 2, 2 / 3])
    assert ranking.average_precision() == pytest.approx((10 + 10 * 2 / 3) / 40)
    assert ranking.average_precision(RECALLS_11) == pytest.approx((3 + 3 * 2 / 3) / 11)


def test_a_prediction_takes_the_best_free_label_and_the_threshold_is_inclusive():
    assert rank([(cars([0, 0.1], [0.9, 0.8]), cars([0, 1]))], 0.5).average_precision() == 1
    assert rank([(cars([0], length=2), cars([0]))], 0.5).average_precision() == 1
    assert rank([(cars([]), cars([0]))], 0.5).average_precision() == 0
