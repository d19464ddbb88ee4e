"""One environment with its traffic, seen by one rig."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.simulation.assets.mesh import Asset
from lidar_sim2real.simulation.config import Rig, Simulation
from lidar_sim2real.simulation.labels import label
from lidar_sim2real.simulation.sampling import pick
from lidar_sim2real.simulation.sensor.casting import ActorTracer, Tracer, Viewpoint, into_world
from lidar_sim2real.simulation.sensor.rays import Rays, draw_scanner
from lidar_sim2real.simulation.sensor.returns import Surfaces
from lidar_sim2real.simulation.world.actors import actor_boxes, new_actors, place_actors, spawn_actors, without_overlaps
from lidar_sim2real.simulation.world.asset_library import AssetLibrary
from lidar_sim2real.simulation.world.environment import ActorGroup, Environment
from lidar_sim2real.simulation.world.traffic import Traffic

_FIRST_STANDING_ID = 1_000_000
_EGO_SIZE_M = (5.5, 2.1, 1.5)


@dataclass(frozen=True, eq=False)
class Moment:
    time_s: float
    actors: np.ndarray  # of ACTOR, without the vehicle that carries the rig
    view: Viewpoint  # the rig's


@dataclass(frozen=True, eq=False)
class SimulatedFrame(LabelledFrame):
    """Points and boxes are in the rig's axes."""

    moment: Moment
    owners: np.ndarray  # each point's index among the moment's actors, or -1
    sensors: np.ndarray  # each point's sensor
    rings: np.ndarray  # each point's beam, from the top

    @property
    def pose(self) -> np.ndarray:
        """Rig to world."""
        return self.moment.view.pose

    @cached_property
    def motion(self) -> np.ndarray:
        """(N, 3) each point's velocity over the ground, in m/s along the rig's axes."""
        moving = self.owners >= 0
        actors = self.moment.actors[self.owners[moving]]
        arms = transform_points(self.points[moving], self.pose) - actors["position"]
        motion = np.zeros((len(self.points), 3), np.float32)
        in_world = actors["velocity"] + np.cross((0, 0, 1), arms) * actors["yaw_rate"][:, None]
        motion[moving] = in_world @ self.pose[:3, :3]
        return motion


class Scene:
    """All its randomness comes from `rng`, so the same calls in the same order give the same frames."""

    def __init__(
        self,
        rng: Generator,
        simulation: Simulation,
        environment: Environment,
        rig: Rig,
        own: Sequence[Asset] = (),
        density: float = 1,
    ) -> None:
        site = simulation.site
        self.rng, self.environment, self.rig, self._labels = rng, environment, rig, simulation.labels
        self._pulses = rng.spawn(1)[0]  # apart, so that changing a surface or a sensor leaves the traffic as it was
        self.library = AssetLibrary(rng, site, own)
        self.traffic = Traffic(rng, environment, self.library)
        self.scanners = [draw_scanner(self._pulses, lidar, rig, density) for lidar in rig.lidars]
        self._bounds_m = np.array(site.bounds_m or np.repeat([-np.inf, np.inf], 3), np.float64)
        self._surfaces = Surfaces(rng, site, rig.variation)
        self._scenery = Tracer(environment.mesh, self._surfaces.transmission)
        self._actors = ActorTracer(self.library, self._surfaces.transmission)
        self._backgrounds: dict[tuple[int, int, int], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def _standing(self) -> np.ndarray:
        actors = spawn_actors(self.rng, self.environment.spawn_points, self.environment.ground, self.library)
        actors["id"] = _FIRST_STANDING_ID + np.arange(len(actors))
        return actors

    def _view_from(self, ego: np.ndarray, tilt: np.ndarray) -> Viewpoint:
        heading, (rise_x, rise_y) = float(ego["heading"]), ego["slope"]
        pitch = -(rise_x * np.cos(heading) + rise_y * np.sin(heading))
        roll = rise_y * np.cos(heading) - rise_x * np.sin(heading)
        pose = make_pose(ego["position"] - (0, 0, self.rig.ground_z_m), heading, pitch + tilt[0], roll + tilt[1])
        return Viewpoint(pose, ego["velocity"].copy(), float(ego["yaw_rate"]))

    def _tilt(self) -> np.ndarray:
        return self.rng.normal(0, np.radians(self.rig.tilt_deg), 2)

    def _passing_car(self) -> np.ndarray:
        """A stand-in for the rig's vehicle, anywhere in the middle part of a lane."""
        route = pick(self.rng, [route for route in self.environment.routes if route.group == ActorGroup.VEHICLE])
        row = int(len(route.points) * self.rng.triangular(0.12, 0.42, 0.75))
        dx, dy, _ = route.points[row + 1] - route.points[row]
        ego = new_actors(self.rng, self.library, np.array([ActorGroup.PERSON]))
        ego["group"], ego["size"] = ActorGroup.VEHICLE, _EGO_SIZE_M
        heading = np.arctan2(dy, dx) + self.rng.normal(0, pick(self.rng, [0.02, 0.02, 0.1, 0.4]), 1)
        place_actors(
            ego, self.environment.ground, route.points[[row]], heading, route.speeds_m_s[[row]] * self.rng.random()
        )
        return ego

    def snapshot(self) -> Moment:
        """A moment unrelated to the last: traffic has moved on, and all the spawn_points are dealt again."""
        self.traffic.advance(3)
        actors = np.concatenate([self.traffic.actors(), self._standing()])
        if self.rig.mount == "fixed":
            return Moment(0, without_overlaps(actors, self.environment.obstacles), Viewpoint(np.eye(4), np.zeros(3)))
        ego = self._passing_car()
        actors = without_overlaps(actors, np.vstack([self.environment.obstacles, actor_boxes(ego)]))
        return Moment(0, actors, self._view_from(ego[0], self._tilt()))

    def moments(self, count: int, rate_hz: float) -> Iterator[Moment]:
        """Consecutive moments. Actors are rigid, and those on spawn_points keep their velocity."""
        ego = self.traffic.add_carrier(self.rng, _EGO_SIZE_M) if self.rig.mount == "vehicle" else None
        moving = self.traffic.actors()
        standing = without_overlaps(self._standing(), np.vstack([self.environment.obstacles, actor_boxes(moving)]))
        tilt, sway = self._tilt(), self.rng.uniform(0, 2 * np.pi, 2)
        for step in range(count):
            time_s, moving, view = step / rate_hz, self.traffic.actors(), Viewpoint(np.eye(4), np.zeros(3))
            present = self.traffic.remaining_m() > 1  # at its road's end, an actor waits unseen to come round again
            if ego is not None:
                bounce = (
                    0.003
                    * np.sin(sway + time_s * np.array([7, 5]))
                    * min(np.linalg.norm(moving[ego]["velocity"]) / 10, 1)
                )
                view, present[ego] = self._view_from(moving[ego], tilt + bounce), False
            yield Moment(time_s, np.concatenate([moving[present], standing]), view)
            self.traffic.advance(1 / rate_hz)
            standing["position"] += standing["velocity"] / rate_hz

    @cached_property
    def _solid_actors(self) -> ActorTracer:
        return ActorTracer(self.library, np.zeros_like(self._surfaces.transmission))

    def cast(
        self, moment: Moment, rays: Rays, pose: np.ndarray, key: tuple[int, int, int] | None = None, solid: bool = False
    ) -> np.ndarray:
        """A `HIT` for each ray from a sensor at `pose` on the rig.

        Rays with a `key` meet the scenery only once. With `solid`, road users' glass stops rays.
        """
        view = Viewpoint(moment.view.pose @ pose, moment.view.velocity, moment.view.yaw_rate)
        if key in self._backgrounds:
            origins, directions, hits = self._backgrounds[key]
        else:
            origins, directions = into_world(rays, view)
            hits = self._scenery.trace(self._pulses, origins.copy(), directions.copy())
        if key:
            self._backgrounds[key] = origins, directions, hits
            hits = hits.view(np.uint8).copy().view(hits.dtype)  # far quicker than copying field by field
        (self._solid_actors if solid else self._actors).overlay(
            self._pulses, hits, moment.actors, rays, view, origins, directions
        )
        return hits

    def scan(self, moment: Moment, sector: tuple[float, float] = (-np.pi, np.pi)) -> SimulatedFrame:
        """What the rig reports, with each sensor limited to the azimuths of `sector`."""
        view, shades = moment.view, moment.actors["shade"].copy()
        drift = np.array([*view.velocity @ view.pose[:3, :3], view.yaw_rate]) * self.rig.motion_compensated
        parts = []
        for index, scanner in enumerate(self.scanners):
            first, last = np.searchsorted(scanner.rays.azimuths, np.array(sector, np.float32))
            rows = slice(first, last)
            hits = self.cast(
                moment, scanner.rays[rows], scanner.pose, (index, first, last) if self.rig.mount == "fixed" else None
            )
            points, sources = self._surfaces.returns(self._pulses, scanner, rows, hits, shades, drift, self._bounds_m)
            parts.append(
                (points, hits["actor"][sources], np.full(len(points), index, np.uint8), scanner.rings[rows][sources])
            )
        points, owners, sensors, rings = (np.concatenate(column) for column in zip(*parts, strict=True))
        boxes = label(self._labels, moment.actors, self.library, np.linalg.inv(view.pose), points, owners)
        return SimulatedFrame(points, boxes, moment, owners, sensors, rings)

    stage = property(lambda self: self.environment)  # OLD NAME
