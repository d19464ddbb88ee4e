import numpy as np
import pytest
from shapely import Polygon

from lidar_sim2real.geometry.boxes import footprints
from lidar_sim2real.geometry.iou import iou_matrix, paired_iou


def box(x, y, length, width, heading):
    return np.array([[x, y, 0, length, width, 1, heading]])


def random_boxes(rng, count):
    return rng.uniform((-3, -3, -1, 0.3, 0.3, 0.3, -7), (3, 3, 1, 8, 3, 3, 7), (count, 7))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((0, 0, 180.64, 136.36, 0.956), (0, 0, 180.64, 136.36, 0.956), 1),
        ((0, 0, 2, 2, 0), (0, 2, 2, 2, 0), 0),
        ((0, 0, 4, 2, np.pi / 2), (0, 1, 4, 2, np.pi / 2), 0.6),
        ((0, 0, 4, 2, 0), (0, 0, 2, 4, np.pi / 2), 1),
        ((0, 0, 0, 0, 0), (0, 0, 0, 0, 0), 0),
    ],
)
@pytest.mark.parametrize("bev", [False, True])
def test_known_overlaps(first, second, expected, bev):
    assert iou_matrix(box(*first), box(*second), bev=bev)[0, 0] == pytest.approx(expected, abs=1e-12)


def test_a_box_matches_itself_in_map_coordinates():
    boxes = random_boxes(np.random.default_rng(0), 200) + np.array([588000, 4141000, 0, 0, 0, 0, 0])
    np.testing.assert_allclose(paired_iou(boxes, boxes), 1, atol=1e-12)


def test_agrees_with_shapely():
    rng = np.random.default_rng(1)
    first, second = random_boxes(rng, 30), random_boxes(rng, 30)
    area = np.array([[Polygon(a).intersection(Polygon(b)).area for b in footprints(second)] for a in footprints(first)])
    top = np.minimum.outer(first[:, 2] + first[:, 5] / 2, second[:, 2] + second[:, 5] / 2)
    bottom = np.maximum.outer(first[:, 2] - first[:, 5] / 2, second[:, 2] - second[:, 5] / 2)
    for bev, shared, sizes in ((True, area, slice(3, 5)), (False, area * np.maximum(top - bottom, 0), slice(3, 6))):
        union = np.add.outer(first[:, sizes].prod(axis=1), second[:, sizes].prod(axis=1)) - shared
        np.testing.assert_allclose(iou_matrix(first, second, bev=bev), shared / union, atol=1e-9)


def test_no_boxes():
    assert iou_matrix(np.empty((0, 7)), box(0, 0, 1, 1, 0)).shape == (0, 1)
    assert paired_iou(np.empty((0, 7)), np.empty((0, 7))).shape == (0,)
