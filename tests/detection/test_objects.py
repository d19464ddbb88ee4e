"""Pasting, moving and resizing objects, and the labelled sets that they come from."""

from pathlib import Path

import numpy as np
import pytest

from lidar_sim2real import Boxes, InputError, train
from lidar_sim2real.detection import training
from lidar_sim2real.detection.config import Model, NetworkSpec
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.objects import ObjectNoise, ObjectPasting, with_scaled_vehicles
from lidar_sim2real.geometry.boxes import LabelledFrame
from lidar_sim2real.geometry.containment import count_inside, rows_inside
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.outcome import Outcome

SIZES = {"Car": (4, 1.8, 1.5), "Person": (0.7, 0.7, 1.8)}
POINTS_EACH = 30


def frame_of(seed, ground_z=-2.0):
    """Six objects that don't meet. A point's fourth value is 0 on the ground, and otherwise its object's id."""
    rng = np.random.default_rng(seed)
    names = ["Car"] * 4 + ["Person"] * 2
    places = (np.column_stack(np.divmod(rng.permutation(16)[:6], 4)) - 1.5) * 7 + rng.uniform(-1, 1, (6, 2))
    sizes = np.array([SIZES[name] for name in names])
    values = np.column_stack([places, ground_z + 0.01 + sizes[:, 2] / 2, sizes, rng.uniform(-3, 3, 6)])
    ids = 10 * seed + np.arange(1, 7)
    parts = [rng.uniform((-15, -15, ground_z, 0), (15, 15, ground_z + 0.005, 0), (3000, 4))]
    for box, object_id in zip(values, ids, strict=True):
        own = transform_points(rng.uniform(-0.45, 0.45, (POINTS_EACH, 3)) * box[3:6], make_pose(box[:3], box[6]))
        parts.append(np.column_stack([own, np.full(POINTS_EACH, object_id)]))
    return LabelledFrame(np.vstack(parts).astype(np.float32), Boxes.of(values, names, ids=ids))


def assert_whole_and_apart(frame):
    assert np.count_nonzero(iou_matrix(frame.boxes.values, frame.boxes.values, bev=True)) == len(frame.boxes)
    for rows, object_id in zip(rows_inside(frame.points, frame.boxes), frame.boxes.ids, strict=True):
        assert np.count_nonzero(frame.points[rows, 3] == object_id) == POINTS_EACH
    assert np.count_nonzero(frame.points[:, 3]) == POINTS_EACH * len(frame.boxes)


@pytest.fixture(scope="module")
def pasting():
    model = Model.load({"backbone": "pointpillars", "sensor_at_origin": True})
    frames = [frame_of(seed) for seed in range(8)]

    def stocked(*arguments, **options):
        augmentation = ObjectPasting(*arguments, **options)
        augmentation.setup(NetworkSpec(model=model, classes=("Car", "Person"), kinds=("car", "person")))
        return augmentation.for_block(frames)

    return stocked


@pytest.mark.parametrize("seed", range(10, 15))
def test_pasted_objects_are_whole_meet_nothing_and_stand_on_the_frames_ground(seed, pasting):
    frame = frame_of(seed, ground_z=-1.2)
    paste = pasting({"car": 15, "Person": 3})
    pasted = paste(frame, np.random.default_rng(seed))
    assert_whole_and_apart(pasted)
    added = pasted.boxes[6:]
    assert (added.names == "Car").sum() >= 2 and (added.names == "Person").sum() <= 3
    assert added.values[:, 2] - added.values[:, 5] / 2 == pytest.approx(-1.2, abs=0.05)
    assert (count_inside(pasted.points, added) == POINTS_EACH).all()
    np.testing.assert_array_equal(frame.points, frame_of(seed, ground_z=-1.2).points)
    np.testing.assert_array_equal(paste(frame, np.random.default_rng(seed)).points, pasted.points)


def test_nothing_is_pasted_into_a_full_frame_or_from_objects_with_few_points(pasting):
    for paste in (pasting({"car": 3}, counts_own=True), pasting({"car": 9}, min_points=POINTS_EACH + 1)):
        assert len(paste(frame_of(10), np.random.default_rng(0)).boxes) == 6


@pytest.mark.parametrize("seed", range(5))
def test_noise_moves_each_object_with_its_points_to_a_free_place(seed):
    frame = frame_of(seed)
    moved = ObjectNoise((4, 4, 0.5), 45)(frame, np.random.default_rng(seed))
    assert_whole_and_apart(moved)
    assert (moved.boxes.values != frame.boxes.values)[:, [0, 1, 2, 6]].all()
    np.testing.assert_array_equal(moved.points[:3000], frame_of(seed).points[:3000])


def test_vehicles_grow_from_the_ground_with_their_points():
    frame = frame_of(0)
    grown = with_scaled_vehicles(frame, 1.25)
    assert_whole_and_apart(grown)
    assert grown.boxes.values[:, 3:6] == pytest.approx(frame.boxes.values[:, 3:6] * np.c_[[1.25] * 4 + [1] * 2])
    assert grown.boxes.values[:, 2] - grown.boxes.values[:, 5] / 2 == pytest.approx(-1.99)
    before, after = (np.ptp(each.points[each.points[:, 3] == 1, :3], axis=0) for each in (frame, grown))
    assert after == pytest.approx(1.25 * before, rel=1e-4)


def write_set(folder, clouds, labels):
    """Four frames, of which a list names two."""
    for name in (clouds, labels, "ImageSets"):
        (folder / name).mkdir(parents=True)
    for seed in range(4):
        frame = frame_of(seed)
        np.save(folder / clouds / f"00000{seed}.npy", frame.points[:, :3])
        lines = [
            " ".join([*map(str, box), name]) for box, name in zip(frame.boxes.values, frame.boxes.names, strict=True)
        ]
        (folder / labels / f"00000{seed}.txt").write_text("\n".join(lines))
    (folder / "ImageSets" / "train.txt").write_bytes(b"\xef\xbb\xbf000001\r\n000003\r\n\r\n")
    return folder


@pytest.fixture(scope="module")
def organisers_setting():
    experiment = DetectionExperiment.load("pointpillars_ut_lumpi")
    augmentations = {"pasting": experiment.augmentations["pasting"]}
    return experiment.replace(augmentations=augmentations, steps=2, thinning=(1, 1), labelled_split="train")


@pytest.fixture
def job_of(tmp_path, monkeypatch):
    jobs = []
    monkeypatch.setattr(training, "run_training", lambda job, out: jobs.append(job) or Outcome())
    return lambda experiment: train(experiment, out=tmp_path / "out") and jobs[-1]


@pytest.mark.parametrize(("options", "length"), [({}, 4 / 0.78), ({"true_sizes": False}, 4)])
def test_ut_lumpis_vehicles_get_their_real_size_by_default(options, length, organisers_setting, job_of, tmp_path):
    job = job_of(organisers_setting.replace(labelled=write_set(tmp_path, "pcd", "lbl"), **options))
    assert np.unique(job.blocks[0][0].frames[0].boxes[:, 3]) == pytest.approx([0.7, length])
    Guard().check_entry(job.checkpoint("").provenance, "It")


def test_pasted_objects_come_only_from_admitted_frames_that_the_provenance_names(organisers_setting, job_of, tmp_path):
    job = job_of(organisers_setting.replace(labelled=write_set(tmp_path, "points", "labels")))
    boxes = np.concatenate([frame.boxes for batch in job.blocks[0] for frame in batch.frames])
    admitted = np.concatenate([frame_of(seed).boxes.values for seed in (1, 3)])
    assert len(boxes) > 6 * 8 and np.isin(boxes[:, 0], admitted[:, 0]).all()
    provenance = job.checkpoint("").provenance
    recorded = [(Path(frame.id).stem, frame.use) for frame in provenance.real_frames]
    assert recorded == [("000001", "training"), ("000003", "training")]
    with pytest.raises(InputError, match="real labels"):
        Guard().check_entry(provenance, "It")


def test_a_split_is_found_beside_the_set_and_a_wrong_one_is_refused(tmp_path):
    folder = write_set(tmp_path / "training", "points", "labels")
    (folder / "ImageSets").rename(tmp_path / "ImageSets")
    assert len(LabelledSet(folder, split="train")) == len(LabelledSet(tmp_path, split="train")) == 2
    with pytest.raises(InputError, match=r"no ImageSets/val\.txt"):
        LabelledSet(folder, split="val")
    (tmp_path / "mine.txt").write_text("000001\n000009\n")
    with pytest.raises(InputError, match=r"1 of the 2 frames.*000009"):
        LabelledSet(folder, split=tmp_path / "mine.txt")
