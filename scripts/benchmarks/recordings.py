"""What is worked out from frames alone: a moving sensor's poses, and a fixed sensor's pose and beams."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from lidar_sim2real import simulate
from lidar_sim2real.challenges.apollo.score import read_reference
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.recordings import open_recordings
from lidar_sim2real.formats.sequences import find_sequences
from lidar_sim2real.geometry.poses import tilt_deg, transform_points
from lidar_sim2real.simulation.config import Lidar, Rig, Simulation, Site
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.sensor.data_sheets import DATA_SHEETS
from lidar_sim2real.simulation.twin.beams import pose_of
from lidar_sim2real.simulation.twin.rig_fitting import fit_rig
from lidar_sim2real.simulation.twin.site_frames import FEWEST_FRAMES, sample_site
from lidar_sim2real.tracking.scenery import Scenery
from lidar_sim2real.tracking.sensor_motion import with_poses

DRIVES = (("kitti", 10), ("beams32", 10), ("ouster", 5), ("beams40", 2))  # sensors and rates
SITE_BOUNDS_M = (-70, -70, -5, 70, 70, 20)
SEEN_BEAM_POINTS = 50
MERGED_RIGS = 8


def steps_of(poses: np.ndarray) -> np.ndarray:
    return np.linalg.inv(poses[:-1]) @ poses[1:]


def print_drive(title: str, folder: Path) -> None:
    """The labels stand in for detections, so that the figures don't depend on a checkpoint."""
    sequences = find_sequences(folder / "pcd")
    ((name, given),) = open_recordings(sequences, folder / "pose", 10).items()
    clouds, labels = sequences[name], read_reference(folder, sequences)[name]
    started_s = time.process_time()
    poses = with_poses(replace(given, pose_source="assumed"), clouds, labels).poses
    frame_ms = 1000 * (time.process_time() - started_s) / len(poses)
    errors_m = np.linalg.norm(steps_of(poses)[:, :3, 3] - steps_of(given.poses)[:, :3, 3], axis=1)
    path_m = np.linalg.norm(steps_of(given.poses)[:, :3, 3], axis=1).sum()
    end_m = np.linalg.norm((np.linalg.inv(given.poses[0]) @ given.poses[-1] - poses[-1])[:3, 3])
    scenery = [Scenery.of(clouds[frame].read(), labels[frame]).upright for frame in given.frames]
    gaps_m = [
        np.mean(
            [
                np.median(KDTree(earlier).query(transform_points(later[::8], step))[0])
                for earlier, later, step in zip(scenery[:-1], scenery[1:], steps_of(each), strict=True)
            ]
        )
        for each in (poses, given.poses)
    ]
    print(
        f"| {title} | {len(poses)} | {path_m:.0f} | {np.median(errors_m):.3f}; {errors_m.max():.3f} | {end_m:.2f} | "
        f"{gaps_m[0]:.3f}; {gaps_m[1]:.3f} | {frame_ms:.0f} |"
    )


def print_poses(data: Path) -> None:
    print("| Drive | Frames | Path, m | Step error, m: median; worst | Error at the end, m | ", end="")
    print("Scenery's gap, m: estimated; given | Processor ms a frame |\n" + "|---" * 7 + "|")
    print_drive("`contest/drive`, 2 Hz", data / "contest" / "drive")
    for seed, (sensor, rate_hz) in enumerate(DRIVES):
        with tempfile.TemporaryDirectory() as out:
            simulate(site="street", sensor=sensor, rate_hz=rate_hz, count=20, layout="apollo", seed=seed, out=out)
            print_drive(f"Simulated `{sensor}`, {rate_hz} Hz", Path(out))


def on_a_pole(lidar: Lidar, rng: np.random.Generator) -> Lidar:
    bearing = rng.uniform(0, 2 * np.pi)
    x, y = rng.uniform(10, 20) * np.array([np.cos(bearing), np.sin(bearing)])
    rotation_deg = (np.degrees(bearing) + rng.uniform(150, 210), rng.uniform(0, 25), rng.normal(0, 2))
    return lidar.replace(position_m=(x, y, rng.uniform(2, 7)), rotation_deg=rotation_deg)


def sensor_errors(lidars: list[Lidar], seed: int) -> Iterator[tuple[str, list[float] | None]]:
    """For each way of saving the frames, the errors of the sensor that is found, or None if they are refused."""
    site = Site.load("lumpi").replace(bounds_m=SITE_BOUNDS_M)
    rig = Rig(mount="fixed", lidars=lidars, tilt_deg=0)
    scene = Generator(Simulation(site=site, sensor=rig, seed=seed)).scene(0)
    frames = [scene.scan(scene.snapshot()) for _ in range(FEWEST_FRAMES)]
    scanner = scene.scanners[0]
    beams_deg = np.zeros(lidars[0].beam_count())
    beams_deg[scanner.rings] = np.degrees(np.arcsin(scanner.reported[:, 2]))
    seen = np.bincount(np.concatenate([frame.rings[frame.sensors == 0] for frame in frames])) >= SEEN_BEAM_POINTS
    ways = {"Own axes": (np.linalg.inv(scanner.reported_pose), 4), "Site axes": (np.eye(4), 4)}
    for way, (to_saved, decimals) in (ways | {"Site axes, rounded to 1 cm": (np.eye(4), 2)}).items():
        shuffle = np.random.default_rng(seed).permutation
        saved = sample_site(shuffle(transform_points(frame.points, to_saved).round(decimals)) for frame in frames)
        try:
            found = fit_rig(None, saved, seed)[0].lidars[0]
        except InputError:
            yield way, None
            continue
        error = np.linalg.inv(saved.levelling.pose @ to_saved @ scanner.reported_pose) @ pose_of(found)
        offsets_deg = np.abs(np.degrees(found.elevations())[:, None] - beams_deg)
        missed = (offsets_deg.min(axis=0)[np.flatnonzero(seen)] > 0.05).mean()
        steps = abs(found.steps_per_turn / lidars[0].steps_per_turn - 1)
        position_mm = 1000 * float(np.linalg.norm(error[:3, 3]))
        yield way, [position_mm, tilt_deg(error[:3, 2]), offsets_deg.min(axis=1).max(), 100 * missed, 100 * steps]


def print_sensors(seed: int) -> None:
    rng = np.random.default_rng(seed)
    fans = {each.elevations_deg: each for family in DATA_SHEETS.values() for each in family if each.scan != "rosette"}
    sheets = list(fans.values())
    by_way: dict[str, list[list[float] | None]] = {}
    for number, sheet in enumerate(sheets):
        for way, errors in sensor_errors([on_a_pole(sheet, rng)], seed + number):
            by_way.setdefault(way, []).append(errors)
    print(
        "\n| Median; worst | Found | Position, mm | Tilt, ° | A sensor's worst beam, ° | Beams missed, % | Steps, % |"
    )
    print("|---" * 7 + "|")
    for way, rows in by_way.items():
        found = np.array([row for row in rows if row])
        cells = (f"{np.median(column):.3f}; {column.max():.3f} |" for column in found.T)
        print(f"| {way} | {len(found)} of {len(rows)} |", *cells)
    pairs = ([on_a_pole(sheets[row], rng) for row in rng.choice(len(sheets), 2)] for _ in range(MERGED_RIGS))
    refused = sum(next(sensor_errors(pair, seed + number))[1] is None for number, pair in enumerate(pairs))
    print(f"\n{refused} of {MERGED_RIGS} clouds that merge two sensors are refused.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds contest/")
    parser.add_argument("--only", choices=["poses", "sensors"])
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    if options.only != "sensors":
        print_poses(options.data)
    if options.only != "poses":
        print_sensors(options.seed)


if __name__ == "__main__":
    main()
