"""A twin on disk: a folder with one `twin.zip`, of a JSON description and raw arrays. Opening it runs no code."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat, PositiveInt, ValidationError

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import read_bytes, zip_bytes
from lidar_sim2real.formats.text import read_json
from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.settings import Settings
from lidar_sim2real.simulation.config import Rig
from lidar_sim2real.simulation.materials import Material
from lidar_sim2real.simulation.mesh import Mesh
from lidar_sim2real.simulation.stage import SPOT, Group, Stage
from lidar_sim2real.simulation.twin.survey import Bounds
from lidar_sim2real.storage import write_atomic

FORMAT_VERSION = 1
FILE_NAME = "twin.zip"
MOST_ARRAY_BYTES, MOST_RAYS, MOST_ROAD_USERS = 64 * 2**20, 10_000_000, 5000
_DTYPES = {
    "vertices": np.dtype(("<f4", 3)),
    "triangles": np.dtype(("<i4", 3)),
    "materials": np.dtype("u1"),
    "heights": np.dtype("<f8"),
    "spots": SPOT.newbyteorder("<"),
    "obstacles": np.dtype(("<f8", 7)),
}


@dataclass(frozen=True, eq=False)
class Twin:
    stage: Stage
    rig: Rig
    bounds_m: Bounds  # the range that the real frames covered
    provenance: Provenance


class _Description(Settings):
    format_version: int = FORMAT_VERSION
    bounds_m: Bounds
    ground_origin_m: tuple[float, float]
    ground_cell_m: PositiveFloat
    ground_columns: PositiveInt
    rig: Rig
    provenance: Provenance


def save_twin(twin: Twin, folder: str | Path) -> Path:
    """One file, so that an interrupted save leaves the earlier twin whole."""
    stage, ground = twin.stage, twin.stage.ground
    description = _Description(
        bounds_m=twin.bounds_m,
        ground_origin_m=ground.origin,
        ground_cell_m=ground.cell_m,
        ground_columns=ground.heights.shape[1],
        rig=twin.rig,
        provenance=twin.provenance,
    )
    arrays = vars(stage.mesh) | {"heights": ground.heights, "spots": stage.spots, "obstacles": stage.obstacles}
    files = {f"{name}.bin": np.asarray(arrays[name], dtype.base).tobytes() for name, dtype in _DTYPES.items()}
    return write_atomic(
        Path(folder) / FILE_NAME, zip_bytes(files | {"twin.json": description.model_dump_json().encode()})
    )


def load_twin(folder: str | Path) -> Twin:
    path = Path(folder) / FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder} is not a twin. Give the folder that holds {FILE_NAME}, as `twin` wrote it.")
    stored = read_json(path / "twin.json")
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}.")
    contents = {name: read_bytes(path / f"{name}.bin", MOST_ARRAY_BYTES) for name in _DTYPES}
    try:
        description = _Description.model_validate(stored)
        arrays = {name: np.frombuffer(contents[name], dtype).copy() for name, dtype in _DTYPES.items()}
        heights = arrays["heights"].reshape(-1, description.ground_columns)
        ground = HeightField(description.ground_origin_m, description.ground_cell_m, heights)
        mesh = Mesh(arrays["vertices"], arrays["triangles"], arrays["materials"])
        stage = Stage(mesh, ground, arrays["spots"], arrays["obstacles"])
        _check(stage, description.rig)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    return Twin(stage, description.rig, description.bounds_m, description.provenance)


def _check(stage: Stage, rig: Rig) -> None:
    """Compiled code trusts these indices and sizes."""
    mesh, spots = stage.mesh, stage.spots
    numbers = [mesh.vertices, stage.ground.heights, stage.obstacles, *(spots[name] for name in SPOT.names or ())]
    beams = [sum(getattr(run, "count", 1) for run in lidar.elevations_deg) for lidar in rig.lidars]
    rays = sum(count * lidar.steps_per_turn for count, lidar in zip(beams, rig.lidars, strict=True))
    faults = {
        "it has no ground": not (len(mesh.triangles) and stage.ground.heights.size),
        "a number is not finite": not all((np.abs(array) < 1e9).all() for array in numbers),
        "a triangle has a missing corner": ((mesh.triangles < 0) | (mesh.triangles >= len(mesh.vertices))).any(),
        "a material is unknown": len(mesh.materials) != len(mesh.triangles) or (mesh.materials >= len(Material)).any(),
        "a spot is malformed": not np.isin(spots["group"], list(Group)).all() or (spots["heading_spread"] < 0).any(),
        f"it has over {MOST_ROAD_USERS:,} road users in a frame": spots["chance"].clip(0, 1).sum() > MOST_ROAD_USERS,
        f"its rig is not a fixed one of at most {MOST_RAYS:,} rays": rig.mount != "fixed"
        or rig.random
        or rays > MOST_RAYS,
    }
    for fault, found in faults.items():
        if found:
            raise ValueError(fault)
