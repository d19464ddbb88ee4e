from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lidar_sim2real import Detector, InputError, calibrate, simulate, submit, validate
from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.conventions.labelling import Labeller, Objects, score_logits, sigmoid
from lidar_sim2real.detection.calibration import Calibration, FoundFrame
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.labelled_sets import LabelledFile, Layout
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.iou import paired_iou
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.kinds import KINDS
from lidar_sim2real.metrics.labelled import LabelledScorer

LOOSE = {"size_m": (4.9, 2.05, 1.75), "follow": (0.5, 0.5, 1), "margin_m": (0.3, 0.2, 0), "offset_m": (0.1, 0, -0.05)}
THEIRS = LabelConvention(kinds={"car": {"classes": {"Car": 1}, **LOOSE}})


class Mine(Layout):
    name = "mine"

    def labels(self, cloud):
        return None


def frames_of(learnt, seed, count=5, cars=24, spoil=lambda labels, rng: labels):
    """Cars in a ring, each seen from one corner, which the network finds exactly."""
    rng = np.random.default_rng(seed)
    frames = []
    for _ in range(count):
        bearings = np.linspace(-np.pi, np.pi, cars, endpoint=False)
        sizes = learnt.typical_sizes["car"] * rng.uniform(0.9, 1.1, (cars, 3))
        places = np.column_stack([35 * np.cos(bearings), 35 * np.sin(bearings), sizes[:, 2] / 2])
        boxes = np.column_stack([places, sizes, rng.uniform(-np.pi, np.pi, cars)])
        corners = rng.choice([-0.5, 0.5], (cars, 3)) * sizes
        ends = np.sort([corners, corners * rng.uniform(-1, 1, (cars, 3))], axis=0)
        spans = np.stack([ends[0], ends.mean(axis=0), ends[1]], axis=1)
        objects = Objects(boxes, np.sort(rng.uniform(0.25, 0.95, cars))[::-1], np.eye(len(KINDS))[[0] * cars], spans)
        labels = spoil(Labeller(THEIRS, learnt)(objects), rng)
        frames.append(FoundFrame(LabelledFile(FrameFile(Path("0.bin")), labels), objects, Levelling()))
    return frames


def fit(learnt, frames, start="physical", may_switch=False):
    return Calibration(learnt, LabelledScorer(Mine(".")), LabelConvention.load(start), may_switch).fit(frames)


def mean_iou(convention, learnt):
    (frame,) = frames_of(learnt, seed=99, count=1)
    return paired_iou(Labeller(convention, learnt).boxes(frame.objects), frame.file.boxes.values).mean()


@pytest.mark.parametrize("start", ["physical", "apollo"])
def test_boxes_are_recovered_despite_wrong_labels(start, physical):
    def spoil(labels, rng):
        is_wrong = rng.random((len(labels), 1)) < 0.2
        errors = rng.normal(0, 0.03, (len(labels), 7)) + is_wrong * np.array([0.8, 0, 0.5, 3, 0.5, 1, 0])
        return replace(labels, values=labels.values + errors)

    before = LabelConvention.load(start)
    fitted = fit(physical, frames_of(physical, 0, spoil=spoil), start)
    assert mean_iou(before, physical) < 0.7 and mean_iou(fitted, physical) > 0.93
    assert fitted.kinds["person"] == before.kinds["person"]


def test_few_labels_leave_the_start_or_change_it_little(physical):
    assert fit(physical, frames_of(physical, 0, count=1, cars=2)).kinds["car"] == physical.labels.kinds["car"]
    few, many = (mean_iou(fit(physical, frames_of(physical, 0, 1, cars)), physical) for cars in (3, 24))
    assert mean_iou(physical.labels, physical) < few < many


def test_a_preset_that_fits_better_speaks_for_the_classes_without_labels(physical):
    person = fit(physical, frames_of(physical, 0, count=1), "apollo", may_switch=True).kinds["person"]
    assert person.classes == {"Pedestrian": 1} and person.hug == 0 and person.size_m[0] > 0.7


def test_confusions_are_learnt_and_slips_are_not(physical):
    def spoil(labels, rng):
        return Boxes.of(labels.values, rng.choice(["Car", "Van", "Bus"], len(labels), p=[0.69, 0.3, 0.01]))

    classes = fit(physical, frames_of(physical, 1, count=8, spoil=spoil)).kinds["car"].classes
    assert classes == pytest.approx({"Car": 0.7, "Van": 0.3}, abs=0.08)


def test_scores_become_the_chance_of_a_hit_where_there_are_labels(physical):
    def spoil(labels, rng):
        in_view = labels.values[:, 0] > 0
        return labels[in_view & (rng.random(len(labels)) < sigmoid(score_logits(labels.scores) + 1))]

    score_map = fit(physical, frames_of(physical, 2, count=40, spoil=spoil)).scores["Car"]
    assert (score_map.slope, score_map.bias) == pytest.approx((1, 1), abs=0.25)


def test_the_verb_writes_a_convention_that_other_verbs_take(tmp_path):
    frames = tmp_path / "frames"
    simulate(site="street", labels=THEIRS, layout="apollo", count=3, density=0.5, workers=1, out=frames)
    (frames / "simulated_set.json").unlink()  # as if they were real
    outcome = calibrate(checkpoint="street", labels=frames, out=tmp_path / "fit")
    file = tmp_path / "fit/convention.yaml"
    assert outcome.scores["AP_vehicle_iou70"] > outcome.scores["AP_vehicle_iou70_before"] + 0.15
    assert "cross-validated" in " ".join(outcome.notes) and file.read_text().startswith("format_version: 1")

    checked = validate(checkpoint="street", labels=frames, convention=file, out=tmp_path / "check")
    assert checked.scores["AP_vehicle_iou70"] > outcome.scores["AP_vehicle_iou70_before"] + 0.15
    assert checked.notes[0].startswith("The convention was fitted to 3 of these frames")
    assert [frame.use for frame in Detector.load("street", convention=file).provenance.real_frames] == [
        "label_statistics"
    ] * 3

    for labels in frames.rglob("label/*/*.txt"):
        labels.write_text("")
    with pytest.raises(InputError, match="nothing to fit"):
        calibrate(checkpoint="street", labels=frames, out=tmp_path / "fit")
    assert file.exists()


def test_an_entry_refuses_a_convention_fitted_to_a_forbidden_frame(tmp_path):
    frame = {"id": "Measurement4/lidar/006600.ply", "use": "label_statistics", "sha256": "0"}
    (tmp_path / "mine.yaml").write_bytes(LabelConvention.load("lumpi").replace(fitted_to=[frame]).file_content())
    with pytest.raises(InputError, match=r"mine\.yaml can't be submitted.*006600"):
        submit(convention=tmp_path / "mine.yaml", out=tmp_path / "out")
