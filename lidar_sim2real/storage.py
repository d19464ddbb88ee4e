"""Writing results: whole or not at all, and never over a file that this program didn't write.

Each folder written to gets a hidden ledger with a fingerprint (name and content) of every file put there. A file
without a matching fingerprint is the user's, and so is one of ours that they have edited since.
"""

import hashlib
import json
import os
import platform
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from lidar_sim2real.errors import InputError

LEDGER = ".lidar-sim2real"
_STAGING = f"{LEDGER}-partial"
_HOST = hashlib.sha256(platform.node().encode()).hexdigest()[:8]
_known_fingerprints: dict[Path, set[bytes]] = {}


def write_atomic(path: str | Path, data: bytes) -> Path:
    with atomic_file(path) as staged:
        staged.write_bytes(data)
    return Path(path)


def write_json(path: str | Path, value: Any) -> Path:
    return write_atomic(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode())


@contextmanager
def results(out: str | Path, names: Iterable[str]) -> Iterator[Path]:
    """Yield an empty folder in which to write any of `names`, as files or folders.

    If the block ends without an error they replace their namesakes in `out`, in the order given, and those that
    weren't written are removed. Until then nothing in `out` changes.
    """
    out = Path(out)
    names = list(names)
    with _staging(out) as staged:
        yield staged
        present = {entry.name for entry in staged.iterdir() if not entry.name.startswith(LEDGER)}
        assert present <= set(names), f"{present - set(names)} were not announced as results"
        written = [name for name in names if name in present]
        _commit(staged, out, written)
        remove(*(out / name for name in names if name not in present))


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yield a path of the same name to write to. It becomes `path` when the block ends without an error."""
    path = Path(path)
    with _staging(path.parent, path) as staged:
        yield staged / path.name
        _commit(staged, path.parent, [path.name])


@contextmanager
def atomic_folder(path: str | Path) -> Iterator[Path]:
    """Yield an empty folder to fill. It replaces `path` as a whole when the block ends without an error."""
    check_replaceable(path)
    with atomic_file(path) as staged:
        staged.mkdir()
        yield staged


def link(source: str | Path, target: str | Path) -> None:
    """Give a file a second name, which takes no space. Results are never changed in place, so the two stay apart."""
    try:
        os.link(source, target)
    except OSError:  # as on a memory stick
        shutil.copy2(source, target)


def check_replaceable(*paths: str | Path) -> None:
    """Refuse files or folders that hold anything of the user's. Call it before long work, to fail early."""
    for path in map(Path, paths):
        for file in _files(path):
            if not _is_desktop_file(file) and not _is_ours(file):
                raise InputError(
                    f"{file} is in the way: lidar-sim2real didn't write it, or it has been changed since. "
                    "Move it, or choose another folder with out=."
                )


def remove(*paths: str | Path) -> None:
    """Delete outdated results. Whatever the user put or changed there stays."""
    for path in map(Path, paths):
        for file in _files(path):
            if _is_ours(file):
                file.unlink()
        for folder, _, _ in [] if path.is_symlink() else os.walk(path, topdown=False):
            if {entry.name for entry in Path(folder).iterdir()} <= {LEDGER}:
                shutil.rmtree(folder)


@contextmanager
def _staging(out: Path, target: Path | None = None) -> Iterator[Path]:
    """A hidden folder in `out`, hence on the same disk. Errors name `target`, or the file that was meant."""
    folder = out / f"{_STAGING}-{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    try:
        folder.mkdir(parents=True)
        _clear_abandoned(out.absolute())
        yield folder
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(target or out)
        elif error.errno and folder.name in str(error.filename):
            error.filename = str(target or str(error.filename).replace(os.sep + folder.name, ""))
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _commit(staged: Path, out: Path, names: list[str]) -> None:
    """All that can fail for want of space comes before the first result is replaced."""
    fingerprints = []
    for name in names:
        new, old = staged / name, out / name
        own = [_fingerprint(file, staged) for file in _files(new)]
        is_unchanged = old.is_file() and not old.is_symlink() and own == [_fingerprint(old, out)]
        if not is_unchanged:
            check_replaceable(old)
        if new.is_file():
            with new.open("rb+") as file:
                os.fsync(file.fileno())
        for desktop_file in filter(_is_desktop_file, _files(old)):
            if (kept := new / desktop_file.relative_to(old)).parent.is_dir():
                shutil.copy2(desktop_file, kept)
        fingerprints += own
    _record(out, fingerprints)
    for name in names:
        new, old = staged / name, out / name
        if old.is_dir() or (old.exists() and new.is_dir()):
            old.rename(staged / f"{LEDGER}-replaced-{name}")
        new.replace(old)


@cache
def _clear_abandoned(parent: Path) -> None:
    """Free the space that killed runs on this machine left behind."""
    for folder in parent.glob(f"{_STAGING}-{_HOST}-*") if os.name == "posix" else ():
        try:
            os.kill(int(folder.name.split("-")[-2]), 0)  # signal 0 only asks whether the process exists
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except PermissionError:
            continue


def _files(path: Path) -> list[Path]:
    if path.is_symlink() or path.is_file():
        return [path]
    return [
        entry
        for entry in path.rglob("*")
        if (entry.is_symlink() or not entry.is_dir()) and LEDGER not in entry.relative_to(path).as_posix()
    ]


def _is_desktop_file(file: Path) -> bool:
    """What a file browser leaves in a folder that it has shown."""
    return file.name in {".DS_Store", "Thumbs.db", "desktop.ini", ".directory"}


def _fingerprint(file: Path, root: Path) -> bytes:
    name = os.fsencode(file.relative_to(root).as_posix())
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.sha256(name + b"\0")).hexdigest()[:32].encode()


def _record(folder: Path, fingerprints: list[bytes]) -> None:
    """Called before the files are moved into place, so that a kill in between disowns nothing."""
    if _STAGING not in str(folder):  # a staged folder is recorded as a whole
        with (folder / LEDGER).open("ab") as ledger:
            ledger.write(b"".join(b"\n" + fingerprint for fingerprint in fingerprints))


def _is_ours(file: Path) -> bool:
    """Whether the ledger of its own folder lists it, or that of a folder above, as part of a whole."""
    if _STAGING in str(file):
        return True
    if file.is_symlink() or not file.is_file():
        return False
    file = file.resolve()
    for root in file.parents:
        if os.access(ledger := root / LEDGER, os.R_OK):
            fingerprint = _fingerprint(file, root)
            if fingerprint not in _known_fingerprints.get(ledger, ()):
                _known_fingerprints[ledger] = set(ledger.read_bytes().split())
            if fingerprint in _known_fingerprints[ledger]:
                return True
    return False
