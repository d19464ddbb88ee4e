"""Typed, validated settings, and the named presets that fill them."""

import hashlib
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, Self

import yaml
from pydantic import BaseModel, ConfigDict, model_validator

from lidar_sim2real.errors import InputError

CONFIGS = Path(str(files("lidar_sim2real.configs")))


class Settings(BaseModel):
    """Plain data that refuses unknown keys, so a stored config can never name code to run."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def digest(self) -> str:
        """A short key that changes whenever a value does."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    def replace(self, **changes: Any) -> Self:
        return self.model_validate({**dict(self), **changes})


class Preset(Settings):
    """Settings that can also be given as the name of a file in `configs/<group>`, or as a YAML file's path."""

    group: ClassVar[str]

    @classmethod
    def load(cls, source: "str | Path | Self") -> Self:
        return cls.model_validate(cls._values(source))

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, source: Any) -> Any:
        return cls._values(source)

    @classmethod
    def _values(cls, source: Any) -> Any:
        return cls.read_file(find_preset(cls.group, source)) if isinstance(source, str | Path) else source

    @classmethod
    def read_file(cls, path: Path) -> Any:
        try:
            return yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {error}") from error


def find_preset(group: str, source: str | Path) -> Path:
    shipped = {path.stem: path for path in (CONFIGS / group).glob("*.yaml")}
    path = shipped.get(str(source), Path(source))
    if not path.is_file():
        choices = get_close_matches(str(source), shipped) or sorted(shipped)
        raise InputError(f"{group} '{source}' is neither a preset nor a file. Try: {', '.join(choices)}.")
    return path
