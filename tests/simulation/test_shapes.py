import numpy as np
import pytest

from lidar_sim2real.simulation.assets.catalogue import ROAD_USERS, SCENERY, TYPICAL_SIZE_M, road_user, scenery
from lidar_sim2real.simulation.assets.fleets import FLEETS
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.vehicles import STYLES
from lidar_sim2real.simulation.config import Site
from lidar_sim2real.simulation.world.asset_library import AssetLibrary


def drawn_sizes(site, scenes):
    rng = np.random.default_rng(0)
    libraries = [AssetLibrary(rng, site) for _ in range(scenes)]
    kinds = np.concatenate([library.kinds for library in libraries])
    sizes = np.concatenate([library.sizes for library in libraries])
    return {kind: sizes[kinds == kind] for kind in TYPICAL_SIZE_M}


@pytest.fixture(scope="module")
def european_sizes():
    return drawn_sizes(Site.load("lumpi"), 80)


@pytest.mark.parametrize("kind", TYPICAL_SIZE_M)
def test_the_typical_size_is_the_median_of_what_a_site_draws(european_sizes, kind):
    """In ranks, since the median of low and high vans, or of short and long lorries, falls in a gap."""
    sizes = european_sizes[kind]
    shares_below = (sizes < TYPICAL_SIZE_M[kind]).mean(axis=0)
    np.testing.assert_allclose(shares_below, 0.5, atol=0.05 + 1 / np.sqrt(len(sizes)))
    assert (sizes.std(axis=0) > 0.015).all()


def test_a_cars_width_tells_its_length(european_sizes):
    length, width, _ = european_sizes["car"].T
    assert np.corrcoef(length, width)[0, 1] > 0.75


def test_american_cars_are_larger(european_sizes):
    american = drawn_sizes(Site.load("street").replace(regions={"america": 1}), 8)["car"]
    assert (np.median(american, axis=0) - np.median(european_sizes["car"], axis=0) > (0.2, 0.04, 0)).all()


def test_every_shape_is_in_one_fleet_of_its_own_kind():
    assert sorted(name for fleet in FLEETS.values() for name in fleet) == sorted(ROAD_USERS)
    assert all(road_user(name, 0).kind == kind for kind, fleet in FLEETS.items() for name in fleet)


@pytest.mark.parametrize("name", ROAD_USERS)
def test_road_users_stand_on_the_ground(name):
    for number in range(6):
        asset = road_user(name, number)
        assert np.isfinite(asset.mesh.vertices).all()
        assert abs(asset.mesh.bounds()[0, 2]) < 0.08


@pytest.mark.parametrize("name", STYLES)
def test_a_car_has_its_styles_size_and_only_mirrors_reach_beyond_its_sides(name):
    style = STYLES[name]
    for number in range(6):
        asset = road_user(name, number)
        assert (asset.size > np.minimum(style.small, style.large) * 0.93).all()
        assert (asset.size < np.maximum(style.small, style.large) * 1.08).all()
        beyond = asset.mesh.vertices[np.abs(asset.mesh.vertices[:, 1]) > asset.size[1] / 2 + 1e-4]
        assert not len(beyond) or np.ptp(beyond[:, 0]) < 0.15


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
        mesh = road_user("standard_bus", number).mesh
        panes = mesh.vertices[mesh.triangles[mesh.materials == Material.GLASS]]
        side_panes = panes[(np.abs(panes[..., 1]) > 0.9).all(axis=1) & (np.ptp(panes[..., 0], axis=1) > 1)]
        assert np.ptp(side_panes[..., 2]) > 1.3
