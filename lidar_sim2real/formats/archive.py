"""Folders and zips, read alike. A path may lead through a zip (`kit.zip/frames/1.bin`); nothing is ever extracted."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from pathlib import Path, PurePath, PurePosixPath

from lidar_sim2real.errors import InputError

MAX_FILE_BYTES = 512 * 2**20
_JUNK = {"__MACOSX", "Thumbs.db", "desktop.ini"}
# A number has a fraction only if it has one point: `2024.1.10` is three numbers.
_NUMBER = re.compile(r"((?<![0-9]\.)[0-9]+\.[0-9]+(?!\.?[0-9])|[0-9]+)")


def is_junk(relative: PurePath) -> bool:
    """What file managers and editors leave behind."""
    return any(map(_is_junk_name, relative.parts))


def _is_junk_name(name: str) -> bool:
    return name.startswith(".") or name in _JUNK


def natural_key(path: str | PurePath) -> list[tuple[str | Decimal, ...]]:
    """Sorts `9.bin` before `10.bin`, and the time `5.15.bin` before `5.2.bin`."""
    return list(map(_pieces, (PurePath(path) if isinstance(path, str) else path).parts))


@lru_cache(maxsize=256)  # a data set's paths share their folders
def _pieces(name: str) -> tuple[str | Decimal, ...]:
    return tuple(Decimal(piece) if index % 2 else piece for index, piece in enumerate(_NUMBER.split(name)))


def list_files(source: str | Path) -> list[Path]:
    """Every file in or below a folder or zip, without junk, in natural order. Any other file lists itself."""
    source = Path(source)
    if source.is_dir():
        found = list(_walk(source, frozenset()))
    elif archive := _enclosing_zip(source):
        inside = source.relative_to(archive).parts
        found = [archive / name for name in _members(archive)[1] if name.parts[: len(inside)] == inside]
        if inside and not found:
            raise InputError(f"{source} does not exist.")
    elif source.exists():
        found = [source]
    else:
        raise InputError(f"{source} does not exist.")
    return sorted(found, key=lambda path: (natural_key(path), path))


def in_zips(files: Iterable[Path]) -> list[Path]:
    """Every file in those of `files` that are zips on disk, as a data set that comes in parts has them."""
    return [inner for path in files if path.suffix.lower() == ".zip" and path.is_file() for inner in list_files(path)]


def shallowest(paths: Iterable[Path]) -> list[Path]:
    paths = list(paths)
    depth = min((len(path.parts) for path in paths), default=0)
    return [path for path in paths if len(path.parts) == depth]


def find_file(files: Iterable[Path], name: str) -> Path | None:
    """The file of that name nearest the top, so that parent folders don't matter. Two of them are ambiguous."""
    found = shallowest(path for path in files if path.name.lower() == name.lower())
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} could be meant. Give the folder that holds just one.")
    return found[0] if found else None


def exists(path: Path) -> bool:
    """Whether there is such a file, on disk or in a zip."""
    archive = _enclosing_zip(path.parent)
    return PurePosixPath(*path.relative_to(archive).parts) in _members(archive)[1] if archive else path.is_file()


def sibling_sizes(path: Path) -> Iterator[int]:
    """Sizes in bytes of the files with the same ending in the same folder."""
    if archive := _enclosing_zip(path):
        folder = path.relative_to(archive).parts[:-1]
        members = _members(archive)[1].items()
        yield from (
            info.file_size for name, info in members if name.parts[:-1] == folder and name.suffix == path.suffix
        )
        return
    with os.scandir(path.parent) as entries:
        for entry in entries:
            if entry.name.endswith(path.suffix) and not entry.name.startswith(".") and entry.is_file():
                yield entry.stat().st_size


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a file on disk or in a zip."""
    path = Path(path)
    if path.is_file():
        _check_size(path, path.stat().st_size, limit)
        return path.read_bytes()
    if archive := _enclosing_zip(path):
        opened, members = _members(archive)
        if info := members.get(PurePosixPath(*path.relative_to(archive).parts)):
            return read_member(opened, info, path, limit)
    raise InputError(f"{path} is a folder, not a file." if path.is_dir() else f"{path} does not exist.")


def open_zip(content: Path | bytes, name: str | Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(io.BytesIO(content) if isinstance(content, bytes) else content)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{name} is not a zip, or is cut short: {error}.") from error


def read_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, name: str | Path, limit: int) -> bytes:
    _check_size(name, info.file_size, limit)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
        raise InputError(f"{name} uses an unusual compression. Zip it again with the standard one, Deflate.")
    try:
        with archive.open(info) as member:
            return member.read(info.file_size + 1)  # bounded even if the stated size is a lie
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise InputError(f"{name} can't be unpacked: {error}.") from error


def zip_bytes(files: Mapping[str, bytes]) -> bytes:
    """A zip whose bytes depend on the names and contents alone."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            info = zipfile.ZipInfo(name)
            info.create_system = 3  # Unix
            info.external_attr = 0o100644 << 16
            archive.writestr(info, files[name], zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _check_size(name: str | Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name} holds {size:,} bytes, over the limit of {limit:,}.")


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links, as data sets are often assembled from them, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not _is_junk_name(entry.name)]
    for entry in kept:
        yield from _walk(folder / entry.name, above | {real}) if entry.is_dir() else [folder / entry.name]


def _enclosing_zip(path: Path) -> Path | None:
    return next((part for part in (path, *path.parents) if part.suffix.lower() == ".zip" and part.is_file()), None)


def _members(archive: Path) -> tuple[zipfile.ZipFile, dict[PurePosixPath, zipfile.ZipInfo]]:
    status = archive.stat()
    # Forked workers must not share a file position, and a replaced zip must be opened again.
    return _index(archive.absolute(), (os.getpid(), status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=8)
def _index(archive: Path, version: tuple[int, ...]) -> tuple[zipfile.ZipFile, dict[PurePosixPath, zipfile.ZipInfo]]:
    opened = open_zip(archive, archive)
    names = ((info.filename.replace("\\", "/").lstrip("/"), info) for info in opened.infolist())
    files = ((PurePosixPath(name), info) for name, info in names if name and not name.endswith("/"))
    return opened, {name: info for name, info in files if not is_junk(name)}
