"""Keeps Flow 2015's pairs, and the scans around them, out of training."""

from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import FrameFile, read_cloud
from lidar_sim2real.formats.flow_folders import Drive, frame_number, mapped_pairs
from lidar_sim2real.guard.content import FrameIndex, point_hashes
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import Provenance, RealFrame, Use
from lidar_sim2real.processes import map_in_threads

NEIGHBOURS = 10  # scans either side of a test pair: one second
_THINNING = 20  # of the test scans' points, which still recognises them


class FlowGuard:
    """Raw drives are checked by name and number, and every drive by content: Tracking's sequences are raw drives
    under other names."""

    def __init__(self, mapping: dict[int, tuple[str, int]], raw_drives: list[Drive]) -> None:
        self._mapping = mapping
        self._at_hand = mapped_pairs(raw_drives, mapping)
        scans = (path for pair in self._at_hand.values() for path in pair)
        self._index = FrameIndex((str(path), read_cloud(path)[::_THINNING]) for path in scans)
        self._guard = Guard(dataset="kitti")
        self.records: list[RealFrame] = []
        self.left_out: list[Path] = []  # first scans of the pairs refused

    def admit(self, drive: Drive, use: Use) -> list[tuple[Path, Path]]:
        """The drive's pairs that may be used."""
        if drive.raw_name is None and not self._at_hand:
            raise InputError(
                f"{drive.scans[0].parent} is not a raw drive, so only its content can show whether it holds Flow "
                "2015's test pairs. Give the raw drives that you will test on, with test_scans=."
            )
        positions = [frame_number(path) for path in drive.scans]
        numbers = dict(zip(drive.scans, range(len(positions)) if None in positions else positions, strict=True))
        tested = [start + k for name, start in self._mapping.values() if name == drive.raw_name for k in (0, 1)]

        def examine(path: Path) -> tuple[RealFrame, str | None]:
            frame = self._guard.read(path, use)
            # Thousands of sketches would outweigh the network.
            return frame.record.replace(sketch=""), self._index.match(point_hashes(frame.points))

        records = {}
        for path, (record, test_scan) in zip(drive.scans, map_in_threads(examine, drive.scans), strict=True):
            records[path] = record
            if test_scan:
                tested.append(numbers[path] or 0)
        tested.sort()
        near = {path for path, number in numbers.items() if _within(number or 0, tested)}
        pairs = [pair for pair in drive.pairs if near.isdisjoint(pair)]
        self.left_out += [pair[0] for pair in drive.pairs if not near.isdisjoint(pair)]
        self.records += [records[path] for path in dict.fromkeys(path for pair in pairs for path in pair)]
        return pairs


def check_untrained(provenance: Provenance, scans: Iterable[FrameFile]) -> None:
    """Refuse to score a model on scans that it has seen."""
    seen = {frame.sha256 for frame in provenance.real_frames}
    for scan in scans if seen else ():
        if Guard(dataset="kitti").read(scan).record.sha256 in seen:
            raise InputError(f"The network or its detector was trained or validated on the test scan {scan.path}.")


def _within(number: int, tested: list[int]) -> bool:
    index = bisect_left(tested, number - NEIGHBOURS)
    return index < len(tested) and tested[index] <= number + NEIGHBOURS
