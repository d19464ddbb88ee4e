from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.tracking.offline import track_offline
from lidar_sim2real.tracking.tracker import Tracker, Tracking

SIZES = {"Car": (4.2, 1.8, 1.5), "Truck": (4.2, 1.8, 1.5), "Pedestrian": (0.8, 0.6, 1.7), "Cyclist": (1.7, 0.6, 1.7)}


def box(x, y=0.0, heading=0.0, score=0.95, name="Car"):
    return Boxes.of([x, y, 0, *SIZES[name], heading], [name], [score])


def run(frames, rate_hz=2, **settings):
    return list(map(Tracker(Tracking(rate_hz=rate_hz, **settings)).update, frames))


def ids_by_place(frame):
    return frame.ids[np.lexsort(frame.values[:, :2].round().T)].tolist()


@pytest.mark.parametrize("rate_hz", [1, 2, 10, 20])
def test_passing_and_parked_cars_keep_their_ids_from_a_turning_sensor_in_map_coordinates(rate_hz):
    random = np.random.default_rng(0)
    tracker = Tracker()
    site = make_pose((588_000, 4_141_000, 30), yaw=1.0)
    seen = set()
    for time_s in np.arange(0, 6, 1 / rate_hz):
        parked = [box(6.0 * place, 6) for place in range(6)]
        truth = Boxes.join([box(15 * time_s), box(70 - 15 * time_s, 3.2, np.pi), *parked])
        truth.values[:, :2] += random.normal(0, 0.05, (8, 2))
        sensor = make_pose((8 * time_s, -4, 0), yaw=0.1 * time_s)
        tracks = tracker.update(truth.transformed(np.linalg.inv(sensor))[random.permutation(8)], site @ sensor, time_s)
        tracks = tracks.transformed(sensor)
        tracks = tracks[np.lexsort(tracks.values[:, :2].round().T)]
        seen.add(tuple(tracks.ids))
        np.testing.assert_allclose(tracks.values[:, :2], truth.values[:, :2], atol=0.3)
    assert len(seen) == 1
    np.testing.assert_allclose(tracks.velocities[:, :2], [(15, 0), (-15, 0), *[(0, 0)] * 6], atol=0.5)


def test_motorway_traffic_is_not_taken_for_the_car_ahead():
    tracker = Tracker()
    platoon = Boxes.join([box(16.0 * place, 3.5) for place in range(1, 5)])
    tracker.update(Boxes.of(), make_pose((-14, 0, 0)), -0.5)
    frames = [tracker.update(platoon, make_pose((14.0 * step, 0, 0)), step / 2) for step in range(6)]
    assert {tuple(ids_by_place(frame)) for frame in frames} == {(0, 1, 2, 3)}
    np.testing.assert_allclose(frames[-1].velocities[:, 0], 28, atol=0.5)


def test_a_car_that_stops_waits_and_turns_off_stays_one_track():
    speeds = np.r_[np.linspace(10, 0, 8), np.zeros(20), np.linspace(0, 7, 12)]
    headings = np.r_[np.zeros(31), np.linspace(0, np.pi / 2, 9)]
    xs, ys = ((speeds * part(headings) / 2).cumsum() for part in (np.cos, np.sin))
    frames = run([box(*state) for state in zip(xs, ys, headings, strict=True)])
    assert Boxes.join(frames).ids.tolist() == [0] * 40
    assert np.abs(frames[25].velocities).max() < 0.1


def test_a_lost_track_is_kept_unreported_and_then_forgotten():
    frames = run([box(5.0 * step) if step not in {4, 5, 6, *range(9, 17)} else Boxes.of() for step in range(18)])
    assert [frame.ids.tolist() for frame in frames] == [[0]] * 4 + [[]] * 3 + [[0]] * 2 + [[]] * 8 + [[1]]


def test_dropped_frames_are_bridged_by_the_times():
    tracker = Tracker()
    assert [tracker.update(box(12 * t), time=t).ids.tolist() for t in (0, 0.1, 0.2, 1.7, 1.8, 3.9)] == [[0]] * 6


def test_a_weak_detection_continues_a_track_but_clutter_is_not_reported():
    scores = [0.95] * 4 + [0.3, 0.95]
    frames = run([Boxes.join([box(5.0 * n, score=s), box(9, 20, score=0.3)]) for n, s in enumerate(scores)])
    assert [frame.ids.tolist() for frame in frames] == [[0]] * 6
    assert frames[4].scores[0] < frames[3].scores[0]


def test_a_second_class_a_wrong_class_and_a_flipped_heading_change_nothing():
    frames = [Boxes.join([box(2.0 * n, name="Cyclist"), box(2.0 * n, score=0.8, name="Pedestrian")]) for n in range(4)]
    tracks = Boxes.join(run([*frames, box(8, heading=np.pi, name="Pedestrian")]))
    assert (tracks.ids.tolist(), set(tracks.names)) == ([0] * 5, {"Cyclist"})
    np.testing.assert_allclose(tracks.values[:, 6], 0, atol=1e-6)


@pytest.mark.parametrize("rescore", [lambda s: s, logit, lambda s: expit(2.5 * logit(s) + 4), lambda s: 0.3 * s])
def test_the_same_objects_are_reported_however_the_detector_scores(rescore):
    frames = [Boxes.join([box(5.0 * step, score=0.93), box(0, 20, score=0.2)]) for step in range(12)]
    tracks = run([replace(frame, scores=rescore(frame.scores)) for frame in frames])
    assert [frame.values[:, 1].round().tolist() for frame in tracks[-3:]] == [[0]] * 3


def test_a_frames_tracks_depend_on_no_later_frame():
    random = np.random.default_rng(1)
    frames = [Boxes.join([box(*random.uniform(0, 30, 2), score=random.random()) for _ in range(9)]) for _ in range(12)]
    short, whole = Boxes.join(run(frames[:6])), Boxes.join(run(frames)[:6])
    assert len(short) and short.ids.tolist() == whole.ids.tolist()
    np.testing.assert_array_equal(short.values, whole.values)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((box(0), None, 0.0), "Times must"),
        ((box(np.nan), None, 1.0), "finite"),
        ((box(0), np.eye(3), 1.0), "4×4"),
        ((box(0, score=87), None, 1.0), "Scores must"),
        ((box(0, score=np.nan), None, 1.0), "Scores must"),
    ],
)
def test_bad_input_is_refused_and_harms_no_track(arguments, cause):
    tracker = Tracker()
    tracker.update(box(0), time=0)
    with pytest.raises(InputError, match=cause):
        tracker.update(*arguments)
    assert tracker.update(box(0), time=1).ids.tolist() == [0]


def test_offline_fills_a_gap_and_knows_the_first_velocity():
    frames = [box(5.0 * step) if step != 3 else Boxes.of() for step in range(7)]
    tracks = Boxes.join(track_offline(frames, [np.eye(4)] * 7, np.arange(7) / 2))
    assert tracks.ids.tolist() == [0] * 7
    np.testing.assert_allclose(tracks.values[:, 0], 5 * np.arange(7), atol=0.1)
    np.testing.assert_allclose(tracks.velocities[:, 0], 10, atol=0.2)
    assert [len(frame) for frame in track_offline([Boxes.of()] * 2, [np.eye(4)] * 2, [0, 1])] == [0, 0]
