"""What releases have stored. These fixtures are never regenerated: later releases must open them as they are."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from lidar_sim2real import Detector
from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.detection.config import Model, NetworkSpec
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.migration import upgraded_weights
from lidar_sim2real.detection.network import Network
from lidar_sim2real.formats.simulated_set import SimulatedSet
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.store import load_twin
from lidar_sim2real.sparse import precision
from lidar_sim2real.training.checkpoint import Checkpoint

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def test_a_simulated_set_of_version_1_opens():
    stored = SimulatedSet(FIXTURES / "set_v1")
    assert (len(stored), len(stored[0].points), stored[0].boxes.names.tolist()) == (
        1,
        EXPECTED["points"],
        EXPECTED["names"],
    )
    assert Simulation.model_validate(stored.manifest["provenance"]["generator"]).seed == 4


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_still_finds_the_same_boxes(version, monkeypatch):
    """Both files hold the same weights. The boxes are those that release 0.1.0 finds in float32."""
    monkeypatch.setattr(precision, "best_dtype", lambda _: torch.float32)
    path = FIXTURES / f"checkpoint_v{version}.pt"
    detector = Detector.load(path, device="cpu")
    boxes = detector(SimulatedSet(FIXTURES / "set_v1")[0].points)
    assert Checkpoint.load(path).format_version == version and len(boxes) == 154
    np.testing.assert_allclose(boxes.values[:5], EXPECTED["float32_boxes"], atol=1e-3)
    np.testing.assert_allclose(boxes.scores[:5], EXPECTED["float32_scores"], atol=1e-5)
    assert iou_matrix(np.array(EXPECTED["boxes"]), boxes.values).max(axis=1).mean() > 0.8  # found in bfloat16
    assert detector.class_kinds == {"Car": "car", "Truck": "truck", "Pedestrian": "person", "Cyclist": "bicycle"}
    assert len(next(Generator(detector.simulation).frames(1, density=0.01)).points) > 500


def test_a_checkpoint_of_version_3_still_draws_the_same_boxes(monkeypatch):
    """It learnt physical labels, and stores the kitti convention as that then was."""
    monkeypatch.setattr(precision, "best_dtype", lambda _: torch.float32)
    expected = json.loads((FIXTURES / "expected_v3.json").read_text())
    boxes = Detector.load(FIXTURES / "checkpoint_v3.pt", device="cpu")(SimulatedSet(FIXTURES / "set_v1")[0].points)
    assert boxes.names[:5].tolist() == expected["names"]
    np.testing.assert_allclose(boxes.values[:5], expected["boxes"], atol=1e-3)
    np.testing.assert_allclose(boxes.scores[:5], expected["scores"], atol=1e-5)


def test_a_convention_of_version_1_opens():
    convention = LabelConvention.load(FIXTURES / "convention_v1.yaml")
    assert convention.kinds["car"].offset_m == (0.02, 0, -0.01) and convention.scores["Car"].bias == 0.4
    assert convention.multi_label and convention.fitted_to[0].use == "label_statistics"


def test_the_experiment_in_a_checkpoint_of_version_1_opens():
    experiment = DetectionExperiment.model_validate(Checkpoint.load(FIXTURES / "checkpoint_v1.pt").experiment)
    assert experiment.model.widths == (16, 16, 16) and experiment.model.second_stage.root["roi_widths"] == [8] * 4


def test_the_kinds_of_a_checkpoint_of_version_1_come_from_its_label_convention(tmp_path):
    stored = torch.load(FIXTURES / "checkpoint_v1.pt", weights_only=True)
    stored["model"]["classes"][2] = "Fussgaenger"
    stored["provenance"]["generator"]["labels"]["kinds"]["person"]["classes"] = {"Fussgaenger": 1}
    torch.save(stored, tmp_path / "renamed.pt")
    assert Detector.load(tmp_path / "renamed.pt").class_kinds["Fussgaenger"] == "person"


def test_pointpillars_of_version_1_kept_its_encoder_in_the_backbone():
    old = ["backbone.encode.weight", "backbone.norm.bias", "backbone.pyramid.shared.0.weight", "head.bias"]
    model = Model.load({"backbone": "pointpillars", "sensor_at_origin": True, "refiner_widths": None})
    network = Network(NetworkSpec(model=model, classes=("Car",), kinds=("car",)))
    assert set(upgraded_weights(dict.fromkeys(old))) <= set(network.state_dict())


@pytest.mark.parametrize(("version", "up"), [(1, (0, 0, 1)), (2, (-0.1987, 0, 0.9801))])
def test_a_twin_of_each_version_opens(version, up):
    assert load_twin(FIXTURES / f"twin_v{version}").levelling.up == pytest.approx(up, abs=1e-4)
    (frame,) = Generator(Simulation(twin=FIXTURES / f"twin_v{version}")).frames(1)
    assert len(frame.points) > 10_000 and len(frame.boxes) and np.abs(frame.points[:, :2]).max() <= 18
