"""Optional dependencies, and users' own packages."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from lidar_sim2real.errors import InputError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which of this package's extras brings it."""
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError):
            raise InputError(
                f"{purpose} needs the '{extra}' extra. In the project's folder, run pip install \".[{extra}]\" "
                f"or, if you use scripts/run, scripts/install {extra}"
            ) from error
        raise InputError(f"{purpose} needs {module}, which is installed but can't be loaded: {error}") from error


def find_users_package(name: str) -> None:
    """Let a package that the user has named be imported from the working folder, if it isn't installed."""
    folder = str(Path.cwd())
    if name.isidentifier() and name not in sys.modules and not find_spec(name) and PathFinder.find_spec(name, [folder]):
        sys.path.append(folder)
