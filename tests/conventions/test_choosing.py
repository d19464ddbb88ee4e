"""Which convention a detector draws, and which labels a training learns."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from lidar_sim2real import Detector, train
from lidar_sim2real.cli.main import main
from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.learnt import with_settled_labels
from lidar_sim2real.detection.postprocessing import BoxVoting
from lidar_sim2real.formats.simulated_set import SimulatedSet
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.simulation.assets.catalogue import TYPICAL_SIZE_M
from lidar_sim2real.training.checkpoint import Checkpoint

FIXTURES = Path(__file__).parents[1] / "fixtures"
DRAWN, PHYSICAL = FIXTURES / "checkpoint_v2.pt", FIXTURES / "checkpoint_v3.pt"


@pytest.fixture(scope="module")
def points():
    return SimulatedSet(FIXTURES / "set_v1")[0].points


@pytest.fixture(scope="module")
def street():
    return DetectionExperiment.load("street")


def test_a_layout_has_a_say_unless_the_user_or_the_training_had_one():
    def drawn(checkpoint, convention=None):
        detector = Detector.load(checkpoint, convention=convention).for_data("apollo", "the apollo layout")
        return detector.convention.preset_name(), detector.convention_note

    assert drawn(PHYSICAL)[0] == "apollo" and "the apollo layout brings it" in drawn(PHYSICAL)[1]
    assert drawn(PHYSICAL, "lyft")[0] == "lyft"
    assert drawn(DRAWN) == (
        "kitti",
        "Class names and box sizes come from the convention kitti, because the checkpoint was trained on such labels.",
    )


def test_a_checkpoint_that_learnt_drawn_labels_keeps_its_boxes_until_asked_for_others(points):
    own, same, other = (Detector.load(DRAWN, convention=name) for name in (None, "kitti", "lyft"))
    np.testing.assert_array_equal(own(points).values, same(points).values)
    assert own.reuse_key() == same.reuse_key() != other.reuse_key()
    cars, looser = (boxes.values[boxes.kinds == "car"] for boxes in (own(points), other(points)))
    assert np.median(looser[:, 4]) > 1.1 * np.median(cars[:, 4]) and "car" in other(points).names


def test_boxes_outlast_a_change_of_the_simulators_sizes(points, monkeypatch):
    before = [Detector.load(each, convention="lyft")(points).values for each in (DRAWN, PHYSICAL)]
    monkeypatch.setitem(TYPICAL_SIZE_M, "car", (6, 3, 2))
    for values, each in zip(before, (DRAWN, PHYSICAL), strict=True):
        np.testing.assert_array_equal(Detector.load(each, convention="lyft")(points).values, values)


def test_a_post_processor_of_the_users_has_the_last_word(points):
    class BestThree(BoxVoting):
        def finish(self, views):
            return super().finish(views)[:3]

    detector = Detector.load(PHYSICAL, convention="kitti")
    detector.networks[0].post_processing = BestThree(detector.networks[0].spec.class_kinds, sensor_at_origin=True)
    assert len(detector(points)) == 3 and set(detector(points).names) <= set(detector.classes)


@pytest.mark.parametrize(
    ("parent", "labels", "convention", "learns", "draws"),
    [
        (None, "physical", "lumpi", "physical", "lumpi"),
        (None, "kitti", "lumpi", "kitti", "kitti"),
        (PHYSICAL, "physical", "apollo", "physical", "apollo"),
        (PHYSICAL, "apollo", None, "apollo by kind", "apollo"),
        (DRAWN, "physical", None, "kitti", "kitti"),
        (DRAWN, "physical", "apollo", "apollo", "apollo"),
        (DRAWN, "physical", "lumpi", "kitti", "kitti"),
    ],
)
def test_a_training_learns_one_way_of_drawing(parent, labels, convention, learns, draws, street):
    experiment = street.replace(simulation=street.simulation.replace(labels=labels), convention=convention)
    settled = with_settled_labels(experiment, parent and Detector.load(parent).finisher, None)
    assert settled.convention.preset_name() == draws
    if learns.endswith("by kind"):
        assert settled.simulation.labels == settled.convention.named_by_kind()
    else:
        assert settled.simulation.labels.preset_name() == learns


def test_real_labels_are_neither_mixed_with_physical_ones_nor_drawn_twice(points, tmp_path):
    frame = SimulatedSet(FIXTURES / "set_v1")[0]
    cars = frame.boxes.values[frame.boxes.names == "Car"] * (1, 1, 1, 1.3, 1, 1, 1)
    (tmp_path / "real/label").mkdir(parents=True)
    np.save(tmp_path / "real/0.npy", points)
    np.savetxt(tmp_path / "real/label/0.txt", np.column_stack([np.ones(len(cars)), cars]))
    stored = DetectionExperiment.model_validate(Checkpoint.load(PHYSICAL).experiment)
    trainer = {"workers": 0, "threads": 1}
    tuning = stored.replace(start_from=str(PHYSICAL), labelled=tmp_path / "real", steps=1, trainer=trainer)
    train(tuning.replace(convention=None), out=tmp_path / "tuned")

    detector = Detector.load(tmp_path / "tuned").for_data(LabelledSet(tmp_path / "real").source.convention, "it")
    assert detector.simulation.labels.kinds["car"].size_m == pytest.approx(np.median(cars[:, 3:6], axis=0))
    assert detector.classes == ["Car", "Truck", "Pedestrian", "Cyclist"]
    found = detector.objects(points)[0].boxes[:, :6]
    assert np.abs(detector(points).values[:, None, :6] - found).sum(axis=2).min(axis=1).max() < 1e-6


def test_another_convention_reuses_a_training_and_becomes_its_default(tmp_path):
    stored = DetectionExperiment.model_validate(Checkpoint.load(PHYSICAL).experiment)
    experiment = stored.replace(steps=1, trainer={"workers": 0, "threads": 1})
    train(experiment, out=tmp_path)
    outcome = train(experiment, convention="lyft", out=tmp_path)
    assert "already trained" in outcome.notes[0]
    assert Detector.load(tmp_path).convention == LabelConvention.load("lyft")


@pytest.mark.parametrize(
    ("words", "expected"),
    [([], None), (["steps=5"], None), (["challenge=apollo", "frames=."], None), (["convention=lumpi"], "lumpi")],
)
def test_the_default_experiments_convention_is_not_the_users_choice(words, expected, capsys):
    assert main(["submit", *words, "--cfg"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["convention"] == expected
