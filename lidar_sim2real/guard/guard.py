"""The only door from real files to anything that is fitted, trained or validated. It has no off switch."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import SUFFIXES, cloud_bytes, find_clouds, read_cloud, without_null_returns
from lidar_sim2real.formats.kit import REFERENCE_FOLDER, TEST_FOLDER, Kit
from lidar_sim2real.guard.content import FrameIndex, point_hashes, sketch_of
from lidar_sim2real.guard.ids import ForbiddenIds, short_id
from lidar_sim2real.guard.provenance import Dataset, Provenance, RealFrame, Use

log = logging.getLogger(__name__)


class ForbiddenFrame(InputError):
    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(path, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]} may not be used for fitting, training or validation: {self.reason}."


@dataclass(frozen=True, eq=False)
class AdmittedFrame:
    path: Path
    points: np.ndarray  # as `read_cloud` gives them, without null returns
    record: RealFrame


class Guard:
    """Keeps out LUMPI's forbidden window and, given a kit, its forbidden ids and its frames under any name.

    `dataset` says whose frame numbers these are: KITTI's 006498 is not LUMPI's. Content is checked regardless.
    """

    def __init__(self, kit: str | Path | Kit | None = None, dataset: Dataset = "lumpi") -> None:
        self.kit = None if kit is None else Kit.open(kit)
        self.dataset = dataset
        self.left_out: dict[Path, str] = {}
        self._ids = ForbiddenIds(self.kit.forbidden_ids if self.kit else ())

    @property
    def notes(self) -> list[str]:
        """A line for each frame that `admit` left out."""
        return [f"Left out {path}: {reason}." for path, reason in self.left_out.items()]

    def check_name(self, path: str | Path) -> None:
        """Refuse a frame by its id or path alone, as for a label without its points."""
        for spelling in (Path(path).absolute(), Path(path).resolve()):
            if reason := self._ids.objection(spelling.as_posix(), self.dataset) or _kit_folder(spelling):
                raise ForbiddenFrame(path, reason)

    def read(self, path: str | Path, columns: int | None = None, use: Use = "calibration") -> AdmittedFrame:
        """One frame, or `ForbiddenFrame`."""
        path = Path(path)
        self.check_name(path)
        points = without_null_returns(read_cloud(path, columns))
        hashes = point_hashes(points)
        if match := self._index.match(hashes):
            raise ForbiddenFrame(path, f"its points are those of {match}")
        name, digest = short_id(path.absolute().as_posix()), hashlib.sha256(cloud_bytes(points)).hexdigest()
        record = RealFrame(id=name, dataset=self.dataset, use=use, sha256=digest, sketch=sketch_of(hashes))
        return AdmittedFrame(path, points, record)

    def admit(
        self, source: str | Path | Iterable[str | Path], columns: int | None = None, use: Use = "calibration"
    ) -> Iterator[AdmittedFrame]:
        """Stream the allowed frames of a folder, zip or list, and name the others. A single file is never skipped."""
        if isinstance(source, str | Path) and Path(source).suffix.lower() in SUFFIXES and not Path(source).is_dir():
            yield self.read(source, columns, use)
            return
        admitted, refusal = 0, None
        for path in find_clouds(source) if isinstance(source, str | Path) else map(Path, source):
            try:
                frame = self.read(path, columns, use)
            except ForbiddenFrame as error:
                refusal = refusal or error
                if path not in self.left_out:
                    log.warning("Left out %s: %s.", path, error.reason)
                self.left_out[path] = error.reason
            else:
                admitted += 1
                yield frame
        if refusal and not admitted:
            raise InputError(f"Every frame is forbidden. For example, {refusal}")

    def check_entry(self, provenance: Provenance, subject: str) -> None:
        """Refuse a checkpoint or twin that the challenge's declaration would not be true of."""
        trained_on = [f"real frame {frame.id}" for frame in provenance.real_frames if frame.use == "training"]
        if data := [*provenance.other_training_data, *trained_on]:
            raise InputError(
                f"{subject} can't be submitted: it was trained on {data[0]}, not on your synthetic data alone."
            )
        for frame in provenance.real_frames:
            match = self._index.match_sketch(frame.sketch)
            reason = f"its points are those of {match}" if match else self._ids.objection(frame.id, frame.dataset)
            if reason:
                raise InputError(f"{subject} can't be submitted: it was fitted to {frame.id}, and {reason}.")

    @cached_property
    def _index(self) -> FrameIndex:
        if self.kit is None:
            return FrameIndex([])
        if missing := set(self.kit.test_ids) - self.kit.test_frames.keys():
            log.warning("%s lacks %d test frames, so they are known by id only.", self.kit.source, len(missing))
        paths = {f"test frame {name}": path for name, path in self.kit.test_frames.items()}
        paths |= {f"the kit's reference frame {path.name}": path for path in self.kit.reference_frames}
        return FrameIndex((name, read_cloud(path)) for name, path in paths.items())


def _kit_folder(path: Path) -> str | None:
    kinds = {TEST_FOLDER: "test", REFERENCE_FOLDER: "reference"}
    return f"it is a kit's {kinds[path.parent.name]} frame {path.stem}" if path.parent.name in kinds else None
