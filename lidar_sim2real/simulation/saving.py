"""Simulating a set to disk, a scene at a time."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from lidar_sim2real import progress, storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.simulated_set import (
    FORMAT_VERSION,
    LAYOUT_FOLDERS,
    MANIFEST,
    Layout,
    Step,
    frame_files,
    index_files,
)
from lidar_sim2real.formats.text import read_json
from lidar_sim2real.processes import map_in_processes
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.settings import Settings
from lidar_sim2real.shards import Parts
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import HIGHEST_RATE_HZ, LOWEST_RATE_HZ, Generator, simulation_key

FrameCount = Annotated[int, Field(gt=0, le=1_000_000)]  # a frame's name has six digits
SequenceLength = Annotated[int, Field(gt=0, le=100_000)]
Rate = Annotated[float, Field(ge=LOWEST_RATE_HZ, le=HIGHEST_RATE_HZ)]
Density = Annotated[float, Field(gt=0, le=1)]
_LABEL_FOLDERS = ("labels", "label")


class SetSettings(Settings):
    simulation: Simulation
    count: FrameCount
    layout: Layout = "plain"
    density: Density = 1
    rate_hz: Rate | None = None  # none: unrelated frames
    sequence_length: SequenceLength = 120

    def frames_per_scene(self) -> int:
        return self.sequence_length if self.rate_hz else self.simulation.site.frames_per_scene


def save_set(
    settings: SetSettings, out: Path, workers: int = 1, shard: int = 0, shards: int = 1
) -> dict[str, Any] | None:
    """Simulate this shard's missing scenes. Return the set's manifest, if the whole set is now in `out`."""
    for name in settings.simulation.labels.classes():
        if name.split() != [name]:
            raise InputError(f"Label files separate their columns by spaces, so a class can't be named '{name}'.")
    generator = Generator(settings.simulation)
    if settings.rate_hz:
        generator.check_sequence(min(settings.count, settings.sequence_length), settings.rate_hz)
    key = reuse_key(settings, simulation_key(settings.simulation), _scene_files, _merge)
    parts = Parts(out, key, math.ceil(settings.count / settings.frames_per_scene()))
    scenes = parts.pending(shard, shards)
    storage.check_replaceable(out / MANIFEST, *(out / name for name in LAYOUT_FOLDERS[settings.layout]))
    if manifest := _saved_manifest(out, key):
        return manifest
    _store_scenes(generator, settings, parts, scenes, workers)
    manifest = {
        "format_version": FORMAT_VERSION,
        **settings.model_dump(mode="json", exclude={"simulation"}),
        "class_kinds": settings.simulation.labels.class_kinds(),
        "inputs": key,
        "provenance": generator.provenance().model_dump(mode="json"),
    }
    parts.gather(partial(_merge, settings, out, manifest))
    return _saved_manifest(out, key)


def _store_scenes(generator: Generator, settings: SetSettings, parts: Parts, scenes: list[int], workers: int) -> None:
    if min(workers, len(scenes)) > 1:
        next(_scene_files(generator, settings, scenes[0]))  # compiles the kernels, once for all the workers
    stored = map_in_processes(partial(_store_scene, generator, settings, parts), scenes, workers)
    for _ in progress.track(stored, "Simulating scenes", len(scenes)):
        pass


def _store_scene(generator: Generator, settings: SetSettings, parts: Parts, scene: int) -> None:
    parts.store(scene, _scene_files(generator, settings, scene))


def _scene_files(generator: Generator, settings: SetSettings, scene: int) -> Iterator[dict[str, bytes]]:
    first = scene * settings.frames_per_scene()
    count = min(settings.frames_per_scene(), settings.count - first)
    if settings.rate_hz:
        for index, frame in enumerate(generator.sequence(scene, count, settings.rate_hz, settings.density)):
            step = Step(scene, index, frame.moment.time_s, frame.pose, frame.motion)
            yield frame_files(settings.layout, first + index, frame, step)
    else:
        for number, frame in enumerate(generator.frames(count, first, settings.density), first):
            yield frame_files(settings.layout, number, frame, None)


def _merge(settings: SetSettings, out: Path, manifest: dict[str, Any], scenes: list[Path]) -> None:
    """The scenes' files are linked and not moved, so that a failure loses none. The manifest comes last."""
    files = {file.relative_to(scene): file for scene in scenes for file in scene.rglob("*") if file.is_file()}
    index = index_files(settings.layout, settings.count, settings.frames_per_scene())
    paths = [*files, *map(Path, index)]
    contents = {
        "folders": sorted({path.parts[0] for path in paths}),
        "files": len(paths),
        "labels": sum(
            file.read_bytes().count(b"\n") for path, file in files.items() if path.parts[0] in _LABEL_FOLDERS
        ),
    }
    every_layouts_folders = sorted(set().union(*LAYOUT_FOLDERS.values()))
    with storage.results(out, [*every_layouts_folders, MANIFEST]) as staged:
        for folder in {path.parent for path in paths}:
            (staged / folder).mkdir(parents=True, exist_ok=True)
        for path, file in files.items():
            storage.link(file, staged / path)
        for name, content in index.items():
            (staged / name).write_bytes(content)
        storage.write_json(staged / MANIFEST, manifest | contents)


def _saved_manifest(out: Path, key: str) -> dict[str, Any] | None:
    """That of the set in `out`, if it has this key and all its files."""
    with suppress(InputError, OSError, KeyError):
        manifest = read_json(out / MANIFEST)
        entries = (entry for name in manifest["folders"] for entry in (out / name).rglob("*"))
        file_count = sum(entry.is_file() and not entry.name.startswith(".") for entry in entries)
        if manifest["inputs"] == key and file_count >= manifest["files"]:
            return manifest
    return None
