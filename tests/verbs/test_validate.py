import errno
import json
from pathlib import Path

import numpy as np
import pytest

from lidar_sim2real import simulate, validate
from lidar_sim2real.formats.simulated_set import SimulatedSet
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.poses import make_pose, transform_points


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    labels = {"kinds": {"car": {"classes": {"Wagen": 1}, "size_m": [3.9, 1.63, 1.53]}}, "min_points": 20}
    simulate(site="street", sensor="kitti", labels=labels, count=1, density=0.5, workers=1, out=folder)
    return folder


def test_a_simulated_set_is_scored_in_its_own_classes_and_a_full_disk_loses_nothing(simulated, tmp_path, monkeypatch):
    outcome = validate(checkpoint="street", labels=simulated, out=tmp_path)
    assert outcome.scores["AP_Wagen"] == outcome.scores["mAP"] > 0.5
    assert outcome.notes[0].startswith("1 frame, ")
    assert outcome.scores["AP_Wagen_iou50"] == outcome.scores["AP_any_vehicle_iou50"] == outcome.scores["mAP"]
    assert outcome.scores["AP_Wagen_iou70"] <= outcome.scores["AP_Wagen_centre"]

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        validate(checkpoint="street", labels=simulated, min_iou=0.9, out=tmp_path)
    assert all(path.exists() for path in outcome.written)
    assert json.loads((tmp_path / "scores.json").read_text())["mAP"] == outcome.scores["mAP"]


def test_a_tilted_frame_scores_like_the_level_one(simulated, tmp_path):
    frame = SimulatedSet(simulated)[0]
    scores = []
    for pitch in (0, 0.35):
        pose = make_pose(pitch=pitch)
        folder = tmp_path / str(pitch)
        (folder / "label").mkdir(parents=True)
        np.save(folder / "0.npy", transform_points(frame.points, pose))
        boxes = Levelling(np.linalg.inv(pose)).to_frame(frame.boxes)
        np.savetxt(folder / "label/0.txt", np.column_stack([np.ones(len(boxes)), boxes.values]))
        outcome = validate(checkpoint="street", labels=folder, convention="kitti", out=tmp_path / "out")
        scores.append(outcome.scores["AP_vehicle"])
    assert scores[1] > scores[0] - 0.15 > 0.35


def test_kittis_labels_get_kittis_table(real_data, tmp_path):
    outcome = validate(checkpoint="street", labels=real_data / "kitti/detection", count=8, out=tmp_path)
    stored = json.loads((tmp_path / "scores.json").read_text())
    name = "kitti_3d_Car_moderate"
    low, high = stored["intervals"][name]
    assert low <= outcome.scores[name] == stored[name] <= high
    assert stored["kitti_bev_Car_moderate"] >= stored[name] >= stored["kitti_devkit"][name]
    assert 0 < stored["counts"]["kitti_3d_Car_easy"] < stored["counts"][name]
    for text in (outcome.summary, (tmp_path / "report.html").read_text()):
        assert f"{stored[name]:.1f} ({low:.1f} to {high:.1f})" in text
