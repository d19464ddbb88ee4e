"""KITTI's table, against the benchmark's rules followed step by step at every threshold."""

import numpy as np
import pytest

from lidar_sim2real.formats.kitti_labels import Visibility
from lidar_sim2real.formats.labelled_sets import CameraView, LabelledFile
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.metrics.bootstrap import resample
from lidar_sim2real.metrics.kitti import KittiFrame, kitti_table

RULES = {"Car": (0.7, "Van"), "Pedestrian": (0.5, "Person_sitting"), "Cyclist": (0.5, None)}
LEVELS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
CAMERA = Camera(np.array([[600.0, -700, 0, 0], [180, 0, -700, 0], [1, 0, 0, 0]]), 1242, 375)


def crowded_frame(rng):
    """Labels overlap, results compete for them, scores tie, and values lie on the difficulties' limits."""
    count = rng.integers(0, 12)
    values = np.tile([10.0, 0, 0, 4, 2, 1.5, 0], (count, 1))
    values[:, 0] += rng.integers(0, 4, count) * 10 + rng.normal(0, 0.3, count)
    names = rng.choice([*RULES, "Car", "Car", "Van", "Person_sitting", "Truck"], count)
    visibility = Visibility(
        rng.choice([0, 0, 0, 0.15, 0.3, 0.5, 0.6], count),
        rng.choice([0, 0, 0, 1, 2, 3], count),
        rng.choice([25, 30, 40, 60, 60, 60], count),
    )
    rows = np.repeat(np.arange(count), rng.integers(0, 3, count))
    found = values[rows] + rng.normal(0, 0.1, (len(rows), 7))
    found_names = np.where(rng.random(len(rows)) < 0.7, names[rows], rng.choice(list(RULES), len(rows)))
    results = Boxes.of(found, found_names, rng.integers(1, 30, len(rows)) / 30).by_score()
    return KittiFrame(results, rng.choice([20, 25, 40, 60, 60], len(rows)), Boxes.of(values, names), visibility)


def slow_match(frame, ious, name, level, threshold):
    """The scores of the hits, and the count of false results. Without a threshold, labels choose by score."""
    min_iou, neighbour = RULES[name]
    small = frame.result_heights_px < LEVELS[level][0]
    scores = frame.results.scores
    free = [
        row
        for row in range(len(scores))
        if (small[row] or frame.results.names[row] == name) and scores[row] >= (threshold or 0)
    ]
    hits = []
    for label, label_name in enumerate(frame.labels.names):
        offers = [row for row in free if ious[label, row] > min_iou]
        if label_name not in (name, neighbour) or not offers:
            continue
        ranks = [(not small[row], ious[label, row]) if threshold else scores[row] for row in offers]
        best = offers[ranks.index(max(ranks))]
        free.remove(best)
        if counts(frame, label, name, level) and not small[best]:
            hits.append(scores[best])
    return hits, sum(not small[row] for row in free)


def counts(frame, label, name, level):
    height_px, occlusion, truncation = LEVELS[level]
    seen = frame.visibility
    hidden = seen.occlusion[label] > occlusion or seen.truncation[label] > truncation
    return frame.labels.names[label] == name and not hidden and seen.height_px[label] > height_px


def slow_aps(frames, view, name, level):
    """The count of labels, AP at every threshold, and AP at the devkit's."""
    ious = [iou_matrix(frame.labels.values, frame.results.values, bev=view == "bev") for frame in frames]
    labels = sum(counts(frame, row, name, level) for frame in frames for row in range(len(frame.labels)))

    def pooled(threshold):
        matches = [slow_match(*pair, name, level, threshold) for pair in zip(frames, ious, strict=True)]
        return [score for hits, _ in matches for score in hits], sum(false for _, false in matches)

    found, precision = {}, {}
    for threshold in {score for frame in frames for score in frame.results.scores}:
        hits, false = pooled(threshold)
        found[threshold], precision[threshold] = len(hits), len(hits) / max(len(hits) + false, 1)
    best = [max((precision[t] for t in found if 40 * found[t] >= step * labels), default=0) for step in range(1, 41)]

    remaining = list(enumerate(sorted(pooled(None)[0], reverse=True), 1))
    sampled, recall = [], 0
    while remaining:
        nearest = min(range(len(remaining)), key=lambda row: abs(remaining[row][0] / labels - recall))
        sampled.append(precision[remaining[nearest][1]])
        remaining, recall = remaining[nearest + 1 :], recall + 1 / 40
    return labels, 2.5 * sum(best), 2.5 * sum(max(sampled[step:]) for step in range(1, len(sampled)))


@pytest.mark.parametrize(("seed", "frame_count"), [(0, 4), (1, 12), (2, 80)])
def test_every_cell_agrees_with_the_rules_applied_at_each_threshold(seed, frame_count):
    rng = np.random.default_rng(seed)
    frames = [crowded_frame(rng) for _ in range(frame_count)]
    table = kitti_table(frames, np.empty((0, frame_count)))
    assert any(0 < cell.ap.value < 100 for cell in table)
    for cell in table:
        expected = slow_aps(frames, cell.view, cell.name, cell.difficulty)
        assert (cell.ap.count, cell.ap.value, cell.devkit_ap) == pytest.approx(expected), cell.score_name


def test_a_resample_scores_like_its_frames_repeated():
    rng = np.random.default_rng(3)
    frames = [crowded_frame(rng) for _ in range(12)]
    weights = resample(range(12), 1)
    repeated = [frame for frame, times in zip(frames, weights[0], strict=True) for _ in range(int(times))]
    expected = {cell.score_name: cell.ap.value for cell in kitti_table(repeated, np.empty((0, 12)))}
    resampled = {cell.score_name: cell.ap.interval[0] for cell in kitti_table(frames, weights) if cell.ap.interval}
    assert resampled == pytest.approx(expected)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [(20, 5, 50), (-20, 0, 100), (5, 20, 100), (-1, 4, 100), (60, 5, 100)],
    ids=["in a DontCare region", "behind", "out of view", "beside the camera", "too small"],
)
def test_a_false_result_counts_only_if_it_is_tall_enough_in_the_image(x, y, expected):
    car = [15, -3, -1, 4, 1.6, 1.5, 0]
    view = CameraView(CAMERA, np.array([[0, 0, 600, 375]]), Visibility(*np.array([[0], [0], [70]])))
    results = Boxes.of([car, [x, y, *car[2:]]], ["car", "car"], [0.5, 0.9])
    frame = KittiFrame.of(results, LabelledFile(None, Boxes.of(car, ["Car"]), view), Levelling())
    assert [cell.ap.value for cell in kitti_table([frame], np.empty((0, 1)))] == [expected] * 6
