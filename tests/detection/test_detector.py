import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from lidar_sim2real import Detector, InputError, detect, validate
from lidar_sim2real.formats.predictions import read_predictions
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.training.checkpoint import find_checkpoint


@pytest.fixture(scope="module", params=["street", "lumpi"])
def case(request):
    simulation = Simulation(site=request.param, seed=77)
    detector = Detector.load(request.param, convention=simulation.site.default_labels)
    return detector, next(Generator(simulation).frames(1))


@pytest.fixture(scope="module")
def street():
    frame = next(Generator(Simulation(site="street", seed=77)).frames(1, density=0.5))
    return Detector.load("street"), frame.points[:, :3]


def test_shipped_detectors_find_well_seen_objects(case):
    detector, frame = case
    counts = dict(zip(frame.moment.actors["id"], np.bincount(frame.owners + 1, minlength=999)[1:], strict=False))
    labels, boxes = frame.boxes[np.array([counts[track] > 50 for track in frame.boxes.ids])], detector(frame.points)
    assert len(labels) >= 4
    assert np.mean(iou_matrix(labels.values, boxes[boxes.scores > 0.3].values).max(axis=1) > 0.5) >= 0.75
    assert (np.diff(boxes.scores) <= 0).all() and 0 < boxes.scores.min() <= boxes.scores.max() <= 1
    assert boxes.kinds.tolist() == [detector.class_kinds[name] for name in boxes.names] and all(boxes.kinds)


def test_shipped_detectors_owe_nothing_to_real_data(case):
    provenance = case[0].provenance
    assert (provenance.real_frames, provenance.other_training_data, case[0].simulation.twin) == ([], [], None)


@pytest.mark.parametrize(
    "points",
    [
        np.empty((0, 3)),
        [[5, 1, -1]],
        np.full((9, 4), np.nan),
        [[1e9, 0, 0], [-1e9, 0, 0], [np.inf, 0, 0]],
        np.zeros((9, 3)),
    ],
)
def test_empty_frames_have_no_boxes(case, points):
    assert not len(case[0](points))


def test_a_roadside_frame_may_be_in_map_coordinates():
    detector, offset = Detector.load("lumpi"), np.array([588000, 4141000, 90])
    points = next(Generator(Simulation(seed=77)).frames(1, density=0.25)).points[:, :3]
    near, far = detector(points), detector(points + offset)
    far.values[:, :3] -= offset
    assert iou_matrix(near[near.scores > 0.8].values, far.values).max(axis=1).mean() > 0.8


def test_thorough_mode_agrees_with_the_quick_one(street):
    detector, points = street
    quick = detector(points)
    thorough = Detector.load(["street", "street"], thorough=True)(points)
    assert (
        iou_matrix(quick[quick.scores > 0.8].values, thorough[thorough.scores > 0.4].values).max(axis=1).mean() > 0.75
    )


def test_bad_input_is_named(tmp_path):
    with pytest.raises(InputError, match="shape"):
        Detector.load("street")(np.zeros(6))
    with pytest.raises(InputError, match="same classes"):
        Detector.load([Path(__file__).parents[1] / "fixtures/checkpoint_v2.pt", "lumpi"])
    (cut := tmp_path / "cut.pt").write_bytes(find_checkpoint("street").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut\.pt"):
        Detector.load(cut)


def test_a_tilted_frame_gives_the_same_objects_in_its_own_axes(street):
    detector, points = street
    pitch = make_pose(pitch=np.radians(15))
    level, tilted = detector(points), detector.detect(transform_points(points, pitch))
    assert tilted.levelling.tilt_deg == pytest.approx(15, abs=2)
    centres = transform_points(level[level.scores > 0.8].values[:, :3], pitch)
    distances = np.linalg.norm(centres[:, None] - tilted.boxes[tilted.boxes.scores > 0.4].values[:, :3], axis=2)
    assert len(centres) >= 3 and np.median(distances.min(axis=1)) < 0.2


def test_an_implausible_frame_is_named_and_passed_over_among_many(street):
    detector, points = street
    frames = {"a.bin": points[::4], "mm.bin": points * 1000, "c.bin": points[::4]}
    first, odd, _ = detector.detect_each(frames, frames.get)
    assert len(first.boxes) and not first.refusal and not len(odd.boxes) and odd.refusal.startswith("mm.bin: ")
    with pytest.raises(InputError, match=r"mm\.bin: .*metres"):
        list(detector.each(["mm.bin"], frames.get))


def test_the_reuse_key_follows_the_weights_and_the_views(street):
    other = Detector.load("street")
    assert street[0].reuse_key() == other.reuse_key() != Detector.load("street", thorough=True).reuse_key()
    other.networks[0].head.output.bias.data += 1
    assert street[0].reuse_key() != other.reuse_key()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_a_process_forked_after_a_detection_can_detect(street):
    detector, points = street
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        count = (detector(points).scores > 0.8).sum()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(int((detector(points).scores > 0.8).sum() != count))
        )
        child.start()
        child.join(60)
        child.kill()
    finally:
        torch.set_num_threads(threads)
    assert child.exitcode == 0


def test_shards_of_detect_equal_one_job(tmp_path):
    (frames := tmp_path / "clouds").mkdir()
    for number, frame in enumerate(Generator(Simulation(site="street")).frames(3, density=0.3)):
        np.save(frames / f"{number}.npy", frame.points)
    detect(checkpoint="street", frames=frames, convention="kitti", out=tmp_path / "one")
    for shard in (1, 0):
        detect(checkpoint="street", frames=frames, convention="kitti", shard=shard, shards=2, out=tmp_path / "two")
    assert (tmp_path / "one/predictions.json").read_bytes() == (tmp_path / "two/predictions.json").read_bytes()
    found = read_predictions(tmp_path / "one/predictions.json")
    assert list(found) == ["0", "1", "2"] and len(found["0"])
    detect(checkpoint="street", frames=frames, challenge="apollo", convention="kitti", out=tmp_path / "apollo")
    assert len((tmp_path / "apollo/detection_result/clouds/0.txt").read_text().splitlines()) == len(found["0"])


def test_street_transfers_to_a_real_drive(real_data, tmp_path):
    outcome = validate(checkpoint="street", labels=real_data / "contest" / "drive", convention="kitti", out=tmp_path)
    assert outcome.scores["mAP"] > 0.76
