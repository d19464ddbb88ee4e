import numpy as np
import pytest

from lidar_sim2real.geometry.ground import estimate_ground


def surface(xy):
    return -1.7 + 0.05 * xy[:, 0] + 0.2 * np.sin(xy[:, 1] / 12)


@pytest.fixture
def road():
    """Sloping ground, hidden under a flat roof at (10, 5)."""
    xy = np.random.default_rng(0).uniform(-30, 30, (40_000, 2))
    return np.column_stack([xy, surface(xy) + 1.5 * (np.abs(xy - (10, 5)) < (2.2, 1)).all(axis=1)])


@pytest.mark.parametrize("cautious", [False, True])
def test_follows_a_slope_and_runs_under_a_car(road, cautious):
    assert np.abs(estimate_ground(road, cautious).at(road) - surface(road)).max() < 0.15


def test_a_cautious_estimate_climbs_a_hill_but_not_a_lone_scan_line():
    angles = np.radians(np.arange(0, 360, 0.2))
    rings = np.vstack(
        [np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * r for r in (6, 8, 11, 14, 20, 32)]
    )
    line = np.linspace((39, -1, 0.8), (39, 1, 0.8), 15)
    plain, cautious = (estimate_ground(np.vstack([rings, line]), cautious).at(line) for cautious in (False, True))
    assert cautious.max() < plain.min() / 2

    hill = np.random.default_rng(0).uniform(-30, 30, (40_000, 3))
    hill[:, 2] = 0.1 * np.maximum(hill[:, 0] - 10, 0)
    assert np.abs(estimate_ground(hill, cautious=True).at(hill) - hill[:, 2]).mean() < 0.1


@pytest.mark.parametrize("depth_m", [1.5, 8, 25])
def test_reflections_below_the_road_are_ignored(road, depth_m):
    ghosts = np.random.default_rng(1).normal(0, 0.4, (60, 3)) * (1, 1, 0.1) + np.repeat(
        [(5, 5, 0), (0, 36, 0)], 30, axis=0
    )
    ghosts[:, 2] += surface(ghosts) - depth_m
    assert np.abs(estimate_ground(np.vstack([road, ghosts])).at(road) - surface(road)).max() < 0.2


@pytest.mark.parametrize("cautious", [False, True])
def test_no_point_and_one_point(cautious):
    assert estimate_ground(np.empty((0, 3)), cautious).at(np.zeros((1, 2))).tolist() == [0]
    assert estimate_ground(np.array([[3.0, 4, -2]]), cautious).at(np.zeros((1, 2)))[0] == pytest.approx(-2)
