import sys

import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.recordings import open_recordings, recording_notes
from lidar_sim2real.formats.sequences import find_sequences
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.tracking.sensor_motion import with_poses


def scan(pose, seed, has_posts=True):
    """Fresh samples of a road between two walls, with posts here and there."""
    rng = np.random.default_rng(seed)
    ground = rng.uniform((-60, -15, -1.8), (90, 15, -1.8), (9000, 3))
    walls = rng.uniform((-60, 15, -1.8), (90, 15, 2), (3000, 3))
    walls[::2, 1] *= -1
    feet = np.random.default_rng(0).uniform((-60, -14, 0), (90, 14, 0), (300, 3))
    posts = np.repeat(feet, 20, axis=0) + rng.uniform((-0.1, -0.1, -1.8), (0.1, 0.1, 2), (6000, 3))
    points = transform_points(np.concatenate([ground, walls, posts][: 2 + has_posts]), np.linalg.inv(pose))
    return points[np.linalg.norm(points, axis=1) < 45]


def estimate(folder, scans):
    for number, points in enumerate(scans):
        np.save(folder / f"{number:06d}.npy", points)
    sequences = find_sequences(folder)
    ((name, recording),) = open_recordings(sequences, None, 10).items()
    return with_poses(recording, sequences[name], dict.fromkeys(recording.frames, Boxes.of()))


def drive(count):
    poses = [np.eye(4)]
    for _ in range(count - 1):
        poses.append(poses[-1] @ make_pose((2.5, 0, 0), yaw=0.04))
    return np.array(poses)


def test_a_sensor_that_starts_at_speed_is_followed_however_it_is_mounted(tmp_path):
    poses = drive(5) @ make_pose(yaw=2, pitch=0.3)
    recording = estimate(tmp_path, map(scan, poses, range(5)))
    assert recording.pose_source == "estimated" and not recording.guessed
    np.testing.assert_allclose(recording.poses, np.linalg.inv(poses[0]) @ poses, atol=0.15)


def test_empty_and_foreign_frames_are_bridged_and_named(tmp_path):
    poses = drive(8)
    scans = list(map(scan, poses, range(8)))
    scans[0] = scans[0] * (1, -1, 1) + (0, 7, 0)
    scans[4] = np.empty((0, 3))
    recording = estimate(tmp_path, scans)
    np.testing.assert_allclose(recording.poses, poses, atol=0.3)
    assert "pose of frame 000000 (2 in all)" in recording_notes({"drive": recording})[-1]


def test_poses_that_the_scenery_does_not_show_are_refused(tmp_path):
    poses = drive(12)
    scans = [scan(pose, seed, has_posts=seed < 3) for seed, pose in enumerate(poses)]
    with pytest.raises(InputError, match="don't show where it is at frame 000008"):
        estimate(tmp_path, scans)


def test_only_a_moving_sensor_needs_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kiss_icp", None)
    recording = estimate(tmp_path, (scan(np.eye(4), seed) for seed in range(4)))
    assert recording.pose_source == "fixed" and (recording.poses == np.eye(4)).all()
    with pytest.raises(InputError, match="'odometry' extra"):
        estimate(tmp_path, map(scan, drive(4), range(4)))
