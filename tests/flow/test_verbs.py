import json
import shutil
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest

from lidar_sim2real import score, submit
from lidar_sim2real.challenges.kitti_flow.score import fill_gaps
from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.flow import encode_flo, encode_kitti_png, read_flow
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.training.checkpoint import Checkpoint
from lidar_sim2real.verbs.flow import flow


@pytest.fixture
def reference(tmp_path, simulated):
    truth = simulated("town")[1].truth
    folder = tmp_path / "training"
    contents = {"flow_occ": encode_kitti_png(truth.flow), "flow_noc": encode_kitti_png(truth.flow)}
    contents["obj_map"] = cv2.imencode(".png", truth.foreground.astype(np.uint8))[1].tobytes()
    for kind, content in contents.items():
        (folder / kind).mkdir(parents=True)
        (folder / kind / "000001_10.png").write_bytes(content)
    return folder


def test_a_pair_and_its_drive_give_the_same_files(kitti, reference, tmp_path):
    first, second = sorted(kitti.rglob("*.bin"))
    outcome = flow(first=first, second=second, reference=reference / "flow_occ/000001_10.png", out=tmp_path / "pair")
    assert [path.name for path in outcome.written] == ["flow.png", "flow.flo", "flow_colour.png", "flow_points.pcd"]
    assert outcome.scores["fl_all"] < 20 and outcome.scores["fl_bg_noc"] is not None
    estimate = read_flow(outcome.written[1])
    assert estimate.shape == (256, 1224, 2)
    np.testing.assert_allclose(read_flow(outcome.written[0]), estimate.clip(-512, 512), atol=0.02)
    flow(frames=kitti, out=tmp_path / "drive")
    np.testing.assert_array_equal(read_flow(tmp_path / "drive/flow/0000000030.flo"), estimate)


def test_each_points_motion_is_written_in_the_scans_order(kitti, tmp_path, simulated):
    pair = simulated("town")[1]
    first, second = sorted(kitti.rglob("*.bin"))
    flow(first=first, second=second, checkpoint="geometry", all_round=True, out=tmp_path)
    np.testing.assert_array_equal(read_cloud(tmp_path / "flow_points.pcd"), pair.first[:, :3])
    header, body = (tmp_path / "flow_points.pcd").read_bytes().split(b"DATA binary\n", 1)
    assert b"FIELDS x y z flow_x flow_y flow_z motion_x motion_y motion_z moving searched\n" in header
    stored = np.frombuffer(
        body, [("points", "f4", 3), ("flow", "f4", 3), ("motion", "f4", 3), ("moving", "?"), ("searched", "?")]
    )
    expected = FlowEstimator().scene_flow(pair.first, pair.second)
    for name in stored.dtype.names:
        np.testing.assert_array_equal(stored[name], getattr(expected, name))


def test_a_detector_that_has_seen_a_test_scan_is_refused(kitti, tmp_path):
    seen = Guard(dataset="kitti").read(min(kitti.rglob("*.bin")), "training").record
    street = Checkpoint.load("street")
    replace(street, provenance=street.provenance.replace(real_frames=[seen])).save(tmp_path / "mine.pt")
    with pytest.raises(InputError, match="trained or validated on"):
        submit(challenge="kitti_flow", frames=kitti, detector=tmp_path / "mine.pt", out=tmp_path / "entry")


def test_pairs_that_share_a_scan_give_what_each_gives_alone(kitti, tmp_path):
    first, second = sorted(kitti.rglob("*.bin"))
    third = shutil.copy(first, second.with_stem("0000000032"))
    flow(frames=kitti, checkpoint="geometry", out=tmp_path / "drive")
    flow(first=second, second=third, checkpoint="geometry", out=tmp_path / "pair")
    assert (tmp_path / "drive/flow/0000000031.flo").read_bytes() == (tmp_path / "pair/flow.flo").read_bytes()


def test_the_upload_is_named_by_the_mapping_and_scores_as_reported(kitti, reference, tmp_path):
    entry = submit(challenge="kitti_flow", frames=kitti, reference=reference, out=tmp_path / "entry")
    upload = tmp_path / "entry/submission.zip"
    assert "local evaluation" in entry.notes[0]
    assert zipfile.ZipFile(upload).namelist() == ["flow/000001_10.png"]
    assert read_flow(upload / "flow/000001_10.png").shape == (375, 1242, 2)
    scored = score(challenge="kitti_flow", submission=upload, reference=reference, out=tmp_path / "score")
    assert "Each pair" in (tmp_path / "score" / "report.html").read_text()
    assert scored.scores == entry.scores and entry.scores["fl_all"] < 30
    assert json.loads((tmp_path / "entry/scores.json").read_text())["fl_all"] == entry.scores["fl_all"]


def test_mistakes_are_named(kitti, reference, tmp_path):
    first, second = sorted(kitti.rglob("*.bin"))
    with pytest.raises(InputError, match="second="):
        flow(first=first, out=tmp_path)
    with pytest.raises(InputError, match="calib="):
        flow(first=shutil.copy(first, tmp_path), second=second, columns=4, checkpoint="geometry", out=tmp_path)
    (tmp_path / "000001_10.flo").write_bytes(encode_flo(np.zeros((10, 10, 2))))
    with pytest.raises(InputError, match="10 × 10"):
        score(challenge="kitti_flow", submission=tmp_path / "000001_10.flo", reference=reference, out=tmp_path)
    (kitti / "train_mapping.txt").unlink()
    with pytest.raises(InputError, match="mapping="):
        submit(challenge="kitti_flow", frames=kitti, out=tmp_path)


def test_gaps_are_filled_as_kitti_does():
    gap = np.nan
    rows = np.array([[gap] * 5, [gap, 4, gap, 2, gap]])
    assert fill_gaps(np.dstack([rows, -rows])).transpose(2, 0, 1).tolist() == [
        [[4, 4, 2, 2, 2]] * 2,
        [[-4, -4, -4, -2, -2]] * 2,
    ]


@pytest.mark.parametrize("grid_only", [False, True])
def test_the_official_pair_meets_the_targets(real_data, tmp_path, grid_only):
    folder = real_data / "kitti/flow"
    entry = submit(challenge="kitti_flow", frames=folder, reference=folder, grid_only=grid_only, out=tmp_path)
    assert entry.scores["fl_all"] <= 5 and entry.scores["epe"] <= 0.9


def test_a_drive_keeps_its_time_order_and_outlives_one_odd_scan(kitti, tmp_path):
    first, second = (np.fromfile(path, np.float32) for path in sorted(kitti.rglob("*.bin")))
    (drive := tmp_path / "drive").mkdir()
    scans = {".05": first, ".15": second, ".25": second, ".3": second, ".4": second / 1000}
    for fraction, scan in scans.items():
        scan.tofile(drive / f"1700000000{fraction}.bin")
    flow(frames=drive, calib=kitti / "2011_09_26", columns=4, checkpoint="geometry", out=tmp_path / "out")
    known = {path.stem[10:]: np.isfinite(read_flow(path)).all() for path in (tmp_path / "out/flow").glob("*.flo")}
    assert known == {".05": True, ".15": True, ".25": True, ".3": False}
