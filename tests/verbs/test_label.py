import csv
import json
import shutil

import numpy as np
import pytest
from bag_files import write_bag

from lidar_sim2real import Detector, InputError, detect, label, submit, train, validate
from lidar_sim2real.detection.detector import Detections
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.labelled_sets import open_layout
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import count_inside
from lidar_sim2real.geometry.levelling import find_levelling
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.labelling.writers import WRITERS
from lidar_sim2real.metrics import contest
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.training.checkpoint import Checkpoint

FRAMES = 6
STEP_M = 0.8
CORRECTIONS = {  # in the first frame's file, a car becomes a lorry
    "plain": ("labels/000000.txt", "Car", "Truck"),
    "openpcdet": ("labels/000000.txt", "Car", "Truck"),
    "kitti": ("training/label_2/000000.txt", "Car", "Truck"),
    "apollo": ("tracking_result/site/0.txt", "0 1 ", "0 2 "),
    "sustech": ("data/site/label/000000.json", "Car", "Truck"),
    "cvat": ("tracklet_labels.xml", "Car", "Truck"),
}


def cars(step):
    """One drives ahead of the sensor, and one is parked behind it."""
    return Boxes.of([[8 + STEP_M * step, 2, -1, 4.2, 1.8, 1.5, 0], [-9, -4, -1, 4.2, 1.8, 1.5, 0.5]], ["Car"] * 2)


def save_site(folder, names=range(FRAMES), pose=None):
    """Flat ground and the cars. The intensity says which frame it is."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for step, name in enumerate(names):
        parts = [random.uniform((-25, -25, -1.76), (25, 25, -1.74), (1500, 3))]
        for box in cars(step).values:
            parts.append(transform_points(random.uniform(-0.5, 0.5, (150, 3)) * box[3:6], make_pose(box[:3], box[6])))
        points = transform_points(np.vstack(parts), make_pose() if pose is None else pose)
        np.save(folder / f"{name}.npy", np.column_stack([points, np.full(len(points), (step + 0.5) / 100)]))
    return folder


@pytest.fixture
def site(tmp_path):
    return save_site(tmp_path / "site")


@pytest.fixture
def quick(monkeypatch):
    """`label` with a detector that knows the cars."""

    def knowing(self, points):
        levelling = find_levelling(points, sensor_at_origin=True)
        return Detections(levelling.to_frame(cars(int(100 * points[0, 3]))), levelling)

    def run(**options):
        with monkeypatch.context() as patch:
            patch.setattr(Detector, "detect", knowing)
            return label(**{"convention": "physical"} | options)

    return run


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_bag_without_poses_is_labelled_and_detect_takes_a_least_score(tmp_path):
    simulation = Simulation(site="street", sensor="kitti", labels="physical", seed=1)
    frames = list(Generator(simulation).sequence(0, FRAMES, density=0.5))
    stamps_ns = [1_700_000_000 * 10**9 + step * 10**8 for step in range(FRAMES)]
    write_bag(bag := tmp_path / "drive.bag", [frame.points for frame in frames], stamps_ns)
    label(frames=bag, convention="physical", out=tmp_path / "out")
    files = open_layout(tmp_path / "out").labelled_files()
    matches = [contest.match(file.boxes, frame.boxes) for file, frame in zip(files, frames, strict=True)]
    assert contest.detection_scores(matches)["AP_vehicle"] > 0.5
    assert contest.tracking_scores([matches])["mismatch_rate"] < 0.02
    np.testing.assert_array_equal(files[2].frame.read()[:, :3], frames[2].points[:, :3].astype(np.float32))

    outcome = validate(checkpoint="street", labels=tmp_path / "out", count=1, out=tmp_path / "validated")
    assert outcome.scores["AP_vehicle"] > 0.5 and any("agreement with the model street" in n for n in outcome.notes)
    detect(checkpoint="street", frames=files[0].frame.path, min_score=0.6, out=tmp_path / "detected")
    (found,) = json.loads((tmp_path / "detected/predictions.json").read_text()).values()
    assert min(box["score"] for box in found) >= 0.6


@pytest.mark.parametrize("format", WRITERS)
def test_each_format_is_read_back_with_its_corrections_which_no_run_overwrites(format, site, quick, tmp_path):
    out = tmp_path / "out"
    quick(frames=site, format=format, out=out)
    frames = LabelledSet(out)
    assert len(frames) == FRAMES and "self-training" in frames.provenance.other_training_data[0]
    for step in range(FRAMES):
        assert frames[step].points.shape == (1800, 4)
        assert count_inside(frames[step].points, frames[step].boxes).min() > 100
        np.testing.assert_allclose(frames[step].boxes.values[:, [0, 1, 6]], cars(step).values[:, [0, 1, 6]], atol=0.2)

    name, old, new = CORRECTIONS[format]
    corrected = (out / name).read_text().replace(old, new, 1)
    (out / name).write_text(corrected)
    for again in (format, "sustech" if format == "cvat" else "cvat"):
        with pytest.raises(InputError, match="has been changed"):
            quick(frames=site, format=again, out=out)
    assert (out / name).read_text() == corrected
    zipped = shutil.make_archive(tmp_path / "corrected", "zip", tmp_path, "out")
    assert LabelledSet(zipped)[0].boxes.kinds.tolist() == ["truck", "car"]


def test_road_users_are_listed_and_drawn_and_another_format_replaces_the_first(site, quick, tmp_path):
    quick(frames=site, format="kitti", out=tmp_path / "out")
    outcome = quick(frames=site, clouds=False, out=tmp_path / "out")
    assert "model-labelled" in outcome.notes[0] and all(path.exists() for path in outcome.written)
    assert not (tmp_path / "out/training").exists() and not (tmp_path / "out/frames").exists()
    driving, parked = rows_of(tmp_path / "out/road_users.csv")
    assert (driving["class"], driving["last_frame"], driving["end_s"]) == ("Car", "5", "0.5")
    assert float(driving["mean_speed_mps"]) == pytest.approx(10 * STEP_M, abs=0.2)
    assert float(driving["end_x"]) - float(driving["start_x"]) == pytest.approx(5 * STEP_M, abs=0.1)
    assert float(parked["distance_m"]) == float(parked["top_speed_mps"]) == 0
    assert "Paths in site" in (tmp_path / "out/report.html").read_text()


def test_a_tilted_sensors_clouds_are_level_for_tools_and_its_own_otherwise(quick, tmp_path):
    site = save_site(tmp_path / "site", pose=make_pose(pitch=0.3))
    quick(frames=site, format="cvat", out=tmp_path / "cvat")
    quick(frames=site, out=tmp_path / "plain")
    level, own = (LabelledSet(tmp_path / name)[0] for name in ("cvat", "plain"))
    assert np.ptp(level.points[:1500, 2]) < 0.1 and count_inside(level.points, level.boxes).min() > 100
    np.testing.assert_array_equal(own.points, read_cloud(site / "0.npy"))
    np.testing.assert_allclose(
        own.boxes.values[:, :3], transform_points(level.boxes.values, make_pose(pitch=0.3)), atol=0.05
    )


@pytest.mark.parametrize("format", ["kitti", "cvat"])
def test_a_recording_without_road_users_gives_empty_labels(format, site, quick, tmp_path):
    quick(frames=site, format=format, min_score=1, out=tmp_path / "out")
    assert [len(file.boxes) for file in LabelledSet(tmp_path / "out").files] == [0] * FRAMES


def test_a_convention_names_and_draws_whole_tracks_and_leaves_out_the_kinds_that_it_lacks(site, quick, tmp_path):
    for kind, count in (("car", 2), ("person", 0)):
        rule = {"classes": {"road user": 1}, "size_m": [5, 2, 2], "follow": [0, 0, 0]}
        (file := tmp_path / "mine.yaml").write_text(json.dumps({"kinds": {kind: rule}}))
        quick(frames=site, convention=file, out=tmp_path / "out")
        boxes = LabelledSet(tmp_path / "out")[3].boxes
        assert list(zip(boxes.names, boxes.kinds, strict=True)) == [("road_user", "car")] * count
        assert boxes.values[:, 3:6].tolist() == [[5, 2, 2]] * count


def test_sequences_share_no_id_and_no_name(quick, tmp_path):
    for name in ("a", "b"):
        save_site(tmp_path / "days" / name)
    quick(frames=tmp_path / "days", format="cvat", out=tmp_path / "out")
    assert [file.boxes.ids.tolist() for file in LabelledSet(tmp_path / "out").files] == [[0, 1]] * 6 + [[2, 3]] * 6


def test_the_tables_name_the_files_of_frames_that_were_renamed(quick, tmp_path):
    site = save_site(tmp_path / "site", [f"1700000000.{step}" for step in range(FRAMES)])
    quick(frames=site, format="openpcdet", out=tmp_path / "out")
    user, state = rows_of(tmp_path / "out/road_users.csv")[0], rows_of(tmp_path / "out/tracks.csv")[-1]
    assert (user["last_frame"], user["first_file"], user["last_file"]) == ("1700000000.5", "000000", "000005")
    assert (state["frame"], state["file"]) == ("1700000000.5", "000005")
    assert (tmp_path / "out/labels/000005.txt").exists()


def test_frames_that_do_not_follow_each_other_and_an_out_that_holds_the_frames_are_refused(site, quick, tmp_path):
    with pytest.raises(InputError, match="could be followed"):
        quick(frames=save_site(tmp_path / "far", range(12)), rate_hz=0.02, out=tmp_path / "far_out")
    quick(frames=site, out=tmp_path / "out")
    with pytest.raises(InputError, match="would replace the frames"):
        quick(frames=tmp_path / "out/frames", format="cvat", out=tmp_path / "out")


def test_forbidden_frames_stay_forbidden_under_their_new_names(quick, tmp_path):
    site = save_site(tmp_path / "lumpi/lidar", [f"scan_{number}" for number in range(6474, 6480)])
    quick(frames=site, out=tmp_path / "out")
    assert [file.frame.name for file in LabelledSet(tmp_path / "out").files] == ["000000", "000001", "000002"]


def test_a_set_within_a_folder_of_another_is_not_read_without_its_own_manifest(site, quick, tmp_path):
    quick(frames=site, out=tmp_path / "sets/first")
    shutil.copytree(tmp_path / "sets/first", tmp_path / "sets/more/second")
    with pytest.raises(InputError, match="both model-labelled sets"):
        LabelledSet(tmp_path / "sets")


def test_urbantwin_refuses_a_self_trained_model(site, quick, tmp_path):
    quick(frames=site, format="openpcdet", out=tmp_path / "labels")
    experiment = {
        "task": "detection",
        "model": {"backbone": "sparse_unet", "widths": [32, 32, 32], "refiner_widths": [32, 32, 32, 32]},
        "simulation": {"site": "street"},
        "labelled": tmp_path / "labels",
        "labelled_share": 1,
        "frames_per_scene": 2,
        "batch_size": 2,
        "steps": 1,
        "validation": {"frames": 0},
        "trainer": {"workers": 0, "threads": 1},
    }
    checkpoint = train(experiment, out=tmp_path / "trained").written[0]
    assert Checkpoint.load(checkpoint, "detection").provenance.shipped_checkpoints == ["street"]
    with pytest.raises(InputError, match=r"can't be submitted.*the model street labelled, which is self-training"):
        submit(checkpoint=checkpoint, out=tmp_path / "entry")
