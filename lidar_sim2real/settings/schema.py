"""What the types say about a dotted key: whether it exists, what it takes, and its default."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from lidar_sim2real.errors import unknown_name
from lidar_sim2real.settings import Preset

Fields = Mapping[str, FieldInfo]
_UNION_LABELS = {"str", "int", "float", "bool", "constrained-int", "constrained-float"}


def members(kind: Any) -> list[Any]:
    """The alternatives of an annotation."""
    if get_origin(kind) is Annotated:
        return members(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [member for part in get_args(kind) for member in members(part)]
    return [kind]


def models(kind: Any) -> list[type[BaseModel]]:
    classes = [member for member in members(kind) if isinstance(member, type) and get_origin(member) is None]
    return [member for member in classes if issubclass(member, BaseModel)]


def preset_of(kind: Any) -> type[Preset] | None:
    return next((model for model in models(kind) if issubclass(model, Preset)), None)


def fields_of(kind: Any) -> Fields:
    return {field.alias or name: field for model in models(kind)[::-1] for name, field in model.model_fields.items()}


def child(kind: Any, name: str) -> FieldInfo:
    """The field or item called `name` of a value of this type. Where nothing is known of it, its type is Any."""
    if name in (fields := fields_of(kind)):
        return fields[name]
    for member in members(kind):
        if get_origin(member) is not Literal and (items := [item for item in get_args(member) if item is not ...]):
            return FieldInfo.from_annotation(items[-1])
    return FieldInfo.from_annotation(Any)  # type: ignore[arg-type]


def type_at(fields: Fields, path: Sequence[str]) -> Any:
    kind = fields[path[0]].annotation if path[0] in fields else Any
    for name in path[1:]:
        kind = child(kind, name).annotation
    return kind


def takes_text(kind: Any) -> bool:
    """Whether it is a name or a path, or a list of them, so that `007` is no number."""
    alternatives = members(kind)
    if any(member in (int, float, bool) for member in alternatives):
        return False
    choices = [choice for member in alternatives if get_origin(member) is Literal for choice in get_args(member)]
    lists = [member for member in alternatives if get_origin(member) in (tuple, list, Sequence)]
    return (
        any(member in (str, Path) for member in alternatives)
        or preset_of(kind) is not None
        or (bool(choices) and all(isinstance(choice, str) for choice in choices))
        or any(takes_text(get_args(member)[0]) and not models(get_args(member)[0]) for member in lists)
    )


def dotted_keys(fields: Fields, depth: int = 3) -> Iterator[str]:
    for name, field in fields.items():
        yield name
        if depth:
            yield from (f"{name}.{key}" for key in dotted_keys(fields_of(field.annotation), depth - 1))


def explain(error: ValidationError, fields: Fields | None = None) -> str:
    """The first complaint about each setting, as `key: cause`. With `fields`, unknown keys get suggestions."""
    lines: dict[str, str] = {}
    for item in error.errors():
        path = [part for part in map(str, item["loc"]) if "[" not in part and part not in _UNION_LABELS]
        key = ".".join(path)
        if any(other.startswith(f"{key}.") for other in lines):  # from the other alternatives of a union
            continue
        cause = item["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if item["type"] == "extra_forbidden" and fields:
            siblings = fields_of(type_at(fields, path[:-1])) if path[:-1] else fields
            known = [".".join([*path[:-1], name]) for name in siblings]
            lines.setdefault(key, str(unknown_name("option", key, known, dotted_keys(fields))))
            continue
        if item["type"] == "extra_forbidden":
            cause = "there is no such setting"
        elif item["type"] == "missing":
            cause = "it needs a value"
        elif item["type"] != "value_error" and isinstance(item["input"], str | int | float | list | None):
            cause += f" (got {item['input']!r:.80})"
            if item["type"].endswith(("_parsing", "literal_error")) and "," in str(item["input"]):
                cause += ". To try several values, add -m"
        lines.setdefault(key, f"{key}: {cause}" if key else cause)
    return "\n".join(lines.values())
