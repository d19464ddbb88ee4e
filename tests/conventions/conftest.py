import pytest

from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.conventions.labelling import Learnt
from lidar_sim2real.simulation.assets.catalogue import TYPICAL_SIZE_M


@pytest.fixture(scope="session")
def physical():
    """What a network that was trained on physical labels has learnt."""
    labels = LabelConvention.load("physical")
    return Learnt(labels.class_kinds(), labels, TYPICAL_SIZE_M)
