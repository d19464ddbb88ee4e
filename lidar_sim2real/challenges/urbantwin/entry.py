"""What an UrbanTwin entry is made of: each track's simulation, the submitted frames and the detections."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from lidar_sim2real import progress
from lidar_sim2real.challenges.urbantwin.submission import FRAME_COUNT
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.kit import TEST_FOLDER, Kit, Track
from lidar_sim2real.geometry.boxes import Boxes, LabelledFrame
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.points import crop, without_null_returns
from lidar_sim2real.kinds import STAND_INS, Kind, class_for, kind_of
from lidar_sim2real.metrics.labelled import predictions_in
from lidar_sim2real.processes import map_in_processes
from lidar_sim2real.simulation.config import Rig, Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.scene import Scene
from lidar_sim2real.simulation.twin.store import load_twin

if TYPE_CHECKING:
    from lidar_sim2real.detection.detector import Detector

POINTS_PER_FRAME = 50_000  # what the organisers thin their frames to
_RAYS_PER_FRAME = 120_000  # usually give more points than that
V2X_NULL_SHARE = 0.31
# A track without a class for riders counts them as pedestrians, as V2X-Real does. Its vans are trucks.
_STAND_INS: Mapping[str, tuple[Kind, ...]] = {
    **STAND_INS,
    "bicycle": ("motorcycle", "person"),
    "motorcycle": ("bicycle", "person"),
}
_V2X_STAND_INS: Mapping[str, tuple[Kind, ...]] = {**_STAND_INS, "van": ("truck",)}


def convention_of(track: Track) -> str:
    return "v2x_real" if track.is_v2x_real else "lumpi"


def for_track(simulation: Simulation, track: Track) -> Simulation:
    """With the track's range and, for V2X-Real, its sensor and labels in place of LUMPI's."""
    simulation = simulation.replace(site=simulation.site.replace(bounds_m=track.point_cloud_range))
    if track.is_v2x_real and simulation.sensor == Rig.load("lumpi"):
        simulation = simulation.replace(sensor="v2x_real")
    if track.is_v2x_real and simulation.labels.preset_name() == "lumpi":
        simulation = simulation.replace(labels="v2x_real")
    return simulation


def frames_like_the_kit(
    simulation: Simulation, track: Track, scenes: Sequence[int], per_scene: int = 1
) -> Iterator[LabelledFrame]:
    """Each scene's frames, stored as the organisers store theirs: in their axes, cropped and thinned at random."""
    generator = Generator(simulation)
    twin = load_twin(simulation.twin) if simulation.twin else None
    levelling = twin.levelling if twin else Levelling()
    # Rays whose points would be thinned away need not be cast.
    rays = sum(lidar.ray_count() for lidar in (twin.rig if twin else simulation.sensor).lidars)
    enough = min(_RAYS_PER_FRAME / max(rays, 1), 1)

    def frames_of(index: int, density: float = enough) -> list[LabelledFrame]:
        scene = generator.scene(index, density=density)
        frames = [_frame_like_the_kit(scene, levelling, track) for _ in range(per_scene)]
        if density < 1 and any(len(frame.points) < POINTS_PER_FRAME for frame in frames):
            return frames_of(index, 1)
        return frames

    yield from frames_of(scenes[0])  # compiles the kernels, once for all the workers
    yield from chain.from_iterable(map_in_processes(frames_of, scenes[1:]))


def _frame_like_the_kit(scene: Scene, levelling: Levelling, track: Track) -> LabelledFrame:
    frame = scene.scan(scene.snapshot())
    points = crop(levelling.frame_points(frame.points), track.point_cloud_range)
    if track.is_v2x_real:
        # It stores (0, 0, 0) for a ray that found nothing. A scene can't tell those from hits beyond its range.
        missed = sum(len(scanner.rings) for scanner in scene.scanners) - len(points)
        nulls = min(missed, round(len(points) * V2X_NULL_SHARE / (1 - V2X_NULL_SHARE)))
        points = np.pad(points, ((0, nulls), (0, 0)))
    kept = scene.rng.choice(len(points), min(len(points), POINTS_PER_FRAME), replace=False)
    return LabelledFrame(points[kept], levelling.to_frame(frame.boxes))


def submitted_frames(simulation: Simulation, track: Track, seed: int) -> list[np.ndarray]:
    """(N, 3) points from a scene each, as the score pools the frames and so rewards the generator's whole variety."""
    frames = frames_like_the_kit(simulation, track, range(seed * FRAME_COUNT, (seed + 1) * FRAME_COUNT))
    return [frame.points for frame in progress.track(frames, "Simulating the submitted frames", FRAME_COUNT)]


def check_test_frames(kit: Kit, track: Track) -> None:
    """That every test frame is there and can be read, before any long work."""
    ids = track.detection_test_frame_ids
    if set(ids) != set(kit.test_ids):
        raise InputError(f"The kit {kit.source} and the reference's config.json list different test frames.")
    if missing := [frame for frame in ids if frame not in kit.test_frames]:
        raise InputError(
            f"{kit.source} lacks {len(missing)} of its test frames, such as {TEST_FOLDER}/{missing[0]}.bin."
        )
    for frame in ids:
        read_cloud(kit.test_frames[frame])


def detect_test_frames(detector: "Detector", kit: Kit, track: Track) -> tuple[dict[str, Boxes], list[str]]:
    """Inference, the one use of test frames. Each is seen alone, and only its boxes are kept, in its own axes.

    The notes name the frames that were passed over as implausible.
    """
    ids = track.detection_test_frame_ids
    paths = [kit.test_frames[frame] for frame in ids]
    found = detector.detect_each(paths, lambda path: without_null_returns(read_cloud(path)))
    detections = dict(zip(ids, progress.track(found, "Detecting", len(ids)), strict=True))
    notes = [f"No boxes for {each.refusal}" for each in detections.values() if each.refusal]
    return {frame: in_track_classes(each.boxes, track) for frame, each in detections.items()}, notes


def in_track_classes(boxes: Boxes, track: Track) -> Boxes:
    return predictions_in(boxes, track.class_names, _stand_ins(track))


def _stand_ins(track: Track) -> Mapping[str, tuple[Kind, ...]]:
    return _V2X_STAND_INS if track.is_v2x_real else _STAND_INS


def class_notes(class_kinds: Mapping[str, str], track: Track) -> list[str]:
    """How a detector's classes are renamed for this track. A detector that has none of them is refused."""
    track_kinds = {name: kind_of(name) for name in track.class_names}
    names = {name: class_for(name, kind, track_kinds, _stand_ins(track)) for name, kind in class_kinds.items()}
    if not any(names.values()):
        raise InputError(f"The detector's classes, {list(names)}, have no match in the kit's, {track.class_names}.")
    changed = [f"{old} as {new or 'nothing'}" for old, new in names.items() if old.lower() != (new or "").lower()]
    return [f"The detector has other classes than this track. It submits {', '.join(changed)}."] if changed else []
