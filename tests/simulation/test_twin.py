"""Twins, by recovering a simulated site whose rig is not LUMPI's."""

import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.clouds import cloud_bytes, find_frames
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.simulation.config import Lidar, Rig, Simulation, Site
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.background import Background, PointClass
from lidar_sim2real.simulation.twin.beams import locate
from lidar_sim2real.simulation.twin.clusters import footprint
from lidar_sim2real.simulation.twin.fitting import fit_twin
from lidar_sim2real.simulation.twin.site_frames import MOST_FRAMES, sample_site
from lidar_sim2real.simulation.twin.store import FILE_NAME, load_twin
from lidar_sim2real.simulation.world.actors import actor_boxes
from lidar_sim2real.simulation.world.environment import ActorGroup
from lidar_sim2real.verbs.twin import twin

BEAMS = [{"first_deg": -30, "last_deg": 5, "count": 36}]
DATA_SHEET = Rig(
    mount="fixed",
    ground_z_m=-6,
    tilt_deg=0,
    variation=0,
    lidars=[Lidar(elevations_deg=BEAMS, steps_per_turn=800, position_m=at) for at in [(12, 13, -2), (-13, -12, -1.5)]],
)
TRUE_LIDARS = [
    DATA_SHEET.lidars[0].replace(rotation_deg=(0, 2.5, -1.2), position_m=(12.1, 13, -1.85), drop_rate=0.3),
    DATA_SHEET.lidars[1].replace(rotation_deg=(0, 8, 3)),
]
SITE = Site.load("lumpi").replace(bounds_m=(-35, -35, -9, 35, 35, 1))


def saved(frames, folder):
    folder.mkdir()
    for number, points in enumerate(frames):
        np.save(folder / f"{number}.npy", points)
    return folder


def scene_of(seed):
    return Generator(Simulation(site=SITE, sensor=DATA_SHEET.replace(lidars=TRUE_LIDARS), seed=seed)).scene(0)


@pytest.fixture(scope="module")
def truth():
    scene = scene_of(0)
    return scene, [scene.scan(scene.snapshot()) for _ in range(16)]


@pytest.fixture(scope="module")
def fitted(truth, tmp_path_factory):
    real, out = tmp_path_factory.mktemp("real"), tmp_path_factory.mktemp("twin")
    for number, frame in enumerate(truth[1]):
        np.save(real / f"{number:06d}.npy", frame.points)
    (real / "006498.bin").write_bytes(cloud_bytes(truth[1][0].points))
    return out, twin(real=real, sensor=DATA_SHEET, dataset="lumpi", out=out), real


@pytest.fixture(scope="module")
def simulated(fitted):
    return list(Generator(Simulation(twin=fitted[0])).frames(15))


def test_forbidden_frames_stay_out_and_the_rest_are_recorded(fitted):
    out, outcome, _ = fitted
    assert any("006498" in note for note in outcome.notes)
    assert len(load_twin(out).provenance.real_frames) == outcome.scores["frames"] == 16
    assert all(path.is_file() for path in outcome.written)


def test_a_finished_twin_is_reused_only_for_the_same_frames_and_settings(fitted, monkeypatch):
    out, _, real = fitted
    files = find_frames(real)
    guard = Guard(dataset="lumpi")
    stored = (out / FILE_NAME).read_bytes()
    outcome = twin(real=real, sensor=DATA_SHEET, dataset="lumpi", out=out)
    assert "already fitted" in outcome.notes[-1] and (out / FILE_NAME).read_bytes() == stored

    def track(items, description):
        if description != "Reading frames":
            raise InputError("fitting again")
        return items

    key = load_twin(out).reuse_key
    monkeypatch.setattr(progress, "track", track)
    assert fit_twin(files, guard, DATA_SHEET, reuse_from=out).twin.reuse_key == key
    for arguments in ((files[1:], guard, DATA_SHEET), (files, guard, DATA_SHEET, None, 1)):
        with pytest.raises(InputError, match="fitting again"):
            fit_twin(*arguments, reuse_from=out)


def test_tilts_and_positions_are_recovered(fitted):
    for found, true in zip(load_twin(fitted[0]).rig.lidars, TRUE_LIDARS, strict=True):
        np.testing.assert_allclose(found.rotation_deg, true.rotation_deg, atol=0.1)
        np.testing.assert_allclose(found.position_m, true.position_m, atol=0.05)


def test_each_sensor_returns_as_many_points(truth, simulated):
    real, ours = (np.mean([np.bincount(frame.sensors) for frame in frames], axis=0) for frames in (truth[1], simulated))
    np.testing.assert_allclose(ours, real, rtol=0.12)


def test_ground_and_structure_are_where_they_were(truth, simulated):
    scene, frames = truth
    real, ours = (np.concatenate([f.points[f.owners < 0, :3] for f in side[:4]]) for side in (frames, simulated))
    for first, second in ((real, ours), (ours, real)):
        height, near = first[:, 2] - scene.environment.ground.at(first), KDTree(second).query(first)[0] < 0.3
        assert near[height < 0.25].mean() > 0.9 and near[height > 2.5].mean() > 0.7
    assert near[height > 0.25].mean() > 0.8  # nothing is invented, though low scenery may be taken for road users


def test_vehicles_appear_in_the_lanes_and_along_them(truth, simulated):
    real, ours = (np.concatenate([frame.moment.actors for frame in frames]) for frames in (truth[1], simulated))
    real, ours = (
        a[(a["group"] <= ActorGroup.LIGHT_VEHICLE) & (np.abs(a["position"]) < 33).all(1)] for a in (real, ours)
    )
    distances, nearest = KDTree(real["position"]).query(ours["position"])
    alignment = np.cos(ours["heading"] - real["heading"][nearest])[distances < 2.5]
    assert (distances < 2.5).mean() > 0.55 and (np.abs(alignment) > 0.9).mean() > 0.8 and (alignment > 0).mean() > 0.65
    assert len(ours) / len(simulated) == pytest.approx(len(real) / len(truth[1]), rel=0.3)


def test_no_real_point_is_copied(truth, simulated):
    real = KDTree(np.concatenate([frame.points[:, :3] for frame in truth[1]]))
    assert real.query(simulated[0].points[:, :3])[0].min() > 0


def test_road_users_that_never_move_are_not_baked_in():
    scene = Generator(Simulation(site=SITE.replace(bounds_m=(-40, -40, -5, 40, 40, 5)), seed=3)).scene(0, density=0.5)
    moment = scene.snapshot()
    frames = [scene.scan(moment) for _ in range(5)]
    frame = frames[0]
    structure = Background(sample_site(each.points for each in frames)).classify(frame.points) == PointClass.STRUCTURE
    points, baked = (np.bincount(frame.owners + 1, w, len(moment.actors) + 1)[1:] for w in (None, structure))
    for people in (True, False):
        seen = (points >= 15) & ((moment.actors["group"] == ActorGroup.PERSON) == people)
        assert seen.sum() >= 10 and (baked[seen] > 0.5 * points[seen]).mean() <= 0.15


def test_no_scenery_is_left_where_vehicles_were(truth, simulated):
    actors = np.concatenate([frame.moment.actors for frame in truth[1]])
    boxes = actor_boxes(actors[actors["group"] <= ActorGroup.LIGHT_VEHICLE]) + np.array(
        [0, 0, 0.4, -0.4, -0.4, -0.4, 0]
    )
    scenery = simulated[0].points[simulated[0].owners < 0]
    left = np.array([len(rows) for rows in rows_inside(scenery, Boxes.of(boxes, [""] * len(boxes)))])
    assert (left > 10).mean() < 0.03


def test_transient_points_are_the_traffic(truth):
    frames = truth[1]
    background = Background(sample_site(frame.points for frame in frames))
    classes = [background.classify(frame.points) for frame in frames]
    on_actors = np.concatenate([frame.owners >= 0 for frame in frames])
    transient, structure = (np.concatenate(classes) == layer for layer in (PointClass.TRANSIENT, PointClass.STRUCTURE))
    assert on_actors[transient].mean() > 0.85 and structure[on_actors].mean() < 0.03


def test_memory_does_not_grow_with_the_frames():
    rng = np.random.default_rng(0)
    tracemalloc.start()
    ground = np.float32([5, 5, 0.01])
    site = sample_site(rng.random((2000, 3), np.float32) * ground + np.float32([n / 100, 0, 0]) for n in range(3000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 2000 * 12 / 10
    assert MOST_FRAMES / 2 <= len(site.frames) <= MOST_FRAMES and site.bounds_m[3] > 28


@pytest.mark.parametrize(
    ("count", "pitch_deg", "position_m"),
    [
        (MOST_FRAMES + 1, 0, (0, 0, 0)),  # so long that it is read a second time
        (4, 35, (0, 0, 0)),
        (4, 0, (500_000.5, 5_800_000.25, 50)),
    ],
)
def test_a_bare_site_is_found_in_any_axes(tmp_path, count, pitch_deg, position_m):
    lidar = Lidar(elevations_deg=BEAMS, steps_per_turn=60, position_m=position_m)
    azimuths, elevations = np.meshgrid(np.arange(60) * np.pi / 30, lidar.elevations())
    rays = np.stack([np.cos(azimuths), np.sin(azimuths), np.tan(elevations)], axis=-1).reshape(-1, 3)
    descent = -transform_points(rays, make_pose(pitch=np.radians(pitch_deg)))[:, 2:]
    points = transform_points((rays * 3 / np.maximum(descent, 0.08))[descent[:, 0] > 0.08], make_pose(position_m))
    real = saved([points] * count, tmp_path / "real")
    outcome = twin(real=real, sensor=Rig(mount="vehicle", lidars=[lidar]), out=tmp_path / "out")

    fitted = load_twin(tmp_path / "out")
    assert outcome.scores["frames"] == count and not len(fitted.environment.spawn_points)
    assert fitted.rig.mount == "fixed" and fitted.levelling.is_identity == (count > 4)
    (found,) = fitted.rig.lidars
    np.testing.assert_allclose(found.rotation_deg[1:], (pitch_deg, 0), atol=0.2)
    np.testing.assert_allclose(fitted.environment.mesh.vertices[:, 2], found.position_m[2] - 3, atol=0.05)
    simulated = next(Generator(Simulation(twin=tmp_path / "out")).frames(1)).points
    assert np.median(KDTree(points).query(fitted.levelling.frame_points(simulated))[0]) < 0.5


def test_frames_from_a_moving_sensor_are_refused(truth):
    points = truth[1][0].points[:, :3]
    with pytest.raises(InputError, match="not of one fixed site"):
        Background(sample_site(points + np.float32([3.1, 1.7, 0]) * step for step in range(6)))


def test_a_sensor_that_is_not_there_is_not_found(truth):
    elsewhere = DATA_SHEET.lidars[0].replace(position_m=(-10, 14, -2))
    assert locate(elsewhere, truth[1][0].points[:, :3].copy(), np.random.default_rng(0))[0] is elsewhere


@pytest.mark.parametrize(
    ("rig", "count", "cause"),
    [(DATA_SHEET, 3, "at least 4 frames"), ("random_roadside", 4, "own sensors"), ("kitti", 4, "don't fit the sensor")],
)
def test_unusable_inputs_are_refused(truth, tmp_path, rig, count, cause):
    frames = [np.empty((0, 3)), *(frame.points for frame in truth[1][:count])]
    with pytest.raises(InputError, match=cause):
        twin(real=saved(frames, tmp_path / "real"), sensor=rig, out=tmp_path / "out")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0, 2 * np.pi), st.floats(3, 12), st.floats(1.5, 2.5))
def test_the_footprint_of_two_sides_is_the_vehicle(heading, length, width):
    steps = np.linspace(0, 1, 50)[:, None]
    turn = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    box = footprint(np.vstack([steps * (length, 0), steps * (0, width)]) @ turn)
    assert abs(np.sin(box.heading - heading)) < 0.05 and box.length == pytest.approx(length, abs=0.15)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("twin.json", lambda old: json.dumps(json.loads(old) | {"format_version": 3}).encode(), "version 3"),
        ("twin.json", lambda old: json.dumps(json.loads(old) | {"frame_to_level": [[2] * 4] * 4}).encode(), "rigid"),
        ("twin.json", lambda old: json.dumps(json.loads(old) | {"_target_": "os.system"}).encode(), "_target_"),
        ("vertices.bin", lambda old: old[:1200], "missing corner"),
        ("heights.bin", lambda old: old[:-3], "damaged"),
        ("materials.bin", lambda old: b"\xff" + old[1:], "material"),
        ("spots.bin", lambda old: b"\xff" * len(old), "not finite"),
    ],
)
def test_a_damaged_twin_is_refused(fitted, tmp_path, name, change, cause):
    with zipfile.ZipFile(fitted[0] / FILE_NAME) as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
    (tmp_path / FILE_NAME).write_bytes(zip_bytes(files | {name: change(files[name])}))
    with pytest.raises(InputError, match=cause):
        load_twin(tmp_path)
