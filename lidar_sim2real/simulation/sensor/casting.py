"""Ray casting with Embree. No tree is rebuilt between frames: rays are moved into each actor's own axes."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import Generator

from lidar_sim2real.jit import kernel
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.sensor.embree import Tree
from lidar_sim2real.simulation.sensor.rays import Rays
from lidar_sim2real.simulation.sensor.tracing import HIT, Targets, trace
from lidar_sim2real.simulation.world.asset_library import AssetLibrary

_BOX_MARGIN_M = 0.02
_trees: WeakKeyDictionary[Mesh, Tree] = WeakKeyDictionary()


class Tracer:
    """A mesh that rays can be cast at, through its glass and foliage."""

    def __init__(self, mesh: Mesh, transmission: np.ndarray) -> None:
        if mesh not in _trees:  # kept as long as the mesh is, since all the scenes of a twin share one
            _trees[mesh] = Tree(mesh)
        self._tree = _trees[mesh]
        self._materials = mesh.materials
        self._transmission = transmission

    def trace(self, rng: Generator, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """A `HIT` for each ray. Both arrays are (N, 3) float32, in the mesh's axes."""
        hits = np.zeros(len(origins), HIT)
        hits["range_m"] = np.inf
        hits["actor"] = -1
        self.overlay(rng, hits, origins, directions)
        return hits

    def overlay(self, rng: Generator, hits: np.ndarray, origins: np.ndarray, directions: np.ndarray) -> None:
        """Change `hits` wherever the mesh is in front."""
        whole = Targets(
            runs=np.array([[0, len(hits)]]),
            actors=np.array([-1]),
            trees=np.array([self._tree.address]),
            first_triangles=np.array([0]),
            to_local=np.eye(3, 4, dtype=np.float32)[None],
            velocities=np.zeros((1, 3), np.float32),
            bounds=np.array([[[-np.inf] * 3, [np.inf] * 3]], np.float32),
        )
        times_s = np.zeros(len(hits), np.float32)
        trace(rng, hits, origins, directions, times_s, whole, self._materials, self._transmission)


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


class ActorTracer:
    """A library's shapes, which rays can be cast at wherever actors carry them."""

    def __init__(self, library: AssetLibrary, transmission: np.ndarray) -> None:
        self._meshes = [asset.mesh for asset in library.assets]
        self._trees: dict[int, Tree] = {}  # of the shapes that rays have pointed at so far
        margins = np.array([[-_BOX_MARGIN_M], [_BOX_MARGIN_M]])
        self._bounds = (np.array([mesh.bounds() for mesh in self._meshes]) + margins).astype(np.float32)
        self._materials = np.concatenate([mesh.materials for mesh in self._meshes])
        self._first_triangles = np.cumsum([0, *(len(mesh.materials) for mesh in self._meshes)])
        self._transmission = transmission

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
        runs = self._ray_runs(actors, rays, view)
        rows = runs[:, 0].copy()
        seen = actors[rows]
        assets = seen["asset"].tolist()
        for asset in set(assets) - set(self._trees):
            self._trees[asset] = Tree(self._meshes[asset])
        targets = Targets(
            runs=runs[:, 1:].copy(),
            actors=rows,
            trees=np.array([self._trees[asset].address for asset in assets], np.int64),
            first_triangles=self._first_triangles[assets],
            to_local=(np.linalg.inv(actor_poses(seen))[:, :3] / seen["scale"][:, :, None]).astype(np.float32),
            velocities=seen["velocity"].astype(np.float32),
            bounds=self._bounds[assets],
        )
        trace(rng, hits, origins, directions, rays.times_s, targets, self._materials, self._transmission)
