"""Parts that a config chooses: a class named by `_target_`, and its arguments."""

import inspect
import sys
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import partial
from typing import Any, Self, get_type_hints

from pydantic import ConfigDict, RootModel, TypeAdapter, ValidationError, field_validator

from lidar_sim2real.errors import InputError

TARGET = "_target_"
_LEAVE_THE_CALL_TO_US = {"_partial_": True, "_recursive_": False, "_convert_": "all"}
_ARGUMENT_CHECKS = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)


class Part(RootModel[dict[str, Any]]):
    """`{_target_: package.Class, argument: value, ...}`. An argument may itself be a part.

    Nothing is imported until the part is built, so configs can be composed and checked without torch.
    """

    model_config = ConfigDict(frozen=True)

    @field_validator("root")
    @classmethod
    def _names_a_target(cls, config: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(config.get(TARGET), str):
            raise ValueError(f"a part needs a {TARGET}, such as my_package.MyClass")
        return config

    @classmethod
    def of(cls, target: str | Callable[..., Any], /, **arguments: Any) -> Self:
        """`Part.of(MyBackbone, width=64)`, for configs made in Python."""
        name = target if isinstance(target, str) else f"{target.__module__}.{target.__qualname__}"
        plain = {key: value.root if isinstance(value, Part) else value for key, value in arguments.items()}
        return cls({TARGET: name, **plain})

    @property
    def target(self) -> str:
        return self.root[TARGET]

    def walk(self) -> Iterator["Part"]:
        """This part, and every part among its arguments."""
        yield self
        for value in self.root.values():
            nested: list[Part] = []
            _map_parts(value, nested.append)
            for part in nested:
                yield from part.walk()

    def locate(self) -> Any:
        """Import the class or function that `_target_` names."""
        from hydra.errors import InstantiationException
        from hydra.utils import instantiate

        module, _, name = self.target.rpartition(".")
        if hasattr(sys.modules.get(module), name):  # a network asks this often, and Hydra takes milliseconds
            return getattr(sys.modules[module], name)
        try:
            return instantiate({TARGET: self.target}, _partial_=True).func
        except InstantiationException as error:
            raise InputError(f"{TARGET} '{self.target}' can't be imported: {error.__cause__ or error}") from error

    def code(self) -> list[Any]:
        """The classes and functions that this part names, for a reuse key."""
        return [part.locate() for part in self.walk()]

    def with_defaults(self, *, but: frozenset[str] = frozenset()) -> Self:
        """The same part with its plain defaults written out, so that a later change to them leaves it as it is."""
        defaults = {
            name: parameter.default
            for name, parameter in inspect.signature(self.locate()).parameters.items()
            if name not in but and _is_plain(parameter.default)
        }
        given = {
            key: _map_parts(value, lambda part: part.with_defaults(but=but).root) for key, value in self.root.items()
        }
        return type(self)(given | {name: value for name, value in defaults.items() if name not in given})

    def build(self, *positional: Any, **context: Any) -> Any:
        """Call the target with its arguments, checked against its annotations.

        `context` holds what the caller knows, such as a number of channels. The target gets those entries that its
        signature names, unless the config sets them itself.
        """
        from hydra.utils import instantiate

        target = self.locate()
        factory = instantiate(self.root | _LEAVE_THE_CALL_TO_US)
        signature = inspect.signature(target)
        arguments = {name: value for name, value in context.items() if name in signature.parameters}
        hints = _annotations(target)
        for name, value in factory.keywords.items():
            built = _map_parts(value, lambda part: part.build(**context))
            arguments[name] = self._checked(name, built, hints.get(name, Any))
        self._check_names(signature, factory.args + positional, arguments)
        call = partial(target, *factory.args, *positional, **arguments)
        return call if self.root.get("_partial_") and not positional else call()

    def _checked(self, name: str, value: Any, annotation: Any) -> Any:
        try:
            return TypeAdapter(tuple[annotation], config=_ARGUMENT_CHECKS).validate_python((value,))[0]
        except ValidationError as error:
            raise InputError(f"{self.target} can't take {name}={value!r}: {error.errors()[0]['msg']}.") from None

    def _check_names(self, signature: inspect.Signature, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        bind = signature.bind_partial if self.root.get("_partial_") else signature.bind
        try:
            bind(*positional, **named)
        except TypeError as error:
            unknown = [name for name in named if name not in signature.parameters]
            close = get_close_matches(unknown[0], signature.parameters) if unknown else []
            takes = ", ".join(close or signature.parameters) or "no arguments"
            raise InputError(f"{self.target}: {error}. It takes {takes}.") from None


def _map_parts(value: Any, change: Callable[[Part], Any]) -> Any:
    """`value` with each of its outermost parts replaced."""
    if isinstance(value, dict):
        return (
            change(Part(value)) if TARGET in value else {key: _map_parts(each, change) for key, each in value.items()}
        )
    if isinstance(value, list | tuple):
        return [_map_parts(each, change) for each in value]
    return value


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _annotations(target: Any) -> dict[str, Any]:
    try:
        return get_type_hints(target.__init__ if inspect.isclass(target) else target, include_extras=True)
    except NameError:  # they name something that is imported only for type checkers
        return {}
