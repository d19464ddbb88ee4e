"""Typed, validated settings, and the named presets that fill them."""

from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, model_validator

from lidar_sim2real.errors import InputError
from lidar_sim2real.settings.yaml_files import read_yaml

CONFIGS = Path(str(files("lidar_sim2real.configs")))
config_folders = [CONFIGS]  # where presets are looked for, in order. --config-dir puts the user's own first


class Settings(BaseModel):
    """Plain data that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        return self.model_validate({**dict(self), **changes})


class Preset(Settings):
    """Settings that can also be given as the name of a file in a config group, or as a YAML file's path."""

    group: ClassVar[str]
    base: ClassVar[str | None] = None  # the preset that completes values which lack a required key

    @classmethod
    def load(cls, source: "str | Path | Self") -> Self:
        return cls.model_validate(cls.values_of(source))

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, source: Any) -> Any:
        return cls.values_of(source)

    @classmethod
    def values_of(cls, source: Any) -> Any:
        """The plain, unchecked values that a name or a path stands for."""
        values = cls.read_file(find_preset(cls.group, source)) if isinstance(source, str | Path) else source
        if cls.base and isinstance(values, dict) and not cls.is_complete(values):
            from omegaconf import OmegaConf

            return OmegaConf.to_container(OmegaConf.merge(cls.values_of(cls.base), values))
        return values

    @classmethod
    def is_complete(cls, values: dict[str, Any]) -> bool:
        return all(name in values for name, field in cls.model_fields.items() if field.is_required())

    @classmethod
    def read_file(cls, path: Path) -> Any:
        values = read_yaml(path)
        if cls.group != "experiment" and "defaults" not in values and "${" not in repr(values):
            return values  # there is nothing to compose, and Hydra takes a moment to start
        from lidar_sim2real.settings.composition import compose_preset

        return compose_preset(cls, path)


def preset_files(group: str) -> dict[str, Path]:
    return {path.stem: path for folder in config_folders[::-1] for path in sorted((folder / group).glob("*.yaml"))}


def find_preset(group: str, source: str | Path) -> Path:
    presets = preset_files(group)
    path = presets.get(str(source), Path(source))
    if not path.is_file():
        choices = get_close_matches(str(source), presets) or sorted(presets)
        raise InputError(f"{group} '{source}' is neither a preset nor a file. Try: {', '.join(choices)}.")
    return path
