"""What an UrbanTwin entry is made of: each track's simulation, the submitted frames and the detections."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import read_cloud, without_null_returns
from lidar_sim2real.formats.kit import TEST_FOLDER, Kit, Track
from lidar_sim2real.formats.submission import FRAME_COUNT
from lidar_sim2real.geometry.boxes import Boxes, LabelledFrame
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.simulation.config import LabelConvention, Rig, Simulation
from lidar_sim2real.simulation.generator import Generator

POINTS_PER_FRAME = 50_000  # what the organisers thin their frames to
V2X_NULL_SHARE = 0.31
_DUPLICATE_IOU = 0.3
# Where a track lacks a class, the first of these that it has. V2X-Real counts riders as pedestrians.
_STAND_INS = {
    "person": ("pedestrian",),
    "pedestrian": ("person",),
    "car": ("vehicle",),
    "vehicle": ("car",),
    "van": ("vehicle", "car"),
    "bus": ("truck",),
    "cyclist": ("bicycle", "pedestrian"),
    "bicycle": ("cyclist", "pedestrian"),
    "motorcycle": ("cyclist", "pedestrian"),
}


def for_track(simulation: Simulation, track: Track) -> Simulation:
    """With the track's range and, for V2X-Real, its sensor and labels in place of LUMPI's."""
    simulation = simulation.replace(site=simulation.site.replace(bounds_m=track.point_cloud_range))
    if track.is_v2x_real and simulation.sensor == Rig.load("lumpi"):
        simulation = simulation.replace(sensor=Rig.load("ouster").replace(mount="fixed"))
    if track.is_v2x_real and simulation.labels == LabelConvention.load("lumpi"):
        simulation = simulation.replace(labels="v2x_real")
    return simulation


def frames_like_the_kit(simulation: Simulation, track: Track, scenes: Sequence[int]) -> Iterator[LabelledFrame]:
    """A frame from each scene, stored as the organisers store theirs: cropped to the range and thinned at random."""
    generator = Generator(simulation)
    for index in scenes:
        scene = generator.scene(index)
        frame = scene.scan(scene.snapshot())
        points = track.crop(frame.points[:, :3])
        if track.is_v2x_real:
            # It stores (0, 0, 0) for a ray that found nothing. A scene can't tell those from hits beyond its range.
            missed = sum(len(scanner.rings) for scanner in scene.scanners) - len(points)
            nulls = min(missed, round(len(points) * V2X_NULL_SHARE / (1 - V2X_NULL_SHARE)))
            points = np.pad(points, ((0, nulls), (0, 0)))
        kept = scene.rng.choice(len(points), min(len(points), POINTS_PER_FRAME), replace=False)
        yield LabelledFrame(points[kept], frame.boxes)


def submitted_frames(simulation: Simulation, track: Track, seed: int) -> list[np.ndarray]:
    """A scene each, as the score pools the frames and so rewards the generator's whole variety."""
    frames = frames_like_the_kit(simulation, track, range(seed * FRAME_COUNT, (seed + 1) * FRAME_COUNT))
    return [frame.points for frame in progress.track(frames, "Simulating the submitted frames", FRAME_COUNT)]


def frames_to_detect(kit: Kit, track: Track) -> dict[str, Path]:
    """The file of every test frame, checked before any long work."""
    ids = track.detection_test_frame_ids
    if set(ids) != set(kit.test_ids):
        raise InputError(f"The kit {kit.source} and the reference's config.json list different test frames.")
    if missing := [frame for frame in ids if frame not in kit.test_frames]:
        raise InputError(
            f"{kit.source} lacks {len(missing)} of its test frames, such as {TEST_FOLDER}/{missing[0]}.bin."
        )
    for frame in ids:
        read_cloud(kit.test_frames[frame])
    return {frame: kit.test_frames[frame] for frame in ids}


def detect_frames(detector: Callable[[np.ndarray], Boxes], frames: dict[str, Path], track: Track) -> dict[str, Boxes]:
    """Inference, the one use of test frames. Each is seen alone, and only its boxes are kept."""
    return {
        frame: in_track_classes(detector(without_null_returns(read_cloud(path))), track)
        for frame, path in progress.track(frames.items(), "Detecting")
    }


def track_class(name: str, track: Track) -> str | None:
    spelt = {known.lower(): known for known in track.class_names}
    return next((spelt[key] for key in (name.lower(), *_STAND_INS.get(name.lower(), ())) if key in spelt), None)


def in_track_classes(boxes: Boxes, track: Track) -> Boxes:
    """Renamed, and without the weaker box where two classes become one, as a Car and a Van on one vehicle do."""
    names = np.array([track_class(name, track) or "" for name in boxes.names.tolist()], np.str_)
    kept = names != ""
    merged = (names[:, None] == names) & (boxes.names[:, None] != boxes.names)
    if merged.any():
        rivals = merged & (iou_matrix(boxes.values, boxes.values, bev=True) > _DUPLICATE_IOU)
        for row in np.argsort(-boxes.scores, kind="stable"):
            kept &= ~(rivals[row] & kept[row])
    return replace(boxes, names=names)[kept]
