"""Users' own meshes, as scenery or as road users."""

from collections.abc import Sequence

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.extras import require
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.config import UserMesh

LARGEST_ROAD_USER_M = 50
FURTHEST_SCENERY_M = 20_000


def _read(entry: UserMesh) -> Mesh:
    open3d = require("open3d", "viewer", "Importing meshes")
    loaded = open3d.io.read_triangle_mesh(str(entry.path))
    triangles = np.asarray(loaded.triangles, np.int32)
    if not len(triangles):
        raise InputError(f"{entry.path} is missing, or holds no triangles that Open3D can read.")
    material = {None: Material.WALL, "person": Material.CLOTH}.get(entry.kind, Material.PAINT)
    mesh = Mesh(np.asarray(loaded.vertices), triangles, np.full(len(triangles), material, np.uint8))
    mesh = mesh.placed(entry.position_m, np.radians(entry.yaw_deg), entry.scale)
    bounds = mesh.bounds()
    if not np.isfinite(bounds).all():
        raise InputError(f"{entry.path} has a vertex that is not a finite number.")
    if entry.kind and (size_m := np.ptp(bounds, axis=0).max()) > LARGEST_ROAD_USER_M:
        raise InputError(
            f"{entry.path} is {size_m:,.0f} m long, and a road user's limit is {LARGEST_ROAD_USER_M} m. "
            "If it isn't in metres, give it a `scale`."
        )
    if (reach_m := np.abs(bounds).max()) > FURTHEST_SCENERY_M:
        raise InputError(
            f"{entry.path} reaches {reach_m:,.0f} m from the origin, and the limit is {FURTHEST_SCENERY_M:,} m. "
            "It must be in metres, and not in map coordinates."
        )
    return mesh


def load_user_meshes(entries: Sequence[UserMesh]) -> tuple[list[Mesh], list[Asset]]:
    """The scenery, in the world's axes, and the road users."""
    scenery = []
    assets = []
    for entry in entries:
        mesh = _read(entry)
        if entry.kind:
            assets.append(Asset.around(entry.kind, [mesh.placed((0, 0, -mesh.bounds()[0, 2]))]))
        else:
            scenery.append(mesh)
    return scenery, assets
