"""What every labelled set provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import exists, list_files, shallowest
from lidar_sim2real.formats.cloud_search import clouds_among
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.kitti_labels import Visibility
from lidar_sim2real.formats.text import read_rows
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.projection import Camera

_SPLITS = "ImageSets"


@dataclass(frozen=True, eq=False)
class CameraView:
    """Where labels that were drawn in a camera's image are complete."""

    camera: Camera
    dont_care: np.ndarray  # (K, 4) left, top, right, bottom in pixels
    visibility: Visibility | None = None  # of the frame's labels, in their order

    def contains(self, points: np.ndarray) -> np.ndarray:
        """(N,) whether each of the (N, 3 or more) points, in the cloud's axes, is seen outside the DontCare regions."""
        pixels, depths = self.camera.project(points)
        inside = (depths > 0) & (pixels[:, 0] >= 0) & (pixels[:, 0] < self.camera.width)
        for region in self.dont_care:
            inside &= ~((pixels >= region[:2]) & (pixels <= region[2:])).all(axis=1)
        return inside

    def faces(self, points: np.ndarray) -> np.ndarray:
        """(N,) whether each point is near enough to the image to be the centre of an object that reaches into it."""
        pixels, depths = self.camera.project(points)
        return (depths > 0) & (np.abs(pixels[:, 0] - self.camera.width / 2) < 2 * self.camera.width)


@dataclass(frozen=True, eq=False)
class LabelledFile:
    frame: FrameFile
    boxes: Boxes  # in the frame's own axes
    view: CameraView | None = None


class Layout(ABC):
    """One way of storing clouds with their labels. A subclass needs only a `name` and `labels`."""

    name: ClassVar[str]
    priority: ClassVar[int] = 0  # where several layouts recognise a folder, the highest wins
    convention: str | dict[str, Any] | None = None  # how its labels are usually drawn: a preset, a file or its values
    vehicle_scale: float = 1.0  # the size of its vehicles, in points and boxes, as a share of their real size

    # How `validate` scores the set. Without classes of its own: as vehicle, pedestrian and cyclist.
    classes: Sequence[str] | Mapping[str, str] | None = None  # names, or the kind of each name
    half_width_m: float | None = None  # of a square range, in place of the usual circle
    recall_points: int | None = None  # AP is sampled at so many recalls, and otherwise at all

    def __init__(self, folder: str | Path, columns: int | None = None) -> None:
        self.folder = Path(folder).absolute()
        self.columns = columns

    @staticmethod
    def recognises(files: Sequence[Path]) -> bool:
        """Whether a folder with these files is in this layout. One that never says so is chosen with `_target_`."""
        return False

    @abstractmethod
    def labels(self, cloud: Path) -> Boxes | None:
        """The boxes of one cloud, in its own axes, or None if it isn't labelled."""

    def view(self, cloud: Path) -> CameraView | None:
        """Where a cloud's labels are complete, if not everywhere."""
        return None

    def clouds(self) -> list[FrameFile]:
        """For a point format of your own, return subclasses of `FrameFile` with their own `read`."""
        return [FrameFile(path, self.columns) for path in clouds_among(self.files, self.folder)]

    @cached_property
    def files(self) -> list[Path]:
        """Every file in the folder or zip. Those in a zip are read with `formats.archive.read_bytes`."""
        return list_files(self.folder)

    def labelled_files(self) -> list[LabelledFile]:
        """Clouds without labels, such as a test split's, are left out. No cloud is opened."""
        if not (clouds := self.clouds()):
            raise InputError(f"{self.folder} holds no point clouds. Name the folder with both clouds and labels.")
        found = [
            LabelledFile(frame, boxes, self.view(frame.path))
            for frame in clouds
            if (boxes := self.labels(frame.path)) is not None
        ]
        if not found:
            raise InputError(f"{self.folder} has clouds, and {self.name} labels, but none for the same frame.")
        return found

    def in_split(self, files: Sequence[LabelledFile], split: str | Path) -> list[LabelledFile]:
        """Those that a list names, one frame a line. `split` is its file, or `train` for `ImageSets/train.txt`."""
        listing = Path(split) if Path(split).is_file() else self._split_file(str(split))
        wanted = {row.fields[0] for row in read_rows(listing, widths=[1])}
        found = [file for file in files if file.frame.name in wanted]
        names = {file.frame.name for file in found}
        if missing := wanted - names:
            raise InputError(
                f"{self.folder} has no labelled cloud for {len(missing):,} of the {len(wanted):,} frames that "
                f"{listing} lists, such as {min(missing)}."
            )
        if not found:
            raise InputError(f"{listing} lists no frames.")
        if len(found) > len(names):
            raise InputError(f"{listing} lists frames by name, and in {self.folder} several have the same one.")
        return found

    def _split_file(self, split: str) -> Path:
        """In the set, or beside its folder, as KITTI's is beside `training`."""
        name = f"{split}.txt"
        inside = [path for path in self.files if (path.parent.name, path.name) == (_SPLITS, name)]
        beside = self.folder.parent / _SPLITS / name
        if not (inside or exists(beside)):
            raise InputError(
                f"The split '{split}' is no file, and there is no {_SPLITS}/{name} in or beside {self.folder}."
            )
        return shallowest(inside)[0] if inside else beside

    def text_for(self, cloud: Path, folder_name: str) -> Path | None:
        """`folder_name/000123.txt`, beside the folder of the cloud `000123`.

        A cloud from outside the set, as `view` may be given, takes the only such file of its name.
        """
        namesakes = self._texts.get((folder_name, FrameFile(cloud).name), [])
        if cloud.is_relative_to(self.folder):
            return next((text for text in namesakes if text.parent.parent == cloud.parent.parent), None)
        return namesakes[0] if len(namesakes) == 1 else None

    @cached_property
    def _texts(self) -> dict[tuple[str, str], list[Path]]:
        texts: dict[tuple[str, str], list[Path]] = {}
        for path in self.files:
            if path.suffix.lower() == ".txt":
                texts.setdefault((path.parent.name, path.stem), []).append(path)
        return texts
