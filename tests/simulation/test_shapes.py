import numpy as np
import pytest

from lidar_sim2real.simulation.assets.catalogue import ROAD_USERS, SCENERY, TYPICAL_SIZE_M, road_user, scenery
from lidar_sim2real.simulation.assets.materials import Material


@pytest.mark.parametrize("kind", ROAD_USERS)
def test_road_users_vary_about_their_typical_size_and_stand_on_the_ground(kind):
    assets = [road_user(kind, number) for number in range(60)]
    sizes = np.array([asset.size for asset in assets])
    np.testing.assert_allclose(np.median(sizes, axis=0), TYPICAL_SIZE_M[kind], rtol=0.1)
    assert (sizes.std(axis=0) > 0.015).all()
    assert all(abs(asset.mesh.bounds()[0, 2]) < 0.08 for asset in assets)


@pytest.mark.parametrize("name", SCENERY)
def test_scenery_is_a_sound_mesh(name):
    for number in range(10):
        mesh, bounds = scenery(name, number)
        assert np.isfinite(mesh.vertices).all()
        assert 0 <= mesh.triangles.min() <= mesh.triangles.max() < len(mesh.vertices)
        assert len(mesh.materials) == len(mesh.triangles)
        assert bounds[0, 2] < 0.6


def test_a_bus_has_tall_side_windows():
    for number in range(5):
        mesh = road_user("bus", number).mesh
        panes = mesh.vertices[mesh.triangles[mesh.materials == Material.GLASS]]
        side_panes = panes[(np.abs(panes[..., 1]) > 0.9).all(axis=1) & (np.ptp(panes[..., 0], axis=1) > 2)]
        assert np.ptp(side_panes[..., 2]) > 1.3
