"""Work that is done in numbered parts: by several jobs, or across interruptions."""

import shutil
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from lidar_sim2real.errors import InputError
from lidar_sim2real.storage import LEDGER


class Parts:
    """Finished parts wait in a hidden folder of `out`, named by a `key` that covers all their inputs."""

    def __init__(self, out: Path, key: str, count: int) -> None:
        self._folder = out / f"{LEDGER}-parts-{key}"
        self._count = count
        self._lock = out / f"{LEDGER}-parts.lock"

    def pending(self, shard: int, shards: int) -> list[int]:
        if shard >= shards:
            raise InputError(f"shard counts from 0, so it must be below shards={shards}, and is {shard}.")
        return [part for part in range(shard, self._count, shards) if not (self._folder / str(part)).is_dir()]

    def store(self, part: int, groups: Iterable[Mapping[str, bytes]]) -> None:
        """Write files, by relative path. The part appears only once it is whole."""
        partial = self._folder / f"partial-{uuid.uuid4().hex}"
        try:
            partial.mkdir(parents=True)
            for files in groups:
                for name, content in files.items():
                    (partial / name).parent.mkdir(parents=True, exist_ok=True)
                    (partial / name).write_bytes(content)
            partial.rename(self._folder / str(part))
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def gather(self, finish: Callable[[list[Path]], object]) -> bool:
        """If every part is there, give their folders to `finish`, and delete them once it has succeeded."""
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._lock):
            if self.pending(0, 1):
                return False
            finish([self._folder / str(part) for part in range(self._count)])
            # Under another name, parts that are half deleted can never pass for whole.
            spent = self._folder.with_name(f"{LEDGER}-parts-spent")
            shutil.rmtree(spent, ignore_errors=True)
            self._folder.rename(spent)
            shutil.rmtree(spent)
            return True
