"""A recording's frames with their boxes, levelled for display, and written as pictures or a film."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from lidar_sim2real import progress, storage
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.plausibility import ImplausiblePoints
from lidar_sim2real.geometry.points import without_null_returns
from lidar_sim2real.processes import map_in_threads
from lidar_sim2real.report import wandb_logging
from lidar_sim2real.report.overlays import ByFrame
from lidar_sim2real.report.pictures import (
    LABEL_COLOUR,
    Film,
    FrameContent,
    Picture,
    birds_eye,
    encode_png,
    extent_of,
    write_text,
)

MOST_FRAMES_IN_A_GIF = 300
_FRAMES_THAT_SET_THE_VIEW = 5
_FAR_M = 100.0  # from the origin: such frames are in a map's coordinates


class Playback:
    """Every frame is turned about one pivot and keeps its bearing, so that a film stands as still as its sensor."""

    def __init__(
        self, frames: Sequence[FrameFile], results: ByFrame, labels: ByFrame, min_score: float, rate_hz: float
    ) -> None:
        self.names = _distinct_names(frames)
        self._frames = frames
        self._results = results
        self._labels = labels
        self._min_score = min_score
        self._rate_hz = rate_hz
        self._pivot = _pivot(frames)

    def load(self, index: int) -> FrameContent:
        """In level axes, with the origin at the pivot."""
        frame = self._frames[index]
        points = without_null_returns(frame.read())
        levelling = self._levelling(points)
        results = self._results.get(frame, Boxes.of())
        shown = results[(results.ids >= 0) | (results.scores >= self._min_score)]
        labels = self._labels.get(frame, Boxes.of())
        return FrameContent(levelling.points(points), levelling.to_level(shown), levelling.to_level(labels))

    def write(
        self, out: Path, extent_m: Sequence[float] | None, size_px: int, *, as_png: bool, as_gif: bool
    ) -> list[Path]:
        """`extent_m` is x min, y min, x max and y max in the frames' own coordinates."""
        names = ["pictures"] * as_png + ["frames.gif"] * as_gif
        storage.check_replaceable(*(out / name for name in names))
        count = len(self.names) if as_png else min(len(self.names), MOST_FRAMES_IN_A_GIF)
        extent_m = self._usual_extent(count) if extent_m is None else (extent_m - np.tile(self._pivot[:2], 2)).tolist()
        film = Film(self._rate_hz)

        def draw(index: int) -> Picture:
            picture = self._picture(index, extent_m, size_px)
            if as_png:
                path = staged / "pictures" / f"{picture.title}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(encode_png(picture.image))
            return picture

        with storage.results(out, names) as staged, closing(map_in_threads(draw, range(count))) as pictures:
            for index, picture in enumerate(progress.track(pictures, "Drawing", count)):
                if index == 0:
                    wandb_logging.log_pictures([picture])
                if as_gif and index < MOST_FRAMES_IN_A_GIF:
                    film.add(picture.image)
            if as_gif:
                (staged / "frames.gif").write_bytes(film.encode_gif())
        return [out / name for name in names]

    def _levelling(self, points: np.ndarray) -> Levelling:
        try:
            up = find_levelling(points, sensor_at_origin=False).up
        except ImplausiblePoints:  # looking at them is how a user finds out what is wrong
            up = Levelling().up
        pose = np.eye(4)
        pose[:3, :3] = Rotation.align_vectors([0, 0, 1], up)[0].as_matrix()
        pose[:3, 3] = -pose[:3, :3] @ self._pivot
        return Levelling(pose)

    def _usual_extent(self, count: int) -> Sequence[float]:
        samples = [self.load(index) for index in range(0, count, -(-count // _FRAMES_THAT_SET_THE_VIEW))]
        points = np.vstack([sample.points[:, :3] for sample in samples])
        boxes = Boxes.join([boxes for sample in samples for boxes in (sample.boxes, sample.labels)])
        return extent_of(FrameContent(points, boxes))

    def _picture(self, index: int, extent_m: Sequence[float] | None, size_px: int) -> Picture:
        name = self.names[index]
        frame = self.load(index)
        picture = birds_eye(frame.points, frame.boxes, frame.labels, title=name, extent_m=extent_m, size_px=size_px)
        write_text(picture.image, name, (picture.image.shape[1] - 10 * len(name) - 10, 22), LABEL_COLOUR)
        return picture


def _pivot(frames: Sequence[FrameFile]) -> np.ndarray:
    """(3,) the origin or, for frames far from it, the middle of the first one that has points."""
    clouds = (without_null_returns(frame.read()) for frame in frames)
    middle = next((np.median(np.asarray(points)[:, :3], axis=0) for points in clouds if len(points)), np.zeros(3))
    return middle.astype(np.float64) if np.abs(middle).max() > _FAR_M else np.zeros(3)


def _distinct_names(frames: Sequence[FrameFile]) -> list[str]:
    """Frame names, with as much of their paths as it takes to tell them apart."""
    names = [frame.name for frame in frames]
    depth = 1
    while len(set(names)) < len(names):
        names = ["/".join(frame.path.parts[-depth:]) for frame in frames]
        depth += 1
    return names
