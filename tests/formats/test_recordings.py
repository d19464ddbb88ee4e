import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.frame_ids import FrameId, in_time_order
from lidar_sim2real.formats.recordings import open_recordings
from lidar_sim2real.formats.sequences import from_full_names
from lidar_sim2real.geometry.poses import make_pose, quaternion_of

TO_CAMERA = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])


def recording(names, poses=None):
    return open_recordings({"run": in_time_order(map(FrameId, map(str, names)))}, poses, 10)["run"]


def drive(step, yaw=0.0):
    return make_pose((step * np.cos(yaw), step * np.sin(yaw), 0), yaw + 0.01 * step)


def tum(time, pose):
    return [time, *pose[:3, 3], *quaternion_of(pose)]


def saved(path, rows):
    np.savetxt(path, rows)
    return path


@pytest.mark.parametrize(
    ("names", "step_s"),
    [
        ("5.05 5.1 5.15", 0.05),
        ("1700000000.9 1700000001 1700000001.1", 0.1),
        ("1700000000.950000000 1700000001.50000000 1700000001.150000000", 0.1),
        ("1700000000_900000000 1700000001_000000000", 0.1),
        ("1700000000 1700000001", 1),
        ("1700000000000 1700000000020", 0.02),
        ("1700000000100000 1700000000200000", 0.1),
        ("os1_1700000000100000000 os1_1700000000150000000", 0.05),
        ("991587364520 991687364520", 0.1),
        ("900 1000 1100", 0.1),
        ("8_1700000000.5 9_1700000001.0", 0.5),
        ("2024-05-01_11-59-59-900 2024-05-01_12-00-00-000", 0.1),
        ("scan_000009 scan_000010", 0.1),
        ("9_os1 10_os1", 0.1),
        ("95 100 105", 0.5),
        ("000000 000030 000060", 3),
        ("frame_50 frame_100", 5),
        ("0001_900 0001_1000", 0.1),
        ("20240101120059 20240101120100", 1),
        ("20240101120059900 20240101120100000", 0.1),
    ],
)
def test_names_give_the_order_and_the_times(names, step_s):
    found = recording(reversed(names.split()))
    assert [frame.name for frame in found.frames] == names.split()
    assert np.diff(found.times_s) == pytest.approx(step_s, abs=1e-6)


@pytest.mark.parametrize(
    "line",
    [
        lambda n: [n, 50 + n / 10, *tum(0, drive(n))[1:]],
        lambda n: [n, 1.7e18 + n * 1e8, *tum(0, drive(n))[1:]],
        lambda n: tum(n * 100, drive(n)),
        lambda n: drive(n)[:3].ravel(),
        lambda n: drive(n).ravel(),
        lambda n: (TO_CAMERA @ drive(n) @ np.linalg.inv(TO_CAMERA))[:3].ravel(),
    ],
)
def test_every_pose_format_gives_the_same_drive(tmp_path, line):
    (tmp_path / "calib.txt").write_text("Tr: " + " ".join(map(str, TO_CAMERA[:3].ravel())))
    found = recording([0, 2, 4], saved(tmp_path / "poses.txt", [line(n) for n in range(6)]))
    np.testing.assert_allclose(found.poses, [drive(0), drive(2), drive(4)], atol=1e-9)
    assert np.diff(found.times_s) == pytest.approx(0.2, abs=1e-6)


def test_kittis_times_file_is_used(tmp_path):
    saved(tmp_path / "times.txt", [0, 0.5, 1.5])
    poses = saved(tmp_path / "poses.txt", [drive(n)[:3].ravel() for n in range(3)])
    assert recording([1, 2, 3], poses).times_s.tolist() == [0, 0.5, 1.5]


def test_a_faster_log_is_interpolated_at_timestamps_and_refused_for_frame_numbers(tmp_path):
    poses = saved(tmp_path / "log.tum", [tum(1.7e9 + n / 50, drive(n)) for n in range(20)])
    np.testing.assert_allclose(recording([1700000000010, 1700000000110], poses).poses[1], drive(5.5), atol=1e-4)
    for names in ([0, 1, 2], [1700000000010, 1700000009000]):
        with pytest.raises(InputError, match="nothing says which is whose"):
            recording(names, poses)


@pytest.mark.parametrize("yaw", [0, 1, -2, 2.7])
def test_quaternions_with_w_first_are_refused(tmp_path, yaw):
    rows = np.array([tum(n / 10, drive(n, yaw)) for n in range(4)])
    with pytest.raises(InputError, match=r"far from upright.*w come first"):
        recording(range(4), saved(tmp_path / "poses.txt", rows[:, [0, 1, 2, 3, 7, 4, 5, 6]]))


def test_a_really_tilted_sensor_is_accepted(tmp_path):
    poses = [make_pose((n, 0, 0), roll=0.5) for n in range(4)]
    found = recording(range(4), saved(tmp_path / "poses.txt", [tum(n / 10, pose) for n, pose in enumerate(poses)]))
    np.testing.assert_allclose(found.poses, poses, atol=1e-9)


def test_per_frame_poses_keep_map_coordinates_and_a_restarted_clock_starts_a_recording(tmp_path):
    pose = make_pose((588348.947978, 4141240.223859, -30.1), 2.0, -0.2, 0.1)
    for n in range(5):
        saved(tmp_path / f"{n:06d}_pose.txt", [[n, *tum(n % 3 / 2, pose)]])
    found = open_recordings({"run": [FrameId(str(n)) for n in range(5)]}, tmp_path, 10)
    assert {name: each.times_s.tolist() for name, each in found.items()} == {"run_1": [0, 0.5, 1], "run_2": [0, 0.5]}
    np.testing.assert_allclose(found["run_2"].poses[0], pose, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0 0 1 2 3 0 0 0 0", "quaternion"), ("2 " * 12, "rigid"), ("0 0 0 0 0 0 0 0 1\n" * 2, "twice"), ("", "no poses")],
)
def test_odd_pose_files_are_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        recording([0], tmp_path)


@pytest.mark.parametrize(("name", "cause"), [("../1", "can't name"), ("first", "no frame number")])
def test_a_frames_id_must_name_a_numbered_file(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        from_full_names({name: None}, tmp_path)
