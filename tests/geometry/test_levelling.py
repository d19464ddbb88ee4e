"""Levelling and the plausibility check, on a small street that is turned, moved and spoilt."""

import json

import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import find_frames
from lidar_sim2real.formats.levelling import levelling_bytes, read_levellings
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.plausibility import ImplausiblePoints, tolerate_odd_frames
from lidar_sim2real.geometry.points import with_viewpoint
from lidar_sim2real.geometry.poses import make_pose, pose_from_quaternion, quaternion_of, transform_points

GROUND_Z = -1.7
MAP = np.array([500_000, 5_800_000, 48.0])
CARS = Boxes.of([(10, 2.5, -0.9, 4, 1.8, 1.5, 0.3), (17, -3, -0.9, 4, 1.8, 1.5, -2)], ["Car"] * 2)


def street(wall_points=1000):
    rng = np.random.default_rng(0)
    ground = rng.uniform((-25, -7, GROUND_Z - 0.02), (25, 7, GROUND_Z + 0.02), (3000, 3))
    wall = rng.uniform((-25, 7, GROUND_Z), (25, 7.02, 4), (wall_points, 3))
    cars = [
        transform_points(rng.uniform(-0.5, 0.5, (600, 3)) * box[3:6], make_pose(box[:3], box[6])) for box in CARS.values
    ]
    return np.vstack([ground, wall, *cars])


@pytest.mark.parametrize("bonnet_slope", [0, 0.2])
def test_a_car_right_ahead_is_not_taken_for_the_ground(bonnet_slope):
    """It holds most of a forward-looking sensor's points."""
    rng = np.random.default_rng(0)
    bonnet = rng.uniform((2, -0.9, -0.8), (3.5, 0.9, -0.78), (12_000, 3))
    bonnet[:, 2] += bonnet_slope * (bonnet[:, 0] - 2)
    body = rng.uniform((2, -0.9, -1.4), (3.5, 0.9, -0.2), (3000, 3))
    assert find_levelling(np.vstack([street(), bonnet, body]), True).is_identity


def turned(pitch_deg=0, roll_deg=0):
    return make_pose(pitch=np.radians(pitch_deg), roll=np.radians(roll_deg))


@pytest.mark.parametrize("sensor_at_origin", [True, False])
@pytest.mark.parametrize("points", [street(), street(9000), transform_points(street(), turned(3, 2))])
def test_level_frames_are_left_alone_beside_walls_and_on_gentle_slopes(points, sensor_at_origin):
    levelling = find_levelling(points, sensor_at_origin)
    assert levelling.is_identity and levelling.to_frame(CARS) is CARS


def test_a_crest_is_not_refused():
    points = street(0)
    points[:, 2] -= 0.004 * points[:, 0] ** 2
    assert find_levelling(points, True).tilt_deg < 10


@pytest.mark.parametrize(("pitch_deg", "roll_deg"), [(6, 0), (-15, 0), (45, 0), (0, 45), (0, -45), (30, -30)])
def test_a_tilted_frame_is_levelled_about_its_sensor(pitch_deg, roll_deg):
    points = np.column_stack([transform_points(street(), turned(pitch_deg, roll_deg)), np.full(5200, 0.5)])
    points[::3, :3] = 0
    points[1, :3] = np.nan
    level = find_levelling(points, True).points(points)
    assert level.dtype == np.float32 and (level[:, 3] == 0.5).all() and not level[::3, :3].any()
    np.testing.assert_allclose(level[2::3, 2], street()[2::3, 2], atol=0.1)


def test_boxes_come_back_where_their_points_are():
    pose = make_pose(MAP, 1, 0.5, -0.3)
    levelling = Levelling(np.linalg.inv(pose))
    boxes = levelling.to_frame(CARS)
    bonnet = CARS.values[:1, :3] + (np.cos(0.3), np.sin(0.3), 0)
    x, y, _ = transform_points(bonnet, pose)[0] - boxes.values[0, :3]
    assert boxes.values[0, 6] == pytest.approx(np.arctan2(y, x), abs=1e-6)
    np.testing.assert_allclose(levelling.to_level(boxes).values, CARS.values, atol=1e-6)


def test_map_coordinates_are_centred_before_they_become_float32():
    levelling = find_levelling(street() + MAP, False)
    shifts = levelling.points(street() + MAP) - street()
    assert np.abs(shifts).max() < 20 and np.ptp(shifts, axis=0).max() < 1e-5
    with pytest.raises(ImplausiblePoints, match="float32 has rounded"):
        find_levelling((street() + MAP).astype(np.float32), False)


@pytest.mark.parametrize("sensor_pose", [make_pose(MAP, 2, 0.1), make_pose(roll=np.pi), make_pose((0, 0, 1.7))])
def test_a_viewpoint_gives_the_frame_as_its_sensor_saw_it(sensor_pose):
    points = with_viewpoint(transform_points(street(), sensor_pose), sensor_pose)
    np.testing.assert_allclose(find_levelling(points, True).points(points), street(), atol=1e-4)


def test_a_viewpoint_is_not_followed_where_the_points_contradict_it():
    assert find_levelling(with_viewpoint(street(), make_pose((300, 200, 0), 1)), True).is_identity
    on_its_side = with_viewpoint(street() + MAP, make_pose(MAP, roll=np.pi / 2))
    np.testing.assert_allclose(find_levelling(on_its_side, True).points(on_its_side), street(), atol=1e-4)


@pytest.mark.parametrize("sensor_at_origin", [True, False])
@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (street() * 1000, "in metres"),
        (street() * 100, "in metres"),
        (street() / 1000, "in metres"),
        (street(0)[:, [1, 2, 0]] * (-1, -1, 1), "z is not up"),
        (street()[:, [0, 2, 1]] * (1, 1, -1), "z is not up"),
        (street() * (1, -1, -1), "z points down"),
        (street()[street()[:, 2] > GROUND_Z + 0.25], "no ground"),
        (np.ones((300, 3)), "in metres"),
        (np.arange(300)[:, None] * (0.1, 0.1, 0.1), "no ground"),
    ],
)
def test_implausible_points_are_refused_with_the_cause(points, cause, sensor_at_origin):
    with pytest.raises(ImplausiblePoints, match=cause):
        find_levelling(points, sensor_at_origin)


@pytest.mark.parametrize("offset", [(300, 200, 0), (0, 0, 50), (0, 0, -50)])
def test_only_a_model_that_needs_its_sensor_at_the_origin_refuses_a_far_one(offset):
    with pytest.raises(ImplausiblePoints, match="must be at the origin"):
        find_levelling(street() + offset, True)
    assert np.abs(np.median(find_levelling(street() + offset, False).points(street() + offset), axis=0)).max() < 9


@pytest.mark.parametrize(
    "points", [np.empty((0, 3)), np.zeros((5000, 4)), np.full((500, 3), np.nan), street()[:50] * 99]
)
def test_a_nearly_empty_frame_is_not_judged(points):
    assert find_levelling(points, True).is_identity


def test_odd_frames_end_a_run_only_if_they_are_the_rule():
    odd = ImplausiblePoints("7.pcd: no ground")
    for results in ([odd, odd, *range(3)], [*range(20), *[odd] * 10, *range(20)], []):
        assert list(tolerate_odd_frames(results)) == results
    with pytest.raises(ImplausiblePoints, match=r"7\.pcd"):
        list(tolerate_odd_frames([odd]))
    spoilt = iter([odd] * 1000)
    with pytest.raises(ImplausiblePoints):
        list(tolerate_odd_frames(spoilt))
    assert len(list(spoilt)) > 990


def test_levellings_are_stored_exactly(tmp_path):
    levellings = {"a": Levelling(), "é, b": Levelling(make_pose(-MAP, pitch=0.3))}
    path = tmp_path / "levelling.json"
    path.write_bytes(levelling_bytes(levellings))
    assert all(np.array_equal(read.pose, levellings[name].pose) for name, read in read_levellings(path).items())
    assert json.loads(path.read_bytes())["frames"]["é, b"]["tilt_deg"] == 17.19
    path.write_text(json.dumps({"format_version": 1, "frames": {"a": {"frame_to_level": [[2] * 4] * 4}}}))
    with pytest.raises(InputError, match="rigid"):
        read_levellings(path)


def test_quaternions_have_their_scalar_last():
    pose = pose_from_quaternion((1, 2, 3), (0, 0, 2, 2))
    np.testing.assert_allclose(pose, make_pose((1, 2, 3), np.pi / 2), atol=1e-12)
    np.testing.assert_allclose(quaternion_of(pose), np.array([0, 0, 1, 1]) / np.sqrt(2))


@pytest.mark.parametrize("folder", ["apollo", "contest/frames", "lumpi/frames", "sensors/av2", "sensors/lyft"])
def test_real_level_frames_are_left_alone_and_tilted_ones_found(real_data, folder):
    for frame in find_frames(real_data / folder)[:5]:
        assert find_levelling(frame.read(), "lumpi" not in folder).is_identity
        tilted = transform_points(frame.read(), turned(40))
        assert find_levelling(tilted, "lumpi" not in folder).tilt_deg == pytest.approx(40, abs=4)
