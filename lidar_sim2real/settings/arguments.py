"""A function's keyword parameters as checked options."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model
from pydantic.fields import FieldInfo

from lidar_sim2real.errors import InputError
from lidar_sim2real.settings.schema import Fields, explain

_CONFIG = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def parameters_of(function: Callable[..., Any]) -> dict[str, FieldInfo]:
    hints = get_type_hints(function, include_extras=True)
    return {
        name: FieldInfo.from_annotated_attribute(hints[name], ... if each.default is each.empty else each.default)
        for name, each in inspect.signature(function).parameters.items()
        if each.kind is not each.VAR_KEYWORD
    }


def checked(verb: str, fields: Fields, values: Mapping[str, Any], everything: Fields | None = None) -> dict[str, Any]:
    """A valid value for each of `fields`. Suggestions for a mistyped name come from `everything`."""
    definitions: dict[str, Any] = {name: (field.annotation, field) for name, field in fields.items()}
    missing = [f"{name}=" for name, field in fields.items() if field.is_required() and name not in values]
    if missing and values.keys() <= fields.keys():
        raise InputError(f"{verb} needs {' and '.join(missing)}. See its --help.")
    try:
        return dict(create_model(verb, __config__=_CONFIG, **definitions).model_validate(values))
    except ValidationError as error:
        lines = explain(error, everything or fields).splitlines()
        raise InputError("\n".join(line for line in lines if line.partition(":")[0] + "=" not in missing)) from error
