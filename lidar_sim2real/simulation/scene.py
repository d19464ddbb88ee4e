"""One environment with its traffic, seen by one rig."""

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.config import Rig, Simulation
from lidar_sim2real.simulation.labels import ActorLabeller
from lidar_sim2real.simulation.sampling import pick
from lidar_sim2real.simulation.sensor.casting import ActorTracer, Tracer, Viewpoint, into_world
from lidar_sim2real.simulation.sensor.rays import Rays, draw_scanner
from lidar_sim2real.simulation.sensor.returns import Surfaces
from lidar_sim2real.simulation.world.actors import actor_boxes, new_actors, place_actors, spawn_actors, without_overlaps
from lidar_sim2real.simulation.world.asset_library import AssetLibrary
from lidar_sim2real.simulation.world.environment import ActorGroup, Environment
from lidar_sim2real.simulation.world.traffic import Traffic

_FIRST_SPAWNED_ID = 1_000_000
_BETWEEN_SNAPSHOTS_S = 3
_EGO_SIZE_M = (5.5, 2.1, 1.5)
# The vehicle's pitch and roll on its springs.
_SWAY_RAD = 0.003
_SWAY_RAD_S = np.array([7, 5])
_FULL_SWAY_SPEED_M_S = 10


@dataclass(frozen=True, eq=False)
class Moment:
    time_s: float
    actors: np.ndarray  # of ACTOR, without the vehicle that carries the rig
    view: Viewpoint  # the rig's
    in_sequence: bool = False


@dataclass(frozen=True, eq=False)
class SimulatedFrame(LabelledFrame):
    """Points and boxes are in the rig's axes."""

    moment: Moment
    owners: np.ndarray  # (N,) each point's index among the moment's actors, or -1
    sensors: np.ndarray  # (N,) each point's sensor
    rings: np.ndarray  # (N,) each point's beam, from the top

    @property
    def pose(self) -> np.ndarray:
        """(4, 4) from the rig to the world."""
        return self.moment.view.pose

    @cached_property
    def motion(self) -> np.ndarray:
        """(N, 3) each point's velocity over the ground, in m/s along the rig's axes."""
        on_actor = self.owners >= 0
        actors = self.moment.actors[self.owners[on_actor]]
        offsets = transform_points(self.points[on_actor], self.pose) - actors["position"]
        in_world = actors["velocity"] + np.cross((0, 0, 1), offsets) * actors["yaw_rate"][:, None]
        motion = np.zeros((len(self.points), 3), np.float32)
        motion[on_actor] = in_world @ self.pose[:3, :3]
        return motion


class Scene:
    """All its randomness comes from `rng`, so the same calls in the same order give the same frames."""

    def __init__(
        self,
        rng: Generator,
        simulation: Simulation,
        environment: Environment,
        rig: Rig,
        user_assets: Sequence[Asset] = (),
        density: float = 1,
    ) -> None:
        site = simulation.site
        self.rng = rng
        self.environment = environment
        self.rig = rig
        self._sensor_rng = rng.spawn(1)[0]  # apart, so that changing a surface or a sensor leaves the traffic as it was
        self.library = AssetLibrary(rng, site, user_assets)
        self._label = ActorLabeller(simulation.labels, site, self.library)
        self.traffic = Traffic(rng, environment, self.library)
        self.scanners = [draw_scanner(self._sensor_rng, lidar, rig, density) for lidar in rig.lidars]
        self._bounds_m = np.array(site.bounds_m or np.repeat([-np.inf, np.inf], 3), np.float64)
        self._surfaces = Surfaces(rng, site, rig)
        self._scenery_tracer = Tracer(environment.mesh, self._surfaces.transmission)
        self._actor_tracer = ActorTracer(self.library, self._surfaces.transmission)
        self._backgrounds: dict[Hashable, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._body_tracer = self._draw_body() if rig.body_height_m and rig.mount == "vehicle" else None

    def with_scenery(self, meshes: Sequence[Mesh]) -> "Scene":
        """This scene and its traffic, with more that stands still, in the world's axes."""
        scene = copy(self)
        scene.environment = replace(self.environment, mesh=Mesh.join([self.environment.mesh, *meshes]))
        scene._scenery_tracer = Tracer(scene.environment.mesh, self._surfaces.transmission)
        scene._backgrounds = {}
        return scene

    def snapshot(self) -> Moment:
        """A moment unrelated to the last: traffic has moved on, and the spawn points are filled afresh."""
        self.traffic.advance(_BETWEEN_SNAPSHOTS_S)
        actors = np.concatenate([self.traffic.actors(), self._spawn()])
        if self.rig.mount == "fixed":
            return Moment(0, without_overlaps(actors, self.environment.obstacles), Viewpoint.at_rest())
        ego = self._draw_ego()
        actors = without_overlaps(actors, np.vstack([self.environment.obstacles, actor_boxes(ego)]))
        return Moment(0, actors, self._view_from(ego[0], self._draw_tilt()))

    def moments(self, count: int, rate_hz: float) -> Iterator[Moment]:
        """Consecutive moments. Actors are rigid, and those from spawn points keep their velocity."""
        ego = self.traffic.add_ego(self.rng, _EGO_SIZE_M) if self.rig.mount == "vehicle" else None
        obstacles = np.vstack([self.environment.obstacles, actor_boxes(self.traffic.actors())])
        spawned = without_overlaps(self._spawn(), obstacles)
        tilt = self._draw_tilt()
        sway_phase = self.rng.uniform(0, 2 * np.pi, 2)
        for step in range(count):
            time_s = step / rate_hz
            traffic = self.traffic.actors()
            present = self.traffic.remaining_m() > 1  # at its road's end, an actor waits unseen to come round again
            view = Viewpoint.at_rest()
            if ego is not None:
                strength = min(np.linalg.norm(traffic[ego]["velocity"]) / _FULL_SWAY_SPEED_M_S, 1)
                sway = _SWAY_RAD * np.sin(sway_phase + time_s * _SWAY_RAD_S) * strength
                view = self._view_from(traffic[ego], tilt + sway)
                present[ego] = False
            yield Moment(time_s, np.concatenate([traffic[present], spawned]), view, in_sequence=True)
            self.traffic.advance(1 / rate_hz)
            spawned["position"] += spawned["velocity"] / rate_hz

    def scan(self, moment: Moment, sector: tuple[float, float] = (-np.pi, np.pi)) -> SimulatedFrame:
        """What the rig reports, with each sensor limited to the bearings of `sector`.

        Boxes lie where their objects were scanned, as a labeller would draw them. In a sequence they lie where their
        objects are at the frame's own time, so that tracks agree with velocities.
        """
        view = moment.view
        shades = moment.actors["shade"].copy()
        compensation = np.array([*view.velocity @ view.pose[:3, :3], view.yaw_rate]) * self.rig.motion_compensated
        parts = []
        for index, scanner in enumerate(self.scanners):
            scanner = scanner.next_frame(self._sensor_rng)
            rows = scanner.rows_towards(sector)
            rays = scanner.rays[rows]
            repeats = self.rig.mount == "fixed" and scanner.lidar.scan != "rosette"
            hits = self.cast(moment, rays, scanner.pose, (index, sector) if repeats else None)
            if index == 0 and self._body_tracer:
                self._body_tracer.overlay(self._sensor_rng, hits, np.zeros_like(rays.directions), rays.directions)
            self._surfaces.add_strays(self._sensor_rng, hits)
            points, sources = self._surfaces.returns(
                self._sensor_rng, scanner, rows, hits, shades, compensation, self._bounds_m
            )
            sensors = np.full(len(points), index, np.uint8)
            parts.append((points, hits["actor"][sources], sensors, scanner.rings[rows][sources], rays.times_s[sources]))
        points, owners, sensors, rings, times_s = (np.concatenate(column) for column in zip(*parts, strict=True))
        actors = moment.actors if moment.in_sequence else self._as_scanned(moment, owners, times_s)
        boxes = self._label(actors, np.linalg.inv(view.pose), points, owners)
        return SimulatedFrame(points, boxes, moment, owners, sensors, rings)

    def _as_scanned(self, moment: Moment, owners: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        """The actors, each where it appears at the mean time of its points."""
        actors = moment.actors.copy()
        on_actor = owners >= 0
        counts = np.bincount(owners[on_actor], minlength=len(actors))
        mean_times_s = np.bincount(owners[on_actor], times_s[on_actor], len(actors)) / np.maximum(counts, 1)
        velocities = actors["velocity"]
        if not self.rig.motion_compensated:
            view = moment.view
            turning = np.cross((0, 0, view.yaw_rate), actors["position"] - view.pose[:3, 3])
            velocities = velocities - view.velocity - turning
        actors["position"] += velocities * mean_times_s[:, None]
        return actors

    def cast(
        self, moment: Moment, rays: Rays, pose: np.ndarray, key: Hashable = None, solid: bool = False
    ) -> np.ndarray:
        """A `HIT` for each ray of a sensor whose (4, 4) `pose` leads to the rig's axes.

        Rays with a `key` meet the scenery only once. With `solid`, road users' glass stops rays.
        """
        view = Viewpoint(moment.view.pose @ pose, moment.view.velocity, moment.view.yaw_rate)
        if key in self._backgrounds:
            origins, directions, hits = self._backgrounds[key]
        else:
            origins, directions = into_world(rays, view)
            hits = self._scenery_tracer.trace(self._sensor_rng, origins, directions)
        if key is not None:
            self._backgrounds[key] = origins, directions, hits
            hits = hits.view(np.uint8).copy().view(hits.dtype)  # far quicker than copying field by field
        tracer = self._solid_actor_tracer if solid else self._actor_tracer
        tracer.overlay(self._sensor_rng, hits, moment.actors, rays, view, origins, directions)
        return hits

    @cached_property
    def _solid_actor_tracer(self) -> ActorTracer:
        return ActorTracer(self.library, np.zeros_like(self._surfaces.transmission))

    def _draw_body(self) -> Tracer:
        """One of the scene's cars, under the first sensor and in its axes."""
        car = pick(self._sensor_rng, [asset for asset in self.library.assets if asset.kind == "car"])
        x, y, _ = self.rig.lidars[0].position_m
        to_rig = make_pose((x, y, self.rig.ground_z_m), np.radians(self.rig.forward_deg))
        vertices = car.mesh.vertices * (1, 1, self.rig.body_height_m / car.size[2])
        body = car.mesh.with_vertices(transform_points(vertices, np.linalg.inv(self.scanners[0].pose) @ to_rig))
        return Tracer(body, self._surfaces.transmission)

    def _spawn(self) -> np.ndarray:
        actors = spawn_actors(self.rng, self.environment.spawn_points, self.environment.ground, self.library)
        actors["id"] = _FIRST_SPAWNED_ID + np.arange(len(actors))
        return actors

    def _draw_tilt(self) -> np.ndarray:
        """Pitch and roll."""
        return self.rng.normal(0, np.radians(self.rig.tilt_deg), 2)

    def _draw_ego(self) -> np.ndarray:
        """A stand-in for the rig's vehicle, anywhere in the middle part of a lane."""
        route = pick(self.rng, [route for route in self.environment.routes if route.group == ActorGroup.VEHICLE])
        row = int(len(route.points) * self.rng.triangular(0.12, 0.42, 0.75))
        dx, dy, _ = route.points[row + 1] - route.points[row]
        ego = new_actors(self.rng, self.library, np.array([ActorGroup.PERSON]))  # its shape is never used
        ego["group"] = ActorGroup.VEHICLE
        ego["size"] = _EGO_SIZE_M
        heading = np.arctan2(dy, dx) + self.rng.normal(0, pick(self.rng, [0.02, 0.02, 0.1, 0.4]), 1)
        speed = route.speeds_m_s[[row]] * self.rng.random()
        place_actors(ego, self.environment.ground, route.points[[row]], heading, speed)
        return ego

    def _view_from(self, ego: np.ndarray, tilt: np.ndarray) -> Viewpoint:
        heading = float(ego["heading"])
        rise_x, rise_y = ego["slope"]
        pitch = -(rise_x * np.cos(heading) + rise_y * np.sin(heading))
        roll = rise_y * np.cos(heading) - rise_x * np.sin(heading)
        # The first sensor is over the middle of the vehicle.
        x, y, _ = self.rig.lidars[0].position_m
        to_vehicle = make_pose(yaw=-np.radians(self.rig.forward_deg)) @ make_pose((-x, -y, 0))
        pose = make_pose(ego["position"] - (0, 0, self.rig.ground_z_m), heading, pitch + tilt[0], roll + tilt[1])
        return Viewpoint(pose @ to_vehicle, ego["velocity"].copy(), float(ego["yaw_rate"]))
