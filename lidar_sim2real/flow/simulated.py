"""Pairs of raw HDL-64 scans with the exact flow of a camera beside the sensor."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator as Random

from lidar_sim2real.flow.ego import driven_pose
from lidar_sim2real.formats.flow import FlowTruth
from lidar_sim2real.formats.flow_grid import ELEVATIONS, LASER_HEIGHTS_M
from lidar_sim2real.geometry.poses import heading_of, make_pose, transform_points
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.simulation.config import Rig, Simulation, Site
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.scene import Moment, Scene
from lidar_sim2real.simulation.sensor.casting import Viewpoint, actor_poses
from lidar_sim2real.simulation.sensor.rays import Rays
from lidar_sim2real.simulation.world.actors import actor_boxes, new_actors, place_actors, without_overlaps
from lidar_sim2real.simulation.world.environment import ActorGroup

PERIOD_S = 0.1
SKY_M = 1e4
LANE_M = 3.2
CLOSE_TRAFFIC_SHARE = 0.7  # of the pairs, which get one more road user in plain view
IMAGE_SIZE = (1242, 375)
LONGEST_PX = 512  # KITTI's encoding holds no more


@dataclass(frozen=True)
class Situation:
    speed_m_s: tuple[float, float]
    turn_deg_s: tuple[float, float] = (0, 4)
    open_road: bool = False
    lorry: bool = False  # close ahead or alongside, at about the same speed


SITUATIONS = {
    "standstill": Situation((0, 0), (0, 0)),
    "town": Situation((2, 16)),
    "turn": Situation((2, 10), (12, 40)),
    "fast": Situation((20, 35), (0, 3), open_road=True),
    "lorry": Situation((0, 25), lorry=True),
}


@dataclass(frozen=True, eq=False)
class SimulatedPair:
    first: np.ndarray  # (N, 4), ring by ring as KITTI stores them
    second: np.ndarray
    camera: Camera
    truth: FlowTruth  # for every pixel of the camera shrunk by `stride`, in full-size pixels
    ego: np.ndarray  # (4, 4), which takes static points from the first scan's frame to the second's


def simulate_pairs(
    site: Site, situation_name: str, seed: int, index: int, count: int = 1, stride: int = 1
) -> Iterator[SimulatedPair]:
    """Unrelated pairs in one scene, the same for the same arguments."""
    rng = np.random.default_rng([seed, index, 1])
    situation = SITUATIONS[situation_name]
    if situation.open_road:
        site = site.replace(speed_m_s=situation.speed_m_s, rural=0.8, side_roads=(0.1, 0.1), parking=0.1, lanes=(2, 3))
    if situation.lorry:
        site = site.replace(mix={**site.mix, "truck": site.mix.get("car", 1) / 2})
    scene = Generator(Simulation(site=site, sensor=_hdl64(rng), seed=seed)).scene(index)
    for _ in range(count):
        camera = _camera(rng)
        before, after = _moments(scene, situation)
        ego = np.linalg.inv(after.view.pose) @ before.view.pose
        truth = _true_flow(scene, before, after, camera, stride)
        yield SimulatedPair(_scan(scene, before), _scan(scene, after), camera, truth, ego)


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


def _moments(scene: Scene, situation: Situation) -> tuple[Moment, Moment]:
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
    if situation.lorry or rng.random() < CLOSE_TRAFFIC_SHARE:
        close = _close_traffic(scene, pose, speed, situation)
        actors = np.concatenate([close, without_overlaps(actors, actor_boxes(close) * (1, 1, 1, 1.2, 1.3, 1, 1))])
    later = actors.copy()
    later["position"] += actors["velocity"] * PERIOD_S
    later["heading"] += actors["yaw_rate"] * PERIOD_S
    return (
        Moment(0, actors, Viewpoint(pose, velocity, turn)),
        Moment(PERIOD_S, later, Viewpoint(pose @ step, velocity, turn)),
    )


def _close_traffic(scene: Scene, pose: np.ndarray, speed: float, situation: Situation) -> np.ndarray:
    """One more road user in plain view: leading, alongside, oncoming or crossing."""
    rng = scene.rng
    group = ActorGroup.VEHICLE if situation.lorry or situation.open_road or rng.random() < 0.8 else ActorGroup.RIDER
    choices = new_actors(rng, scene.library, np.full(12 if situation.lorry else 1, group))
    actor = choices[[choices["size"].prod(axis=1).argmax()]]
    half_length = actor["size"][0, 0] / 2
    lane = rng.choice([0, 0, 1, -1])
    x = half_length + (rng.uniform(3.5, 7) if situation.lorry else rng.uniform(4, 22)) - abs(lane) * rng.uniform(0, 6)
    y = LANE_M * lane + rng.normal(0, 0.3)
    heading = rng.normal(0, 0.05)
    own_speed = abs(speed + rng.normal(0, 2.5))
    if not situation.lorry and lane == 1 and rng.random() < 0.6:
        heading += np.pi
    elif not situation.lorry and speed < 10 and rng.random() < 0.4:
        x = max(x, 8)
        y = rng.normal(0, 4)
        heading = rng.uniform(-np.pi, np.pi)
        own_speed = rng.uniform(2, 14)
    place = transform_points(np.array([[x, y, 0]]), pose) * (1, 1, 0)
    own_speed = min(own_speed, 8) if group == ActorGroup.RIDER else own_speed
    place_actors(actor, scene.environment.ground, place, np.array([heading_of(pose) + heading]), np.array([own_speed]))
    actor["yaw_rate"] = rng.normal(0, 0.3 if 1 < own_speed < 10 and not situation.lorry else 0.02)
    return actor


def _scan(scene: Scene, moment: Moment) -> np.ndarray:
    frame = scene.scan(moment)
    azimuth = np.arctan2(frame.points[:, 1], frame.points[:, 0]) % (2 * np.pi)
    return frame.points[np.argsort((frame.sensors * 32 + frame.rings) * np.float32(8) + azimuth)]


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
