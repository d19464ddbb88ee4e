import numpy as np
import pytest

from lidar_sim2real.detection.coding import Guesses, decode_boxes, encode
from lidar_sim2real.detection.fusion import fuse, fuse_views
from lidar_sim2real.detection.targets import owners_of
from lidar_sim2real.detection.views import View
from lidar_sim2real.geometry.boxes import footprints


def random_boxes(seed):
    return np.random.default_rng(seed).uniform((-9, -9, -1, 0.3, 0.3, 0.3, -3.1), (9, 9, 1, 12, 3, 3, 3.1), (100, 7))


def cars(xs, qualities):
    return Guesses(np.array([[x, 0, 0, 4, 2, 1.5, 0] for x in xs], float), np.array(qualities), np.ones((len(xs), 1)))


def test_boxes_survive_coding():
    boxes, references = random_boxes(0), random_boxes(1)
    np.testing.assert_allclose(decode_boxes(encode(boxes, references), references), boxes, atol=1e-9)


@pytest.mark.parametrize("view", [View(True, 0.7, 1.1), View(False, -2, 0.9)])
def test_views_move_points_and_boxes_alike_and_back(view):
    boxes = random_boxes(2)

    def noses(values):
        return np.column_stack([footprints(values)[:, [0, 3]].mean(axis=1), values[:, 2]])

    np.testing.assert_allclose(view.points(noses(boxes)), noses(view.boxes(boxes)), atol=1e-5)
    np.testing.assert_allclose(view.inverse().boxes(view.boxes(boxes)), boxes, atol=1e-9)


def test_agreeing_guesses_vote_and_others_are_suppressed():
    fused, rows, _ = fuse(cars([0.4, 0, 2.5, 10], [0.8, 0.8, 0.7, 0.9]), 0.1, 10)
    assert rows.tolist() == [3, 0]
    np.testing.assert_allclose(fused.boxes[:, 0], [10, 0.2])


def test_a_view_that_misses_an_object_halves_its_quality():
    np.testing.assert_allclose(fuse_views([cars([0, 10], [0.9, 0.8]), cars([0.1], [0.7])], 0.1).qualities, [0.8, 0.4])


def test_a_site_belongs_to_the_box_it_is_deepest_in():
    sites = np.array([[0.5, 0], [1.9, 0], [9, 9]])
    assert owners_of(sites, cars([0, 3], [1, 1]).boxes, 0.2).tolist() == [0, 1, -1]
