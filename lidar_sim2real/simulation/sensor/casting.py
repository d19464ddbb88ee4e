"""Ray casting with Embree. No tree is rebuilt between frames: rays are moved into each actor's own axes."""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from numpy.random import Generator

from lidar_sim2real.jit import kernel
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.sensor.rays import Rays
from lidar_sim2real.simulation.world.asset_library import AssetLibrary

GLASS_GAIN = 0.3  # what is left of a pulse that has passed a pane
_GLASS = int(Material.GLASS)
_MOST_LAYERS = 6  # of glass and foliage, behind which a ray is lost
_STEP_PAST_M = 0.01
_STACK_GAP_M = 8
HIT = np.dtype(
    [
        ("range_m", "f4"),  # infinite where nothing was hit
        ("cosine", "f4"),  # of the angle of incidence
        ("gain", "f4"),  # what the glass on the direction has left of the pulse
        ("actor", "i2"),  # an index into the moment's actors, or -1
        ("material", "u1"),
    ],
    align=True,
)


@kernel
def _stop_or_pass(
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
            onward_m = distances[row] + _STEP_PAST_M
            hit.range_m += onward_m
            hit.gain *= GLASS_GAIN if material == _GLASS else 1.0
            live[passing] = live[row]
            for axis in range(3):
                origins[passing, axis] = origins[row, axis] + directions[row, axis] * onward_m
                directions[passing, axis] = directions[row, axis]
            passing += 1
        else:
            x, y, z = normals[row, 0], normals[row, 1], normals[row, 2]
            facing = abs(x * directions[row, 0] + y * directions[row, 1] + z * directions[row, 2])
            hit.cosine = min(facing / (math.sqrt(x * x + y * y + z * z) + 1e-20), 1.0)
            hit.range_m += distances[row]
            hit.material = material
    return passing


_trees: WeakKeyDictionary[Mesh, EmbreeScene] = WeakKeyDictionary()


def _tree_of(mesh: Mesh) -> EmbreeScene:
    """Kept as long as the mesh is, since all the scenes of a twin share one."""
    if mesh not in _trees:
        tree = EmbreeScene()
        TriangleMesh(
            tree, np.ascontiguousarray(mesh.vertices, np.float32), np.ascontiguousarray(mesh.triangles, np.int32)
        )
        _trees[mesh] = tree
    return _trees[mesh]


class Tracer:
    """A mesh that rays can be cast at, through its glass and foliage."""

    def __init__(self, mesh: Mesh, transmission: np.ndarray) -> None:
        self._scene = _tree_of(mesh)
        self._materials = mesh.materials
        self._transmission = transmission

    def trace(self, rng: Generator, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """A `HIT` for each ray. Both arrays are (N, 3) float32 in the mesh's axes, and are overwritten."""
        hits = np.zeros(len(origins), HIT)
        live = np.arange(len(origins))
        count = len(origins)
        hits["gain"] = 1
        hits["actor"] = -1
        for _ in range(_MOST_LAYERS):
            if not count:
                break
            found = self._scene.run(origins[:count], directions[:count], output=1)
            count = _stop_or_pass(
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

    def overlay(self, rng: Generator, hits: np.ndarray, directions: np.ndarray) -> None:
        """Change `hits` wherever rays from the mesh's origin meet it first."""
        found = self.trace(rng, np.zeros_like(directions), directions.copy())
        in_front = found["range_m"] < hits["range_m"]
        hits[in_front] = found[in_front]


@dataclass(frozen=True, eq=False)
class Viewpoint:
    pose: np.ndarray  # (4, 4) sensor to world, at the frame's own time
    velocity: np.ndarray  # (3,) in the world
    yaw_rate: float = 0.0

    @staticmethod
    def at_rest() -> "Viewpoint":
        """A fixed rig's, whose axes are the world's."""
        return Viewpoint(np.eye(4), np.zeros(3))


@kernel
def _into_world(
    directions: np.ndarray, times_s: np.ndarray, pose: np.ndarray, velocity: np.ndarray, yaw_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    origins = np.empty_like(directions)
    turned = np.empty_like(directions)
    for row in range(len(directions)):
        for axis in range(3):
            origins[row, axis] = pose[axis, 3] + velocity[axis] * times_s[row]
            turned[row, axis] = (
                pose[axis, 0] * directions[row, 0]
                + pose[axis, 1] * directions[row, 1]
                + pose[axis, 2] * directions[row, 2]
            )
        yaw = yaw_rate * times_s[row]
        x, y = turned[row, 0], turned[row, 1]
        turned[row, 0] = x * (1 - yaw * yaw / 2) - y * yaw
        turned[row, 1] = y * (1 - yaw * yaw / 2) + x * yaw
    return origins, turned


def into_world(rays: Rays, view: Viewpoint) -> tuple[np.ndarray, np.ndarray]:
    """The rays' (N, 3) origins and directions in the world, each at the instant that it is fired."""
    return _into_world(rays.directions, rays.times_s, view.pose, view.velocity, float(view.yaw_rate))


def actor_poses(actors: np.ndarray) -> np.ndarray:
    """(N, 4, 4) from each actor's own axes to the world, sheared to the slope that it stands on."""
    cos, sin = np.cos(actors["heading"]), np.sin(actors["heading"])
    poses = np.tile(np.eye(4), (len(actors), 1, 1))
    poses[:, :2, :2] = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    poses[:, 2, :2] = np.einsum("ni,nij->nj", actors["slope"], poses[:, :2, :2])
    poses[:, :3, 3] = actors["position"]
    return poses


@kernel
def _rays_into_boxes(
    origins: np.ndarray,
    directions: np.ndarray,
    times_s: np.ndarray,
    hits: np.ndarray,
    ray_runs: np.ndarray,
    to_local: np.ndarray,
    velocities: np.ndarray,
    bounds: np.ndarray,
    stack_z: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each ray that reaches an actor's box: (ray, actor), (entry, exit), and its origin and direction.

    The origin is where it enters the box, and both are in the axes of the stacked shapes.
    """
    most = (ray_runs[:, 2] - ray_runs[:, 1]).sum()
    pairs = np.empty((most, 2), np.int32)
    spans = np.empty((most, 2), np.float32)
    local_origins = np.empty((most, 3), np.float32)
    local_directions = np.empty((most, 3), np.float32)
    count = 0
    for actor, first, last in ray_runs:
        matrix = to_local[actor]
        velocity = velocities[actor]
        box = bounds[actor]
        for ray in range(first, last):
            x = origins[ray, 0] - velocity[0] * times_s[ray]
            y = origins[ray, 1] - velocity[1] * times_s[ray]
            z = origins[ray, 2] - velocity[2] * times_s[ray]
            entry_m = 0.0
            exit_m = float(hits[ray].range_m)
            for axis in (2, 1, 0):
                origin = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]
                direction = (
                    matrix[axis, 0] * directions[ray, 0]
                    + matrix[axis, 1] * directions[ray, 1]
                    + matrix[axis, 2] * directions[ray, 2]
                )
                low, high = (box[0, axis] - origin) / direction, (box[1, axis] - origin) / direction
                entry_m = max(entry_m, min(low, high))
                exit_m = min(exit_m, max(low, high))
                if entry_m >= exit_m:
                    break
                local_origins[count, axis] = origin
                local_directions[count, axis] = direction
            if entry_m < exit_m:
                for axis in range(3):
                    local_origins[count, axis] += local_directions[count, axis] * entry_m
                local_origins[count, 2] += stack_z[actor]
                pairs[count, 0] = ray
                pairs[count, 1] = actor
                spans[count, 0] = entry_m
                spans[count, 1] = exit_m
                count += 1
    return pairs[:count], spans[:count], local_origins[:count], local_directions[:count]


@kernel
def _keep_nearest(hits: np.ndarray, found: np.ndarray, pairs: np.ndarray, spans: np.ndarray) -> None:
    for row in range(len(found)):
        ray = pairs[row, 0]
        range_m = found[row].range_m + spans[row, 0]
        if range_m < min(spans[row, 1], hits[ray].range_m):
            hits[ray] = found[row]
            hits[ray].range_m = range_m
            hits[ray].actor = pairs[row, 1]


class ActorTracer:
    """A library's shapes in one tree, stacked one above another, so that one cast serves all the actors."""

    def __init__(self, library: AssetLibrary, transmission: np.ndarray) -> None:
        self._bounds = np.array([asset.mesh.bounds() for asset in library.assets]) + np.array([[-0.02], [0.02]])
        self._stack_z = np.cumsum(np.ptp(self._bounds[..., 2], axis=1) + _STACK_GAP_M) - self._bounds[:, 1, 2]
        stacked = [asset.mesh.placed((0, 0, z)) for asset, z in zip(library.assets, self._stack_z, strict=True)]
        self._tracer = Tracer(Mesh.join(stacked), transmission)

    def _ray_runs(self, actors: np.ndarray, rays: Rays, view: Viewpoint) -> np.ndarray:
        """(actor, first ray, last ray) for each run of rays that points towards an actor."""
        extent = np.abs(self._bounds[actors["asset"]]).max(axis=1) * np.abs(actors["scale"]) * (1, 1, 0.5)
        centres = (actors["position"] + extent * (0, 0, 1) - view.pose[:3, 3]) @ view.pose[:3, :3]
        half_sweep_s = max(rays.times_s.max(), -rays.times_s.min())
        tilt = np.hypot(*view.pose[2, :2]) + 0.1
        drift = np.linalg.norm(actors["velocity"] - view.velocity, axis=1) * half_sweep_s
        radius = np.hypot(extent[:, 0], extent[:, 1]) + extent[:, 2] * tilt + drift
        distance = np.hypot(*centres.T[:2])
        half_angle = np.where(
            radius < distance,
            np.arcsin(np.minimum(radius / (distance + 1e-9), 1)) + abs(view.yaw_rate) * half_sweep_s,
            np.pi,
        )
        bearing = np.arctan2(centres[:, 1], centres[:, 0]) + np.array([[-2 * np.pi], [0], [2 * np.pi]])
        first, last = np.searchsorted(rays.azimuths, np.array([bearing - half_angle, bearing + half_angle], np.float32))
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
        """Change `hits` wherever an actor is in front. `origins` and `directions` come from `into_world`."""
        if not len(actors) or not len(hits):
            return
        to_local = np.linalg.inv(actor_poses(actors))[:, :3] / actors["scale"][:, :, None]
        pairs, spans, local_origins, local_directions = _rays_into_boxes(
            origins,
            directions,
            rays.times_s,
            hits,
            self._ray_runs(actors, rays, view),
            to_local,
            actors["velocity"].copy(),
            self._bounds[actors["asset"]],
            self._stack_z[actors["asset"]],
        )
        _keep_nearest(hits, self._tracer.trace(rng, local_origins, local_directions), pairs, spans)
