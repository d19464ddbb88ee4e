"""`track`, `validate`, and the Apollo contest's `submit` and `score`."""

import csv
import json
import shutil
import zipfile

import numpy as np
import pytest
from bag_files import write_bag
from PIL import Image

from lidar_sim2real import detect, score, simulate, submit, track, validate
from lidar_sim2real.challenges.apollo import files, rules
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.levelling import levelling_bytes
from lidar_sim2real.formats.predictions import predictions_bytes
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.metrics.contest import as_results
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator


@pytest.fixture
def drive(tmp_path):
    """A sensor at 10 m/s follows a car, and passes a parked one."""
    for number in range(0, 30, 5):
        cars = [f"1 {x} {y} -1 4 1.8 1.5 0" for x, y in ((15, 0), (40 - number, 5))]
        files = {
            f"boxes/7_1/{number}.txt": "".join(f"{car} 0.95\n" for car in cars),
            f"label/7_1/{number}.txt": "".join(f"{n} {car}\n" for n, car in enumerate(cars)),
            f"pose/result_7_1_frame/{number}_pose.txt": f"{number} {number / 10} {588000 + number} 4141000 0 0 0 0 1",
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(site="street", sensor="apollo", layout="apollo", rate_hz=2, count=3, workers=1, seed=5, out=folder)
    return folder


def last_speeds(out):
    with (out / "tracks.csv").open() as file:
        return [float(row["world_vx"]) for row in csv.DictReader(file)][-2:]


def test_track_writes_results_velocities_and_an_animation(drive):
    outcome = track(detections=drive / "boxes", poses=drive / "pose", reference=drive / "label", out=drive / "out")
    assert (outcome.scores["MOTA"], outcome.scores["mismatch_rate"]) == (1, 0)
    assert last_speeds(drive / "out") == pytest.approx([10, 0], abs=0.1)
    with Image.open(drive / "out/trails.gif") as animation:
        assert animation.n_frames == 6
    for submission in ("out", "out/tracking_result", "out/tracking_result.zip"):
        scores = score(challenge="apollo", submission=drive / submission, reference=drive / "label", out=drive / "s")
        assert scores.scores["total"] == 100


def test_pose_times_that_stand_still_give_way_to_frame_numbers(drive):
    for path in drive.rglob("*_pose.txt"):
        index, _, *rest = path.read_text().split()
        path.write_text(" ".join([index, "0", *rest]))
    track(detections=drive / "boxes", poses=drive / "pose", animate=False, out=drive / "out")
    assert last_speeds(drive / "out") == pytest.approx([10, 0], abs=0.1)


def test_a_sequence_without_detections_gets_empty_files(drive):
    for path in (drive / "boxes/7_1").iterdir():
        path.write_text("")
    assert track(detections=drive / "boxes", reference=drive / "label", out=drive / "out").scores["MOTA"] == 0
    assert [path.read_text() for path in (drive / "out/tracking_result/7_1").iterdir()] == [""] * 6


def test_a_missing_pose_or_result_is_named(drive):
    (drive / "pose/result_7_1_frame/10_pose.txt").unlink()
    with pytest.raises(InputError, match="no pose for frame 10 of sequence 7_1"):
        track(detections=drive / "boxes", poses=drive / "pose", out=drive / "out")
    (drive / "boxes/7_1/15.txt").unlink()
    with pytest.raises(InputError, match=r"lack 7_1/15.txt"):
        score(challenge="apollo", submission=drive / "boxes", reference=drive / "label", out=drive / "out")


def test_validate_scores_lumpis_classes_and_leaves_out_its_forbidden_frames(tmp_path):
    frame = next(iter(Generator(Simulation(site="street", seed=5)).frames(1)))
    cars = frame.boxes[frame.boxes.names == "Car"].values
    (tmp_path / "Measurement4/lidar").mkdir(parents=True)
    lines = ["time,id"]
    for number in (100, 6498):
        np.save(tmp_path / f"Measurement4/lidar/{number:06d}.npy", frame.points)
        lines += [f"{number / 10},{n},0,0,0,0,1,1,1,{','.join(map(str, car))}," for n, car in enumerate(cars)]
    (tmp_path / "Measurement4/Label.csv").write_text("\n".join(lines))
    outcome = validate(checkpoint="street", labels=tmp_path / "Measurement4", out=tmp_path / "out")
    assert list(outcome.scores)[:3] == ["mAP", "AP_Car", "mAP_iou50"] and outcome.scores["mAP"] > 0.2
    notes = " ".join(outcome.notes)
    assert notes.startswith("1 frame, ") and "lumpi layout" in notes and "006498" in notes


def test_an_entry_reads_zips_from_one_folder_and_fits_its_boxes_to_labels(simulated, tmp_path, monkeypatch):
    scans = sorted(simulated.rglob("*.bin")) or sorted(simulated.rglob("*.pcd"))
    parts = {f"test_{number}.zip": [scan] for number, scan in enumerate(scans, 1)}
    (tmp_path / "test").mkdir()
    for name, paths in (parts | {"pose.zip": list(simulated.rglob("*_pose.txt"))}).items():
        content = {f"{name[:-4]}/{path.parent.name}/{path.name}": path.read_bytes() for path in paths}
        (tmp_path / "test" / name).write_bytes(zip_bytes(content))
    monkeypatch.setattr(rules, "MOST_RESULTS", 4)
    options = {"challenge": "apollo", "frames": tmp_path / "test", "reference": simulated, "out": tmp_path / "out"}

    notes = " ".join(submit(**options).notes)
    assert "the convention apollo" in notes and "estimated" not in notes
    assert [len(path.read_text().splitlines()) for path in (tmp_path / "out/detection_result").rglob("*.txt")] == [
        4
    ] * 3
    notes = " ".join(submit(**options, validation=simulated).notes)
    assert "fitted to validation=" in notes and "flatter" in notes
    assert (tmp_path / "out/calibration/convention.yaml").exists()


def test_a_second_class_is_not_a_second_vehicle():
    boxes = Boxes.of(np.ones((4, 7)), ["Truck", "Car", "Cyclist", "Unknown"], [0.3, 0.6, 0.1, 0.9])
    assert as_results(boxes).names.tolist() == ["Unknown", "Car", "Cyclist"]


def test_a_tilted_sensors_predictions_are_tracked_level_and_keep_their_classes(tmp_path):
    levelling = Levelling(make_pose(pitch=0.6))
    frames = {}
    for step in range(8):
        values = [[10 + step, y, -4, 4, 2, 2, 0] for y in (-5, 0, 5)]
        boxes = Boxes.of(values, ["DeliveryVan", "Fahrrad", "Elk"], [0.95] * 3, kinds=["van", "bicycle", ""])
        frames[f"1700000000.{step}"] = levelling.to_frame(boxes)
    (tmp_path / "predictions.json").write_bytes(predictions_bytes(frames))
    (tmp_path / "levelling.json").write_bytes(levelling_bytes(dict.fromkeys(frames, levelling)))
    outcome = track(detections=tmp_path, out=tmp_path / "out")
    with (tmp_path / "out/tracks.csv").open() as file:
        last = list(csv.DictReader(file))[-3:]
    assert [(row["id"], row["class"]) for row in last] == [("0", "DeliveryVan"), ("1", "Fahrrad"), ("2", "Elk")]
    assert [float(last[0][key]) for key in ("x", "y", "z")] == pytest.approx(
        frames["1700000000.7"].values[0, :3], abs=0.05
    )
    assert np.loadtxt(tmp_path / "out/tracking_result/frames/1700000000.7.txt")[:, 1].tolist() == [1, 4]
    assert any("Elk (8)" in note for note in outcome.notes)


def test_a_failed_write_keeps_the_earlier_tracks(drive, monkeypatch):
    written = track(detections=drive / "boxes", reference=drive, animate=False, out=drive / "out").written
    before = [path.read_bytes() for path in written if path.is_file()]

    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(files, "write_states", fill_the_disk)
    with pytest.raises((OSError, InputError), match="space"):
        track(detections=drive / "boxes", animate=False, out=drive / "out")
    assert [path.read_bytes() for path in written if path.is_file()] == before


def test_track_reads_what_sharded_detect_and_simulate_write(tmp_path):
    saved = tmp_path / "set"
    simulate(site="street", rate_hz=5, count=4, sequence_length=2, density=0.5, workers=1, seed=5, out=saved)
    for shard in (1, 0):
        found = detect(checkpoint="street", frames=saved / "frames", shard=shard, shards=2, out=tmp_path / "boxes")
    assert found.notes[0].startswith("4 frames, ") and (tmp_path / "boxes/levelling.json").is_file()
    inputs = {"detections": tmp_path / "boxes", "poses": saved / "poses", "reference": saved / "labels"}
    assert track(**inputs, animate=False, out=tmp_path / "out").scores["MOTA"] > 0.1
    assert (tmp_path / "out/tracking_result/frames_2/000003.txt").is_file()


def test_an_entry_without_poses_needs_frames_that_are_plausible_and_fit_together(simulated, tmp_path):
    points = read_cloud(next(simulated.rglob("0.pcd")))[::3, :3]
    (tmp_path / "run").mkdir()
    np.save(tmp_path / "run/scan_01.npy", points)
    for second, cause in ((points * (1, -1, 1), "don't show where it is at frame scan_02"), (1000 * points, "metres")):
        np.save(tmp_path / "run/scan_02.npy", second)
        with pytest.raises(InputError, match=cause):
            submit(challenge="apollo", frames=tmp_path / "run", out=tmp_path / "out")
        assert not list(tmp_path.rglob("*.zip"))
    np.save(tmp_path / "run/scan_02.npy", points[::2])
    submit(challenge="apollo", frames=tmp_path / "run", out=tmp_path / "out")
    assert (tmp_path / "out/tracking_result/run/scan_02.txt").read_text()


def test_the_verbs_follow_a_moving_sensor_through_a_bag(simulated, tmp_path):
    points = read_cloud(next(simulated.rglob("0.pcd")))[::3, :3]
    stamps = [1_700_000_000 * 10**9 + n * 10**8 for n in range(4)]
    bag = write_bag(tmp_path / "drive.bag", [points - (1.2 * n, 0, 0) for n in range(4)], stamps)
    entry = submit(challenge="apollo", frames=bag, out=tmp_path / "entry")
    detect(checkpoint="street", frames=bag, out=tmp_path / "boxes")
    tracked = track(detections=tmp_path / "boxes", frames=bag, animate=False, out=tmp_path / "tracks")
    for outcome, folder in ((entry, "entry"), (tracked, "tracks")):
        assert any("estimated from the scans" in note for note in outcome.notes)
        states = np.genfromtxt(tmp_path / folder / "tracks.csv", delimiter=",", names=True)
        driven_m = 12 * (states["time_s"] - 1_700_000_000)
        assert driven_m.max() > 3 and states["world_x"] - states["x"] == pytest.approx(driven_m, abs=0.1)


def test_submit_packs_what_score_and_validate_measure_alike(simulated, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "test"), "zip", simulated, "pcd")
    out = tmp_path / "out"
    options = {"poses": simulated / "pose", "reference": simulated, "convention": "kitti"}
    outcome = submit(challenge="apollo", frames=archive, **options, out=out)
    assert outcome.scores["AP_vehicle"] > 0.3 and all(path.exists() for path in outcome.written)
    for kind, width in (("detection_result", 9), ("tracking_result", 10)):
        with zipfile.ZipFile(out / f"{kind}.zip") as packed:
            assert set(packed.namelist()) == {f"{kind}/1_1/{number}.txt" for number in (0, 5, 10)}
            assert {len(line.split(b" ")) for line in packed.read(f"{kind}/1_1/5.txt").splitlines()} == {width}
    scores = score(challenge="apollo", submission=out, reference=simulated, out=tmp_path / "score").scores
    assert scores == pytest.approx({name: outcome.scores[name] for name in scores})

    validation = validate(checkpoint="street", labels=simulated, out=tmp_path / "validation")
    details = json.loads((tmp_path / "validation/scores.json").read_text())
    assert validation.scores["mAP"] == pytest.approx(scores["mAP"])
    assert sum(details["lost_mAP"].values()) == pytest.approx(1 - scores["mAP"])
    assert (tmp_path / "validation/false_objects.png").is_file()


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("drive/pointrcnn", [0.754576, 0.931517, 0.332212, 1.0]),
        ("tracks/pointrcnn", [0.672810, 0.871901, 0.423658, 0.722871]),
        ("tracks/ab3dmot", [0.365871, 0.701759, 0.174490, 0.221365, 0.322330, 0.009386]),
    ],
)
def test_the_reference_figures_hold_to_six_decimals(real_data, tmp_path, results, expected):
    submission = real_data / "contest" / results
    scores = score(
        challenge="apollo", submission=submission, reference=submission.parent / "label", out=tmp_path
    ).scores
    names = ["mAP", "AP_vehicle", "AP_pedestrian", "AP_cyclist", "MOTA", "mismatch_rate"]
    assert [scores[name] for name in names[: len(expected)]] == pytest.approx(expected, abs=5e-7)


def test_the_tracker_reaches_its_targets_on_real_drives(real_data, tmp_path):
    folder = real_data / "contest/tracks"
    inputs = {"detections": folder / "pointrcnn", "poses": folder / "pose", "reference": folder / "label"}
    scores = track(**inputs, animate=False, out=tmp_path).scores
    assert scores["MOTA"] >= 0.5 and scores["mismatch_rate"] <= 0.009
