"""Pairs of raw HDL-64 scans with the exact flow of a camera beside the sensor."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator as Random

from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.flow.ego import driven_pose
from lidar_sim2real.flow.situations import SITUATIONS, Situation, Stage
from lidar_sim2real.formats.flow import FlowTruth
from lidar_sim2real.formats.flow_grid import ELEVATIONS, LASER_HEIGHTS_M
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.simulation.config import Rig, Simulation, Site
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.scene import Moment, Scene, SimulatedFrame
from lidar_sim2real.simulation.sensor.casting import Viewpoint, actor_poses
from lidar_sim2real.simulation.sensor.rays import Rays
from lidar_sim2real.simulation.world.actors import actor_boxes, without_overlaps

PERIOD_S = 0.1
SKY_M = 1e4
IMAGE_SIZE = (1242, 375)
LONGEST_PX = 512  # KITTI's encoding holds no more


@dataclass(frozen=True, eq=False)
class SimulatedPair:
    first: np.ndarray  # (N, 4), ring by ring as KITTI stores them
    second: np.ndarray
    camera: Camera
    truth: FlowTruth  # for every pixel of the camera shrunk by `stride`, in full-size pixels
    ego: np.ndarray  # (4, 4), which takes static points from the first scan's frame to the second's
    boxes: Boxes  # the road users in the first scan, at their true extents
    own_motion: np.ndarray  # (N, 3) how far each point of the first scan goes over the ground, along that scan's axes


def simulate_pairs(
    site: Site, situation_name: str, seed: int, index: int, count: int = 1, stride: int = 1
) -> Iterator[SimulatedPair]:
    """Unrelated pairs in one scene, the same for the same arguments."""
    rng = np.random.default_rng([seed, index, 1])
    situation = SITUATIONS[situation_name]
    if situation.open_road:
        site = site.replace(speed_m_s=situation.speed_m_s, rural=0.8, side_roads=(0.1, 0.1), parking=0.1, lanes=(2, 3))
    if situation.many_lorries:
        site = site.replace(mix={**site.mix, "truck": site.mix.get("car", 1) / 2})
    simulation = Simulation(site=site, sensor=_hdl64(rng), labels=LabelConvention.load("physical"), seed=seed)
    scene = Generator(simulation).scene(index)
    for _ in range(count):
        camera = _camera(rng)
        staged, before, after = _staged(scene, situation)
        ego = np.linalg.inv(after.view.pose) @ before.view.pose
        truth = _true_flow(staged, before, after, camera, stride)
        first, second = staged.scan(before), staged.scan(after)
        order = _kitti_order(first)
        scans = first.points[order], second.points[_kitti_order(second)]
        yield SimulatedPair(*scans, camera, truth, ego, first.boxes, first.motion[order] * PERIOD_S)


def _hdl64(rng: Random) -> Rig:
    """KITTI's rig as two blocks of lasers at their own heights, whose beams stray from the nominal angles."""
    rig = Rig.load("kitti")
    elevations_deg = np.degrees(ELEVATIONS) + rng.normal(0, 0.05, len(ELEVATIONS)) + rng.normal(0, 0.1)
    blocks = [
        rig.lidars[0].replace(elevations_deg=tuple(beams), position_m=(0, 0, height_m))
        for beams, height_m in zip(np.split(elevations_deg, 2), LASER_HEIGHTS_M[[0, -1]], strict=True)
    ]
    return rig.replace(lidars=blocks, motion_compensated=False)


def _camera(rng: Random) -> Camera:
    """Within the spread of KITTI's published calibrations."""
    focal = rng.uniform(707, 722)
    u, v = rng.uniform((600, 172), (610, 186))
    mount = make_pose(rng.normal((0.29, 0.05, -0.07), 0.02), *np.radians(rng.normal(0, (0.2, 0.5, 0.5))))
    return Camera(np.array([[u, -focal, 0], [v, 0, -focal], [1, 0, 0]]) @ np.linalg.inv(mount)[:3], *IMAGE_SIZE)


def _staged(scene: Scene, situation: Situation) -> tuple[Scene, Moment, Moment]:
    """The scene with any scenery that the situation adds, and the moments of the two scans."""
    rng = scene.rng
    start = scene.snapshot()
    speed = rng.uniform(*situation.speed_m_s)
    turn = np.radians(rng.uniform(*situation.turn_deg_s)) * rng.choice([-1, 1])
    heave_m, pitch, roll = rng.normal(0, (0.006, 0.0018, 0.0018)) * min(speed / 4, 1)
    step = driven_pose(speed * PERIOD_S, turn * PERIOD_S) @ make_pose(pitch=pitch, roll=roll)
    pose = start.view.pose
    path = np.stack([pose[:3, 3], (pose @ step)[:3, 3]])
    step[2, 3] += heave_m + np.diff(scene.environment.ground.at(path) - path[:, 2])[0]  # it keeps to the road
    velocity = pose[:3, :3] @ step[:3, 3] / PERIOD_S
    soon = start.actors["position"] + (start.actors["velocity"] - velocity) * 0.6
    aside_m = transform_points(start.actors["position"], np.linalg.inv(pose))[:, 1]
    ahead_m = transform_points(soon, np.linalg.inv(pose))[:, 0]
    # Nobody is about to be hit.
    actors = start.actors[(np.abs(aside_m) > 2.2) | (ahead_m > start.actors["size"][:, 0] / 2 + 3)]
    stage = Stage(scene, pose, speed, [], [])
    situation.arrange(stage)
    if stage.actors:
        close = np.concatenate(stage.actors)
        actors = np.concatenate([close, without_overlaps(actors, actor_boxes(close) * (1, 1, 1, 1.2, 1.3, 1, 1))])
    later = actors.copy()
    later["position"] += actors["velocity"] * PERIOD_S
    later["heading"] += actors["yaw_rate"] * PERIOD_S
    return (
        scene.with_scenery(stage.scenery) if stage.scenery else scene,
        Moment(0, actors, Viewpoint(pose, velocity, turn)),
        Moment(PERIOD_S, later, Viewpoint(pose @ step, velocity, turn)),
    )


def _kitti_order(frame: SimulatedFrame) -> np.ndarray:
    azimuth = np.arctan2(frame.points[:, 1], frame.points[:, 0]) % (2 * np.pi)
    return np.argsort((frame.sensors * 32 + frame.rings) * np.float32(8) + azimuth)


def _true_flow(scene: Scene, before: Moment, after: Moment, camera: Camera, stride: int) -> FlowTruth:
    small = camera.shrunk(stride)
    pixels = small.pixels().reshape(-1, 2)
    rays, order = Rays.towards(small.rays(pixels))
    hits = scene.cast(before, rays, make_pose(small.centre), solid=True)
    points = small.centre + rays.directions * np.minimum(hits["range_m"], SKY_M)[:, None]
    # The scenery's index is -1, so its motion comes last.
    motions = np.concatenate([actor_poses(after.actors) @ np.linalg.inv(actor_poses(before.actors)), [np.eye(4)]])
    motions = np.linalg.inv(after.view.pose) @ motions @ before.view.pose
    for actor in np.unique(hits["actor"]):
        rows = np.flatnonzero(hits["actor"] == actor)
        points[rows] = transform_points(points[rows], motions[actor])
    arrivals, depth_m = small.project(points)
    flow = np.empty((len(pixels), 2), np.float32)
    foreground = np.empty(len(pixels), bool)
    steps = (arrivals - pixels[order]) * stride
    flow[order] = np.where(((depth_m > 0.5) & (np.hypot(*steps.T) < LONGEST_PX))[:, None], steps, np.nan)
    foreground[order] = np.append(before.actors["velocity"].any(axis=1), False)[hits["actor"]]
    return FlowTruth(flow.reshape(small.height, small.width, 2), None, foreground.reshape(small.height, small.width))
