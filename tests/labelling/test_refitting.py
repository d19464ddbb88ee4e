import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.labelling.gathering import gather
from lidar_sim2real.labelling.refitting import refit
from lidar_sim2real.tracking.config import Tracking
from lidar_sim2real.tracking.offline import Timeline, boxes_by_frame, follow_objects

FRAMES = 12
TIMELINE = Timeline(np.arange(FRAMES) / 4, np.tile(np.eye(4), (FRAMES, 1, 1)))


def car(rear, length, y=0.0, score=0.95):
    return Boxes.of([rear + length / 2, y, 0.75, length, 1.8, 1.5, 0], ["Car"], [score])


def body(rear, seen_m, y=0.0):
    """Points from a car's rear to `seen_m` ahead of it."""
    return np.random.default_rng(0).uniform((rear, y - 0.9, 0.3), (rear + seen_m, y + 0.9, 1.5), (600, 3))


def label(frames, clouds, pose=None):
    pose = make_pose() if pose is None else pose
    frames = [boxes.transformed(pose) for boxes in frames]
    tracks = follow_objects(frames, TIMELINE, Tracking(min_confidence=0.3, scores="calibrated"))
    gathered = gather(tracks, TIMELINE, (transform_points(points, pose) for points in clouds))
    found = boxes_by_frame([each.track for each in refit(tracks, gathered, TIMELINE)], TIMELINE)
    return [boxes.transformed(np.linalg.inv(pose)) for boxes in found]


def test_the_length_comes_from_the_side_view_and_the_rear_stays_on_its_points():
    rears = 2.0 * np.arange(FRAMES)
    frames = [car(rear, 5 if step < 3 else 4) for step, rear in enumerate(rears)]
    clouds = [body(rear, 5 if step < 3 else 0.5) for step, rear in enumerate(rears)]
    boxes = Boxes.join(label(frames, clouds, make_pose((3, -7, -2), yaw=2.0)))
    assert np.ptp(boxes.values[:, 3]) == 0 and abs(boxes.values[0, 3] - 5) < 0.15
    np.testing.assert_allclose(boxes.values[:, 0] - boxes.values[:, 3] / 2, rears, atol=0.1)


def test_a_box_grows_to_hold_its_points_but_not_its_neighbours():
    (grown,) = label([car(0, 4.2)] * FRAMES, [body(0, 4.6)] * FRAMES)[0].values
    assert grown[3] > 4.4 and abs(grown[0] - grown[3] / 2) < 0.1
    queue = Boxes.join([car(0, 4.2), car(4.3, 4.2)])
    boxes = label([queue] * FRAMES, [np.vstack([body(0, 4.2), body(4.3, 4.2)])] * FRAMES)[0]
    np.testing.assert_allclose(boxes.values, queue.values, atol=0.02)


def test_a_hidden_length_follows_the_cars_that_were_seen_whole():
    lanes = (5, 10, 15, 20)
    frames = [Boxes.join([car(0, 3.8), *(car(0, 4.9, y) for y in lanes)])] * FRAMES
    clouds = [np.vstack([body(0, 0.4), *(body(0, 4.9, y) for y in lanes)])] * FRAMES
    boxes = label(frames, clouds)[0]
    (hidden,) = boxes.values[np.abs(boxes.values[:, 1]) < 1]
    assert hidden[3] > 4.6 and abs(hidden[0] - hidden[3] / 2) < 0.1


def test_a_parked_car_is_labelled_while_it_has_points_and_a_box_without_any_is_dropped():
    seen = Boxes.join([car(0, 4.2), car(0, 4.2, y=20)])
    frames = [seen if step in (0, 1, FRAMES - 2, FRAMES - 1) else Boxes.of() for step in range(FRAMES)]
    assert [len(boxes) for boxes in label(frames, [body(0, 4.2)] * FRAMES)] == [1] * FRAMES
    clouds = [body(0, 4.2)[: 600 * len(boxes)] for boxes in frames]
    assert [len(boxes) for boxes in label(frames, clouds)] == [len(boxes) // 2 for boxes in frames]
