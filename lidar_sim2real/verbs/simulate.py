"""The `simulate` verb."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from lidar_sim2real.formats.simulated_set import LAYOUT_FOLDERS, MANIFEST
from lidar_sim2real.guard.labelled import LabelledSet, renamed
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import usable_cores
from lidar_sim2real.simulation.config import LabelConvention, Rig, Share, Simulation, Site
from lidar_sim2real.simulation.labels import fit_convention
from lidar_sim2real.simulation.saving import Request, save_set
from lidar_sim2real.storage import write_atomic

_MOST_FRAMES_TO_FIT = 500


def simulate(
    *,
    site: Site | str | Path = "lumpi",
    sensor: Rig | str | Path | None = None,
    labels: LabelConvention | str | Path | None = None,
    twin: str | Path | None = None,
    fit_labels: str | Path | None = None,
    kit: str | Path | None = None,
    count: PositiveInt = 50,
    layout: Literal["plain", "openpcdet", "apollo"] = "plain",
    rate_hz: PositiveFloat | None = None,
    sequence_length: PositiveInt = 120,
    density: Share = 1.0,
    seed: NonNegativeInt = 0,
    workers: PositiveInt | None = None,
    shard: NonNegativeInt = 0,
    shards: PositiveInt = 1,
    out: str | Path = "outputs/simulate",
) -> Outcome:
    """Simulate labelled frames or sequences, and save them.

    Args:
        site: lumpi, street or a YAML file.
        sensor: a preset, a YAML file or LUMPI's meta.json. By default, the site's own.
        labels: the label convention. By default, the site's own.
        twin: a folder written by `twin`, whose place and sensors are used instead.
        fit_labels: real labelled frames whose median box sizes the convention takes. It is saved as labels.yaml.
        kit: a starting kit, whose forbidden frames are kept out of fit_labels.
        count: how many frames.
        layout: plain (frames/*.bin as N×3, and labels), openpcdet or apollo.
        rate_hz: makes sequences at this rate, with track ids, poses and motion, instead of unrelated frames.
        sequence_length: frames in each sequence.
        density: the share of the rays to keep.
        seed: the same seed gives the same files.
        workers: processes to use. By default, one for each core.
        shard: which of `shards` jobs this is, from 0.
        shards: how many jobs share the work and the `out` folder.
        out: the folder to write to.

    Examples:
        lidar-sim2real simulate site=lumpi count=50
        lidar-sim2real simulate site=street sensor=apollo labels=apollo layout=apollo rate_hz=2 count=240
    """
    out = Path(out)
    simulation = Simulation(site=site, sensor=sensor, labels=labels, twin=twin, seed=seed)
    written: list[Path] = []
    notes: list[str] = []
    if fit_labels:
        convention, notes = _fitted(simulation.labels, fit_labels, kit)
        simulation = simulation.replace(labels=convention)
        written.append(
            write_atomic(
                out / "labels.yaml", yaml.safe_dump(convention.model_dump(mode="json"), sort_keys=False).encode()
            )
        )
    request = Request(
        simulation=simulation,
        count=count,
        layout=layout,
        density=density,
        rate_hz=rate_hz,
        sequence_length=sequence_length,
    )
    if not save_set(request, out, workers or usable_cores(), shard, shards):
        notes.append(f"Shard {shard} is done. The set appears in {out} when the last of {shards} ends.")
        return Outcome(written, notes=notes)
    written += [path for name in (*LAYOUT_FOLDERS[layout], MANIFEST) if (path := out / name).exists()]
    return Outcome(written, notes=notes)


def _fitted(base: LabelConvention, folder: str | Path, kit: str | Path | None) -> tuple[LabelConvention, list[str]]:
    real = LabelledSet(folder, kit, "label_statistics", count=_MOST_FRAMES_TO_FIT)
    convention = fit_convention(base, (renamed(file.boxes, base.classes()) for file in real.files))
    return convention.replace(fitted_to=(*base.fitted_to, *real.provenance.real_frames)), real.notes
