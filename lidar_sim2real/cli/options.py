"""A verb's options: their types, and the way from a composed config to its checked arguments."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from lidar_sim2real import extras
from lidar_sim2real.challenges import find_challenge, own_options
from lidar_sim2real.errors import InputError, unknown_name
from lidar_sim2real.report.wandb_logging import Logger
from lidar_sim2real.runs import Verb
from lidar_sim2real.settings import CONFIGS, schema
from lidar_sim2real.settings.arguments import checked, parameters_of
from lidar_sim2real.settings.composition import EXPERIMENT, Loader, plain, references

DIRECTIONS = ("maximize", "minimize")
SHOW = "show"
_AS_IN_COMMON_YAML = [
    *("hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null", "hydra.job.chdir=false"),
    *("hydra.run.dir=${out}", "hydra.sweep.dir=${out}"),
]
_EXPERIMENT_NAME = FieldInfo.from_annotated_attribute(str | None, None)  # type: ignore[arg-type]
_LOGGER = FieldInfo.from_annotated_attribute(Logger, "csv")


def load_verb(verb: str) -> Verb:
    return getattr(import_module(f"lidar_sim2real.verbs.{verb}"), verb)


def parameters(verb: str, values: Mapping[str, Any]) -> dict[str, FieldInfo]:
    """The verb's own, among them those of the challenge that `values` choose for `submit`."""
    own = parameters_of(load_verb(verb))
    if verb != "submit":
        return own
    challenge = find_challenge(values.get("challenge") or own["challenge"].default)
    return {"challenge": own["challenge"]} | parameters_of(challenge.submit) | own


def top_level_fields(verb: str, values: Mapping[str, Any]) -> dict[str, FieldInfo]:
    """Every key that can be set. An experiment's settings count as options."""
    own = parameters(verb, values)
    experiment = _experiment_type(own, values)
    settings = schema.fields_of(experiment)
    name_only = {EXPERIMENT: _EXPERIMENT_NAME} if experiment else {}
    return own | name_only | {name: settings[name] for name in _experiment_keys(own, settings)} | {"logger": _LOGGER}


class VerbLoader(Loader):
    """Composes a verb's config, in which `out` and Hydra's own folder are one."""

    def __init__(self, verb: str, root: str | None, known: Mapping[str, Any]) -> None:
        """`known` are values from the command line that decide which options there are."""
        root = root or (verb if (CONFIGS / f"{verb}.yaml").is_file() else "common")
        super().__init__(root, partial(_fields_given, verb, dict(known)))
        self.verb = verb
        self.checked: DictConfig | None = None  # once a single run's config has been checked, it is the one to run

    def load_configuration(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode, *args: Any, **options: Any
    ) -> DictConfig:
        if self.checked is not None:
            return self.checked
        if "logger" not in self.groups:  # a user's root config that doesn't include ours
            overrides = [*_AS_IN_COMMON_YAML, *overrides]
        config = super().load_configuration(config_name, overrides, run_mode, *args, **options)
        direction = next((word for word in DIRECTIONS if config.get(word)), None)
        if direction and "direction" in config.hydra.sweeper:
            config.hydra.sweeper.direction = direction
        if run_mode == RunMode.RUN and as_written(config.hydra.run, "dir") != "${out}":
            with as_current(config):
                folder = literal(config.hydra.run.dir)
            with open_dict(config):
                config.out = config.hydra.run.dir = folder
        return config

    def options(self, config: DictConfig, overrides: list[str]) -> dict[str, Any]:
        """The config as plain values by parameter, with the experiment's settings gathered under its name."""
        referenced = {key.partition(".")[0] for key in references(OmegaConf.to_container(config))}
        values = {key: plain(config[key]) for key in map(str, config) if key not in ("hydra", SHOW, *DIRECTIONS)}
        fields = top_level_fields(self.verb, values)
        # A key that only interpolations use is the user's own variable.
        values = {key: value for key, value in values.items() if key in fields or key not in referenced}
        if "task" not in values:
            if f"{EXPERIMENT}=null" in overrides:
                raise InputError("experiment=null leaves nothing to train. Name an experiment, or leave it out.")
            return values
        own = parameters(self.verb, values)
        if EXPERIMENT in values:
            raise InputError("An experiment's file must begin with the line '# @package _global_'.")
        if self.verb == "submit" and not _overrides_any(["convention"], overrides):
            # The default experiment's, which must not pass for the user's choice. A challenge brings its own.
            values = {key: value for key, value in values.items() if (key, value) != ("convention", "lumpi")}
        any_own = own if EXPERIMENT in own else parameters(self.verb, {})
        keys = _experiment_keys(any_own, schema.fields_of(_experiment_type(any_own, values)))
        experiment = {key: values.pop(key) for key in keys if key in values}
        is_optional = any_own[EXPERIMENT].default is None
        if is_optional and self._is_untouched(experiment, [EXPERIMENT, *keys], overrides):
            return values
        return values | {EXPERIMENT: experiment}

    def _is_untouched(self, experiment: Mapping[str, Any], keys: list[str], overrides: list[str]) -> bool:
        """Whether the experiment is only our root config's default, which the user neither named nor changed."""
        if _overrides_any(keys, overrides):
            return False
        if self.root == self.verb:
            return True
        default = plain(Loader(self.verb, self.fields_for).load_configuration(self.verb, [], RunMode.RUN), False)
        return all(default.get(key) == value for key, value in experiment.items())


def arguments(verb: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """A checked value for each of the verb's parameters, and for `logger`."""
    options = dict(options)
    for package in {target.partition(".")[0] for target in _targets(options)}:
        extras.find_users_package(package)
    fields = parameters(verb, options) | {"logger": _LOGGER}
    logger = options.pop("logger", _LOGGER.default)
    if verb == "submit":
        options = own_options(options.get("challenge") or fields["challenge"].default, options)
    if "seed" not in fields:
        options.pop("seed", None)  # such a verb draws nothing at random, and scripts may give every verb a seed
    experiment = options.get(EXPERIMENT)
    everything = top_level_fields(verb, options | (experiment or {}))
    for name in options.keys() - fields.keys():
        raise unknown_name("option", name, everything, schema.dotted_keys(everything))
    if experiment:
        try:
            options[EXPERIMENT] = _experiment_type(fields, experiment).model_validate(experiment)
        except ValidationError as error:
            raise InputError(schema.explain(error, everything)) from error
    return checked(verb, fields, options | {"logger": logger}, everything)


def literal(text: str | Path) -> str:
    """Text that OmegaConf won't interpolate."""
    return str(text).replace("${", r"\${")


def as_written(config: DictConfig, key: str) -> str:
    """A value before interpolation."""
    return str(dict(config.items_ex(resolve=False, keys=[key])).get(key))


@contextmanager
def as_current(config: DictConfig) -> Iterator[None]:
    """So that interpolations such as ${hydra:runtime.cwd} resolve before the run has begun."""
    earlier = HydraConfig.instance().cfg
    HydraConfig.instance().set_config(config)
    try:
        yield
    finally:
        HydraConfig.instance().cfg = earlier
        OmegaConf.set_readonly(config.hydra, False)


def _overrides_any(keys: list[str], overrides: list[str]) -> bool:
    overridden = (word.partition("=")[0].lstrip("+~").rpartition("@")[2] for word in overrides)
    return any(re.split(r"[./]", key)[0] in keys for key in overridden)


def _fields_given(verb: str, known: Mapping[str, Any], values: Mapping[str, Any]) -> schema.Fields:
    return top_level_fields(verb, {**values, **known})


def _experiment_type(own: schema.Fields, values: Mapping[str, Any]) -> Any:
    """The class of experiment for the task in `values`. Until that is known, any that the verb takes."""
    if EXPERIMENT not in own:
        return None
    classes: list[type[BaseModel]] = schema.models(own[EXPERIMENT].annotation)
    if "task" not in values:
        return own[EXPERIMENT].annotation
    by_task = {get_args(each.model_fields["task"].annotation)[0]: each for each in classes}
    if values["task"] not in by_task:
        raise InputError(f"The experiment's task must be {' or '.join(by_task)}, not '{values['task']}'.")
    return by_task[values["task"]]


def _experiment_keys(own: schema.Fields, settings: schema.Fields) -> list[str]:
    """Where the experiment is optional, as in `submit`, a name that both have is the verb's."""
    is_optional = EXPERIMENT in own and own[EXPERIMENT].default is None
    return [name for name in settings if not (is_optional and name in own)]


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from (value[key] for key in ("_target_", "challenge") if "." in str(value.get(key)))
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _targets(item)
