"""A twin on disk: a folder with one `twin.zip`, of a JSON description and raw arrays. Opening it runs no code."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat, PositiveInt, ValidationError

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes, zip_bytes
from lidar_sim2real.formats.levelling import parse_levelling
from lidar_sim2real.formats.text import read_json
from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.points import Bounds
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.settings import Settings
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.config import Rig
from lidar_sim2real.simulation.world.environment import SPAWN_POINT, ActorGroup, Environment
from lidar_sim2real.storage import write_atomic

FORMAT_VERSION = 2  # version 1 has no levelling and no reuse key
FILE_NAME = "twin.zip"
MOST_ARRAY_BYTES = 64 * 2**20
MOST_ROAD_USERS = 5000
_DTYPES = {
    "vertices": np.dtype(("<f4", 3)),
    "triangles": np.dtype(("<i4", 3)),
    "materials": np.dtype("u1"),
    "heights": np.dtype("<f8"),
    "spots": SPAWN_POINT.newbyteorder("<"),
    "obstacles": np.dtype(("<f8", 7)),
}


@dataclass(frozen=True, eq=False)
class Twin:
    """All in level, centred axes. Those are the real frames' own, unless they were tilted or in map coordinates."""

    environment: Environment
    rig: Rig
    bounds_m: Bounds  # the range that the real frames covered
    levelling: Levelling = field(default_factory=Levelling)  # from the real frames' axes to the twin's
    provenance: Provenance = field(default_factory=Provenance)
    reuse_key: str = ""


class _Description(Settings):
    format_version: int = FORMAT_VERSION
    bounds_m: Bounds
    ground_origin_m: tuple[float, float]
    ground_cell_m: PositiveFloat
    ground_columns: PositiveInt
    rig: Rig
    provenance: Provenance
    frame_to_level: list[list[float]] = np.eye(4).tolist()
    reuse_key: str = ""


def save_twin(twin: Twin, folder: str | Path) -> Path:
    """One file, so that an interrupted save leaves the earlier twin whole."""
    environment = twin.environment
    ground = environment.ground
    description = _Description(
        bounds_m=twin.bounds_m,
        ground_origin_m=ground.origin,
        ground_cell_m=ground.cell_m,
        ground_columns=ground.heights.shape[1],
        rig=twin.rig,
        provenance=twin.provenance,
        frame_to_level=twin.levelling.pose.tolist(),
        reuse_key=twin.reuse_key,
    )
    arrays = vars(environment.mesh) | {
        "heights": ground.heights,
        "spots": environment.spawn_points,
        "obstacles": environment.obstacles,
    }
    files = {f"{name}.bin": np.asarray(arrays[name], dtype.base).tobytes() for name, dtype in _DTYPES.items()}
    files["twin.json"] = description.model_dump_json().encode()
    return write_atomic(Path(folder) / FILE_NAME, zip_bytes(files))


def load_twin(folder: str | Path) -> Twin:
    path = Path(folder) / FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder} is not a twin. Give the folder that holds {FILE_NAME}, as `twin` wrote it.")
    stored = read_json(path / "twin.json")
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}.")
    contents = {name: read_bytes(path / f"{name}.bin", MOST_ARRAY_BYTES) for name in _DTYPES}
    try:
        description = _Description.model_validate(stored)
        arrays = {name: np.frombuffer(contents[name], dtype).copy() for name, dtype in _DTYPES.items()}
        heights = arrays["heights"].reshape(-1, description.ground_columns)
        ground = HeightField(description.ground_origin_m, description.ground_cell_m, heights)
        mesh = Mesh(arrays["vertices"], arrays["triangles"], arrays["materials"])
        environment = Environment(mesh, ground, arrays["spots"], arrays["obstacles"])
        levelling = parse_levelling(description.frame_to_level)
        _check(environment, description.rig)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    return Twin(
        environment, description.rig, description.bounds_m, levelling, description.provenance, description.reuse_key
    )


def _check(environment: Environment, rig: Rig) -> None:
    """Compiled code trusts these indices and sizes."""
    mesh = environment.mesh
    spawns = environment.spawn_points
    numbers = [
        mesh.vertices,
        environment.ground.heights,
        environment.obstacles,
        *(spawns[name] for name in SPAWN_POINT.names or ()),
    ]
    faults = {
        "it has no ground": not (len(mesh.triangles) and environment.ground.heights.size),
        "a number is not finite": not all((np.abs(array) < 1e9).all() for array in numbers),
        "a triangle has a missing corner": ((mesh.triangles < 0) | (mesh.triangles >= len(mesh.vertices))).any(),
        "a material is unknown": len(mesh.materials) != len(mesh.triangles) or (mesh.materials >= len(Material)).any(),
        "a spawn point is malformed": not np.isin(spawns["group"], list(ActorGroup)).all()
        or (spawns["heading_spread"] < 0).any(),
        f"it has over {MOST_ROAD_USERS:,} road users in a frame": spawns["chance"].clip(0, 1).sum() > MOST_ROAD_USERS,
        "its rig is not a fixed one": rig.mount != "fixed" or rig.random,
    }
    for fault, found in faults.items():
        if found:
            raise ValueError(fault)
