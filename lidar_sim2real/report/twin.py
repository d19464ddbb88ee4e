"""A twin's folder: the twin, where it came from, and a picture to check it by."""

from pathlib import Path

import numpy as np

from lidar_sim2real import storage
from lidar_sim2real.formats import levelling
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.pictures import LABEL_COLOUR, birds_eye, encode_png, write_text
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.fitting import FittedTwin
from lidar_sim2real.simulation.twin.store import FILE_NAME, save_twin

_PROVENANCE = "provenance.json"
_COMPARISON = "comparison.png"
RESULTS = (FILE_NAME, _PROVENANCE, _COMPARISON, levelling.FILE_NAME)
_TITLE_PX = 28
_FRAME_GREY = 70


def write_twin(fitted: FittedTwin, out: Path) -> Outcome:
    twin = fitted.twin
    with storage.results(out, RESULTS) as staged:
        save_twin(twin, staged)
        storage.write_json(staged / _PROVENANCE, twin.provenance.model_dump(mode="json"))
        (staged / _COMPARISON).write_bytes(encode_png(_comparison(fitted, staged)))
        (staged / levelling.FILE_NAME).write_bytes(levelling.levelling_bytes({"site": twin.levelling}))
    scores: dict[str, float | None] = {
        "frames": len(twin.provenance.real_frames),
        "sensors": len(twin.rig.lidars),
        "triangles": len(twin.environment.mesh.triangles),
    }
    notes = list(fitted.notes)
    if not twin.levelling.is_identity:
        notes.append(
            f"The twin and its simulated frames are in level, centred axes, {twin.levelling.tilt_deg:.1f}° from the "
            f"real frames' own. {levelling.FILE_NAME} has the transform."
        )
    return Outcome([out / name for name in RESULTS], scores, notes)


def _comparison(fitted: FittedTwin, folder: Path) -> np.ndarray:
    """A real frame from above, beside one simulated from the twin in `folder`."""
    simulated = next(Generator(Simulation(twin=folder, seed=fitted.twin.provenance.seeds[0])).frames(1))
    labels = Boxes.of(simulated.boxes.values, simulated.boxes.names)  # without ids, to be coloured by class
    left, bottom, _, right, top, _ = fitted.twin.bounds_m
    extent_m = (left, bottom, right, top)
    return np.hstack(
        [
            _titled("Real", birds_eye(fitted.example, extent_m=extent_m).image),
            _titled("Simulated", birds_eye(simulated.points, labels, extent_m=extent_m).image),
        ]
    )


def _titled(title: str, image: np.ndarray) -> np.ndarray:
    """Under a bar with the title, and within a frame that parts it from its neighbour."""
    titled = np.pad(image, ((_TITLE_PX, 1), (1, 1), (0, 0)), constant_values=_FRAME_GREY)
    write_text(titled, title, (10, _TITLE_PX - 9), LABEL_COLOUR)
    return titled
