import numpy as np
import pytest

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.labelling.gathering import gather
from lidar_sim2real.labelling.refitting import refit
from lidar_sim2real.labelling.rows import in_rows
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
    found = boxes_by_frame([each.track for each in in_rows(refit(tracks, gathered, TIMELINE))], TIMELINE)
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


@pytest.mark.parametrize("is_hidden", [True, False])
def test_a_car_turns_like_its_neighbours_and_keeps_a_gap_only_if_it_is_hidden(is_hidden):
    random = np.random.default_rng(0)
    askew = make_pose((6.4, 0, 0), yaw=0.15)
    others = [(0, 0), (0, 3.5), (6.5, 3.5)]
    points = body(-0.3, 1)[:8] if is_hidden else body(-2.1, 4.2)
    cloud = np.vstack([transform_points(points, askew), *(body(rear, 4.2, y) for rear, y in others)])
    frames = []
    for _ in range(FRAMES):
        doubtful = car(-2.1, 4.2).transformed(askew @ make_pose(yaw=random.normal(0, 0.06 if is_hidden else 0.005)))
        frames.append(Boxes.join([doubtful, *(car(rear, 4.2, y) for rear, y in others)]))
    boxes = label(frames, [cloud] * FRAMES, make_pose((3, -7, -2), yaw=2.0))[0]
    is_doubtful = (boxes.values[:, 0] > 5) & (boxes.values[:, 1] < 1)
    x, heading = boxes.values[is_doubtful][0, [0, 6]]
    assert (x > 7 and abs(heading) < 0.04) if is_hidden else (abs(x - 6.4) < 0.05 and abs(heading - 0.15) < 0.02)
    np.testing.assert_allclose(sorted(boxes.values[~is_doubtful, 0]), [2.1, 2.1, 8.6], atol=0.03)


def test_a_faint_person_is_surer_for_walking_and_less_sure_for_standing():
    def confidence(step_m):
        frames = [Boxes.of([step_m * step, 0, 0.9, 0.6, 0.6, 1.8, 0], ["Pedestrian"], [0.4]) for step in range(FRAMES)]
        clouds = [boxes.values[:, :3] + np.random.default_rng(0).uniform(-0.25, 0.25, (30, 3)) for boxes in frames]
        tracks = follow_objects(frames, TIMELINE, Tracking(min_confidence=0.3, scores="calibrated"))
        (person,) = refit(tracks, gather(tracks, TIMELINE, clouds), TIMELINE)
        return person.track.confidence

    assert confidence(0) < 0.2 and confidence(0.3) > 0.5
