"""The files of ROS bags, through rosbags: their topics, and any message at any time in bounded memory."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from types import ModuleType
from typing import Any
from urllib.parse import quote

from lidar_sim2real.errors import InputError
from lidar_sim2real.extras import require

ENDINGS = (".bag", ".bag.active", ".db3", ".db3.zstd", ".mcap", ".mcap.zstd")
_REPAIRS = {".bag": "rosbag reindex", ".db3": "sqlite3's .recover", ".mcap": "mcap recover"}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MESSAGES_KEPT = 8  # threads ask for frames slightly out of order
_FILES_KEPT_OPEN = 4


@dataclass(frozen=True)
class Message:
    """Where a message lies in its file."""

    topic: str
    number: int  # among the topic's messages, from 0
    recorded_ns: int
    repeat: int  # how many of the topic's earlier messages were recorded at the same time


def ending_of(path: Path) -> str | None:
    return next((ending for ending in ENDINGS if path.name.lower().endswith(ending)), None)


def open_storage(path: Path) -> "Storage":
    if not path.is_file():
        raise InputError(f"{path} is a bag in a zip, where it can't be streamed. Unzip it first.")
    status = path.stat()
    # Forked workers must not share a file position, and a replaced bag must be opened again.
    return _open_storage(path.absolute(), (os.getpid(), status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(_FILES_KEPT_OPEN)
def _open_storage(path: Path, version: tuple[int, ...]) -> "Storage":
    return Storage(path)


class Storage:
    """A ROS 1 bag, or one SQLite or MCAP file of a ROS 2 bag. That needs no metadata.yaml, which a crash leaves out."""

    def __init__(self, path: Path) -> None:
        require("rosbags", "bags", f"Reading {path.name}")
        self.path = path
        self._kind = "." + (ending_of(path) or "").split(".")[1]
        self.is_ros1 = self._kind == ".bag"
        self._lock = Lock()
        self._stream: Iterator[tuple[Message, bytes]] = iter(())
        self._position: tuple[str, int] | None = None  # the topic and number of the stream's next message
        self._kept: dict[Message, bytes] = {}
        with self._naming_faults():
            self._reader = self._open_unpacked() if path.suffix.lower() == ".zstd" else self._open(path)
        self.types: dict[str, str] = {each.topic: each.msgtype for each in self._reader.connections if each.msgcount}

    def __del__(self) -> None:
        if hasattr(self, "_reader"):
            del self._stream  # SQLite won't close under an unfinished query
            self._reader.close()

    def count(self, topic: str) -> int:
        return sum(each.msgcount for each in self._reader.connections if each.topic == topic)

    def messages(self, topic: str) -> Iterator[tuple[Message, bytes]]:
        """All of a topic's, in the order in which they were recorded."""
        with self._lock, self._naming_faults():
            self._position = None
            yield from _messages_from(self._reader, Message(topic, 0, 0, 0))

    def read(self, wanted: Message) -> bytes:
        """Messages that are read roughly in order are streamed, as finding one may mean unpacking its neighbours."""
        with self._lock, self._naming_faults():
            if wanted in self._kept:
                return self._kept.pop(wanted)
            topic, number = self._position or (None, 0)
            if topic != wanted.topic or not 0 <= wanted.number - number < _MESSAGES_KEPT:
                self._stream = _messages_from(self._reader, wanted)
            self._position = None
            for message, content in self._stream:
                if message == wanted:
                    self._position = (message.topic, message.number + 1)
                    return content
                self._kept[message] = content
                if len(self._kept) > _MESSAGES_KEPT:
                    del self._kept[next(iter(self._kept))]
        raise InputError(f"{self.path} has changed since it was opened.")

    def _open(self, path: Path) -> Any:
        from rosbags import rosbag1, rosbag2

        if self._kind == ".db3":  # rosbags puts the path into a URI as it is
            path = Path(str(path).translate({ord(sign): quote(sign) for sign in "%?#"}))
        reader = rosbag1.Reader(path) if self.is_ros1 else rosbag2.Reader.STORAGE_PLUGINS[self._kind](path)
        reader.open()
        return reader

    def _open_unpacked(self) -> Any:
        """An open file outlives its name, so nothing is left behind however the process ends."""
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            plain = Path(folder, "unpacked")
            with _zstd().open(self.path) as source, plain.open("wb") as target:
                shutil.copyfileobj(source, target)
            return self._open(plain)

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a damaged file fails in the reader, SQLite or a decompressor, each in its own way
            cause = str(error).rstrip(".") or type(error).__name__
            if cause == "Profile is not ros2":
                advice = "Only MCAP files with ROS 2 messages are read. If it was made from a ROS 1 bag, give that."
            else:
                advice = f"If its recording was cut short, {_REPAIRS[self._kind]} can save what is there."
            raise InputError(f"{self.path} can't be read: {cause}. {advice}") from error


def _messages_from(reader: Any, first: Message) -> Iterator[tuple[Message, bytes]]:
    connections = [each for each in reader.connections if each.topic == first.topic]
    number = first.number - first.repeat
    for recorded_ns, group in groupby(reader.messages(connections, first.recorded_ns or None), key=itemgetter(1)):
        for repeat, (_, _, content) in enumerate(group):
            plain = _zstd().decompress(content) if content[:4] == _ZSTD_MAGIC else content
            yield Message(first.topic, number, recorded_ns, repeat), plain
            number += 1


def _zstd() -> ModuleType:
    return require("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd", "bags", "A compressed bag")
