"""Which of a folder's files hold its clouds. Text files may as well be labels, poses or notes."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import in_zips, list_files, read_bytes
from lidar_sim2real.formats.bag_storage import ending_of

SUFFIXES = (".bin", ".npy", ".pcd", ".ply")
LAS_SUFFIXES = (".las", ".laz")
TEXT_SUFFIXES = (".xyz", ".csv", ".asc", ".pts", ".txt")
PCAP_SUFFIXES = (".pcap", ".pcapng")
KNOWN_ENDINGS = ", ".join((*SUFFIXES, *LAS_SUFFIXES, *TEXT_SUFFIXES))
_OF_ANY_CONTENT = (".csv", ".txt")
_NO_CLOUD_NAME = re.compile(
    r"(?<![a-z])(poses?|trajectory|labels?|lbl|calib|times|timestamps|oxts|imu|gps|gnss|tracks"
    r"|readme|licen[sc]e)(?![a-z])",
    re.IGNORECASE,
)
_FEWEST_TEXT_LINES = 200  # a frame's boxes are fewer
log = logging.getLogger(__name__)


def find_cloud_files(source: str | Path) -> list[Path]:
    """The clouds in and below a folder or zip, or its bags, or else its zips' clouds, in natural order; or one file."""
    files = list_files(source)
    is_one_file = files == [Path(source)]
    if is_one_file and files[0].suffix.lower() in TEXT_SUFFIXES:
        return files
    bags = list(filter(ending_of, files))
    others = _ending_in(files, SUFFIXES) or _ending_in(files, LAS_SUFFIXES)
    if bags and len(others) == 1:  # a map, or one frame of the bag
        raise InputError(f"{source} holds both {bags[0].name} and {others[0].name}. Give just one of them.")
    if bags and not others:
        return bags
    if bags:
        log.warning("Using the %s files of %s, and not %s.", others[0].suffix, source, bags[0].name)
    if clouds := clouds_among(files, Path(source)) or _ending_in(in_zips(files), SUFFIXES):
        return clouds
    if captures := _ending_in(files, PCAP_SUFFIXES):
        raise pcap_error(captures[0])
    raise InputError(f"{source} holds no point clouds ({KNOWN_ENDINGS}) and no ROS bag (.bag, .db3, .mcap).")


def clouds_among(files: Sequence[Path], source: Path) -> list[Path]:
    """Those of the first kind that there is, as the others are usually the same frames exported again."""
    if clouds := _ending_in(files, SUFFIXES) or _ending_in(files, LAS_SUFFIXES):
        return clouds
    for suffix in TEXT_SUFFIXES:
        texts = _ending_in(files, (suffix,))
        if clouds := _likely_clouds(texts, source) if suffix in _OF_ANY_CONTENT else texts:
            return clouds
    return []


def pcap_error(path: Path) -> InputError:
    return InputError(
        f"{path} holds a sensor's raw packets, which only its maker's software can decode. Convert it first: "
        "for Velodyne and Hesai, save the frames as CSV or PCD in VeloView, LidarView or PandarView; for Ouster, run "
        "`ouster-cli source FILE.pcap save frames.pcd`. Or play it through the sensor's ROS driver and record a bag."
    )


def _ending_in(files: Sequence[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in suffixes]


def _likely_clouds(texts: list[Path], source: Path) -> list[Path]:
    texts = [path for path in texts if not _NO_CLOUD_NAME.search(str(path.relative_to(source)))]
    numbered = [path for path in texts if re.search("[0-9]", path.stem)]
    by_folder: dict[Path, list[Path]] = {}
    for path in numbered or texts:
        by_folder.setdefault(path.parent, []).append(path)
    kept = (paths for paths in by_folder.values() if _is_long(paths[len(paths) // 2]))
    return [path for paths in kept for path in paths]


def _is_long(path: Path) -> bool:
    return read_bytes(path).count(b"\n") >= _FEWEST_TEXT_LINES
