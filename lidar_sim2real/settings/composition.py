"""Hydra's config loader, with the two things that typed presets add to it.

A config group also takes the path of a file. And a default that only the types know, such as `site.clutter`, is
written into the config as soon as an override or an interpolation refers to it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import NoneType
from typing import Any, get_origin

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, ListConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from yaml import YAMLError

from lidar_sim2real.errors import InputError
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.settings import CONFIGS, Preset, config_folders, find_preset, schema
from lidar_sim2real.settings.yaml_files import read_yaml

EXPERIMENT = "experiment"  # the group whose files set keys at the top level
_REFERENCE = re.compile(r"\$\{\s*([\w.]+)\s*}")


class Loader(ConfigLoaderImpl):
    """Composes the root config `root`. `fields_for` gives the types of a config's top-level keys."""

    def __init__(self, root: str | None, fields_for: Callable[[Mapping[str, Any]], schema.Fields]) -> None:
        setup_globals()
        search_path = create_config_search_path(f"file://{CONFIGS}")
        for folder in config_folders[-2::-1]:
            search_path.prepend("command-line", f"file://{folder}")
        super().__init__(search_path)
        self.root = root
        self.fields_for = fields_for
        self._overrides: list[Override] = []

    @cached_property
    def groups(self) -> dict[str, str]:
        """The root's config groups, by the key that they fill: `simulation.site` has `site@simulation.site`."""
        with explained_errors():
            choices = super().compute_defaults_list(self.root, [], RunMode.MULTIRUN).overrides.known_choices
        return {group.partition("@")[2] or group: group for group in choices if "/" not in group}

    def load_configuration(self, config_name: str | None, overrides: list[str], *args: Any, **options: Any) -> Any:
        self._overrides = OverridesParser.create().parse_overrides(overrides)
        config = super().load_configuration(config_name, self._for_hydra(self._overrides), *args, **options)
        with open_dict(config):
            self._reveal(config, references(OmegaConf.to_container(config)))
        # A sweeper reads these, and should see the user's own words.
        config.hydra.overrides.task = [each.input_line for each in self._overrides if not each.is_hydra_override()]
        return config

    def compute_defaults_list(self, config_name: str | None, overrides: list[str], run_mode: RunMode) -> Any:
        words = self._for_hydra(OverridesParser.create().parse_overrides(overrides))
        return super().compute_defaults_list(config_name, words, run_mode)

    def option(self, key: str, source: str | Path | Mapping[str, Any]) -> str:
        """The name under which the group that fills `key` offers a preset, a file or plain values."""
        group = self.groups.get(key, key).partition("@")[0]
        if isinstance(source, str) and self.repository.config_exists(f"{group}/{source}"):
            return source
        values = dict(source) if isinstance(source, Mapping) else self._read(key, find_preset(group, source))
        name = f"own-{reuse_key(values)}"
        ConfigStore.instance().store(name, values, group, "_global_" if group == EXPERIMENT else None)
        return name

    def _read(self, key: str, path: Path) -> dict[str, Any]:
        preset = schema.preset_of(schema.type_at(self.fields_for({}), key.split(".")))
        values = preset.read_file(path) if preset and path.suffix.lower() == ".json" else read_yaml(path)
        if not isinstance(defaults := values.get("defaults", []), list):
            raise InputError(f"In {path}, defaults must be a list, such as [quick, _self_].")
        for index, entry in enumerate(defaults):
            if (sibling := path.parent / f"{entry}.yaml").is_file() and not sibling.samefile(path):
                defaults[index] = self.option(key, sibling)
        if key == EXPERIMENT:
            defaults = [*defaults, *self._take_choices(values, stands_alone=not defaults)]
        return values | {"defaults": defaults} if defaults else values

    def _take_choices(self, experiment: dict[str, Any], stands_alone: bool) -> Iterator[dict[str, str]]:
        """Turn `model: second` into a choice of that group, so that the command line can choose another."""
        for key, group in self.groups.items():
            *parents, name = key.split(".")
            holder: Any = experiment
            for parent in parents:
                holder = holder.get(parent) if isinstance(holder, dict) else None
            value = holder.get(name) if isinstance(holder, dict) else None
            is_preset = schema.preset_of(schema.type_at(self.fields_for(experiment), key.split("."))) is not None
            if isinstance(value, str) or (isinstance(value, dict) and stands_alone and is_preset):
                yield {f"override /{group}": self.option(key, holder.pop(name))}

    def _chooses_option(self, override: Override) -> bool:
        key = override.key_or_group
        value = override.value()
        adds_group = override.is_add() and self.repository.config_exists(f"{key}/{value}")
        is_group = key in self.groups or override.package is not None or "/" in key or adds_group
        return is_group and not isinstance(value, dict)

    def _only_looks_like_a_group(self, override: Override) -> bool:
        """As `labels=` of `validate`, which is a folder. Hydra would take it for the group of label conventions."""
        is_value = not (self._chooses_option(override) or override.is_sweep_override())
        return (
            is_value and self.repository.group_exists(override.key_or_group) and not isinstance(override.value(), dict)
        )

    def _for_hydra(self, overrides: list[Override]) -> list[str]:
        return [self._spelt_for_hydra(each) for each in overrides if not self._only_looks_like_a_group(each)]

    def _spelt_for_hydra(self, override: Override) -> str:
        key = override.key_or_group
        word = override.input_line or ""
        text = word.partition("=")[2]
        if override.is_hydra_override() or override.is_sweep_override():
            return word
        if not self._chooses_option(override):
            # With ++ any key may be set. The types then tell which exist, and suggest the right one.
            return word if override.is_delete() else f"++{key}={text}"
        if key not in self.groups or override.package is not None:
            return word
        value = override.value()
        if override.is_delete() or value is None:
            return f"{self.groups[key]}=[]"
        return f"{self.groups[key]}={self.option(key, value) if isinstance(value, str) else text}"

    def _compose_config_from_defaults_list(self, *args: Any, **options: Any) -> DictConfig:
        """Hydra applies the overrides to what this returns."""
        config = super()._compose_config_from_defaults_list(*args, **options)
        latest = {each.key_or_group: each for each in self._overrides}
        for key, override in latest.items():
            if self._only_looks_like_a_group(override):
                config[key] = override.value()
            elif key in self.groups and override.value() is None:
                self._switch_off(config, key)
        self._reveal(config, [key for key, override in latest.items() if not self._chooses_option(override)])
        return config

    def _switch_off(self, config: DictConfig, key: str) -> None:
        """After `~scheduler` or `~augmentations` there are none, where a missing key would mean the default ones."""
        kind = schema.type_at(self.fields_for({}), [key])
        if get_origin(kind) is dict:
            config[key] = {}
        elif NoneType in schema.members(kind) and key != EXPERIMENT:
            config[key] = None

    def _reveal(self, config: DictConfig, keys: Iterable[str]) -> None:
        """Write in the defaults on the way to each key, and expand the presets that are only named there."""
        fields = self.fields_for({str(key): value for key, value in config.items_ex(False, ["task", "challenge"])})
        for key in keys:
            first, *rest = key.split(".")
            if first in fields:
                _reveal_below(config, fields[first], first, rest, key)


def _reveal_below(node: DictConfig | ListConfig, field: FieldInfo, name: str, rest: list[str], key: str) -> None:
    index: Any = name
    if isinstance(node, ListConfig):
        if not name.isdecimal() or int(name) >= len(node):
            raise InputError(f"There is no option '{key}': that list has {len(node)} items, numbered from 0.")
        index = int(name)
    elif name not in node.keys():  # noqa: SIM118  (`in` would resolve interpolations)
        if field.is_required():
            return
        node[name] = to_jsonable_python(field.get_default(call_default_factory=True))
    if not rest or OmegaConf.is_interpolation(node, index):
        return
    preset = schema.preset_of(field.annotation)
    if preset and node[index] is None:
        raise InputError(f"Say which {name} to change, with {key.removesuffix('.' + '.'.join(rest))}=NAME.")
    if preset and (isinstance(node[index], str) or preset.base):
        node[index] = preset.values_of(plain(node[index], resolve=False))
    if isinstance(node[index], DictConfig | ListConfig):
        _reveal_below(node[index], schema.child(field.annotation, rest[0]), rest[0], rest[1:], key)
    elif node[index] is not None and not schema.models(field.annotation):
        raise InputError(f"{name} is a single value, so there is no {key}.")


def references(values: Any) -> list[str]:
    """The keys that interpolations in these values refer to."""
    return _REFERENCE.findall(repr(values))


def plain(node: Any, resolve: bool = True) -> Any:
    if not OmegaConf.is_config(node):
        return node
    return OmegaConf.to_container(node, resolve=resolve, throw_on_missing=resolve)


def compose_preset(preset: type[Preset], path: Path) -> dict[str, Any]:
    """The values of a preset's file, with all that it inherits."""
    group = preset.group
    with explained_errors(path):
        if group == EXPERIMENT:
            loader = Loader("training", lambda _: preset.model_fields)
            word = f"{group}={loader.option(group, path)}"
        else:
            loader = Loader(None, lambda _: {})
            word = f"+{group}={loader.option(group, path)}"
        config = loader.load_configuration(loader.root, [word], RunMode.RUN)
        with open_dict(config):
            del config["hydra"]
        return plain(config if group == EXPERIMENT else config[group])


@contextmanager
def explained_errors(source: Path | None = None) -> Iterator[None]:
    """Hydra's and OmegaConf's complaints about a config, without their stack traces."""
    try:
        yield
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, YAMLError, RecursionError, ValueError) as error:
        cause = str(error) or str(error.__cause__)
        if isinstance(error, RecursionError):
            cause = "A config is nested too deeply, or inherits from itself."
        summary = re.split(r"Config search path:|\s+object_type=|See https?:", cause)[0]
        raise InputError((f"In {source}: " if source else "") + " ".join(summary.split())) from error
