from dataclasses import replace

import numpy as np
import pytest

from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.simulation.config import Lidar, Rig, Simulation, Site
from lidar_sim2real.simulation.generator import TRAINING, Generator
from lidar_sim2real.simulation.sensor.data_sheets import DATA_SHEETS
from lidar_sim2real.simulation.sensor.random_rigs import draw_rig
from lidar_sim2real.simulation.sensor.rays import draw_scanner
from lidar_sim2real.training.scenes import SceneMixture

BARE = Site.load("street").replace(hills=0, procedural_scenery=False)


def scene_of(sensor, density=0.3, **changes):
    return Generator(Simulation(site=BARE, sensor=Rig.load(sensor).replace(**changes))).scene(0, density=density)


def bearings_deg(points):
    return np.degrees(np.arctan2(points[:, 1], points[:, 0]))


@pytest.mark.parametrize("count", [16, 32, 40, 64, 128])
def test_data_sheets_have_their_familys_beams(count):
    assert {len(set(lidar.elevations())) for lidar in DATA_SHEETS[f"beams{count}"]} == {count}


def test_random_rigs_cover_every_family_and_mount_and_are_mostly_ordinary():
    rng = np.random.default_rng(0)
    spec = Rig.load("random")
    rigs = [draw_rig(rng, spec) for _ in range(600)]
    heights = np.array([rig.lidars[0].position_m[2] - rig.ground_z_m for rig in rigs])
    assert {rig.lidars[0].name for rig in rigs} > {lidar.name for sheets in DATA_SHEETS.values() for lidar in sheets}
    assert {len(rig.lidars) for rig in rigs} >= {1, 2, 3}
    assert 0.4 <= heights.min() < 0.6 and 3.3 < heights.max() <= 3.5
    assert np.mean((heights > 1.5) & (heights < 2.3)) > 0.7
    assert np.mean([rig.lidars[0].scan == "spinning" for rig in rigs]) > 0.8
    assert {rig.forward_deg for rig in rigs} == {-90, 0, 90}
    assert any(rig.lidars[0].position_m[0] > 0.8 and rig.ground_z_m == 0 for rig in rigs)


@pytest.mark.parametrize("scan", ["spinning", "raster", "rosette"])
@pytest.mark.parametrize("field_deg", [70, 360])
def test_rays_fill_their_field_in_order(scan, field_deg):
    lidar = Lidar(elevations_deg=list(range(-10, 6)), steps_per_turn=1800, scan=scan, field_deg=field_deg)
    rays = draw_scanner(np.random.default_rng(0), lidar, Rig(mount="vehicle", lidars=[lidar])).rays
    azimuths, elevations = np.degrees([rays.azimuths, np.arcsin(rays.directions[:, 2])])
    assert len(azimuths) == 16 * 5 * field_deg and (np.diff(azimuths) >= 0).all()
    assert azimuths[[0, -1]] == pytest.approx((-field_deg / 2, field_deg / 2), abs=1)
    assert (elevations.min(), elevations.max()) == pytest.approx((-10, 5), abs=0.5)
    assert np.abs(rays.times_s).max() <= 0.05 + 1e-6


def test_a_rosette_never_repeats():
    scene = scene_of("livox", density=1, mount="fixed")
    moment = scene.snapshot()
    first, second = ({*map(tuple, np.round(scene.scan(moment).points[:, :2] * 5))} for _ in range(2))
    assert len(first & second) < 0.7 * len(first)


@pytest.mark.parametrize("sector_deg", [(20, 110), (150, 240), (-200, -110)])
def test_turned_and_upside_down_sensors_scan_the_same_sector(sector_deg):
    scene = scene_of("dual")
    frame = scene.scan(scene.snapshot(), tuple(np.radians(sector_deg)))
    for sensor, lidar in enumerate(scene.rig.lidars):
        offsets = frame.points[frame.sensors == sensor, :3] - lidar.position_m
        into_sector = (bearings_deg(offsets) - sector_deg[0] + 90) % 360 - 90
        assert np.percentile(into_sector, [1, 99]) == pytest.approx((0, 90), abs=6)


def test_training_sectors_stay_within_a_limited_field():
    rig = Rig.load("solid_state")
    rig = rig.replace(lidars=[rig.lidars[0].replace(rotation_deg=(150, 0, 0))])
    mixture = SceneMixture([Simulation(site=BARE, sensor=rig)], [1], TRAINING, 12, (0.1,), sector_deg=90)
    assert all(np.ptp(bearings_deg(frame.points) % 360) > 85 for frame in mixture.simulate(0))


def test_a_turned_rig_has_the_road_along_its_y_axis():
    forwards = [scene_of("beams16", forward_deg=turn).snapshot().view.pose for turn in (0, 90)]
    np.testing.assert_allclose(forwards[1][:3, 1], forwards[0][:3, 0], atol=1e-9)


def test_the_vehicles_own_body_is_seen_and_not_labelled():
    scene = scene_of("beams32", body_height_m=1.5)
    frame = scene.scan(scene.snapshot())
    on_body = (np.abs(frame.points[:, :2]) < (2, 0.9)).all(axis=1)
    assert on_body.sum() > 50 and (frame.owners[on_body] < 0).all()
    assert np.linalg.norm(frame.boxes.values[:, :2], axis=1).min() > 1


def test_bad_weather_darkens_the_road_and_puts_points_in_the_air():
    dry, wet = (scene_of("kitti", density=1, bad_weather_share=share) for share in (0, 1))
    moment = dry.snapshot()
    dry, wet = (scene.scan(moment) for scene in (dry, wet))
    in_air = [((f.points[:, 2] > -1) & (np.abs(f.points[:, :2]) < (2.7, 1)).all(axis=1)).sum() for f in (dry, wet)]
    assert len(wet.points) < len(dry.points) and in_air[0] == 0 < in_air[1]


@pytest.mark.parametrize("motion_compensated", [True, False])
def test_boxes_lie_where_their_objects_were_scanned(motion_compensated):
    scene = scene_of("kitti", density=1, motion_compensated=motion_compensated)
    moment = scene.snapshot()
    car = moment.actors[scene.library.kinds[moment.actors["asset"]] == "car"][:1]
    ahead = moment.view.pose[:3, 0]
    car["position"] = transform_points(np.array([[-10, 3, -1.73]]), moment.view.pose)
    car["heading"], car["velocity"] = np.arctan2(ahead[1], ahead[0]), 25 * ahead
    frame = scene.scan(replace(moment, actors=car, view=replace(moment.view, velocity=-10 * ahead, yaw_rate=0)))
    (box,) = frame.boxes.values
    along = transform_points(frame.points[frame.owners == 0], np.linalg.inv(make_pose(box[:3], box[6])))[:, 0]
    assert abs(box[0] + 10) > 1
    assert np.percentile(along, 99) == pytest.approx(car["size"][0, 0] / 2, abs=0.2)
