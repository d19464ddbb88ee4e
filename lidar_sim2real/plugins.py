"""Which packages a stored file may take its parts from. Anything else that it names is refused, unimported."""

import os
from collections.abc import Iterable
from importlib.metadata import entry_points

from lidar_sim2real.errors import InputError
from lidar_sim2real.extras import find_users_package
from lidar_sim2real.parts import TARGET, Part

VARIABLE = "LIDAR_SIM2REAL_PLUGINS"
ENTRY_POINT_GROUP = "lidar_sim2real.plugins"
_OUR_PACKAGE = __name__.partition(".")[0]


def check_trusted(
    parts: Iterable[Part], packages: Iterable[str], own_package: str, own_classes: tuple[type, ...]
) -> None:
    """Refuse parts, nested ones included, that could run code which the user has not asked for.

    A part may be one of `own_classes` in `own_package`, or anything defined in a package that the user has named:
    in `packages`, in the environment variable, or by installing it as a plug-in.
    """
    named = {*packages, *os.environ.get(VARIABLE, "").replace(",", " ").split()}
    for name in named:
        find_users_package(name.partition(".")[0])
    every_part = [nested for part in parts for nested in part.walk()]
    for part in every_part:
        _check_plain(part)
        if not _is_within(part.target, {own_package}):
            _check_named(part.target, named)
    for part in every_part:
        # A module's attributes include all that it imports, so the name alone proves nothing.
        target = part.locate()
        module = getattr(target, "__module__", None) or "builtins"
        is_own_part = isinstance(target, type) and issubclass(target, own_classes) and _is_within(module, {own_package})
        if not is_own_part:
            _check_named(f"{module}.{getattr(target, '__name__', '')}", named)


def _check_plain(part: Part) -> None:
    if "${" in repr(part.root):
        raise InputError(f"its part {part.target} holds an interpolation, and a stored part may hold only values.")
    if special := [key for key in part.root if key.startswith("_") and key not in (TARGET, "_partial_")]:
        raise InputError(f"its part {part.target} uses {special[0]}, which a stored part may not.")
    if any(name.startswith("__") for name in part.target.split(".")[1:]):
        raise InputError(f"it names {part.target}, which is not a part.")


def _check_named(target: str, named: set[str]) -> None:
    package = target.partition(".")[0]
    if package == _OUR_PACKAGE:
        raise InputError(f"it names {target}, which is not a part.")
    if not _is_within(target, named) and not _is_within(target, _plugins()):
        raise InputError(
            f"it names {target}, from a package that you have not allowed, so nothing was run. If you trust the file "
            f"and that package, set {VARIABLE}={package} in the environment."
        )


def _plugins() -> set[str]:
    return {entry.module for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _is_within(name: str, packages: set[str]) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)
