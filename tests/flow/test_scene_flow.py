import numpy as np
import pytest

from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.pair import ScanPair
from lidar_sim2real.flow.scan import OUT_OF_VIEW, prepare_scan, visibility
from lidar_sim2real.flow.situations import AWKWARD
from lidar_sim2real.geometry.poses import make_pose, transform_points


def in_view(points, camera):
    return camera.contains(camera.project(points)[0]) & (points[:, 0] > 0)


def error_shares(pairs, with_boxes):
    """Of the points that move and of the others, in scans that are cut to the camera's view."""
    wrong, moving = [], []
    for pair in pairs:
        seen = in_view(pair.first, pair.camera)
        second = pair.second[in_view(pair.second, pair.camera)]
        detect = (lambda _, boxes=pair.boxes: boxes) if with_boxes else None
        scene = ScanPair(pair.first[seen], second, detect=detect).scene_flow
        wrong.append(np.linalg.norm(scene.motion - pair.own_motion[seen], axis=1) > 0.1)
        moving.append(pair.own_motion[seen].any(axis=1))
    wrong, moving = np.concatenate(wrong), np.concatenate(moving)
    return wrong[moving].mean(), wrong[~moving].mean()


def test_boxes_find_the_motion_that_clusters_miss(simulated):
    pairs = [pair for situation in AWKWARD for pair in simulated(situation)]
    movers, others = error_shares(pairs, with_boxes=True)
    assert movers < min(0.6 * error_shares(pairs, with_boxes=False)[0], 0.15)
    assert others < 0.02


def test_a_cut_scan_does_not_see_through_what_was_cut_away(simulated):
    pair = simulated("town")[1]
    seen = in_view(pair.first, pair.camera)
    image = prepare_scan(pair.first[seen]).range_image
    below = pair.first[(pair.first[:, 0] > 0) & (pair.camera.project(pair.first)[0][:, 1] > pair.camera.height + 15)]
    assert np.mean([visibility(image, *point[:3]) == OUT_OF_VIEW for point in below[::20]]) > 0.99


def test_every_row_gets_its_motion_in_the_sensors_own_axes(simulated):
    pair = simulated("crossing")[0]
    tilt = make_pose(pitch=np.radians(12))
    first, second = (transform_points(scan, tilt) for scan in (pair.first, pair.second))
    first[5] = np.nan
    scene = FlowEstimator().scene_flow(first, second)
    np.testing.assert_allclose(scene.points, first, atol=1e-4)
    assert np.isnan(scene.flow[5]).all() and not scene.searched[5]
    assert scene.moving.any() and not np.nan_to_num(scene.motion[~scene.moving]).any()
    np.testing.assert_allclose(first + scene.flow, transform_points(first + scene.motion, scene.static_pose), atol=1e-3)
    truth = transform_points(pair.first[:, :3] + pair.own_motion, tilt @ pair.ego)
    assert np.nanmedian(np.linalg.norm(first + scene.flow - truth, axis=1)[scene.moving]) < 0.1


@pytest.mark.parametrize("all_round", [False, True])
def test_points_behind_say_whether_they_were_searched(simulated, all_round):
    pair = simulated("town")[1]
    scene = FlowEstimator().scene_flow(pair.first, pair.second, all_round=all_round)
    behind = (scene.points[:, 0] < -5) & (np.abs(scene.points).max(axis=1) < 50)
    assert scene.searched[behind].mean() == pytest.approx(int(all_round), abs=0.01)
    assert not scene.moving[~scene.searched].any()
