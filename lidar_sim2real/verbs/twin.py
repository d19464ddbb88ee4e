"""Fit a digital twin of a fixed site."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from lidar_sim2real import progress
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import Dataset, Provenance, RealFrame
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.pictures import birds_eye, encode_png
from lidar_sim2real.simulation.config import Rig, Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.fitting import fit_site
from lidar_sim2real.simulation.twin.store import FILE_NAME, Twin, save_twin
from lidar_sim2real.storage import check_replaceable, write_atomic, write_json


def twin(
    *,
    real: str | Path,
    sensor: Rig | str | Path = "lumpi",
    kit: str | Path | None = None,
    dataset: Dataset = "lumpi",
    bounds_m: tuple[float, float, float, float, float, float] | None = None,
    columns: PositiveInt | None = None,
    seed: NonNegativeInt = 0,
    out: str | Path = "outputs/twin",
) -> Outcome:
    """Fit a digital twin of a fixed site to its unlabelled frames.

    Args:
        real: a folder or zip of the site's frames: 16 or more, best some seconds apart.
        sensor: the rig that recorded them: a preset, a YAML file or LUMPI's meta.json.
        kit: a starting kit, whose forbidden frames are left out under any name.
        dataset: whose frame numbers these are. LUMPI's forbidden numbers apply only to lumpi.
        bounds_m: the lowest x, y and z to model, then the highest. By default the kit's range, or all of the frames.
        columns: the number of values for each point in a .bin file, where that is ambiguous.
        seed: fixes the simulations that calibrate the twin.
        out: the folder to write to. Give it to `simulate` as twin=.

    Examples:
        lidar-sim2real twin real=Measurement4/lidar sensor=lumpi kit=starting_kit out=outputs/twin
    """
    out, rig, guard = Path(out), Rig.load(sensor), Guard(kit, dataset)
    provenance_path, picture_path = out / "provenance.json", out / "comparison.png"
    check_replaceable(out / FILE_NAME, provenance_path, picture_path)
    records: dict[Path, RealFrame] = {}

    def read_frames() -> Iterator[np.ndarray]:
        for frame in progress.track(guard.admit(real, columns), "Reading frames", len(records) or None):
            records[frame.path] = frame.record
            yield frame.points

    fit = fit_site(read_frames, rig, bounds_m or (guard.kit.range_m if guard.kit else None), seed)
    provenance = Provenance(seeds=[seed], real_frames=list(records.values()))
    written = [save_twin(Twin(fit.stage, fit.rig, fit.background.bounds_m, provenance), out)]
    written.append(write_json(provenance_path, provenance.model_dump(mode="json")))

    simulated = next(Generator(Simulation(twin=out, seed=seed)).frames(1))
    left, bottom, _, right, top, _ = fit.background.bounds_m
    sides = [(fit.example, None), (simulated.points, Boxes.of(simulated.boxes.values, simulated.boxes.names))]
    images = [birds_eye(points, boxes, extent_m=(left, bottom, right, top)).image for points, boxes in sides]
    written.append(write_atomic(picture_path, encode_png(np.hstack(images))))
    scores = {"frames": len(records), "sensors": len(fit.rig.lidars), "triangles": len(fit.stage.mesh.triangles)}
    return Outcome(written, dict(scores), [*guard.notes, *fit.notes])
