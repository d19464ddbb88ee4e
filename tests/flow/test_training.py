import shutil

import numpy as np
import pytest
import torch
from torch.nn import functional

from lidar_sim2real import submit, train
from lidar_sim2real.errors import InputError
from lidar_sim2real.flow.estimator import FlowEstimator
from lidar_sim2real.flow.experiment import FlowExperiment
from lidar_sim2real.flow.networks.paper import DomainBlock
from lidar_sim2real.flow.real import RealPairs
from lidar_sim2real.formats.flow import encode_flo

SMALL = {"scenes": 1, "pairs_per_scene": 1, "validation_pairs": 1, "batch_size": 1, "trainer": {"workers": 0}}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("lidar_sim2real.flow.data.PAIRS_PER_BLOCK", 1)


def small(name, steps, **changes):
    experiment = FlowExperiment.load(name)
    model = experiment.model.replace(widths=(8, 8), block_width=16)
    return experiment.replace(**{**SMALL, "model": model, "steps": steps, **changes})


def add_drive(folder, numbers, flows):
    """Made-up scans, and a flow file for each."""
    for place in (folder, flows):
        place.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        points = np.random.default_rng(number).uniform((3, -9, -1.7, 0), (30, 9, 1, 1), (300, 4))
        points.astype(np.float32).tofile(folder / f"{number:010d}.bin")
        (flows / f"{number:010d}.flo").write_bytes(encode_flo(np.zeros((1, 1, 2))))


def test_training_lowers_the_error_and_is_not_repeated(tmp_path):
    untrained = train(small("flow", 1, learning_rate=1e-9), out=tmp_path / "untrained")
    trained = train(small("flow", 40, learning_rate=0.02), out=tmp_path / "trained")
    assert trained.scores["epe"] < 0.8 * untrained.scores["epe"]
    assert "already" in train(small("flow", 40, learning_rate=0.02), out=tmp_path / "trained").notes[-1]


def test_fine_tuning_keeps_the_weights_and_the_record_of_their_origin(tmp_path):
    tuned = small("flow", 1, start_from="flow", learning_rate=1e-9, validation_pairs=0)
    with pytest.raises(InputError, match="another network"):
        train(tuned, out=tmp_path)
    train(tuned.replace(model=FlowExperiment.load("flow").model), out=tmp_path)
    before, after = (FlowEstimator.load(source, detector="none") for source in ("flow", tmp_path))
    torch.testing.assert_close(after.network.state_dict(), before.network.state_dict(), atol=1e-3, rtol=0)
    assert after.provenance.shipped_checkpoints == ["flow"]


def test_the_papers_network_trains_by_the_same_code(tmp_path, simulated):
    train(small("flow_paper", 1, validation_pairs=0), out=tmp_path)
    pair = simulated("town")[1]
    estimator = FlowEstimator.load(tmp_path)
    crop, full = (estimator(pair.first, pair.second, pair.camera, full_image) for full_image in (False, True))
    assert crop.shape == (256, 1224, 2) and crop.std() > 0
    np.testing.assert_array_equal(full[119:, 9:-9], crop)


def test_the_wide_branch_is_a_3_by_25_convolution():
    block = DomainBlock(2, 4)
    features = torch.randn(1, 2, 4, 40)
    kernel = torch.cat(block.context[0].weight.split(2, dim=1), dim=3)
    wide = functional.conv2d(features, kernel, block.context[0].bias, padding=(1, 0)).relu()
    assert kernel.shape[2:] == (3, 25)
    torch.testing.assert_close(2 * block(features) - block.detail(features)[..., 3:-3], wide[..., 1:-1])


def used_frames(**changes):
    return sorted(int(frame.id[-14:-4]) for frame in RealPairs(small("flow", 1, **changes)).provenance.real_frames)


def test_test_pairs_and_their_neighbours_stay_out_of_raw_drives(kitti, tmp_path):
    scans = next(kitti.rglob("data"))
    add_drive(scans, [*range(17, 30), *range(32, 45)], tmp_path / "flows" / scans.parents[1].name)
    assert used_frames(real=kitti, real_flow=tmp_path / "flows") == [17, 18, 19, 42, 43, 44]


def test_they_are_recognised_under_trackings_names(kitti, tmp_path):
    scans = tmp_path / "tracking/velodyne/0007"
    add_drive(scans, range(16), tmp_path / "flows/0007")
    shutil.copy(min(kitti.rglob("*.bin")), scans / "0000000002.bin")
    (tmp_path / "tracking/calib").mkdir()
    (tmp_path / "tracking/calib/0007.txt").write_text(
        "P2: 700 0 600 0 0 700 180 0 0 0 1 0\nR_rect 1 0 0 0 1 0 0 0 1\nTr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
    )
    real = {"real": tmp_path / "tracking", "real_flow": tmp_path / "flows"}
    assert used_frames(**real, test_scans=kitti) == [13, 14, 15]
    with pytest.raises(InputError, match="test_scans="):
        used_frames(**real, mapping=kitti / "train_mapping.txt")


def test_a_network_trained_on_real_scans_is_not_tested_on_them(kitti, tmp_path, simulated):
    (tmp_path / "flows").mkdir()
    (tmp_path / "flows/0000000030.flo").write_bytes(encode_flo(simulated("town")[1].truth.flow[119:, 9:-9]))
    (tmp_path / "other.txt").write_text("2011_09_26 2011_09_26_drive_0009_sync 30\n")
    train(small("flow", 1, real=kitti, real_flow=tmp_path / "flows", mapping=tmp_path / "other.txt"), out=tmp_path)
    with pytest.raises(InputError, match="trained or validated on"):
        submit(challenge="kitti_flow", frames=kitti, checkpoint=tmp_path, out=tmp_path / "entry")
