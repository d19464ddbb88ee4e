"""YAML files, read as Hydra reads them, and within limits."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf._utils import get_yaml_loader

from lidar_sim2real.errors import InputError

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 30
MAX_VALUES = 500_000  # with aliases spelt out


def read_yaml(path: Path, *, as_text: bool = False) -> dict[Any, Any]:
    """A file of `key: value` lines. With `as_text`, every value is the text as it was written."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a config.")
    try:
        values = yaml.load(path.read_bytes(), yaml.BaseLoader if as_text else get_yaml_loader()) or {}
    except RecursionError:
        raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'.")
    _check_size(values, path)
    return values


def _check_size(values: dict[Any, Any], path: Path) -> None:
    level: list[Any] = [values]
    count = 0
    for _ in range(MAX_DEPTH):
        containers = [each.values() if isinstance(each, dict) else each for each in level]
        count += sum(map(len, containers))
        if count > MAX_VALUES:
            raise InputError(f"{path} holds more than the limit of {MAX_VALUES:,} values.")
        level = [item for container in containers for item in container if isinstance(item, dict | list)]
    if level:
        raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.")
