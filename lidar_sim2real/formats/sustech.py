"""SUSTechPOINTS: a scene has `lidar/NAME.pcd` and `label/NAME.json`."""

from pathlib import Path
from typing import Any

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.text import json_bytes, read_json
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.kinds import UNKNOWN, kind_of

CLOUDS = "lidar"
LABELS = "label"
_TYPE_OF_KIND = {
    "car": "Car",
    "small_van": "Van",
    "van": "Van",
    "truck": "Truck",
    "bus": "Bus",
    "person": "Pedestrian",
    "bicycle": "BicycleRider",
    "motorcycle": "MotorcyleRider",  # as the tool spells it
}
# Where a type's name would mislead. The tool's two-wheelers have no rider unless their name says so.
_KIND_OF_TYPE = {
    **dict.fromkeys(["Bicycle", "Motorcycle", "Scooter"], UNKNOWN),
    "MotorcyleRider": "motorcycle",
    "RoadWorker": "person",
    "LongVehicle": "truck",
}


def label_bytes(boxes: Boxes) -> bytes:
    """In the tool's own types. The tool keeps a box's `annotator` when it saves."""
    rows = zip(boxes.values.round(4).tolist(), boxes.kinds.tolist(), boxes.ids.tolist(), strict=True)
    objects = [
        {
            "obj_id": str(track_id),
            "obj_type": _TYPE_OF_KIND.get(kind, "Unknown"),
            "psr": {"position": _vector(box[:3]), "scale": _vector(box[3:6]), "rotation": _vector([0, 0, box[6]])},
            "annotator": "model",
        }
        for box, kind, track_id in rows
    ]
    return json_bytes(objects, indent=None)


def read_labels(path: Path) -> Boxes:
    """A list of objects, which later versions of the tool put under `objs`. Of a box's rotation, z is kept."""
    stored = read_json(path)
    objects: Any = stored.get("objs") if isinstance(stored, dict) else stored
    try:
        values = np.asarray_chkfinite([_box(each["psr"]) for each in objects], np.float64)
        names = [str(each["obj_type"]) for each in objects]
        ids = [str(each.get("obj_id")) for each in objects]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not a label file of SUSTechPOINTS: it must list objects, each with an obj_type and a psr that "
            "gives the x, y and z of its position, scale and rotation."
        ) from error
    kinds = [_KIND_OF_TYPE.get(name, kind_of(name)) for name in names]
    return Boxes.of(
        values, names, ids=[int(each) if each.isdecimal() and len(each) < 16 else -1 for each in ids], kinds=kinds
    )


def _vector(values: list[float]) -> dict[str, float]:
    return dict(zip("xyz", values, strict=True))


def _box(psr: dict[str, Any]) -> list[float]:
    centre = [float(psr["position"][axis]) for axis in "xyz"]
    return [*centre, *(abs(float(psr["scale"][axis])) for axis in "xyz"), float(psr["rotation"]["z"])]
