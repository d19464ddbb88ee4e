import pytest

from lidar_sim2real.challenges.urbantwin import health
from lidar_sim2real.metrics import realism


@pytest.fixture
def quick_checks(monkeypatch):
    """An entry's health and realism, from few frames and points."""
    monkeypatch.setattr(health, "SIMULATED_SCENES", 1)
    monkeypatch.setattr(health, "FRAMES_PER_SCENE", 1)
    monkeypatch.setattr(health, "REAL_FRAMES", 2)
    monkeypatch.setattr(realism, "SAMPLE_POINTS", 300)
    monkeypatch.setattr(realism, "BANDWIDTH_POINTS", 100)
