"""Users' own meshes, as scenery or as road users."""

from collections.abc import Sequence

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.extras import require
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.mesh import Asset, Mesh
from lidar_sim2real.simulation.config import UserMesh


def _read(entry: UserMesh) -> Mesh:
    open3d = require("open3d", "viewer", "Importing meshes")
    loaded = open3d.io.read_triangle_mesh(str(entry.path))
    triangles = np.asarray(loaded.triangles, np.int32)
    if not len(triangles):
        raise InputError(f"{entry.path} is missing, or holds no triangles that Open3D can read.")
    material = {None: Material.WALL, "person": Material.CLOTH}.get(entry.kind, Material.PAINT)
    mesh = Mesh(np.asarray(loaded.vertices), triangles, np.full(len(triangles), material, np.uint8))
    return mesh.placed(entry.position_m, np.radians(entry.yaw_deg), entry.scale)


def load_user_meshes(entries: Sequence[UserMesh]) -> tuple[list[Mesh], list[Asset]]:
    scenery, assets = [], []
    for entry in entries:
        mesh = _read(entry)
        if entry.kind:
            assets.append(Asset.around(entry.kind, [mesh.placed((0, 0, -mesh.bounds()[0, 2]))]))
        else:
            scenery.append(mesh)
    return scenery, assets
