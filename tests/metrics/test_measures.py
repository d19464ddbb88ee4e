"""AP by each criterion and category, its intervals, and the calibration error."""

import numpy as np
import pytest

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.metrics import bootstrap, breakdown, contest, measures
from lidar_sim2real.metrics.matching import Comparison, by_centre
from lidar_sim2real.metrics.reliability import Reliability


def boxes(names, xs, scores=None):
    return Boxes.of([[x, 0, 0, 4, 2, 1.5, 0] for x in xs], names, scores)


def compared(results, labels):
    return Comparison.of(results, labels, contest.in_range)


def aps(*frames):
    table = measures.ap_table(frames, contest.all_point_ap, np.empty((0, len(frames))))
    return {name: [ap.value for ap in row.values()] for name, row in table.items()}


def random_frame(rng, hit_chance=lambda scores: scores):
    xs = np.arange(-40, 41, 10)
    names = rng.choice(["Car", "Pedestrian"], len(xs))
    scores = rng.random(len(xs))
    errors = np.where(rng.random(len(xs)) < hit_chance(scores), rng.uniform(0, 1.2, len(xs)), 5)
    return compared(boxes(names, xs + errors, scores), boxes(names, xs))


@pytest.mark.parametrize(
    ("name", "shift_m", "expected"),
    [
        ("Car", 0.6, [1, 1, 1]),
        ("Car", 0.9, [1, 0, 1]),
        ("Car", 1.1, [1, 0, 0]),
        ("Pedestrian", 0.45, [1, 1, 1]),
        ("Pedestrian", 0.55, [1, 1, 0]),
        ("Cyclist", 0.7, [1, 1, 1]),
        ("Cyclist", 0.8, [1, 0, 0]),
    ],
)
def test_each_criterion_has_its_own_limit(name, shift_m, expected):
    assert aps(compared(boxes([name], [10 + shift_m]), boxes([name], [10]))) == {name: expected}


def test_by_centre_the_surest_result_takes_the_nearest_label_whatever_its_size_and_height():
    results = Boxes.of([[10.5, 0, 9, 0.1, 0.1, 0.1, 1]] * 3, ["Car"] * 3, [0.7, 0.9, 0.8])
    assert compared(results, boxes(["Car"] * 2, [10, 10.7])).match(by_centre).label_rows.tolist() == [1, 0, -1]


def test_a_category_forgives_the_wrong_class_and_counts_an_object_once():
    results = boxes(["van", "truck", "person", "car"], [10, 10, 30, 20], [0.9, 0.8, 0.7, 0.6])
    frame = compared(results, boxes(["car", "bus", "bicycle"], [10, 20, 30]))
    assert aps(frame) == {"bicycle": [0, 0, 0], "bus": [0, 0, 0], "car": [0, 0, 0]}
    assert aps(measures.by_category(frame)) == {"any_cyclist": [0, 0, 0], "any_vehicle": [1, 1, 1]}


@pytest.mark.parametrize("criterion", measures.CRITERIA)
def test_a_resample_scores_like_its_frames_repeated(criterion):
    rng = np.random.default_rng(0)
    matches = [random_frame(rng).match(measures.CRITERIA[criterion]) for _ in range(8)]
    resamples = bootstrap.resample([0, 0, 1, 1, 2, 2, 3, 3], 5)
    assert np.array_equal(resamples[:, 0], resamples[:, 1])
    expected = []
    for weights in resamples:
        repeated = [matches[row] for row in np.repeat(np.arange(8), weights.astype(int))]
        expected.append(np.mean(list(breakdown.class_areas(repeated, contest.all_point_ap).values())))
    estimate = bootstrap.mean_ap(matches, contest.all_point_ap, resamples)
    assert estimate.interval == pytest.approx(np.percentile(expected, (2.5, 97.5)))
    assert estimate.standard_error == pytest.approx(np.std(expected))


def test_an_interval_is_as_wide_as_the_spread_between_sets_and_one_frame_has_none():
    rng = np.random.default_rng(0)

    def estimate(frame_count, resamples):
        frames = [random_frame(rng) for _ in range(frame_count)]
        weights = bootstrap.resample(range(frame_count), resamples)
        return measures.ap_table(frames, contest.all_point_ap, weights, ["iou50"])["Car"]["iou50"]

    spread = np.std([estimate(30, 0).value for _ in range(30)])
    ap = estimate(30, 200)
    low, high = ap.interval
    assert low < ap.value < high
    assert high - low == pytest.approx(2 * 1.96 * spread, rel=0.35)
    assert estimate(1, 200).interval is None


def test_the_calibration_error_is_the_gap_to_the_hit_rate_however_many_faint_results_there_are():
    rng = np.random.default_rng(0)
    resamples = bootstrap.resample(range(400), 20)
    honest = [random_frame(rng) for _ in range(400)]
    assert Reliability.of(honest).error(resamples).value < 0.03

    boastful = [random_frame(rng, lambda scores: scores / 2) for _ in range(400)]
    error = Reliability.of(boastful).error(resamples)
    assert error.value == pytest.approx(0.55 / 2, abs=0.03)
    faint = boxes(["Car"] * 50, [45] * 50, [0.01] * 50)
    padded = [compared(Boxes.join([frame.results, faint]), frame.labels) for frame in boastful]
    assert Reliability.of(padded).error(resamples) == error
    assert Reliability.of([compared(faint, Boxes.of())]).error(np.empty((0, 1))) is None
