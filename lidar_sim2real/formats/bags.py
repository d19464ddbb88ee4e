"""The clouds in ROS bags: which topic holds them, which files make one recording, and when each was taken."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.bag_storage import Message, ending_of, open_storage
from lidar_sim2real.formats.frame_ids import LONGEST_STEP_S
from lidar_sim2real.formats.records import Fields
from lidar_sim2real.formats.ros_messages import CLOUD_TYPES, header_stamp_ns, parse_message

_NS_PER_S = 10**9
_MESSAGE_SUFFIX = ".msg"
_LONGEST_SPLIT_GAP_S = 2.0  # between the files of one recording
_LONGEST_LATENCY_S = 1.0  # from a sweep to its being recorded
_PACKETS = re.compile(r"packet|(velodyne|pandar|rslidar)scan|udpframe", re.IGNORECASE)
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Part:
    """The clouds of one file."""

    path: Path
    messages: list[Message]
    stamps_ns: list[int]


def find_messages(files: Sequence[Path], topic: str | None) -> dict[Path, Message]:
    """The clouds of these bags, each recording in time order. That takes one pass over the topic.

    A cloud's path is `FILE/RECORDING/TIME.msg`, so it is named by its time and lies in its sequence's folder.
    """
    types = {path: open_storage(path).types for path in _without_leftovers(files)}
    topics = _cloud_topics(types, topic)
    parts = [_index(path, name) for path, name in topics.items()]
    recordings = list(_joined(parts))
    found = {}
    for name, recording in zip(_recording_names(recordings), recordings, strict=True):
        located = [(part.path, message) for part in recording for message in part.messages]
        for (path, message), frame in zip(located, _frame_names(recording), strict=True):
            found[path / name / f"{frame}{_MESSAGE_SUFFIX}"] = message
    return found


def read_message(path: Path, message: Message) -> Fields:
    """The fields of one of `find_messages`. Raises ValueError with the cause."""
    storage = open_storage(path.parents[1])
    return parse_message(storage.read(message), storage.types[message.topic], storage.is_ros1)


def _without_leftovers(files: Sequence[Path]) -> list[Path]:
    """ROS's tools leave a second copy of a bag: `ros2 bag play` unpacks one, and `rosbag reindex` keeps the old one."""
    leftovers = {path.with_name(name) for path in files for name in (f"{path.name}.zstd", f"{path.stem}.orig.bag")}
    return [path for path in files if path not in leftovers]


def _cloud_topics(types: dict[Path, dict[str, str]], wanted: str | None) -> dict[Path, str]:
    """Which topic to read in each file that has it."""
    every_type = {topic: kind for of_file in types.values() for topic, kind in of_file.items()}
    clouds = sorted(topic for topic, kind in every_type.items() if kind in CLOUD_TYPES)
    first = next(iter(types))
    subject = first if len(types) == 1 else first.parent
    if not clouds:
        raise InputError(f"{subject} holds no point clouds. {_instead_of_clouds(every_type)}")
    chosen = [topic for topic in clouds if wanted is None or topic.strip("/") == wanted.strip("/")]
    if len(chosen) != 1:
        cause = "has several topics with point clouds" if chosen else f"has no point clouds on {wanted}"
        raise InputError(f"{subject} {cause}. Give topic= with one of: {', '.join(clouds)}.")
    if lacking := [path for path in types if chosen[0] not in types[path]]:
        log.warning("%d of the bags have no %s and are left out, such as %s.", len(lacking), chosen[0], lacking[0])
    return {path: chosen[0] for path in types if path not in lacking}


def _instead_of_clouds(types: dict[str, str]) -> str:
    if packets := [topic for topic, kind in types.items() if _PACKETS.search(kind)]:
        return (
            f"{packets[0]} has the sensor's raw packets ({types[packets[0]]}), which only its driver can decode. "
            "Play the bag through that driver, and record the PointCloud2 topic that it publishes."
        )
    listed = ", ".join(f"{topic} ({kind})" for topic, kind in list(types.items())[:10])
    return f"It has no PointCloud2 or Livox messages, only {listed}." if types else "It has no messages."


def _index(path: Path, topic: str) -> _Part:
    storage = open_storage(path)
    part = _Part(path, [], [])
    for message, content in progress.track(storage.messages(topic), f"Indexing {path.name}", storage.count(topic)):
        part.messages.append(message)
        part.stamps_ns.append(header_stamp_ns(content, storage.is_ros1))
    if not part.messages:
        raise InputError(f"{path} is damaged: its index lists clouds on {topic}, but none can be found.")
    return part


def _joined(parts: list[_Part]) -> Iterator[list[_Part]]:
    """Files of one folder are one recording if each starts as the last one ends. Their names needn't show it."""
    recording: list[_Part] = []
    for part in sorted(parts, key=lambda part: (part.path.parent, part.messages[0].recorded_ns)):
        if recording and not _continues(recording[-1], part):
            yield recording
            recording = []
        recording.append(part)
    yield recording


def _continues(earlier: _Part, later: _Part) -> bool:
    gap_s = (later.messages[0].recorded_ns - earlier.messages[-1].recorded_ns) / _NS_PER_S
    return earlier.path.parent == later.path.parent and 0 < gap_s <= _LONGEST_SPLIT_GAP_S


def _recording_names(recordings: list[list[_Part]]) -> list[str]:
    """`drive` for `drive.bag`, and for `drive_0.db3` with its further parts. Namesakes are numbered."""
    firsts = [recording[0].path for recording in recordings]
    stems = [path.name[: -len(ending_of(path) or "")] for path in firsts]
    names = [stem.removesuffix("_0") or stem for stem in stems]
    counts = Counter(names)
    return [f"{name}-{number}" if counts[name] > 1 else name for number, name in enumerate(names, 1)]


def _frame_names(recording: list[_Part]) -> list[str]:
    """Times in seconds: the headers' if they can be right, or else when the clouds were recorded."""
    times_ns = np.array([stamp for part in recording for stamp in part.stamps_ns])
    recorded_ns = np.array([message.recorded_ns for part in recording for message in part.messages])
    if not _is_steady(times_ns, recorded_ns):
        path = recording[0].path
        if not (np.diff(recorded_ns) > 0).all():
            log.warning("%s has no times that rise, so its clouds are numbered instead.", path)
            return [f"{number:06d}" for number in range(len(times_ns))]
        log.warning("The header stamps in %s are zero, repeat or jump, so the times of recording are used.", path)
        latency_ns = int(np.median(recorded_ns - times_ns))
        is_same_clock = abs(latency_ns) < _LONGEST_LATENCY_S * _NS_PER_S and latency_ns <= recorded_ns[0]
        times_ns = recorded_ns - (latency_ns if is_same_clock else 0)
    return ["{}.{:09d}".format(*divmod(time_ns, _NS_PER_S)) for time_ns in times_ns.tolist()]


def _is_steady(stamps_ns: np.ndarray, recorded_ns: np.ndarray) -> bool:
    """Whether the stamps rise, without the leap that a sensor's clock makes when it is set."""
    if len(stamps_ns) == 1:
        return True
    gained_s = (np.diff(stamps_ns) - np.diff(recorded_ns)) / _NS_PER_S
    has_leapt = (np.diff(recorded_ns) > 0).all() and gained_s.max() - np.median(gained_s) > LONGEST_STEP_S
    return bool((np.diff(stamps_ns) > 0).all() and not has_leapt)
