"""What surrounds every run of a verb: checked options, one run in a folder at a time, and no result lost unasked."""

import inspect
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from filecmp import cmp as same_content
from functools import wraps
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from lidar_sim2real import storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import is_main_process
from lidar_sim2real.reuse import reuse_key
from lidar_sim2real.settings.arguments import checked, parameters_of
from lidar_sim2real.settings.schema import explain

Verb = Callable[..., Outcome]

_JOB_FILE = f"{storage.LEDGER}-job"
_LOCK = f"{storage.LEDGER}-run"
_HARDWARE_OPTIONS = {"shard": True, "shards": True, "workers": True, "experiment": {"trainer"}}
_BOOKKEEPING = ("config*.yaml", "scores*", "report.html", "metrics.csv", "*.ckpt")  # the same job may rewrite these
log = logging.getLogger(__name__)


def managed(verb: Verb) -> Verb:
    """The verb as Python programs call it."""
    signature = inspect.signature(verb)
    takes_others = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())

    @wraps(verb)
    def call(*positional: Any, **given: Any) -> Outcome:
        fields = parameters_of(verb)
        given |= signature.bind_partial(*positional).arguments
        others = {name: given.pop(name) for name in list(given) if takes_others and name not in fields}
        arguments = checked(verb.__name__, fields, given) | others
        try:
            return perform(verb, arguments, lambda: verb(**arguments))
        except ValidationError as error:  # from a preset's file
            raise InputError(explain(error)) from error

    return call


def leads(verb: Verb) -> bool:
    """Of the processes that train together, only the first looks after the folder and reports."""
    return verb.__name__ not in ("train", "submit") or is_main_process()


def perform(verb: Verb, arguments: Mapping[str, Any], work: Callable[[], Outcome]) -> Outcome:
    """Do `work`, which calls the verb. In the verb's default folder, the results of another job are kept."""
    if not leads(verb):
        return work()
    out = Path(arguments["out"])
    with _locked(out, arguments.get("shard", 0), arguments.get("shards", 1)):
        if out != Path(inspect.signature(verb).parameters["out"].default):
            return work()
        earlier = _EarlierResults(out, arguments)
        try:
            outcome = work()
        except BaseException:
            if note := earlier.settle(None):
                log.info(note)
            raise
        note = earlier.settle(outcome)
        return replace(outcome, notes=[*outcome.notes, note]) if note else outcome


@contextmanager
def _locked(out: Path, shard: int, shards: int) -> Iterator[None]:
    """The shards of one job share a folder. The system frees a lock when its process ends, however it ends."""
    new_folders = [folder for folder in (out, *out.parents) if not folder.exists()]
    out.mkdir(parents=True, exist_ok=True)
    own = out / f"{_LOCK}-{shard}-of-{shards}.lock"
    lock = FileLock(own, timeout=0)
    try:
        lock.acquire()
        for other in out.glob(f"{_LOCK}-*.lock"):
            if not other.name.endswith(f"-of-{shards}.lock"):
                with FileLock(other, timeout=0):
                    pass
    except Timeout:
        lock.release()
        raise InputError(f"Another run is writing to {out}. Wait for it, or choose another folder with out=.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            own.unlink()
        lock.release()
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()  # only if the run wrote nothing


class _EarlierResults:
    """A default folder's files, linked into a folder beside it before a run, and kept there if the run replaces any.

    Until then they also stay in place, so the run can read them, reuse their stages, or fail without a trace.
    """

    def __init__(self, out: Path, arguments: Mapping[str, Any]) -> None:
        self._out = out
        self._options = to_jsonable_python(arguments, exclude=_HARDWARE_OPTIONS, fallback=str)  # type: ignore[arg-type]
        self._job = reuse_key(self._options)
        self._is_same_job = (out / _JOB_FILE).is_file() and (out / _JOB_FILE).read_text() == self._job
        self._files = [file.relative_to(out) for file in _result_files(out)]
        self._aside = self._link_aside() if self._files else None

    def settle(self, outcome: Outcome | None) -> str | None:
        """After the run, which gave no outcome if it failed. Says where the earlier results are, if they were kept."""
        if outcome and outcome.written:
            if not self._is_same_job:
                storage.remove(*self._leftovers(outcome))
            (self._out / _JOB_FILE).write_text(self._job)
        if self._aside is None:
            return None
        lost = (file for file in self._files if not _is_same_file(self._aside / file, self._out / file))
        if any(self._matters(file, finished=outcome is not None) for file in lost):
            return f"The earlier results in {self._out} were moved to {self._aside}."
        shutil.rmtree(self._aside)
        return None

    def _matters(self, file: Path, finished: bool) -> bool:
        is_another_job = finished and not self._is_same_job and not file.match("config-unfinished*")
        return is_another_job or not any(map(file.match, _BOOKKEEPING))

    def _link_aside(self) -> Path:
        finished_at = max((self._out / file).lstat().st_mtime for file in self._files)
        name = f"{self._out.name}-{time.strftime('%Y%m%d-%H%M%S', time.localtime(finished_at))}"
        for number in count(1):
            aside = self._out.with_name(name if number == 1 else f"{name}-{number}")
            with suppress(FileExistsError):
                aside.mkdir()
                break
        for folder in {parent for file in self._files for parent in file.parents}:
            (aside / folder).mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(self._out / folder / storage.LEDGER, aside / folder)  # it grows in place, so no link
        for file in self._files:
            storage.link(self._out / file, aside / file)
        return aside

    def _leftovers(self, outcome: Outcome) -> list[Path]:
        """The other job's results that this one didn't replace. Inputs stay, and so do stages that can be resumed."""
        in_use = [path.absolute() for path in (*outcome.written, *map(Path, _texts(self._options)))]
        entries = {self._out / file.parts[0] for file in self._files}
        return [
            entry
            for entry in entries
            if not any(path.is_relative_to(entry.absolute()) for path in in_use)
            and not (entry / storage.LEDGER).exists()
            and entry.suffix != ".ckpt"
        ]


def _result_files(out: Path) -> Iterator[Path]:
    """Without hidden files, and without a sweep's runs, which each have a folder of their own."""
    for folder, subfolders, files in os.walk(out):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".") and name != "hydra" and not any(Path(folder, name).glob("config*.yaml"))
        ]
        yield from (Path(folder, name) for name in files if not name.startswith(".") and Path(folder, name).is_file())


def _is_same_file(first: Path, second: Path) -> bool:
    return second.is_file() and (first.samefile(second) or same_content(first, second, shallow=False))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
