import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.simulation.config import LabelConvention, Rig, Simulation, Site
from lidar_sim2real.simulation.generator import Generator


def lidar(**changes):
    return {"elevations_deg": [0], "steps_per_turn": 100, **changes}


def beams(count):
    return {"first_deg": -20, "last_deg": 5, "count": count}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"clutter": 1e9}, "less than or equal to 20"),
        ({"road_length_m": 1e7}, "less than or equal to 1000"),
        ({"lanes": (1, 10**6)}, "less than or equal to 8"),
        ({"people_per_km": (0, 1e9)}, "less than or equal to 5000"),
        ({"frames_per_scene": 10**9}, "less than or equal to 10000"),
        ({"road_length_m": 1000, "people_per_km": (0, 5000)}, "limit is 10,000"),
        ({"road_length_m": 1000, "clutter": 20}, "`clutter` of 10"),
        ({"lanes": (3, 1)}, "lower end must come first"),
        ({"mix": {}}, "at least one kind"),
        ({"bounds_m": (40, 40, 5, -40, -40, -5)}, "lowest x, y and z"),
    ],
)
def test_sites_that_would_run_away_or_fail_are_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        Site.load("street").replace(**changes)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lidars": [lidar(steps_per_turn=10**9)]}, "less than or equal to 36000"),
        ({"lidars": [lidar(elevations_deg=[beams(10**9)])]}, "less than or equal to 1024"),
        ({"lidars": [lidar(elevations_deg=[beams(1000)] * 2)]}, "at most 1024 beams"),
        ({"lidars": [lidar(elevations_deg=[beams(1000)], steps_per_turn=30_000)]}, "10,000,000 rays"),
        ({"lidars": [lidar()] * 300}, "at most 32 sensors"),
        ({"lidars": [lidar(min_range_m=200)]}, "below `max_range_m`"),
        ({"random": {"count": (1, 32), "beams": [1024]}}, "10,000,000 rays"),
        ({"random": {"beams": []}}, "at least 1 item"),
    ],
)
def test_rigs_that_would_run_away_or_fail_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Rig(mount="fixed", **settings)


@pytest.mark.parametrize(("count", "rate_hz"), [(5, 1e-6), (5, float("nan")), (10**12, 10), (400, 1)])
def test_endless_sequences_are_refused_before_their_roads_are_built(count, rate_hz):
    with pytest.raises(InputError, match="rate"):
        Generator(Simulation(site="street")).sequence(0, count, rate_hz)


def test_a_rig_in_map_coordinates_is_valid_but_has_no_procedural_site():
    rig = Rig(mount="fixed", lidars=[lidar(position_m=(500_000, 5_800_000, 50))])
    with pytest.raises(InputError, match="map coordinates"):
        Generator(Simulation(sensor=rig)).scene(0)


def test_a_class_stands_for_the_kind_that_it_names_or_is_mostly_given_to():
    rules = {"bus": {"Truck": 1}, "truck": {"Truck": 9, "Box": 1}, "van": {"Box": 4, "Car": 1}, "car": {"Car": 1}}
    convention = LabelConvention(kinds={kind: {"classes": classes} for kind, classes in rules.items()})
    assert convention.class_kinds() == {"Truck": "truck", "Box": "van", "Car": "car"}
    boxes = next(Generator(Simulation(labels=convention)).frames(1, density=0.1)).boxes
    assert set(boxes.kinds[boxes.names == "Box"]) == {"van"}
