"""A small starting kit of simulated frames, with labels, so that `submit` can be tried without any data."""

from pathlib import Path

from lidar_sim2real import progress, storage
from lidar_sim2real.challenges.urbantwin.entry import frames_like_the_kit, in_track_classes
from lidar_sim2real.formats import kit
from lidar_sim2real.formats.clouds import cloud_bytes
from lidar_sim2real.formats.lumpi import CLASSES
from lidar_sim2real.formats.predictions import predictions_bytes
from lidar_sim2real.formats.text import json_bytes
from lidar_sim2real.simulation.config import Simulation

FRAMES = 12
NOTE = (
    "This is a demo: its score is on simulated data, and says nothing about real frames. "
    "For an entry, give kit= and signer=."
)
_FIRST_SCENE = 2**40  # far from the scenes of the submitted frames


def demo_track() -> kit.Track:
    return kit.Track(
        track_name="Simulated LUMPI",
        point_cloud_range=(-40, -40, -5, 40, 40, 5),
        detection_test_frame_ids=[f"{900_000 + 100 * number}" for number in range(FRAMES)],
        class_names=list(CLASSES),
        normalization=kit.ENDPOINTS,
    )


def write_kit(folder: Path, simulation: Simulation) -> Path:
    """Each scene gives a test frame and a realism frame, and none was trained on."""
    track = demo_track()
    ids = track.detection_test_frame_ids
    made = frames_like_the_kit(simulation, track, range(_FIRST_SCENE, _FIRST_SCENE + FRAMES), per_scene=2)
    frames = list(progress.track(made, "Simulating a kit", 2 * FRAMES))
    tests = dict(zip(ids, frames[::2], strict=True))
    references = frames[1::2]
    labels = {name: in_track_classes(frame.boxes, track) for name, frame in tests.items()}
    files = {
        kit.IDS_FILE: json_bytes(ids),
        kit.FORBIDDEN_FILE: "\n".join(["# Simulated frames.", *ids, ""]).encode(),
        **{f"{kit.TEST_FOLDER}/{name}.bin": cloud_bytes(frame.points) for name, frame in tests.items()},
        "reference/config.json": json_bytes(track.model_dump()),
        f"reference/{kit.LABELS_FILE}": predictions_bytes(labels, scored=False),
        **{f"reference/{kit.REFERENCE_FOLDER}/{n:04d}.bin": cloud_bytes(f.points) for n, f in enumerate(references, 1)},
    }
    with storage.atomic_folder(folder) as staged:
        for name, content in files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(content)
    return folder
