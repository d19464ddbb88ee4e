"""The only door from real files to anything that is fitted, trained or validated. It has no off switch."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import lumpi
from lidar_sim2real.formats.archive import exists
from lidar_sim2real.formats.clouds import FrameFile, cloud_bytes, find_frames
from lidar_sim2real.formats.kit import REFERENCE_FOLDER, TEST_FOLDER, Kit
from lidar_sim2real.geometry.points import without_null_returns
from lidar_sim2real.guard.content import KnownFrames, point_hashes, sketch_of
from lidar_sim2real.guard.ids import ForbiddenIds, PathClues, is_in_lumpi_window
from lidar_sim2real.guard.provenance import UT_LUMPI, Dataset, Provenance, RealFrame, Use
from lidar_sim2real.processes import map_in_threads

log = logging.getLogger(__name__)

Frame = FrameFile | str | Path
_V2X_REAL_SENSOR = "-1"  # the folder, in a scenario, of the sensor that the track uses


class ForbiddenFrame(InputError):
    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = Path(path)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]} may not be used for fitting, training or validation: {self.reason}."


@dataclass(frozen=True, eq=False)
class AdmittedFrame:
    path: Path
    points: np.ndarray  # (N, 3 or more) in the file's own axes, without null returns
    record: RealFrame


class Guard:
    """Keeps out a kit's forbidden ids and its frames under any name, and the forbidden window of LUMPI's frames.

    `dataset` says whose frames these are. "lumpi" holds them to that window without a kit. No value lifts a rule.
    `sources` gives the earlier names of files that are renamed copies.
    """

    def __init__(
        self,
        kit: str | Path | Kit | None = None,
        dataset: Dataset | None = None,
        sources: Mapping[Path, str] | None = None,
    ) -> None:
        self._sources = sources or {}
        self.kit = None if kit is None else Kit.open(kit)
        self.dataset: Dataset = dataset or "other"
        self.left_out: dict[Path, str] = {}
        self._ids = ForbiddenIds(self.kit.forbidden_ids if self.kit else ())
        self._has_lumpi_kit = self.kit is not None and _is_lumpi_kit(self.kit)
        self._kit_frames = KnownFrames(_frames_of(self.kit) if self.kit else {})
        self._scenes_of_scenario: dict[Path, tuple[int, ...]] = {}
        if self.kit and (missing := set(self.kit.test_ids) - self.kit.test_frames.keys()):
            log.warning("%s lacks %d test frames, so they are known by id only.", self.kit.source, len(missing))

    @property
    def notes(self) -> list[str]:
        """A line for each frame that `admit` left out."""
        return [f"Left out {path}: {reason}." for path, reason in self.left_out.items()]

    def read(self, frame: Frame, use: Use = "calibration") -> AdmittedFrame:
        """One frame, or `ForbiddenFrame`."""
        file = _as_file(frame)
        identity = self._check_name(file)
        points = without_null_returns(file.read())
        hashes = point_hashes(points)
        if match := self._kit_frames.match(points, hashes):
            raise ForbiddenFrame(file.path, f"its points are those of {match}")
        digest = hashlib.sha256(cloud_bytes(points)).hexdigest()
        return AdmittedFrame(file.path, points, identity.replace(use=use, sha256=digest, sketch=sketch_of(hashes)))

    def permits_name(self, frame: Frame) -> bool:
        """For choosing among many frames without opening them all. Only `read` and `admit` let a frame in."""
        try:
            self._check_name(_as_file(frame))
        except ForbiddenFrame:
            return False
        return True

    def _check_name(self, file: FrameFile) -> RealFrame:
        """The frame's record as far as its name tells, or `ForbiddenFrame`."""
        spellings = (file.path.absolute(), file.path.resolve())
        own_id, target_id = (PathClues.of(path.as_posix()) for path in spellings)
        if source := self._sources.get(spellings[0]):
            target_id = PathClues.of(source)
        in_window = own_id.is_in_lumpi_window or target_id.is_in_lumpi_window
        dataset = "lumpi" if in_window and any(map(lumpi.is_lumpi_frame, spellings)) else self.dataset
        scenes = self._possible_scenes(file) if own_id.split == "train" else None
        for path, frame_id in zip(spellings, (own_id, target_id), strict=True):
            if reason := self._id_objection(frame_id, dataset, scenes) or _kit_folder_objection(path):
                raise ForbiddenFrame(file.path, reason)
        link_target = target_id.short if target_id != own_id else None
        return RealFrame(id=own_id.short, link_target=link_target, possible_scenes=scenes, dataset=dataset, sha256="")

    def admit(self, source: str | Path | Iterable[Frame], use: Use = "calibration") -> Iterator[AdmittedFrame]:
        """Stream the allowed frames of a folder, zip or list, and name the others. If none is allowed, refuse."""

        def read(file: FrameFile) -> AdmittedFrame | ForbiddenFrame:
            try:
                return self.read(file, use)
            except ForbiddenFrame as error:
                return error.with_traceback(None)  # which would hold on to the points

        refusals = []
        admitted = 0
        files = find_frames(source) if isinstance(source, str | Path) else map(_as_file, source)
        for frame in map_in_threads(read, files):
            if isinstance(frame, AdmittedFrame):
                admitted += 1
                yield frame
                continue
            refusals.append(frame)
            if frame.path not in self.left_out:
                log.warning("Left out %s: %s.", frame.path, frame.reason)
            self.left_out[frame.path] = frame.reason
        if refusals and not admitted:
            raise InputError(f"Every frame is forbidden. For example, {refusals[0]}") if refusals[1:] else refusals[0]

    def check_entry(self, provenance: Provenance, subject: str) -> None:
        """Refuse a checkpoint or twin that UrbanTwin's rules don't allow. They allow training on UT-LUMPI."""
        real_data = [name for name in provenance.other_training_data if not name.startswith(UT_LUMPI)]
        real_data += [
            f"real frame {frame.id}"
            for frame in provenance.real_frames
            if frame.use == "training" and frame.dataset != "ut_lumpi"
        ]
        if real_data:
            raise InputError(
                f"{subject} can't be submitted: it was trained on {real_data[0]}, not synthetic data alone."
            )
        for frame in provenance.real_frames:
            if reason := self._record_objection(frame):
                raise InputError(f"{subject} can't be submitted: it was fitted to {frame.id}, and {reason}.")

    def _record_objection(self, frame: RealFrame) -> str | None:
        for name in filter(None, (frame.id, frame.link_target)):
            if reason := self._id_objection(PathClues.of(name), frame.dataset, frame.possible_scenes):
                return reason
        match = self._kit_frames.match_sketch(frame.sketch)
        return match and f"its points are those of {match}"

    def _id_objection(self, frame: PathClues, dataset: Dataset, scenes: tuple[int, ...] | None) -> str | None:
        return self._ids.objection(frame, self._has_lumpi_kit or dataset == "lumpi", scenes)

    def _possible_scenes(self, file: FrameFile) -> tuple[int, ...] | None:
        """Which of the kit's scenes a V2X-Real scenario could be. Only the test frames' points can tell."""
        if not (self.kit and self._ids.scenes):
            return None
        scenario = file.path.absolute().parent.parent
        if scenario not in self._scenes_of_scenario:
            self._scenes_of_scenario[scenario] = self._identify(self.kit, scenario, file)
        return self._scenes_of_scenario[scenario]

    def _identify(self, kit: Kit, scenario: Path, example: FrameFile) -> tuple[int, ...]:
        scenes = set(self._ids.scenes)
        for test_id, test_frame in kit.test_frames.items():
            scene, _, number = test_id.rpartition("_")
            namesake = scenario / _V2X_REAL_SENSOR / f"{number}{example.path.suffix}"
            if scene.isdecimal() and int(scene) in scenes and exists(namesake):
                if KnownFrames({test_id: test_frame}).match(FrameFile(namesake, example.columns).read()):
                    return (int(scene),)
                scenes.remove(int(scene))
        return tuple(sorted(scenes))


def _as_file(frame: Frame) -> FrameFile:
    return frame if isinstance(frame, FrameFile) else FrameFile(Path(frame))


def _frames_of(kit: Kit) -> dict[str, Path]:
    tests = {f"test frame {name}": path for name, path in kit.test_frames.items()}
    return tests | {f"the kit's reference frame {path.name}": path for path in kit.reference_frames}


def _is_lumpi_kit(kit: Kit) -> bool:
    numbers = (int(spelt) for spelt in kit.forbidden_ids if spelt.isdecimal())
    return any(map(is_in_lumpi_window, numbers)) or (kit.track is not None and "lumpi" in kit.track.track_name.lower())


def _kit_folder_objection(path: Path) -> str | None:
    roles = {TEST_FOLDER: "test", REFERENCE_FOLDER: "reference"}
    return f"it is a kit's {roles[path.parent.name]} frame {path.stem}" if path.parent.name in roles else None
