import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.pair import ScanPair
from lidar_sim2real.flow.situations import ORDINARY
from lidar_sim2real.formats.flow import benchmark_window
from lidar_sim2real.formats.flow_grid import scan_to_grid
from lidar_sim2real.geometry.points import with_viewpoint
from lidar_sim2real.geometry.poses import heading_of, make_pose, transform_points
from lidar_sim2real.metrics.flow import FlowErrors


@pytest.fixture(scope="module")
def shipped():
    return FlowEstimator.load("flow")


def scores(estimator, pairs):
    errors = FlowErrors()
    for pair in pairs:
        errors.add(estimator(pair.first, pair.second, pair.camera), pair.truth.cropped(*benchmark_window(1242, 375)))
    return errors.scores()


@pytest.mark.parametrize("situation", ORDINARY)
@pytest.mark.parametrize("grid_only", [False, True])
def test_the_sensors_own_motion_is_found(simulated, situation, grid_only):
    misses = []
    for pair in simulated(situation):
        miss = np.linalg.inv(pair.ego) @ ScanPair(pair.first, pair.second, grid_only).motion.poses[0]
        misses.append((np.linalg.norm(miss[:3, 3]), abs(np.degrees(heading_of(miss)))))
    assert (np.median(misses, axis=0) < (0.03, 0.06)).all()
    assert (np.max(misses, axis=0) < (0.15, 0.2)).all()


def test_the_network_improves_on_geometry_and_follows_what_moves(simulated, shipped):
    pairs = [pair for situation in ORDINARY for pair in simulated(situation)]
    network = scores(shipped, pairs)
    geometry = scores(FlowEstimator(), pairs)
    assert network["fl_all"] < min(0.85 * geometry["fl_all"], 12)
    assert network["fl_fg"] < min(geometry["fl_fg"], 25)


def test_the_detector_is_part_of_the_provenance(shipped):
    assert shipped.provenance.shipped_checkpoints == ["flow", "street"]
    assert FlowEstimator.load("flow", detector="none").provenance.shipped_checkpoints == ["flow"]


def test_geometry_needs_no_torch():
    program = (
        "import sys, lidar_sim2real.verbs.flow as f; f.FlowEstimator.load('geometry'); exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_grids_give_what_reduced_scans_do(simulated, shipped):
    pair = simulated("town")[1]
    from_grids = shipped(scan_to_grid(pair.first), scan_to_grid(pair.second), pair.camera, full_image=True)
    assert from_grids.shape == (375, 1242, 2)
    np.testing.assert_array_equal(from_grids, shipped(pair.first, pair.second, pair.camera, True, grid_only=True))


def test_order_reflectivity_and_nan_points_do_not_matter(simulated, shipped):
    pair = simulated("town")[1]
    rng = np.random.default_rng(0)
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


@pytest.mark.parametrize(
    ("axes", "cause"), [(np.eye(3) * 1000, "metres"), ([[0, -1, 0], [0, 0, -1], [1, 0, 0]], "z is not up")]
)
def test_scans_in_other_units_or_axes_are_refused(simulated, axes, cause):
    pair = simulated("town")[1]
    with pytest.raises(InputError, match=f"second scan.*{cause}"):
        FlowEstimator()(pair.first, pair.second[:, :3] @ np.transpose(axes), pair.camera)


@pytest.mark.parametrize("in_a_map", [False, True])
def test_a_pitched_sensor_gives_the_flow_of_a_level_one(simulated, in_a_map):
    pair = simulated("town")[1]
    tilt = make_pose(pitch=np.radians(15))
    scans = [transform_points(scan, tilt) for scan in (pair.first, pair.second)]
    if in_a_map:
        viewpoints = [make_pose((500_000 + step, 5_000_000, 80), yaw=2) @ np.linalg.inv(tilt) for step in (0, 1)]
        scans = [with_viewpoint(transform_points(*each), each[1]) for each in zip(scans, viewpoints, strict=True)]
    camera = replace(pair.camera, matrix=pair.camera.matrix @ np.linalg.inv(tilt))
    errors = FlowErrors()
    errors.add(FlowEstimator()(*scans, camera), pair.truth.cropped(*benchmark_window(1242, 375)))
    assert errors.scores()["fl_all"] < scores(FlowEstimator(), [pair])["fl_all"] + 2
