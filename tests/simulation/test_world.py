import numpy as np
import pytest
from pydantic import ValidationError

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.catalogue import ROAD_USER_VARIANTS, road_user
from lidar_sim2real.simulation.config import Rig, Site
from lidar_sim2real.simulation.world import roads
from lidar_sim2real.simulation.world.actors import spawn_actors, without_overlaps
from lidar_sim2real.simulation.world.asset_library import AssetLibrary
from lidar_sim2real.simulation.world.environment import SPAWN_POINT, ActorGroup
from lidar_sim2real.simulation.world.procedural import draw_environment
from lidar_sim2real.simulation.world.routes import QUEUE_VEHICLES, draw_routes

STREET = Site.load("street")
FLAT = HeightField((-10, -10), 20, np.zeros((2, 2)))


def spawn_people(rng, library, count, **fields):
    """Parties 100 m apart along x, which face that way."""
    points = np.zeros(count, SPAWN_POINT)
    points["x"] = np.arange(count) * 100
    for name, value in {"chance": 1, "group": ActorGroup.PERSON, **fields}.items():
        points[name] = value
    return spawn_actors(rng, points, FLAT, library)


def test_people_sit_only_at_rest_and_off_the_carriageway():
    rng = np.random.default_rng(0)
    sitters = {road_user("sitter", number) for number in range(ROAD_USER_VARIANTS["sitter"])}
    library = next(found for _ in range(50) if sitters & set((found := AssetLibrary(rng, STREET)).assets))

    def seated(**fields):
        return sum(library.assets[asset] in sitters for asset in spawn_people(rng, library, 400, **fields)["asset"])

    assert seated(lift_m=0.1) > 0
    assert seated(lift_m=0) == seated(lift_m=0.1, speed_m_s=1) == 0


def test_pairs_walk_abreast_and_close():
    rng = np.random.default_rng(0)
    people = spawn_people(rng, AssetLibrary(rng, STREET), 300, speed_m_s=1)
    parties = np.round(people["position"][:, 0] / 100).astype(int)
    pairs = people[np.bincount(parties)[parties] == 2]
    ahead, aside, _ = np.median(np.abs(pairs["position"][::2] - pairs["position"][1::2]), axis=0)
    assert ahead < 0.25 and 0.55 < aside < 0.8
    assert len(without_overlaps(pairs, np.empty((0, 7)))) > 0.85 * len(pairs)


@pytest.mark.parametrize("angle", roads.PARKING_ANGLES)
def test_parked_cars_keep_out_of_the_lanes(monkeypatch, angle):
    monkeypatch.setattr(roads, "PARKING_ANGLES", {angle: 1})
    rng = np.random.default_rng(0)
    site = STREET.replace(parking=1, rural=0, clutter=0, side_roads=(0, 0))
    environment = draw_environment(rng, site, Rig.load("kitti"))
    spawns = environment.spawn_points
    bays = spawns[(spawns["group"] <= ActorGroup.LIGHT_VEHICLE) & (spawns["lift_m"] < 0)]
    reach = np.stack([np.cos(bays["heading"]), np.sin(bays["heading"])], axis=1) * 2.3
    centres = np.column_stack([bays["x"], bays["y"]])
    bumpers = np.vstack([centres + reach, centres - reach])
    lanes = np.vstack([route.points[:, :2] for route in environment.routes if route.group == ActorGroup.VEHICLE])
    assert len(bays) > 40
    assert np.linalg.norm(bumpers[:, None] - lanes, axis=2).min() > 1.5


def test_a_queue_adds_vehicles_to_every_lane():
    layout = roads.draw_roads(np.random.default_rng(0), STREET)

    def vehicles(queues):
        routes = draw_routes(np.random.default_rng(0), layout, STREET.replace(queues=queues), 0)
        return sum(route.mean_users for route in routes if route.group == ActorGroup.VEHICLE)

    per_lane = (vehicles(1) - vehicles(0)) / sum(arm.lanes for arm in layout.arms)
    assert QUEUE_VEHICLES[0] <= per_lane <= QUEUE_VEHICLES[1]


@pytest.mark.parametrize("regions", [{}, {"europe": 0}, {"mars": 1}])
def test_a_site_needs_a_known_region(regions):
    with pytest.raises((ValidationError, ValueError), match="regions"):
        STREET.replace(regions=regions)
