"""The `view` verb."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import find_frames
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report import overlays
from lidar_sim2real.report.playback import MOST_FRAMES_IN_A_GIF, Playback
from lidar_sim2real.report.viewer import Viewer, has_display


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
    topic: str | None = None,
    out: str | Path = "outputs/view",
) -> Outcome:
    """Look at frames with their boxes or tracks, in a 3D window or as pictures.

    In the window, the arrow keys step through the frames, Space plays and Q closes. It needs the 'viewer' extra.

    Args:
        frames: a point cloud, a folder or zip of them, or a ROS bag. A whole data set's folder brings its labels along.
        boxes: detections, coloured by class: predictions.json, a submission or detection_result.
        tracks: tracks, coloured by id: tracking_result or its zip.
        labels: drawn in white, from a simulated set, Apollo, KITTI, LUMPI, UT-LUMPI or a detection_gt.json.
        to: auto opens a window if it can, and otherwise writes both PNG and GIF.
        min_score: hide detections below this score.
        start: how many frames to skip.
        count: how many frames to show. By default, all.
        extent_m: the area in pictures, as [x min,y min,x max,y max]. By default, where the points are.
        size_px: the longer side of pictures.
        rate_hz: frames a second, in a GIF and when playing.
        columns: float32 values a point in .bin files, where their length or folder doesn't tell.
        topic: which of a bag's point cloud topics to read, if it has several.
        out: the folder for pictures.

    Examples:
        lidar-sim2real view frames=kit/detection_test_frames boxes=outputs/submit/submission.zip
        lidar-sim2real view frames=drive/pcd tracks=outputs/track labels=drive/label to=gif
    """
    if boxes and tracks:
        raise InputError("Give either boxes= or tracks=, not both.")
    if extent_m and not (extent_m[0] < extent_m[2] and extent_m[1] < extent_m[3]):
        raise InputError("extent_m must be [x min,y min,x max,y max], with each minimum below its maximum.")
    everything = find_frames(frames, columns, topic)
    if not (chosen := everything[start:][:count]):
        raise InputError(f"start={start} skips all {len(everything)} frames of {frames}.")
    notes: list[str] = []
    source = boxes or tracks
    results = overlays.read_results(source, chosen, tracks=not boxes) if source else {}
    truth = overlays.read_labels(labels, chosen) if labels else overlays.own_labels(frames, chosen, notes)
    if source and len(results) < len(chosen):
        notes.append(f"{source} has no entry for {len(chosen) - len(results)} of the {len(chosen)} frames.")
    playback = Playback(chosen, results, truth, min_score, rate_hz)

    if to == "window" or (to == "auto" and has_display()):
        try:
            viewer = Viewer(playback.names, playback.load, rate_hz)
        except InputError as error:
            if to == "window":
                raise
            notes.append(f"These are pictures, as no window could be opened. {error}")
        else:
            viewer.run()
            return Outcome(notes=notes)
    as_gif = to == "gif" or (to == "auto" and len(chosen) > 1)
    if as_gif and len(chosen) > MOST_FRAMES_IN_A_GIF:
        notes.append(f"The GIF holds the first {MOST_FRAMES_IN_A_GIF} frames. Choose others with start=.")
    return Outcome(playback.write(Path(out), extent_m, size_px, as_png=to != "gif", as_gif=as_gif), notes=notes)
