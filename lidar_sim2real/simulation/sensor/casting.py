"""Ray casting with Embree. No tree is rebuilt between frames: rays are moved into each actor's own axes."""

import math
from dataclasses import dataclass

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from numpy.random import Generator

from lidar_sim2real.jit import kernel
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.sensor.rays import Rays
from lidar_sim2real.simulation.world.asset_library import AssetLibrary

_MOST_LAYERS = 6
_GLASS, _THROUGH_GLASS = int(Material.GLASS), 0.3
HIT = np.dtype(
    [
        ("range_m", "f4"),  # infinite where nothing was hit
        ("cosine", "f4"),  # of the angle of incidence
        ("gain", "f4"),  # what the glass on the way has left of the pulse
        ("actor", "i2"),  # an index into the moment's actors, or -1
        ("material", "u1"),
    ],
    align=True,
)


@kernel
def _settle(
    rng: Generator,
    hits: np.ndarray,
    live: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
    triangles: np.ndarray,
    distances: np.ndarray,
    normals: np.ndarray,
    materials: np.ndarray,
    transmission: np.ndarray,
) -> int:
    """Record the rays that stop. Move those that pass to the front of the arrays, and return their count."""
    passing = 0
    for row in range(len(triangles)):
        hit = hits[live[row]]
        if triangles[row] < 0:
            hit.range_m = np.inf
            continue
        material = materials[triangles[row]]
        if transmission[material] > 0 and rng.random() < transmission[material]:
            onward = distances[row] + 0.01
            hit.range_m += onward
            hit.gain *= _THROUGH_GLASS if material == _GLASS else 1.0
            live[passing] = live[row]
            for axis in range(3):
                origins[passing, axis] = origins[row, axis] + directions[row, axis] * onward
                directions[passing, axis] = directions[row, axis]
            passing += 1
        else:
            x, y, z = normals[row, 0], normals[row, 1], normals[row, 2]
            facing = abs(x * directions[row, 0] + y * directions[row, 1] + z * directions[row, 2])
            hit.cosine = min(facing / (math.sqrt(x * x + y * y + z * z) + 1e-20), 1.0)
            hit.range_m += distances[row]
            hit.material = material
    return passing


class Tracer:
    """A mesh that rays can be cast at, through its glass and foliage."""

    def __init__(self, mesh: Mesh, transmission: np.ndarray) -> None:
        self._scene, self._materials, self._transmission = EmbreeScene(), mesh.materials, transmission
        TriangleMesh(
            self._scene, np.ascontiguousarray(mesh.vertices, np.float32), np.ascontiguousarray(mesh.triangles, np.int32)
        )

    def trace(self, rng: Generator, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """A `HIT` for each ray. Both float32 arrays are overwritten."""
        hits, live, count = np.zeros(len(origins), HIT), np.arange(len(origins)), len(origins)
        hits["gain"], hits["actor"] = 1, -1
        for _ in range(_MOST_LAYERS):
            if not count:
                break
            found = self._scene.run(origins[:count], directions[:count], output=1)
            count = _settle(
                rng,
                hits,
                live,
                origins,
                directions,
                found["primID"],
                found["tfar"],
                found["Ng"],
                self._materials,
                self._transmission,
            )
        hits["range_m"][live[:count]] = np.inf
        return hits


@dataclass(frozen=True, eq=False)
class Viewpoint:
    pose: np.ndarray  # sensor to world, at the frame's own time
    velocity: np.ndarray  # (3,) in the world
    yaw_rate: float = 0.0


@kernel
def _into_world(
    directions: np.ndarray, times_s: np.ndarray, pose: np.ndarray, velocity: np.ndarray, yaw_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    origins, turned = np.empty_like(directions), np.empty_like(directions)
    for row in range(len(directions)):
        for axis in range(3):
            origins[row, axis] = pose[axis, 3] + velocity[axis] * times_s[row]
            turned[row, axis] = (
                pose[axis, 0] * directions[row, 0]
                + pose[axis, 1] * directions[row, 1]
                + pose[axis, 2] * directions[row, 2]
            )
        yaw, x, y = yaw_rate * times_s[row], turned[row, 0], turned[row, 1]
        turned[row, 0], turned[row, 1] = x * (1 - yaw * yaw / 2) - y * yaw, y * (1 - yaw * yaw / 2) + x * yaw
    return origins, turned


def into_world(rays: Rays, view: Viewpoint) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's origin and direction at the instant that it is fired."""
    return _into_world(rays.directions, rays.times_s, view.pose, view.velocity, float(view.yaw_rate))


def actor_poses(actors: np.ndarray) -> np.ndarray:
    """(N, 4, 4) from each actor's own axes to the world, sheared to the slope that it stands on."""
    cos, sin = np.cos(actors["heading"]), np.sin(actors["heading"])
    poses = np.tile(np.eye(4), (len(actors), 1, 1))
    poses[:, 0, 0], poses[:, 0, 1], poses[:, 1, 0], poses[:, 1, 1] = cos, -sin, sin, cos
    poses[:, 2, :2] = np.einsum("ni,nij->nj", actors["slope"], poses[:, :2, :2])
    poses[:, :3, 3] = actors["position"]
    return poses


@kernel
def _rays_into_boxes(
    origins: np.ndarray,
    directions: np.ndarray,
    times_s: np.ndarray,
    hits: np.ndarray,
    windows: np.ndarray,
    to_local: np.ndarray,
    velocities: np.ndarray,
    bounds: np.ndarray,
    shelves: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each ray that enters an actor's box unhindered: (ray, actor), (entry, exit), and the ray from its entry."""
    most = (windows[:, 2] - windows[:, 1]).sum()
    pairs, spans = np.empty((most, 2), np.int32), np.empty((most, 2), np.float32)
    starts, ways = np.empty((most, 3), np.float32), np.empty((most, 3), np.float32)
    count = 0
    for actor, first, last in windows:
        matrix, velocity, box = to_local[actor], velocities[actor], bounds[actor]
        for ray in range(first, last):
            x = origins[ray, 0] - velocity[0] * times_s[ray]
            y = origins[ray, 1] - velocity[1] * times_s[ray]
            z = origins[ray, 2] - velocity[2] * times_s[ray]
            entry, leave = 0.0, float(hits[ray].range_m)
            for axis in (2, 1, 0):
                start = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]
                way = (
                    matrix[axis, 0] * directions[ray, 0]
                    + matrix[axis, 1] * directions[ray, 1]
                    + matrix[axis, 2] * directions[ray, 2]
                )
                low, high = (box[0, axis] - start) / way, (box[1, axis] - start) / way
                entry, leave = max(entry, min(low, high)), min(leave, max(low, high))
                if entry >= leave:
                    break
                starts[count, axis], ways[count, axis] = start, way
            if entry < leave:
                for axis in range(3):
                    starts[count, axis] += ways[count, axis] * entry
                starts[count, 2] += shelves[actor]
                pairs[count, 0], pairs[count, 1], spans[count, 0], spans[count, 1] = ray, actor, entry, leave
                count += 1
    return pairs[:count], spans[:count], starts[:count], ways[:count]


@kernel
def _keep_nearest(hits: np.ndarray, found: np.ndarray, pairs: np.ndarray, spans: np.ndarray) -> None:
    for row in range(len(found)):
        ray, range_m = pairs[row, 0], found[row].range_m + spans[row, 0]
        if range_m < min(spans[row, 1], hits[ray].range_m):
            hits[ray] = found[row]
            hits[ray].range_m, hits[ray].actor = range_m, pairs[row, 1]


class ActorTracer:
    """Every shape of a library in one tree, each on its own shelf, so that one cast serves all the actors."""

    def __init__(self, library: AssetLibrary, transmission: np.ndarray) -> None:
        self._bounds = np.array([asset.mesh.bounds() for asset in library.assets]) + np.array([[-0.02], [0.02]])
        self._shelves = np.cumsum(np.ptp(self._bounds[..., 2], axis=1) + 8) - self._bounds[:, 1, 2]
        shelved = [a.mesh.placed((0, 0, z)) for a, z in zip(library.assets, self._shelves, strict=True)]
        self._tracer = Tracer(Mesh.join(shelved), transmission)

    def _windows(self, actors: np.ndarray, rays: Rays, view: Viewpoint) -> np.ndarray:
        """(actor, first ray, last ray) for each run of rays that points towards an actor."""
        extent = np.abs(self._bounds[actors["asset"]]).max(axis=1) * np.abs(actors["scale"]) * (1, 1, 0.5)
        centres = (actors["position"] + extent * (0, 0, 1) - view.pose[:3, 3]) @ view.pose[:3, :3]
        blur_s = max(rays.times_s.max(), -rays.times_s.min())
        tilt = np.hypot(*view.pose[2, :2]) + 0.1
        drift = np.linalg.norm(actors["velocity"] - view.velocity, axis=1) * blur_s
        radius, distance = np.hypot(extent[:, 0], extent[:, 1]) + extent[:, 2] * tilt + drift, np.hypot(*centres.T[:2])
        half = np.where(
            radius < distance, np.arcsin(np.minimum(radius / (distance + 1e-9), 1)) + abs(view.yaw_rate) * blur_s, np.pi
        )
        middle = np.arctan2(centres[:, 1], centres[:, 0]) + np.array([[-2 * np.pi], [0], [2 * np.pi]])
        first, last = np.searchsorted(rays.azimuths, np.array([middle - half, middle + half], np.float32))
        return np.stack([np.broadcast_to(np.arange(len(actors)), first.shape), first, last], axis=-1)[first < last]

    def overlay(
        self,
        rng: Generator,
        hits: np.ndarray,
        actors: np.ndarray,
        rays: Rays,
        view: Viewpoint,
        origins: np.ndarray,
        directions: np.ndarray,
    ) -> None:
        """Change `hits` wherever an actor is in front of what they hold."""
        if not len(actors) or not len(hits):
            return
        to_local = np.linalg.inv(actor_poses(actors))[:, :3] / actors["scale"][:, :, None]
        pairs, spans, starts, ways = _rays_into_boxes(
            origins,
            directions,
            rays.times_s,
            hits,
            self._windows(actors, rays, view),
            to_local,
            actors["velocity"].copy(),
            self._bounds[actors["asset"]],
            self._shelves[actors["asset"]],
        )
        _keep_nearest(hits, self._tracer.trace(rng, starts, ways), pairs, spans)
