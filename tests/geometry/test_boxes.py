import numpy as np
from scipy.spatial.transform import Rotation

from lidar_sim2real.geometry.boxes import Boxes, footprints
from lidar_sim2real.geometry.poses import make_pose, transform_points


def test_corners_move_with_their_box():
    rng = np.random.default_rng(0)
    boxes = Boxes.of(rng.uniform(0.5, 5, (20, 7)), ["Car"] * 20, velocities=rng.normal(size=(20, 3)))
    pose = make_pose((588000, 4141000, 3), 2.5)
    corners = np.pad(footprints(boxes.values).reshape(-1, 2), ((0, 0), (0, 1)))
    moved = boxes.transformed(pose)
    np.testing.assert_allclose(
        footprints(moved.values).reshape(-1, 2), transform_points(corners, pose)[:, :2], atol=1e-6, rtol=0
    )
    np.testing.assert_allclose(moved.transformed(np.linalg.inv(pose)).velocities, boxes.velocities, atol=1e-9)


def test_pose_is_yaw_pitch_roll():
    expected = Rotation.from_euler("ZYX", [0.3, -0.2, 1.1]).as_matrix()
    np.testing.assert_allclose(make_pose((0, 0, 0), 0.3, -0.2, 1.1)[:3, :3], expected, atol=1e-12)


def test_joining_and_selecting_keep_whole_names():
    joined = Boxes.join([Boxes.of([[0] * 7], ["Car"]), Boxes.of(), Boxes.of([[1] * 7], ["Motorcycle"], [0.5], [7])])
    assert joined.names.tolist() == ["Car", "Motorcycle"]
    assert (joined[1].ids.tolist(), joined[1].scores.tolist(), len(Boxes.join([]))) == ([7], [0.5], 0)
