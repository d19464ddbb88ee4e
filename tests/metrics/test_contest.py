from dataclasses import replace

import numpy as np
import pytest

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.metrics import breakdown, contest
from lidar_sim2real.metrics.clear_mot import MotCounts, count_errors, velocity_errors


def boxes(xs, names="Car", scores=None, ids=None, y=0):
    return Boxes.of([[x, y, 0, 4, 2, 2, 0] for x in xs], np.broadcast_to(names, len(xs)), scores, ids)


def counts(*results, labels=None):
    labels = labels or [boxes([0, 10], ids=[1, 2])] * len(results)
    return count_errors(list(map(contest.match, results, labels)), "vehicle")


def test_labels_against_themselves_are_perfect():
    labels = boxes([0, 10, 20, 30, 40], ["Car", "Truck", "Pedestrian", "Cyclist", "Cone"], ids=range(5))
    frames = [contest.match(labels, labels)] * 3
    assert set(contest.detection_scores(frames).values()) == {1}
    assert contest.tracking_scores([frames]) == {"MOTA": 1, "mismatch_rate": 0}


def test_ap_is_the_area_under_the_envelope_of_classes_with_labels():
    results = boxes([0, 45, 10, 20, 35], ["Car"] * 4 + ["Pedestrian"], [0.9, 0.8, 0.7, 0.6, 0.99])
    scores = contest.detection_scores([contest.match(results, boxes([0, 10, 20, 30]))])
    assert scores == {"mAP": 0.625, "AP_vehicle": 0.625, "AP_pedestrian": None, "AP_cyclist": None}


def test_what_lies_out_of_range_or_on_an_unscored_label_is_dropped():
    labels = boxes([10, 50.2, -49.8], ["Other", "Car", "Car"])
    match = contest.match(boxes([10, 49.8, -50.2, 70, 30]), labels)
    assert (match.results.values[:, 0].tolist(), match.hits.tolist()) == ([-50.2, 30], [True, False])
    assert len(contest.match(Boxes.of(), boxes([40], y=40)).labels) == 0


def test_ids_renamed_in_every_frame_are_mismatches():
    assert counts(*(boxes([0, 10], ids=[n, 10 + n]) for n in range(4))) == MotCounts(8, 0, 0, 6)


def test_the_order_of_lines_does_not_matter():
    assert counts(boxes([0, 10], ids=[7, 8]), boxes([10, 0], ids=[8, 7])) == MotCounts(4, 0, 0, 0)


def test_empty_frames_and_frames_with_only_false_results_count():
    labels = [boxes([0], ids=[1]), Boxes.of(), Boxes.of()]
    assert counts(Boxes.of(), Boxes.of(), boxes([5, 20], ids=[1, 2]), labels=labels) == MotCounts(1, 1, 2, 0)


@pytest.mark.parametrize(("later_id", "mismatches"), [(7, 0), (9, 1)])
def test_a_match_after_a_gap_is_held_to_its_last_id(later_id, mismatches):
    assert counts(boxes([0], ids=[7]), Boxes.of(), Boxes.of(), boxes([0], ids=[later_id])).mismatches == mismatches


def test_mota_is_raised_to_zero_for_each_sequence():
    label = boxes([0], ids=[1])
    sequences = [[contest.match(label, label)], [contest.match(boxes([10, 20, 30], ids=range(3)), label)], []]
    assert contest.tracking_scores(sequences)["MOTA"] == 0.5


@pytest.mark.parametrize("seed", range(4))
def test_counts_agree_with_motmetrics(seed):
    """Objects lie apart, so that its optimal matching and the contest's greedy one coincide."""
    motmetrics = pytest.importorskip("motmetrics")
    random = np.random.default_rng(seed)
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    frames = []
    places = np.arange(-40, 41, 10.0)
    ids = np.arange(9)
    for _ in range(30):
        ids = random.permutation(ids) if random.random() < 0.2 else ids
        labels = boxes(places, ids=range(9))[random.random(9) < 0.8]
        results = boxes(places + random.uniform(-2, 2, 9), scores=random.random(9), ids=ids)[random.random(9) < 0.8]
        overlaps = iou_matrix(labels.values, results.values)
        accumulator.update(labels.ids, results.ids, np.where(overlaps >= 0.5, 1 - overlaps, np.nan))
        frames.append(contest.match(results, labels))
    names = ["num_objects", "num_misses", "num_false_positives", "num_switches"]
    expected = motmetrics.metrics.create().compute(accumulator, metrics=names, return_dataframe=False)
    assert count_errors(frames, "vehicle") == MotCounts(*(expected[name] for name in names))


def test_velocity_error_is_over_the_ground():
    label = boxes([10], ids=[1])  # keeps pace with a sensor that does 8 m/s
    frames = [contest.match(replace(label, velocities=np.array([[8.0, 0.5, 0]])), label)] * 3
    poses = [make_pose((0, 4 * step, 0), yaw=np.pi / 2) for step in range(3)]
    assert velocity_errors(frames, poses, [0, 0.5, 1]) == pytest.approx([0.5])


def test_every_error_gets_its_cause_and_the_losses_add_up():
    labels = boxes([0, 10, 20, 31, 40])
    results = boxes([-20, 0, 0.1, 12, 20], ["Car"] * 4 + ["Cyclist"], [0.9, 0.8, 0.7, 0.6, 0.5])
    frame = breakdown.diagnose(contest.match(results, labels), np.repeat(labels.values[:4, :3], 5, axis=0))
    assert frame.false_causes.tolist() == ["background", "", "duplicate", "poor box", "wrong class"]
    assert frame.miss_causes.tolist() == ["", "poor box", "wrong class", "not detected", "hardly visible"]
    lost = breakdown.lost_map([frame], contest.all_point_ap)
    assert (lost["false: background"], lost["missed: poor box"], sum(lost.values())) == pytest.approx((0.1, 0.2, 0.9))
    errors = breakdown.error_counts([frame], "vehicle", 0.85)
    assert (errors["found"], errors["missed: low score"], errors["false: background"]) == (0, 1, 1)
    bands = breakdown.ap_by_range([frame.match], contest.all_point_ap)
    assert {band: row["mAP"] for band, row in bands.items()} == {"0 to 15 m": 0.5, "15 to 30 m": 0, "30 to 50 m": 0}
