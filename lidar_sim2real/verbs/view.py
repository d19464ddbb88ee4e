"""The `view` verb."""

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from lidar_sim2real import progress, storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import list_files
from lidar_sim2real.formats.clouds import find_clouds, frame_name, read_cloud
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report import overlays, wandb_logging
from lidar_sim2real.report.pictures import (
    LABEL_COLOUR,
    Film,
    Picture,
    Scene,
    birds_eye,
    encode_png,
    extent_of,
    write_text,
)
from lidar_sim2real.report.viewer import Window, has_display

MOST_FRAMES_IN_A_GIF = 300
FRAMES_THAT_SET_THE_VIEW = 5


def view(
    *,
    frames: str | Path,
    boxes: str | Path | None = None,
    tracks: str | Path | None = None,
    labels: str | Path | None = None,
    to: Literal["auto", "window", "png", "gif"] = "auto",
    min_score: float = 0.3,
    start: NonNegativeInt = 0,
    count: PositiveInt | None = None,
    extent_m: tuple[float, float, float, float] | None = None,
    size_px: Annotated[int, Field(ge=100, le=4000)] = 900,
    rate_hz: Annotated[float, Field(ge=0.1, le=50)] = 5,
    columns: int | None = None,
    out: str | Path = "outputs/view",
) -> Outcome:
    """Look at frames with their boxes or tracks, in a 3D window or as pictures.

    In the window, the arrow keys step through the frames, Space plays and Q closes. It needs the 'viewer' extra.

    Args:
        frames: a point cloud, or a folder or zip of them. A whole data set's folder brings its labels along.
        boxes: detections, coloured by class: predictions.json, a submission or detection_result.
        tracks: tracks, coloured by id: tracking_result or its zip.
        labels: drawn in white, from Apollo, KITTI, LUMPI or UT-LUMPI files or a detection_gt.json.
        to: auto opens a window if it can, and otherwise writes both PNG and GIF.
        min_score: hide detections below this score.
        start: how many frames to skip.
        count: how many frames to show. By default, all.
        extent_m: the area in pictures, as [x min,y min,x max,y max]. By default, where the points are.
        size_px: the longer side of pictures.
        rate_hz: frames a second, in a GIF and when playing.
        columns: float32 values a point in .bin files, where their length or folder doesn't tell.
        out: the folder for pictures.

    Examples:
        lidar-sim2real view frames=kit/detection_test_frames boxes=outputs/submit/submission.zip
        lidar-sim2real view frames=drive/pcd tracks=outputs/track labels=drive/label to=gif
    """
    if boxes and tracks:
        raise InputError("Give either boxes= or tracks=, not both.")
    if extent_m and not (extent_m[0] < extent_m[2] and extent_m[1] < extent_m[3]):
        raise InputError("extent_m must be [x min,y min,x max,y max], with each minimum below its maximum.")
    everything = find_clouds(frames)
    if not (clouds := everything[start:][:count]):
        raise InputError(f"start={start} skips all {len(everything)} frames of {frames}.")
    notes: list[str] = []
    results = overlays.read_results(source, clouds, tracks=not boxes) if (source := boxes or tracks) else {}
    truth = overlays.read_labels(labels, clouds) if labels else _own_labels(frames, clouds, notes)
    if source and len(results) < len(clouds):
        notes.append(f"{source} has no entry for {len(clouds) - len(results)} of the {len(clouds)} frames.")

    def load(index: int) -> Scene:
        found = results.get(clouds[index], Boxes.of())
        shown = found[(found.ids >= 0) | (found.scores >= min_score)]
        return Scene(read_cloud(clouds[index], columns), shown, truth.get(clouds[index], Boxes.of()))

    names = _distinct_names(clouds)
    if to == "window" or (to == "auto" and has_display()):
        try:
            window = Window(names, load, rate_hz)
        except InputError as error:
            if to == "window":
                raise
            notes.append(f"These are pictures, as no window could be opened. {error}")
        else:
            window.run()
            return Outcome(notes=notes)

    folder = Path(out) / "pictures" if to != "gif" else None
    gif = Path(out) / "frames.gif" if to == "gif" or (to == "auto" and len(clouds) > 1) else None
    storage.check_replaceable(*filter(None, (folder, gif)))
    if gif and len(names) > MOST_FRAMES_IN_A_GIF:
        notes.append(f"The GIF holds the first {MOST_FRAMES_IN_A_GIF} frames. Choose others with start=.")
    film = Film(rate_hz)
    with storage.atomic_folder(folder) if folder else nullcontext() as staged:
        for picture in _draw(names if folder else names[:MOST_FRAMES_IN_A_GIF], load, extent_m, size_px):
            if staged:
                storage.write_atomic(staged / f"{picture.title}.png", encode_png(picture.image))
            if gif and len(film.frames) < MOST_FRAMES_IN_A_GIF:
                film.add(picture.image)
    if gif:
        storage.write_atomic(gif, film.encode_gif())
    return Outcome([path for path in (folder, gif) if path], notes=notes)


def _own_labels(frames: str | Path, clouds: list[Path], notes: list[str]) -> overlays.ByFrame:
    if not any(re.search("label|lbl", str(path.relative_to(frames)).lower()) for path in list_files(frames)):
        return {}
    try:
        return overlays.labels_within(frames, clouds)
    except InputError as error:
        notes.append(f"No labels are shown. {error}")
        return {}


def _distinct_names(clouds: list[Path]) -> list[str]:
    """Frame names, with as much of their paths as it takes to tell them apart."""
    names = [frame_name(cloud) for cloud in clouds]
    depth = 1
    while len(set(names)) < len(names):
        names, depth = ["/".join(cloud.parts[-depth:]) for cloud in clouds], depth + 1
    return names


def _draw(
    names: list[str], load: Callable[[int], Scene], extent_m: tuple[float, ...] | None, size_px: int
) -> Iterator[Picture]:
    """All in one view, so that they can be played as a film."""
    if extent_m is None:
        samples = [load(index) for index in range(0, len(names), -(-len(names) // FRAMES_THAT_SET_THE_VIEW))]
        points = np.vstack([scene.points[:, :3] for scene in samples])
        extent_m = extent_of(Scene(points, Boxes.join([b for scene in samples for b in (scene.boxes, scene.labels)])))
    for index, name in enumerate(progress.track(names, "Drawing")):
        scene = load(index)
        picture = birds_eye(scene.points, scene.boxes, scene.labels, title=name, extent_m=extent_m, size_px=size_px)
        write_text(picture.image, name, (picture.image.shape[1] - 10 * len(name) - 10, 22), LABEL_COLOUR)
        if index == 0:
            wandb_logging.log_pictures([picture])
        yield picture
