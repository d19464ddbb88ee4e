"""Fit a digital twin of a fixed site."""

from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from lidar_sim2real.formats.clouds import find_frames
from lidar_sim2real.geometry.points import Bounds
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.provenance import Dataset
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.report.twin import RESULTS, write_twin
from lidar_sim2real.simulation.config import Rig
from lidar_sim2real.simulation.twin.fitting import fit_twin
from lidar_sim2real.storage import check_replaceable


def twin(
    *,
    real: str | Path,
    sensor: Rig | str | Path | None = None,
    kit: str | Path | None = None,
    dataset: Dataset | None = None,
    bounds_m: Bounds | None = None,
    columns: PositiveInt | None = None,
    topic: str | None = None,
    seed: NonNegativeInt = 0,
    out: str | Path = "outputs/twin",
) -> Outcome:
    """Fit a digital twin of a fixed site to its unlabelled frames.

    Args:
        real: a folder, zip or ROS bag of the site's frames: 16 or more, best some seconds apart.
        sensor: the rig that recorded them: a preset, a YAML file or LUMPI's meta.json. One sensor needs none.
        kit: a starting kit, whose forbidden frames are left out under any name.
        dataset: give lumpi for renamed frames of LUMPI's Measurement4, to leave out its forbidden ids without a kit.
        bounds_m: the lowest x, y and z to model, then the highest. By default the kit's range, or all of the frames.
        columns: the number of values for each point in a .bin file, where that is ambiguous.
        topic: which of a bag's point cloud topics to read, if it has several.
        seed: fixes the simulations that calibrate the twin.
        out: the folder to write to. Give it to `simulate` as twin=.

    Examples:
        lidar-sim2real twin real=pole.bag
        lidar-sim2real twin real=Measurement4/lidar sensor=lumpi kit=starting_kit out=outputs/twin
    """
    out = Path(out)
    check_replaceable(*(out / name for name in RESULTS))
    rig = None if sensor is None else Rig.load(sensor)
    fitted = fit_twin(find_frames(real, columns, topic), Guard(kit, dataset), rig, bounds_m, seed, reuse_from=out)
    return write_twin(fitted, out)
