import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.iou import iou_matrix, overlaps
from lidar_sim2real.geometry.nearby import near_pairs
from lidar_sim2real.geometry.nms import non_max_suppression


@pytest.mark.parametrize("origin", [(0, 0), (588_000, -4_141_000)])
def test_near_pairs_and_overlaps_are_those_of_a_full_search(origin):
    random = np.random.default_rng(0)
    values = random.uniform((-20, -20, 0, 0.5, 0.5, 1, -3), (20, 20, 1, 15, 3, 3, 3), (200, 7))
    values[:, :2] += origin
    first, second = np.split(values, [80])
    inside = np.linalg.norm(first[:, None, :2] - second[:, :2], axis=2) <= first[:, 3:4]
    assert sorted(near_pairs(first[:, [0, 1, 3]].copy(), second).tolist()) == np.argwhere(inside).tolist()
    found = overlaps(first, second, 1e-3)
    assert sorted(np.column_stack(found[:2]).tolist()) == np.argwhere(iou_matrix(first, second) >= 1e-3).tolist()


def test_a_suppressed_box_suppresses_nothing_and_joins_the_box_that_it_overlaps_most():
    values = np.array([[x, 0, 0, 4, 2, 2, 0] for x in (3.0, 1.6, 0.0)])
    scores = np.array([0.8, 0.7, 0.9])
    found = non_max_suppression(values, scores, 0.25)
    assert (found.kept.tolist(), found.keepers.tolist()) == ([2, 0], [1, 1, 0])
    assert non_max_suppression(values, scores, 0.25, limit=1).keepers.tolist() == [-1, 0, 0]
    assert non_max_suppression(values, scores, 0.25, classes=np.array(["a", "b", "a"])).kept.tolist() == [2, 0, 1]


def test_a_heap_of_boxes_is_suppressed_or_refused_before_it_fills_the_memory():
    heap = np.ones((20_000, 7))
    assert non_max_suppression(heap, np.ones(20_000), 0.25).kept.tolist() == [0]
    with pytest.raises(InputError, match="pairs of nearby boxes"):
        near_pairs(np.ones((20_000, 3)), heap)
