"""What the encoders and the second stage make of points."""

import numpy as np
import pytest
import torch

from lidar_sim2real import Boxes, InputError
from lidar_sim2real.detection.augmentations import with_ground_errors
from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.config import Model, NetworkSpec
from lidar_sim2real.detection.encoders import HeightBinEncoder, MeanVoxelEncoder, PillarFeatureNet
from lidar_sim2real.detection.preprocessing import Preprocessor
from lidar_sim2real.detection.roi_features import RoiGrid, roi_features
from lidar_sim2real.detection.sight_lines import sight_features
from lidar_sim2real.detection.views import View
from lidar_sim2real.geometry.boxes import footprints
from lidar_sim2real.geometry.ground import HeightField

FLAT = HeightField((0, 0), 1, np.zeros((9, 9)))
ORIGIN = np.zeros(2)


def preprocessor(encoder=None, extra_channels=0):
    model = Model.load({"backbone": "sparse_unet", "sensor_at_origin": True, "extra_channels": extra_channels})
    spec = NetworkSpec(model=model, classes=("Car", "Pedestrian"), kinds=("car", "person"))
    return Preprocessor(spec, encoder or HeightBinEncoder(0.2, True, extra_channels), tile=4)


def on_a_slope(*points, side=10):
    x, y = np.mgrid[-side:side:0.25, -side:side:0.25].reshape(2, -1) + 0.01
    return np.vstack([np.column_stack([x, y, 0.03 * x - 2]), *points]).astype(np.float32)


def test_height_bins_describe_a_pillar_and_leave_out_bare_ground():
    pillar = [[3.15, 4.05, 0.3, 0.2], [3.15, 4.05, 0.35, 0.4], [3.05, 4.1, 1.5, 0.9]]
    ground_and_sky = [[3.15, 4.05, 0.05, 1], [7, 7, 0.1, 1], [3.15, 4.05, 5, 1]]
    points = np.array(pillar + ground_and_sky, np.float32)
    cells, (features,) = HeightBinEncoder(0.2, True, extra_channels=1).voxelise(points, FLAT, ORIGIN)
    assert cells.tolist() == [[15, 20]]
    assert np.flatnonzero(features[:16]).tolist() == [0, 6] and features[0] > features[6]
    np.testing.assert_allclose(features[[16, 22, 32, 38]], [0.5, -0.5, -0.5, 0], atol=1e-5)  # offsets in the cell
    np.testing.assert_allclose(features[48:51], [np.log(3) / 2, 0.3 / 2 - 0.5, 1.5 / 2 - 0.5], atol=1e-6)
    assert np.arctan2(features[52], features[51]) == pytest.approx(np.arctan2(4.1, 3.1))
    assert np.flatnonzero(features[55:64]).tolist() == [4]  # the ground was seen under it, and nowhere around
    assert features[64] == pytest.approx(0.5)


def test_without_a_sensor_at_the_origin_pillars_are_the_same_everywhere():
    points = np.array([[1.1, 1.1, 1], [5.1, 3.1, 1]], np.float32)
    _, features = HeightBinEncoder(0.2, False).voxelise(points, FLAT, ORIGIN)
    np.testing.assert_allclose(features[0], features[1], atol=1e-5)


def test_voxels_hold_the_mean_of_their_points():
    points = np.array([[0.31, 0.6, 0.01, 0.2], [0.39, 0.6, 0.09, 0.6], [0.31, 0.6, 3.5, 1]], np.float32)
    cells, features = MeanVoxelEncoder(0.5, extra_channels=1).voxelise(points, FLAT, ORIGIN)
    assert cells.tolist() == [[0, 1, 20]]
    np.testing.assert_allclose(features, [[0.35 / 30, 0.6 / 30, 0.05, 0.4]], atol=1e-6)


def test_the_pillar_net_takes_each_pillars_maximum():
    encoder = PillarFeatureNet(0.2, width=8).eval()
    frame = preprocessor(encoder)(np.array([[1.05, 2.05, 0], [5, 5, 1], [1.15, 2.15, 1]]))
    pillars = encoder(Batch([frame, frame]).grid)
    each_point = encoder.norm(encoder.linear(torch.from_numpy(frame.features)))
    assert pillars.coordinates[:, 0].tolist() == [0, 0, 1, 1]
    torch.testing.assert_close(pillars.features[2:], torch.stack([each_point[:2].amax(0), each_point[2]]))


def test_preprocessing_keeps_usable_points_and_labels():
    points = [[1, 2, 3, 0.5, 9], [0, 0, 0, 1, 9], [np.nan, 1, 1, 1, 9], [81, 0, 0, 1, 9], [2, 2, 2, np.nan, 9]]
    values = [[0, 0, 0, 1, 1, 2, 0], [0, 0, 0, 4, 0, 2, 0], [0, 0, 0, 4, 2, 2, 0]]
    prepare = preprocessor(extra_channels=1)
    frame = prepare(np.array(points), Boxes.of(values, ["Pedestrian", "Car", "Dog"]))
    assert frame.points.tolist() == [[1, 2, 3, 0.5], [2, 2, 2, 0]]
    assert (frame.boxes.tolist(), frame.classes.tolist()) == (values[:1], [1])
    with pytest.raises(InputError, match="reads 4 values a point"):
        prepare(np.ones((5, 3)))


def test_the_ground_on_the_device_is_each_frames_own():
    frames = [preprocessor()(points) for points in (on_a_slope(), on_a_slope(side=4) * 2, np.empty((0, 3)))]
    xy = np.random.default_rng(0).uniform(-15, 15, (90, 2))
    heights = Batch(frames).ground_heights(torch.arange(90) // 30, torch.from_numpy(xy))
    expected = np.concatenate([frame.ground.at(part) for frame, part in zip(frames, np.split(xy, 3), strict=True)])
    np.testing.assert_allclose(heights, expected, atol=1e-9)


def test_roi_features_are_in_the_boxs_own_axes():
    car = np.random.default_rng(0).uniform((-2, -0.9, 0.5), (2, 0.9, 1.5), (300, 3))
    grid = RoiGrid(size=24, length_scale=1.15, margin_m=0.9, below_m=0.45, above_m=0.8)
    seen = []
    for x, y, heading in [(3, 4, 0.0), (-5, 2, 2.0)]:
        frame = preprocessor()(on_a_slope(View(turn=heading).points(car) + np.array([x, y, 0])))
        boxes = np.array([[50, 50, 1, 4, 2, 1, 0], [x, y, 1, 4, 1.8, 1, heading]])
        seen.append(roi_features(frame.buckets, boxes, grid))
    (cells, features), (turned_cells, turned_features) = seen
    assert (
        set(cells[:, 0]) == {1} and cells[:, 1:].min(0).tolist() == [4, 6] and cells[:, 1:].max(0).tolist() == [19, 17]
    )
    assert np.expm1(3 * features[:, 24:28]).sum() == pytest.approx(len(car), abs=0.01)
    np.testing.assert_array_equal(cells, turned_cells)
    np.testing.assert_allclose(features, turned_features, atol=1e-3)


@pytest.mark.parametrize("view", [View(True, 0.7, 1.1), View(False, -2, 0.9)])
def test_views_move_points_and_boxes_alike_and_back(view):
    boxes = np.random.default_rng(2).uniform((-9, -9, -1, 1, 1, 1, -3), (9, 9, 1, 12, 3, 3, 3), (100, 7))

    def noses(values):
        return np.column_stack([footprints(values)[:, [0, 3]].mean(axis=1), values[:, 2], np.arange(100)])

    np.testing.assert_allclose(view.points(noses(boxes)), noses(view.boxes(boxes)), atol=1e-5)
    np.testing.assert_allclose(view.inverse().boxes(view.boxes(boxes)), boxes, atol=1e-9)


@pytest.mark.parametrize("bearing", np.linspace(-3, 3, 7))
def test_sight_lines_tell_the_hidden_end_of_a_car_from_the_one_in_view(bearing):
    """A wall at 10 m hides what is left of straight ahead. To the right, the ground is seen out to 30 m."""
    rng = np.random.default_rng(0)
    ground = rng.uniform((3, -8, 0), (30, 0, 0.01), (40_000, 3))
    wall = rng.uniform((10, 0, 0), (10.1, 4, 1.9), (5000, 3))
    view = View(turn=bearing)
    frame = preprocessor()(view.points(np.vstack([ground, wall]) - (0, 0, 1.7)))
    side_on = view.boxes(np.array([[20, 0, -1, 4, 1.8, 1.5, np.pi / 2]]))
    features = sight_features(frame.scan, side_on, RoiGrid(24, 1.15, 0.9, 0.45, 0.8)).reshape(10, 4, 4)
    in_view, hidden = features[:4], features[6:]
    assert (in_view[..., :3] > 0.7).all() and (hidden < -0.7).all()


def test_ground_errors_are_smooth_and_mostly_small():
    rng = np.random.default_rng(0)
    errors = np.stack(
        [with_ground_errors(HeightField((0, 0), 1, np.zeros((41, 30))), 0.2, rng).heights for _ in range(99)]
    )
    deviations = errors.std(axis=(1, 2))
    assert np.median(deviations) < 0.05 and 0.1 < deviations.max() < 0.2
    assert np.diff(errors, axis=1).std() < errors.std() / 2
