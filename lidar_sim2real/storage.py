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
from collections.abc import Iterator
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
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yield a path of the same name to write to. It becomes `path` when the block ends without an error."""
    path = Path(path)
    with _staging(path) as staged:
        yield staged
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
        fingerprint = _fingerprint(staged, staged.parent)
        if path.is_symlink() or not (path.is_file() and _fingerprint(path, path.parent) == fingerprint):
            check_replaceable(path)
        _record(path.parent, [fingerprint])
        staged.replace(path)


@contextmanager
def atomic_folder(path: str | Path) -> Iterator[Path]:
    """Yield an empty folder to fill. It replaces `path` as a whole when the block ends without an error."""
    path = Path(path)
    check_replaceable(path)
    with _staging(path) as staged:
        staged.mkdir()
        yield staged
        check_replaceable(path)
        _record(path.parent, [_fingerprint(file, staged.parent) for file in _files(staged)])
        if path.exists():
            for file in filter(_is_desktop_file, _files(path)):
                if (kept := staged / file.relative_to(path)).parent.is_dir():
                    shutil.copy2(file, kept)
            path.rename(staged.with_name(f"{staged.name}.replaced"))
        staged.rename(path)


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
def _staging(path: Path) -> Iterator[Path]:
    """A namesake of `path` in a hidden folder beside it, hence on the same disk."""
    folder = path.parent / f"{_STAGING}-{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    try:
        folder.mkdir(parents=True)
        _clear_abandoned(path.parent.absolute())
        yield folder / path.name
    except OSError as error:
        if error.errno and (error.filename is None or folder.name in str(error.filename)):
            error.filename = str(path)
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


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
