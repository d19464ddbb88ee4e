from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from lidar_sim2real.conventions.medians import with_median_sizes
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.settings import CONFIGS
from lidar_sim2real.simulation.assets.catalogue import TYPICAL_SIZE_M
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.config import LabelConvention, Rig, Simulation, Site
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.sensor.casting import Tracer, Viewpoint, actor_poses, into_world
from lidar_sim2real.simulation.sensor.rays import Rays
from lidar_sim2real.simulation.world.actors import actor_boxes
from lidar_sim2real.simulation.world.environment import ActorGroup


def frames(count=1, density=0.2, start=0, **settings):
    return list(Generator(Simulation(**settings)).frames(count, start, density))


@pytest.fixture(scope="module")
def lumpi_frames():
    return frames(30, site="lumpi")


def test_a_frame_depends_only_on_seed_and_number(lumpi_frames):
    np.testing.assert_array_equal(frames(start=7)[0].points, lumpi_frames[7].points)
    assert frames(seed=1)[0].points.shape != lumpi_frames[0].points.shape


def test_lumpi_has_every_class_at_its_label_size(lumpi_frames):
    names = np.concatenate([frame.boxes.names for frame in lumpi_frames])
    sizes = np.concatenate([frame.boxes.values[:, 3:6] for frame in lumpi_frames])
    assert set(names) == {"Person", "Car", "Bicycle", "Motorcycle", "Bus", "Truck", "Van"}
    for name, median in (("Car", (4.51, 1.98, 1.68)), ("Person", (0.8, 0.77, 1.89)), ("Bicycle", (2, 0.84, 1.9))):
        np.testing.assert_allclose(np.median(sizes[names == name], axis=0), median, rtol=0.06)
    assert all((np.abs(frame.points[:, :3]) <= (40, 40, 5)).all() for frame in lumpi_frames)
    assert set(lumpi_frames[0].sensors) == set(range(5))


@pytest.mark.parametrize("site", ["lumpi", "street"])
def test_labels_hold_their_points(site):
    frame = frames(site=site, density=1)[0]
    ids = frame.moment.actors["id"]
    held = []
    for box, track in zip(frame.boxes.values, frame.boxes.ids, strict=True):
        own = frame.points[frame.owners == np.flatnonzero(ids == track)[0]]
        local = transform_points(own, np.linalg.inv(make_pose(box[:3], box[6])))
        held.append((np.abs(local) < box[3:6] / 2 + 0.25).all(axis=1).mean())
    assert len(held) > 5
    assert np.mean(held) > 0.93


def test_shelved_actors_are_hit_as_in_one_merged_mesh():
    scene = Generator(Simulation(site="street", seed=3)).scene(0)
    moment = scene.snapshot()
    moment = replace(moment, view=Viewpoint(moment.view.pose, np.zeros(3)))
    rays = Rays.towards(scene.scanners[0].rays.directions[::7])[0]
    hits = scene.cast(moment, rays, np.eye(4), solid=True)
    meshes = [scene.library.assets[asset].mesh for asset in moment.actors["asset"]]
    placed = zip(meshes, moment.actors["scale"], actor_poses(moment.actors), strict=True)
    merged = Mesh.join(
        [mesh.with_vertices(transform_points(mesh.vertices * scale, pose)) for mesh, scale, pose in placed]
    )
    expected = Tracer(merged, np.zeros(len(Material), np.float32)).trace(scene.rng, *into_world(rays, moment.view))[
        "range_m"
    ]
    on_actor = hits["actor"] >= 0
    assert on_actor.sum() > 100
    assert np.mean(np.abs(hits["range_m"] - np.nan_to_num(expected))[on_actor] < 0.01) > 0.995
    assert np.mean(expected[~on_actor] < hits["range_m"][~on_actor] - 0.01) < 1e-3


@pytest.mark.parametrize("sensor", sorted(path.stem for path in (CONFIGS / "sensor").glob("*.yaml")))
def test_every_sensor_sees_the_ground_where_it_should(sensor):
    site = Site.load("street").replace(hills=0, procedural_scenery=False)
    scene = Generator(Simulation(site=site, sensor=Rig.load(sensor).replace(tilt_deg=0))).scene(0, density=0.2)
    frame = scene.scan(scene.snapshot())
    assert np.median(frame.points[frame.owners < 0, 2]) == pytest.approx(scene.rig.ground_z_m, abs=0.2)


def test_ray_drop_and_glass_each_cost_points():
    counts = {
        switch: sum(
            (f.owners >= 0).sum() for f in frames(4, site=Site.load("street").replace(**dict.fromkeys(switch, False)))
        )
        for switch in ((), ("ray_drop",), ("glass",))
    }
    assert counts[()] < min(counts[("ray_drop",)], counts[("glass",)])


def test_sequences_move_as_their_velocities_say():
    errors = []
    speeds = []
    generator = Generator(Simulation(site="street", labels="physical"))
    for first, second in pairwise(generator.sequence(1, 6, 10, density=0.2)):
        before, after = (frame.boxes.transformed(frame.pose) for frame in (first, second))
        _, rows, next_rows = np.intersect1d(before.ids, after.ids, return_indices=True)
        errors += list((after.values[next_rows, :2] - before.values[rows, :2]) * 10 - before.velocities[rows, :2])
        speeds += list(np.linalg.norm(before.velocities, axis=1))
        assert len(set(first.boxes.ids)) == len(first.boxes)
        assert not first.motion[first.owners < 0].any()
        own = first.moment.actors["velocity"][first.owners[first.owners >= 0]] @ first.pose[:3, :3]
        assert np.median(np.abs(first.motion[first.owners >= 0] - own)) < 0.2
    assert max(speeds) > 3
    assert np.percentile(np.abs(errors), 95) < 0.5


def test_traffic_queues_turns_and_keeps_its_distance():
    scene = Generator(Simulation(site="lumpi")).scene(2, density=0.01)
    moments = [m.actors[m.actors["group"] == ActorGroup.VEHICLE] for m in scene.moments(60, 1)]
    vehicles = np.concatenate(moments)
    moving = vehicles[np.isin(vehicles["id"], vehicles["id"][vehicles["velocity"].any(axis=1)])]
    speeds = np.linalg.norm(moving["velocity"], axis=1)
    assert (speeds < 0.1).any() and speeds.max() > 5 and np.abs(moving["yaw_rate"]).max() > 0.2
    crashes = sum((np.triu(iou_matrix(actor_boxes(m), actor_boxes(m), bev=True), 1) > 0.1).sum() for m in moments)
    assert crashes < 0.02 * len(vehicles)


def test_hugging_labels_are_smaller_and_a_convention_can_be_fitted(lumpi_frames):
    def median_car(found):
        return np.median(np.concatenate([f.boxes.values[f.boxes.names == "Car", 3:6] for f in found]), axis=0)

    hugging = LabelConvention.load("apollo")
    true = hugging.replace(kinds={kind: rule.replace(hug=0) for kind, rule in hugging.kinds.items()})
    hugged_car, true_car = (median_car(frames(5, site="street", labels=labels)) for labels in (hugging, true))
    assert (hugged_car < true_car).all()
    labels = [f.boxes[f.boxes.names != "Van"] for f in lumpi_frames]
    fitted = with_median_sizes(LabelConvention.load("kitti"), labels, TYPICAL_SIZE_M)
    np.testing.assert_allclose(fitted.kinds["car"].size_m, median_car(lumpi_frames))


def test_users_meshes_become_scenery_and_actors(tmp_path):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    path = tmp_path / "box.ply"
    open3d.io.write_triangle_mesh(str(path), open3d.geometry.TriangleMesh.create_box(7, 2, 3))
    meshes = [{"path": path, "kind": "car"}, {"path": path, "position_m": (0, 0, 1)}]
    found = frames(3, site=Site.load("lumpi").replace(meshes=meshes, procedural_scenery=False))
    assert any((f.boxes.values[f.boxes.names == "Car", 3] > 6.3).any() for f in found)
    assert (
        (np.abs(found[0].points[:, :3] - (3.5, 1, 2.5)) < (3.6, 1.1, 1.6)).all(axis=1) & (found[0].owners < 0)
    ).sum() > 5


def test_the_rig_drives_on_an_empty_road_and_kinds_can_be_left_out():
    site = Site.load("street").replace(vehicles_per_km=(0, 0), side_roads=(0, 0), mix={"bicycle": 1})
    drive = list(Generator(Simulation(site=site)).sequence(0, 30, 1, density=0.02))
    steps = np.linalg.norm(np.diff([frame.pose[:2, 3] for frame in drive], axis=0), axis=1)
    assert steps.min() > 3 and steps.max() < 16
    assert {name for frame in (*drive, *frames(3, site=site)) for name in frame.boxes.names} == {"Cyclist"}


def test_a_street_without_pavements_or_speed_can_be_simulated():
    site = Site.load("street").replace(pavement_m=(0, 0), speed_m_s=(0, 0), rural=0)
    points = frames(site=site, density=0.02)[0].points
    assert len(points) > 1000 and np.isfinite(points).all()
