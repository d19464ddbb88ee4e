"""Which scans make which pair, and what the zip calls its flow."""

from pathlib import Path

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.flow_folders import MAPPING_FILE, find_drives, mapped_pairs, pair_number, read_mapping

LOCAL_NOTE = (
    "This is a local evaluation. The zip can't be uploaded: KITTI's server wants 200 test pairs, whose scans aren't "
    "published."
)


def entry_name(number: int) -> str:
    return f"flow/{number:06d}_10.png"


def benchmark_pairs(source: str | Path, mapping: Path | None) -> dict[int, tuple[Path, Path]]:
    """Scans by pair number: those named like the benchmark's images (`000002_10.bin`), or else the mapping's."""
    if not (drives := find_drives(source)):
        raise InputError(f"{source} holds no scans.")
    pairs = [pair for drive in drives for pair in drive.pairs]
    named = {number: pair for pair in pairs if (number := pair_number(pair[0])) is not None}
    if named:
        return named
    if mapping is None:
        raise InputError(
            f"Flow 2015's {MAPPING_FILE} says which raw scans make which pair. It is in the development kit: put it "
            "beside the drives, or name it with mapping=. For flow without a submission, use the flow command."
        )
    if not (mapped := mapped_pairs(drives, read_mapping(mapping))):
        raise InputError(f"None of the pairs in {mapping} has its two scans here. Raw drives must keep their names.")
    return mapped
