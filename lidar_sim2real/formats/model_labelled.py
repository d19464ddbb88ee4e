"""`model_labelled.json`, which marks what `label` wrote, and says which model labelled which frames."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.text import json_bytes, read_json
from lidar_sim2real.settings import Settings

MANIFEST = "model_labelled.json"
FORMAT_VERSION = 1
Format = Literal["plain", "openpcdet", "kitti", "apollo", "sustech", "cvat"]


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    labelled_by: Literal["model"] = "model"
    format: Format
    checkpoints: list[str]  # shipped names, or the files' names
    convention: dict[str, Any]
    class_kinds: dict[str, str]
    provenance: dict[str, Any]  # of the checkpoints and the convention
    from_lumpi: bool  # whose forbidden frames stay forbidden under their new names
    sources: dict[str, str]  # by each written cloud's path in the set, the end of the path that it came from

    def content(self) -> bytes:
        return json_bytes(self.model_dump(mode="json"))


def read_manifest(path: Path) -> Manifest:
    stored = read_json(path)
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade it.")
    try:
        return Manifest.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: see its `{error.errors()[0]['loc'][0]}`.") from error
