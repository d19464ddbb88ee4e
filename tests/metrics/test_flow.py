import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lidar_sim2real.formats.flow import FlowTruth
from lidar_sim2real.metrics.flow import FlowErrors


def sideways(*values):
    return np.array([[(value, 0) for value in values]], np.float32)


def scores(*pairs):
    errors = FlowErrors()
    for pair in pairs:
        errors.add(*pair)
    return errors.scores()


def test_an_outlier_misses_both_tolerances():
    truth = sideways(0, 0, 0, 100, 100, np.nan)
    found = scores((sideways(2.9, 3, 3.1, 104, 106, 50), FlowTruth(truth)))
    assert found["fl_all"] == pytest.approx(40)
    assert found["right"] == pytest.approx(40)  # exactly 3 px is neither
    assert found["epe"] == pytest.approx((2.9 + 3 + 3.1 + 4 + 6) / 5)
    assert found["fl_fg"] is None and found["fl_all_noc"] is None


def test_regions_are_scored_apart():
    truth = FlowTruth(sideways(0, 0, 0, 0), sideways(0, np.nan, 0, np.nan), np.array([[False, False, True, True]]))
    found = scores((sideways(0, 9, 9, 9), truth))
    assert [found[f"fl_{part}"] for part in ("bg", "fg", "all")] == [50, 100, 75]
    assert [found[f"fl_{part}_noc"] for part in ("bg", "fg", "all")] == [0, 100, 50]


@given(arrays(np.float32, (2, 4, 6, 2), elements=st.floats(-90, 90, width=32)), st.integers(1, 3))
@settings(max_examples=25, deadline=None)
def test_pixels_are_pooled_however_they_are_split_into_images(flows, row):
    estimate, truth = flows
    parts = [(estimate[rows], FlowTruth(truth[rows])) for rows in (np.s_[:row], np.s_[row:])]
    assert scores(*parts) == pytest.approx(scores((estimate, FlowTruth(truth))))
    assert scores((truth, FlowTruth(truth)))["right"] == 100
