"""What the first release stored. These fixtures are never regenerated: later releases must open them as they are."""

import json
from pathlib import Path

import numpy as np

from lidar_sim2real import Detector
from lidar_sim2real.formats.simulated_set import SimulatedSet
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_simulated_set_of_version_1_opens():
    stored = SimulatedSet(FIXTURES / "set_v1")
    expected = json.loads((FIXTURES / "expected.json").read_text())
    assert (len(stored), len(stored[0].points), stored[0].boxes.names.tolist()) == (
        1,
        expected["points"],
        expected["names"],
    )
    assert Simulation.model_validate(stored.manifest["provenance"]["generator"]).seed == 4


def test_a_checkpoint_of_version_1_still_finds_the_same_boxes():
    detector, expected = (
        Detector.load(FIXTURES / "checkpoint_v1.pt"),
        json.loads((FIXTURES / "expected.json").read_text()),
    )
    boxes = detector(SimulatedSet(FIXTURES / "set_v1")[0].points)
    assert iou_matrix(np.array(expected["boxes"]), boxes.values).max(axis=1).mean() > 0.8
    assert len(next(Generator(detector.simulation).frames(1, density=0.01)).points) > 500


def test_a_twin_of_version_1_opens():
    (frame,) = Generator(Simulation(twin=FIXTURES / "twin_v1")).frames(1)
    assert len(frame.points) > 10_000 and len(frame.boxes) and np.abs(frame.points[:, :2]).max() <= 18
