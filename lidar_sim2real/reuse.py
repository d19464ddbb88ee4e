"""The one key for whatever is reused: a set, a twin, a training, shards and compiled kernels.

A key covers settings, the content of input files, and the code that makes the thing. Code is followed by name, from
function to function, so editing a comment or a function that is never reached keeps the key.
"""

import dataclasses
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

_PACKAGE = __name__.partition(".")[0]
# Plumbing and back ends can't change a result. The back ends' constants also differ from one CPU to the next.
_NEUTRAL_MODULE = re.compile(
    rf"{_PACKAGE}\.(errors|extras|jit|outcome|processes|progress|recording|reuse|runs|shards|storage"
    r"|settings(\.\w+)?|sparse\.(?!(layers|norm|tensor)$)\w+)"
)
_KEY_LENGTH = 16


def reuse_key(*things: Any) -> str:
    """A short text that changes whenever one of `things` does.

    Settings, plain data and arrays count by value. A `Path`, alone or in a list, counts by its content. A function
    or class counts by its code, and by all the code and constants of its own package and of ours that it reaches.
    """
    describer = _Describer()
    description = [describer.value(thing, is_root=True) for thing in things]
    return _digest(repr([description, describer.reached_code()]).encode())[:_KEY_LENGTH]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _content(path: Path) -> Any:
    """Of a file, or of a folder's visible files. A path that leads into a zip counts as the whole zip."""
    if path.is_dir():
        return [(entry.name, _content(entry)) for entry in sorted(path.iterdir()) if not entry.name.startswith(".")]
    file = next((part for part in (path, *path.parents) if part.is_file()), path)
    status = file.stat()
    version = (file.absolute(), status.st_ino, status.st_size, status.st_mtime_ns)
    if file == path or version not in _zip_digests:
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if file == path:
            return digest
        _zip_digests[version] = digest
    return _zip_digests[version], path.relative_to(file).as_posix()


_zip_digests: dict[tuple[Any, ...], str] = {}  # so that a zip of many frames is read once


class _Describer:
    """Turns values into plain data whose `repr` is the same in every process."""

    def __init__(self) -> None:
        self._packages = {_PACKAGE}
        self._waiting: list[Any] = []
        self._seen: set[Any] = set()
        self._within_neutral = False  # as when the key is of a back end's own kernel

    def value(self, thing: Any, is_root: bool = False) -> Any:
        if isinstance(thing, Enum):
            return self.value(type(thing)), thing.name, self.value(thing.value)
        if thing is None or isinstance(thing, bool | int | float | complex | str | range | slice | np.dtype):
            return repr(thing)
        if isinstance(thing, bytes):
            return _digest(thing)
        if isinstance(thing, np.ndarray | np.generic):
            content = repr(thing.tolist()).encode() if thing.dtype.hasobject else thing.tobytes()
            return str(thing.dtype), thing.shape, _digest(content)
        if isinstance(thing, Path):
            return _content(thing) if is_root else "a path"  # a constant path only says where the code is installed
        if isinstance(thing, BaseModel):
            return thing.model_dump_json()
        if isinstance(thing, Mapping):
            return [(self.value(key), self.value(item, is_root)) for key, item in thing.items()]
        if isinstance(thing, list | tuple):
            return [self.value(item, is_root) for item in thing]
        if isinstance(thing, set | frozenset):
            return sorted(repr(self.value(item, is_root)) for item in thing)
        if isinstance(thing, re.Pattern):
            return thing.pattern, thing.flags
        if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
            values = [getattr(thing, field.name) for field in dataclasses.fields(thing)]
            return self.value(type(thing)), self.value(values, is_root)
        return self._callable(thing, is_root)

    def reached_code(self) -> list[str]:
        descriptions = []
        while self._waiting:
            definition = self._waiting.pop()
            describe = self._class if isinstance(definition, type) else self._function
            descriptions.append(repr((definition.__qualname__, describe(definition))))
        return sorted(descriptions)

    def _callable(self, thing: Any, is_root: bool) -> Any:
        if isinstance(thing, partial):
            return self.value([thing.func, thing.args, thing.keywords], is_root)
        if isinstance(thing, property):
            return self.value([thing.fget, thing.fset])
        if isinstance(thing, cached_property):
            return self.value(thing.func)
        if inspect.ismethod(thing):
            return self.value(thing.__func__, is_root)
        if not isinstance(thing, type) and inspect.getattr_static(thing, "__wrapped__", None) is not None:
            return self.value(thing.__wrapped__, is_root)
        if not isinstance(thing, type | FunctionType):
            if is_root and not inspect.isbuiltin(thing):
                raise TypeError(f"A {type(thing).__name__} has no reuse key. Give what it was made from.")
            return getattr(thing, "__name__", type(thing).__name__)
        module = thing.__module__ or ""
        if is_root:
            self._add_root(module)
        if self._follows(module) and thing not in self._seen:
            self._seen.add(thing)
            self._waiting.append(thing)
        return thing.__qualname__

    def _add_root(self, module: str) -> None:
        package = module.partition(".")[0]
        if package not in {"torch", "pytorch_lightning", "numpy", *sys.stdlib_module_names}:
            self._packages.add(package)
        self._within_neutral |= bool(_NEUTRAL_MODULE.fullmatch(module))

    def _follows(self, module: str) -> bool:
        is_ours = module.partition(".")[0] in self._packages
        return is_ours and (self._within_neutral or not _NEUTRAL_MODULE.fullmatch(module))

    def _class(self, cls: type) -> Any:
        members = {
            name: member
            for name, member in vars(cls).items()
            if isinstance(member, FunctionType) or not (name.startswith("__") or name == "model_config")
        }
        fields = cls.model_fields if issubclass(cls, BaseModel) else {}
        defaults = {name: field.default for name, field in fields.items()}
        return self.value([cls.__bases__, members, defaults])

    def _function(self, function: FunctionType) -> Any:
        codes = list(_with_inner(function.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        imported = [import_module(name) for name in names if "." in name and self._follows(name)]
        namespaces = [function.__globals__, *map(vars, imported)]
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        return (
            [self._code(code, function.__doc__) for code in codes],
            [self._named(names, namespace) for namespace in namespaces],
            self.value([function.__defaults__, function.__kwdefaults__, enclosed]),
        )

    def _code(self, code: CodeType, docstring: str | None) -> Any:
        constants = [None if isinstance(each, CodeType) or each == docstring else each for each in code.co_consts]
        return code.co_code.hex(), code.co_names, self.value(constants)

    def _named(self, names: list[str], namespace: Mapping[str, Any]) -> list[Any]:
        """What these names stand for, in a module or in the modules that it holds."""
        found = []
        for name in names:
            thing = namespace.get(name)
            if isinstance(thing, ModuleType):
                if self._follows(thing.__name__):
                    found += self._named([other for other in names if other != name], vars(thing))
            elif name in namespace and not _is_state(name, thing):
                found.append((name, self.value(thing)))
        return found


def _is_state(name: str, thing: Any) -> bool:
    """A private variable in lower case, such as a cache, changes as a program runs."""
    return name.startswith("_") and name.islower() and not callable(thing)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
