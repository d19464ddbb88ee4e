"""Simulating a set to disk, a scene at a time."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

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
from lidar_sim2real.settings import Settings
from lidar_sim2real.shards import Parts
from lidar_sim2real.simulation.config import Share, Simulation
from lidar_sim2real.simulation.generator import Generator


class Request(Settings):
    simulation: Simulation
    count: PositiveInt
    layout: Layout = "plain"
    density: Share = 1
    rate_hz: PositiveFloat | None = None  # none: unrelated frames
    sequence_length: PositiveInt = 120

    def frames_per_scene(self) -> int:
        return self.sequence_length if self.rate_hz else self.simulation.site.frames_per_scene


def _scene_files(request: Request, scene: int) -> Iterator[dict[str, bytes]]:
    generator, first = Generator(request.simulation), scene * request.frames_per_scene()
    count = min(request.frames_per_scene(), request.count - first)
    if request.rate_hz:
        for index, frame in enumerate(generator.sequence(scene, count, request.rate_hz, request.density)):
            step = Step(scene, index, frame.moment.time_s, frame.pose, frame.motion)
            yield frame_files(request.layout, first + index, frame, step)
    else:
        for number, frame in enumerate(generator.frames(count, first, request.density), first):
            yield frame_files(request.layout, number, frame, None)


def _store_scene(request: Request, parts: Parts, scene: int) -> None:
    parts.store(scene, _scene_files(request, scene))


def _assemble(request: Request, out: Path, manifest: dict, scenes: list[Path]) -> None:
    """The manifest goes first and comes back last, so a set with one is always whole."""
    index = index_files(request.layout, request.count, request.frames_per_scene())
    files = {file.relative_to(scene): file for scene in scenes for file in scene.rglob("*") if file.is_file()}
    with ExitStack() as stack:
        names = {path.parts[0] for path in (*files, *map(Path, index))}
        staged = {name: stack.enter_context(storage.atomic_folder(out / name)).parent for name in names}
        for path, file in files.items():
            (target := staged[path.parts[0]] / path).parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)
        for name, content in index.items():
            (staged[Path(name).parts[0]] / name).write_bytes(content)
        storage.remove(out / MANIFEST, *(out / name for name in set().union(*LAYOUT_FOLDERS.values()) - names))
    storage.write_json(out / MANIFEST, manifest | {"folders": sorted(names), "files": len(files) + len(index)})


def _is_saved(out: Path, key: str) -> bool:
    with suppress(InputError, OSError, KeyError):
        manifest = read_json(out / MANIFEST)
        found = sum(
            file.is_file() and file.name[0] != "." for name in manifest["folders"] for file in (out / name).rglob("*")
        )
        return bool(manifest["inputs"] == key and found == manifest["files"])
    return False


def save_set(request: Request, out: Path, workers: int = 1, shard: int = 0, shards: int = 1) -> bool:
    """Simulate this shard's missing scenes, and say whether the whole set is now in `out`."""
    provenance, key = Generator(request.simulation).provenance(), request.digest() + request.simulation.digest()
    parts = Parts(out, key, -(-request.count // request.frames_per_scene()))
    pending = parts.pending(shard, shards)
    storage.check_replaceable(out / MANIFEST, *(out / name for name in LAYOUT_FOLDERS[request.layout]))
    if _is_saved(out, key):
        return True
    store, workers = partial(_store_scene, request, parts), min(workers, len(pending) // 2)
    with ExitStack() as stack:
        mapper = map
        if workers > 1:
            pool = ProcessPoolExecutor(workers)
            stack.callback(pool.shutdown, cancel_futures=True)
            mapper = pool.map  # type: ignore[assignment]
        for _ in progress.track(mapper(store, pending), "Simulating scenes", len(pending)):
            pass
    facts = request.model_dump(mode="json", exclude={"simulation"})
    manifest = {
        "format_version": FORMAT_VERSION,
        **facts,
        "inputs": key,
        "provenance": provenance.model_dump(mode="json"),
    }
    return parts.gather(partial(_assemble, request, out, manifest)) or _is_saved(out, key)
