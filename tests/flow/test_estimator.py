import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.pair import ScanPair
from lidar_sim2real.flow.simulated import SITUATIONS
from lidar_sim2real.formats.flow import benchmark_window
from lidar_sim2real.formats.flow_grid import scan_to_grid
from lidar_sim2real.geometry.poses import heading_of
from lidar_sim2real.metrics.flow import FlowErrors


@pytest.fixture(scope="module")
def shipped():
    return FlowEstimator.load("flow")


def scores(estimator, pairs):
    errors = FlowErrors()
    for pair in pairs:
        errors.add(estimator(pair.first, pair.second, pair.camera), pair.truth.cropped(*benchmark_window(1242, 375)))
    return errors.scores()


@pytest.mark.parametrize("situation", SITUATIONS)
@pytest.mark.parametrize("grid_only", [False, True])
def test_the_sensors_own_motion_is_found(simulated, situation, grid_only):
    misses = []
    for pair in simulated(situation):
        miss = np.linalg.inv(pair.ego) @ ScanPair(pair.first, pair.second, grid_only).motion.poses[0]
        misses.append((np.linalg.norm(miss[:3, 3]), abs(np.degrees(heading_of(miss)))))
    assert (np.median(misses, axis=0) < (0.03, 0.06)).all()
    assert (np.max(misses, axis=0) < (0.15, 0.2)).all()


def test_the_network_improves_on_geometry_and_follows_what_moves(simulated, shipped):
    pairs = [pair for situation in SITUATIONS for pair in simulated(situation)]
    network, geometry = scores(shipped, pairs), scores(FlowEstimator(), pairs)
    assert network["fl_all"] < min(0.85 * geometry["fl_all"], 12)
    assert network["fl_fg"] < min(geometry["fl_fg"], 25)


def test_grids_give_what_reduced_scans_do(simulated, shipped):
    pair = simulated("town")[1]
    from_grids = shipped(scan_to_grid(pair.first), scan_to_grid(pair.second), pair.camera, full_image=True)
    assert from_grids.shape == (375, 1242, 2)
    np.testing.assert_array_equal(from_grids, shipped(pair.first, pair.second, pair.camera, True, grid_only=True))


def test_order_reflectivity_and_nan_points_do_not_matter(simulated, shipped):
    pair, rng = simulated("town")[1], np.random.default_rng(0)
    first, second = (rng.permutation(np.vstack([scan[:, :3], [[np.nan, 0, 0]]])) for scan in (pair.first, pair.second))
    change = shipped(first, second, pair.camera) - shipped(pair.first, pair.second, pair.camera)
    assert np.mean(np.linalg.norm(change, axis=-1) < 0.1) > 0.99


@pytest.mark.parametrize("points", [np.zeros((0, 4)), np.array([[9.0, 0, -1]]), np.full((9, 3), 1e9), np.zeros((9, 3))])
@pytest.mark.parametrize("grid_only", [False, True])
def test_scans_with_nothing_to_match_give_no_flow(simulated, shipped, points, grid_only):
    pair = simulated("town")[1]
    for first, second in ((points, points), (pair.first, points), (points, pair.second)):
        flow = shipped(first, second, pair.camera, grid_only=grid_only)
        assert flow.shape == (256, 1224, 2) and np.abs(flow).max() < 0.01


def test_other_arrays_are_refused(simulated):
    with pytest.raises(InputError, match="grid"):
        FlowEstimator()(np.zeros((64, 512, 2)), np.zeros((64, 512, 2)), simulated("town")[1].camera)
