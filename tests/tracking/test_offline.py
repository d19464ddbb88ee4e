import numpy as np
import pytest

from lidar_sim2real.geometry.boxes import Boxes, wrap_angle
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.tracking.config import Tracking
from lidar_sim2real.tracking.offline import track_offline

SETTINGS = Tracking(scores="calibrated")


def car(x, y=0.0, heading=0.0, score=0.9, name="Car", length=4.2):
    return Boxes.of([x, y, 0, length, 1.8, 1.5, heading], [name], [score])


def track(frames, rate_hz=10):
    return track_offline(frames, np.tile(np.eye(4), (len(frames), 1, 1)), np.arange(len(frames)) / rate_hz, SETTINGS)


@pytest.mark.parametrize("rate_hz", [2, 10, 20])
def test_a_parked_car_stands_still_and_a_passing_one_is_smoothed_from_a_turning_sensor_in_map_coordinates(rate_hz):
    random = np.random.default_rng(rate_hz)
    times_s = np.arange(0, 5, 1 / rate_hz)
    site = make_pose((588_000, 4_141_000, 30))
    sensors = [make_pose((6 * time_s, -4, 0), yaw=0.1 * time_s) for time_s in times_s]
    frames = []
    for time_s, sensor in zip(times_s, sensors, strict=True):
        boxes = Boxes.join([car(20, 6, 0.3, length=random.normal(4.2, 0.2)), car(60 - 12 * time_s, 0, np.pi)])
        boxes.values[:, :2] += random.normal(0, 0.08, (2, 2))
        boxes.values[:, 6] += random.normal(0, 0.03, 2) + np.pi * (random.random(2) < 0.2)
        frames.append(boxes.transformed(np.linalg.inv(sensor)))
    found = track_offline(frames, site @ np.array(sensors), times_s + 1.7e9, SETTINGS)
    boxes = Boxes.join(list(map(Boxes.transformed, found, sensors)))
    parked, passing = sorted((boxes[rows] for rows in boxes.rows_by_id()), key=lambda each: -each.values[0, 1])
    assert len(parked) == len(passing) == len(times_s)
    assert np.ptp(parked.values[:, [0, 1, 3, 4, 5, 6]], axis=0).max() < 1e-3 and not parked.velocities.any()
    np.testing.assert_allclose(parked.values[0], (20, 6, 0, 4.2, 1.8, 1.5, 0.3), atol=0.1)
    assert np.abs(passing.values[:, 0] - (60 - 12 * times_s)).mean() < 0.07
    assert np.abs(wrap_angle(passing.values[:, 6] - np.pi)).max() < 0.08
    np.testing.assert_allclose(passing.velocities[:, 0], -12, atol=0.6)


def test_a_car_is_held_while_it_waits_and_not_once_it_drives_off():
    random = np.random.default_rng(0)
    xs = np.maximum(np.arange(70) / 10 - 4, 0) ** 2
    boxes = Boxes.join(track([car(x + random.normal(0, 0.05)) for x in xs]))
    assert np.ptp(boxes.values[:35, 0]) < 1e-3
    np.testing.assert_allclose(boxes.values[:, 0], xs, atol=0.15)


def test_the_backward_pass_finds_an_arrival_that_is_too_faint_to_start_a_track():
    frames = [car(1.5 * step, score=0.04 if step < 2 else 0.95) for step in range(12)]
    assert [frame.ids.tolist() for frame in track(frames)] == [[0]] * 12


def test_a_flicker_is_dropped_and_an_object_has_one_class():
    frames = [car(step, name="Van" if step % 4 == 0 else "Car") for step in range(20)]
    frames[7] = Boxes.join([frames[7], car(0, 30, score=0.99)])
    boxes = Boxes.join(track(frames))
    assert len(boxes) == 20 and set(boxes.names) == {"Car"}


@pytest.mark.parametrize(("rate_hz", "score", "count"), [(2, 0.98, 1), (2, 0.7, 0), (10, 0.98, 0)])
def test_one_sure_detection_is_kept_only_where_frames_are_far_apart(rate_hz, score, count):
    frames = [car(5, score=score) if step == 3 else Boxes.of() for step in range(8)]
    poses = np.tile(np.eye(4), (8, 1, 1))
    found = track_offline(frames, poses, np.arange(8) / rate_hz, SETTINGS.replace(min_confidence=0.1))
    assert len(Boxes.join(found)) == count


def test_a_car_whose_detections_slide_about_is_held_still():
    xs = np.random.default_rng(1).normal(20, 0.4, 40)
    assert np.ptp(Boxes.join(track([car(x, score=0.8) for x in xs], rate_hz=5)).values[:, 0]) < 1e-3


def test_a_car_that_stands_hidden_for_long_keeps_its_id_but_gets_no_boxes_meanwhile():
    found = track([Boxes.of() if 10 <= step < 90 else car(5) for step in range(100)])
    assert [frame.ids.tolist() for frame in found] == [[0]] * 10 + [[]] * 80 + [[0]] * 10


@pytest.mark.parametrize("seed", range(5))
def test_any_clutter_gives_finite_boxes_and_no_id_twice_in_a_frame(seed):
    random = np.random.default_rng(seed)
    count = (1, 2, 3, 30, 30)[seed]
    frames = [
        Boxes.of(
            random.uniform((-4, -4, 0, 0, 0, 0, -4), (4, 4, 1, 5, 2, 2, 4), (boxes, 7)),
            random.choice(["Car", "Pedestrian", "Cyclist", "Cone"], boxes),
            random.random(boxes).round(1),
        )
        for boxes in random.integers(0, 8, count)
    ]
    times_s = np.cumsum(random.choice([0.003, 0.1, 0.1, 2.0], count))
    for frame in track_offline(frames, np.tile(np.eye(4), (count, 1, 1)), times_s, SETTINGS.replace(min_confidence=0)):
        assert np.isfinite(frame.values).all() and np.isfinite(frame.velocities).all()
        assert len(set(frame.ids)) == len(frame) and ((frame.scores >= 0) & (frame.scores <= 1)).all()
