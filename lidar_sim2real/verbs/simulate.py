"""The `simulate` verb."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt

from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.conventions.medians import with_median_sizes
from lidar_sim2real.formats.simulated_set import MANIFEST, Layout
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.processes import usable_cores
from lidar_sim2real.simulation.config import Rig, Simulation, Site
from lidar_sim2real.simulation.labels import typical_sizes
from lidar_sim2real.simulation.saving import Density, FrameCount, Rate, SequenceLength, SetSettings, save_set
from lidar_sim2real.storage import write_atomic

MOST_FRAMES_TO_FIT = 500


def simulate(
    *,
    site: Site | str | Path = "lumpi",
    sensor: Rig | str | Path | None = None,
    labels: LabelConvention | str | Path | None = None,
    twin: str | Path | None = None,
    fit_labels: str | Path | None = None,
    kit: str | Path | None = None,
    count: FrameCount = 50,
    layout: Layout = "plain",
    rate_hz: Rate | None = None,
    sequence_length: SequenceLength = 120,
    density: Density = 1.0,
    seed: NonNegativeInt = 0,
    workers: Annotated[int, Field(gt=0, le=256)] | None = None,
    shard: NonNegativeInt = 0,
    shards: Annotated[int, Field(gt=0, le=10_000)] = 1,
    out: str | Path = "outputs/simulate",
) -> Outcome:
    """Simulate labelled frames or sequences, and save them.

    Args:
        site: a preset or a YAML file.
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
    notes: list[str] = []
    if fit_labels:
        real = LabelledSet(fit_labels, kit, "label_statistics", count=MOST_FRAMES_TO_FIT)
        fitted = with_median_sizes(
            simulation.labels, (file.boxes for file in real.files), typical_sizes(simulation.site)
        )
        simulation = simulation.replace(labels=fitted.including(real.provenance))
        notes += real.notes
    settings = SetSettings(
        simulation=simulation,
        count=count,
        layout=layout,
        density=density,
        rate_hz=rate_hz,
        sequence_length=sequence_length,
    )
    manifest = save_set(settings, out, workers or usable_cores(), shard, shards)
    written = [write_atomic(out / "labels.yaml", simulation.labels.file_content())] if fit_labels else []
    if manifest is None:
        notes.append(f"Shard {shard} is done. The set appears in {out} when the last of {shards} ends.")
    else:
        notes.append(f"{count:,} frames, {manifest['labels']:,} labels.")
        written += [out / name for name in (*manifest["folders"], MANIFEST)]
    return Outcome(written, notes=notes)
