"""The label-free measure, on scenes small enough to count by hand."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lidar_sim2real.detection.detector import Detections
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.metrics.coverage import cover, coverage_scores
from lidar_sim2real.simulation.twin.background import PointClass
from lidar_sim2real.verbs.coverage import coverage


def boxes_at(*xs):
    return Boxes.of([(x, 0, 1, 2, 2, 2, 0) for x in xs], ["Car"] * len(xs))


def test_shares_of_points_and_boxes():
    things = [
        (0, PointClass.TRANSIENT, 30),
        (5, PointClass.TRANSIENT, 10),
        (10, PointClass.STRUCTURE, 9),
        (15, PointClass.STILL, 9),
    ]
    things += [(20, PointClass.GROUND, 50), (10, PointClass.STILL, 2)]
    xs, classes, counts = np.array(things).T
    points = np.repeat(xs, counts)[:, None] * (1.0, 0, 0) + (0, 0, 1)
    result = cover(points, np.repeat(classes, counts), boxes_at(0, 0, 10, 15, 20))
    assert coverage_scores(result.counts()) == {
        "coverage": 0.75,
        "false_boxes": 0.5,
        "on_structure": 0.25,
        "on_nothing": 0.25,
        "on_still_objects": 0.25,
        "boxes": 4,
    }


def test_nothing_to_measure_is_not_a_score():
    counts = cover(np.empty((0, 3)), np.empty(0, np.uint8), Boxes.of()).counts()
    assert counts == Counter() and coverage_scores(counts)["coverage"] is coverage_scores(counts)["false_boxes"] is None


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(-4, 4), st.floats(-1e5, 1e5))
def test_containment_moves_with_the_box(heading, x):
    local = np.random.default_rng(0).uniform(-3, 3, (500, 3))
    points = transform_points(local, make_pose((x, 7, 1), heading))
    (rows,) = rows_inside(points, Boxes.of([x, 7, 1, 5, 2, 1.5, heading], ["Car"]))
    assert sorted(rows) == np.flatnonzero((np.abs(local) <= (2.5, 1, 0.75)).all(axis=1)).tolist()


@pytest.mark.parametrize("pose", [make_pose(), make_pose(pitch=0.4, roll=0.2), make_pose((5e5, 5.8e6, 50))])
def test_the_verb_finds_the_site_in_any_axes_and_guards_its_frames(tmp_path, monkeypatch, pose):
    rng = np.random.default_rng(0)
    ground = rng.uniform((-20, -20, 0), (20, 20, 0), (20_000, 3))
    pole = rng.uniform((9, 9, 0), (9.1, 9.1, 6), (900, 3))
    for number in (0, 1, 2, 3, 4, 6500):
        boxed, missed = rng.uniform(0.5, 1.5, (2, 300, 3)) + np.array([[(number % 9 * 3, y, 0)] for y in (-1, -9)])
        np.save(tmp_path / f"{number:06d}.npy", transform_points(np.vstack([ground, pole, boxed, missed[:100]]), pose))
    levelling = Levelling(np.linalg.inv(pose))

    def detect(points):
        x = levelling.points(points)[-1, 0] // 3 * 3 + 1
        values = [(x, 0, 1, 2, 2, 2, 0), (9, 9, 1, 1, 1, 2, 0), (x, -8, 1, 2, 2, 2, 0)]
        return Detections(levelling.to_frame(Boxes.of(values, ["Car"] * 3, [1, 1, 0.2])), levelling)

    detector = SimpleNamespace(detect_each=lambda files, read: map(detect, map(read, files)))
    monkeypatch.setattr("lidar_sim2real.detection.detector.Detector.load", lambda *_: detector)
    outcome = coverage(checkpoint="any", frames=tmp_path, dataset="lumpi", out=tmp_path / "out")
    assert (outcome.scores["coverage"], outcome.scores["on_structure"], outcome.scores["frames"]) == (0.75, 0.5, 5)
    assert json.loads((tmp_path / "out" / "scores.json").read_text()) == outcome.scores
    assert "006500" in outcome.notes[0] and all(path.is_file() for path in outcome.written)
    assert outcome.notes[1].startswith("5 frames, 10 boxes")
