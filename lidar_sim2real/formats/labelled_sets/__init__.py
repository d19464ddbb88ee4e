"""Labelled data sets. Each module here is one layout, and a new module is found without being listed."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import entry_points
from inspect import isabstract
from pathlib import Path
from typing import Any

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.labelled_sets.base import CameraView, LabelledFile, Layout

__all__ = ["CameraView", "LabelledFile", "Layout", "find_layout", "open_layout"]

ENTRY_POINTS = "lidar_sim2real.layouts"


def open_layout(source: str | Path, columns: int | None = None) -> Layout:
    """The labelled set in a folder or zip, in whichever layout it has."""
    if layout := find_layout(source, columns):
        return layout
    names = sorted({known.name for known in _layouts() if known.recognises is not Layout.recognises})
    raise InputError(f"{source} holds no labels in a known layout: {', '.join(names)}.")


def find_layout(source: str | Path, columns: int | None = None) -> Layout | None:
    """As `open_layout`, but None where there are no labels."""
    files = [path.absolute() for path in list_files(source)]
    return next((layout(source, columns) for layout in _layouts() if layout.recognises(files)), None)


def _layouts() -> list[type[Layout]]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    for entry_point in entry_points(group=ENTRY_POINTS):
        entry_point.load()
    return sorted((layout for layout in _subclasses(Layout) if not isabstract(layout)), key=lambda cls: -cls.priority)


def _subclasses(base: type[Any]) -> Iterator[type[Layout]]:
    """The more specific first."""
    for subclass in base.__subclasses__():
        yield from _subclasses(subclass)
        yield subclass
