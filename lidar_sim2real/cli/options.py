"""From values by dotted key to a verb's typed arguments, with presets expanded and overridden."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from lidar_sim2real.cli.grammar import interpolate
from lidar_sim2real.cli.suggestions import UnknownNameError
from lidar_sim2real.errors import InputError
from lidar_sim2real.report.wandb_logging import Logger
from lidar_sim2real.settings import Preset

Key = tuple[str, ...]
Changes = dict[Key, Any]  # keyed by the path below some value; () is that value itself

INLINED = "experiment"  # its fields can be set as if they were options


def load_verb(verb: str) -> Callable[..., Any]:
    return getattr(import_module(f"lidar_sim2real.verbs.{verb}"), verb)


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty} | {"logger": "csv"}


def resolve(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """A checked value for each of `function`'s parameters, and for `logger`."""
    hints = get_type_hints(function, include_extras=True)
    types = {name: hints[name] for name in inspect.signature(function).parameters} | {"logger": Logger}
    defaults = defaults_of(function)
    changes = {tuple(key.split(".")): value for key, value in interpolate(options, defaults).items()}
    if INLINED in types and (INLINED in defaults or (INLINED,) in changes):
        changes = _route_into_experiment(changes, types, defaults)
    given = _by_first_part(changes)
    if "seed" not in types:
        given.pop("seed", None)  # such a verb draws nothing at random, and scripts may give every verb a seed
    for name in given.keys() - types.keys():
        presets = {key: _expand(value, types[key], (key,)) for key, value in defaults.items()}
        raise UnknownNameError("option", name, types, _dotted_keys(presets))
    if missing := [f"{name}=" for name in types if name not in given and name not in defaults]:
        raise InputError(f"{function.__name__} needs {' and '.join(missing)}. See its --help.")
    return {
        name: _check(_change(defaults.get(name), kind, given.get(name, {}), (name,)), kind, name)
        for name, kind in types.items()
    }


def explain(error: ValidationError, path: Key = ()) -> str:
    """The first complaint about each setting, as `key: cause`."""
    lines: dict[str, str] = {}
    for item in error.errors():
        parts = (*path, *(part for part in map(str, item["loc"]) if "[" not in part and part not in _UNION_LABELS))
        cause = item["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if item["type"] == "extra_forbidden":
            cause = "there is no such setting"
        elif item["type"] != "value_error" and isinstance(item["input"], str | int | float | list | None):
            cause += f" (got {item['input']!r:.80})"
            if item["type"].endswith(("_parsing", "literal_error")) and "," in str(item["input"]):
                cause += ". To try several values, add -m"
        lines.setdefault(_shown(parts), cause)
    return "\n".join(f"{key}: {cause}" if key else cause for key, cause in lines.items())


_UNION_LABELS = {"str", "int", "float", "bool", "constrained-int", "constrained-float"}


def _route_into_experiment(changes: Changes, types: Mapping[str, Any], defaults: Mapping[str, Any]) -> Changes:
    chosen: Changes = {key[1:]: value for key, value in changes.items() if key == (INLINED,)}
    experiment = _change(defaults.get(INLINED), types[INLINED], chosen, (INLINED,))
    fields = dict(experiment or {})
    routed: Changes = {}
    for key, value in changes.items():
        name = key[0]
        if name not in types and name not in fields:
            raise UnknownNameError("option", name, [*types, *fields], _dotted_keys(fields))
        inside = name not in types or (name in fields and bool(_models(types[name])) and value is not None)
        routed[(INLINED, *key) if inside else key] = value
    return routed


def _change(current: Any, kind: Any, changes: Changes, path: Key) -> Any:
    changes = dict(changes)
    if () in changes:
        value = changes.pop(())
        if current is not None and _is_partial(value, kind):
            changes = {(str(name),): item for name, item in value.items()} | changes
        else:
            current = _convert(value, kind)
    current = _expand(current, kind, path)
    if not changes:
        return current
    below = _by_first_part(changes)
    if isinstance(current, BaseModel):
        return _change_fields(type(current), dict(current), below, path)
    if isinstance(current, Mapping):
        items = {str(name): item for name, item in current.items()}
        for name, inner in below.items():
            items[name] = _change(items.get(name), _item_type(kind), inner, (*path, name))
        return items
    if isinstance(current, list | tuple):
        items = {str(index): item for index, item in enumerate(current)}
        _refuse_unknown(below, items, path)
        return [_change(item, _item_type(kind), below.get(index, {}), (*path, index)) for index, item in items.items()]
    if not (models := _models(kind)):
        raise InputError(f"{_shown(path)} is a single value, so there is no {_shown((*path, *next(iter(changes))))}.")
    if issubclass(models[0], Preset):
        raise InputError(f"Say which {path[-1]} to change, with {_shown(path)}=NAME.")
    return _change_fields(models[0], {}, below, path)


def _change_fields(model: type[BaseModel], values: dict[str, Any], below: dict[str, Changes], path: Key) -> BaseModel:
    fields = model.model_fields
    _refuse_unknown(below, dict.fromkeys(fields) | values, path)
    for name, inner in below.items():
        field = fields[name]
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        values[name] = _change(values.get(name, default), field.annotation, inner, (*path, name))
    return _build([model], values, path)


def _refuse_unknown(below: Mapping[str, Any], values: Mapping[str, Any], path: Key) -> None:
    for name in below.keys() - values.keys():
        known = [_shown((*path, other)) for other in values]
        raise UnknownNameError("option", _shown((*path, name)), known, _dotted_keys(values, path))


def _expand(value: Any, kind: Any, path: Key) -> Any:
    """The settings object that a preset's name, a file or a mapping stands for."""
    models = _models(kind)
    if isinstance(value, str | Path):
        models = [model for model in models if issubclass(model, Preset)]
    return _build(models, value, path) if models and isinstance(value, str | Path | Mapping) else value


def _build(models: list[type[BaseModel]], value: Any, path: Key) -> BaseModel:
    errors = []
    for model in models:
        try:
            return model.load(value) if issubclass(model, Preset) else model.model_validate(value)
        except ValidationError as error:
            errors.append(error)
    closest = min(errors, key=ValidationError.error_count)
    source = f"In {value}: " if isinstance(value, str | Path) else ""
    raise InputError(source + explain(closest, path)) from closest


def _check(value: Any, kind: Any, name: str) -> Any:
    if isinstance(value, BaseModel):
        return value
    try:
        config = None if _models(kind) == [kind] else ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        return TypeAdapter(kind, config=config).validate_python(value)
    except ValidationError as error:
        raise InputError(explain(error, (name,))) from error


def _convert(value: Any, kind: Any) -> Any:
    """Text becomes a number only where a number is wanted: `out=007` names a folder."""
    if isinstance(value, list):
        return [_convert(item, _item_type(kind)) for item in value]
    members = _members(kind)
    choices = [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]
    if any(member in (int, float, bool, Any) for member in members) or any(isinstance(each, int) for each in choices):
        with suppress(ValueError):
            return json.loads(value) if isinstance(value, str) else value
    elif isinstance(value, int | float) and (str in members or Path in members or choices):
        return str(value)
    return value


def _is_partial(value: Any, kind: Any) -> bool:
    """Whether `value` gives only some of a settings object's fields, to be merged into the present ones."""
    models = _models(kind)
    return bool(models) and isinstance(value, Mapping) and not any(value.keys() >= set(m.model_fields) for m in models)


def _members(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _members(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [member for part in get_args(kind) for member in _members(part)]
    return [kind]


def _models(kind: Any) -> list[type[BaseModel]]:
    classes = [member for member in _members(kind) if isinstance(member, type) and get_origin(member) is None]
    return [member for member in classes if issubclass(member, BaseModel)]


def _item_type(kind: Any) -> Any:
    for member in _members(kind):
        if get_origin(member) is not Literal and (items := [item for item in get_args(member) if item is not ...]):
            return items[-1]
    return Any


def _by_first_part(changes: Changes) -> dict[str, Changes]:
    grouped: dict[str, Changes] = {}
    for key, value in changes.items():
        grouped.setdefault(key[0], {})[key[1:]] = value
    return grouped


def _dotted_keys(values: Mapping[str, Any], path: Key = ()) -> Iterator[str]:
    for name, value in values.items():
        yield _shown((*path, name))
        if isinstance(value, BaseModel):
            yield from _dotted_keys(dict(value), (*path, name))


def _shown(path: Key) -> str:
    return ".".join(path[1:] if len(path) > 1 and path[0] == INLINED else path)
