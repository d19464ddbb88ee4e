import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml

from lidar_sim2real import Detector, InputError, simulate, train
from lidar_sim2real.detection.config import Model, Trained
from lidar_sim2real.detection.data import TrainingData
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.network import Batch, Network, prepare
from lidar_sim2real.training import runner
from lidar_sim2real.training.checkpoint import Checkpoint

TINY = {
    "task": "detection",
    "model": {"backbone": "sparse_unet", "widths": [32, 32, 32], "refiner_widths": [32, 32, 32, 32]},
    "simulation": {"site": "street"},
    "sector_deg": 90,
    "densities": [0.2],
    "frames_per_scene": 2,
    "batch_size": 2,
    "steps": 6,
    "trainer": {"workers": 0, "threads": 1, "save_every_s": 1e-6},
}


def tiny(**changes):
    return DetectionExperiment.model_validate(TINY | changes)


def same_weights(first, second):
    one, other = (Checkpoint.load(folder).weights for folder in (first, second))
    return all(torch.equal(one[name], other[name]) for name in one)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    train(tiny(), out=(out := tmp_path_factory.mktemp("trained")))
    return out


def test_resuming_is_exact(trained, tmp_path, monkeypatch):
    original, steps = Network.losses, []

    def failing_once(self, batch, step):
        steps.append(step)
        if len(steps) == 4:
            raise OSError("interrupted")
        return original(self, batch, step)

    monkeypatch.setattr(Network, "losses", failing_once)
    with pytest.raises(OSError, match="interrupted"):
        train(tiny(), out=tmp_path)
    assert not (tmp_path / "checkpoint.pt").exists()
    train(tiny(trainer={"workers": 1, "threads": 1}), out=tmp_path)
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    assert same_weights(trained, tmp_path)
    assert not list(tmp_path.glob("*.ckpt"))


def test_a_finished_run_is_reused_until_its_inputs_change(trained, tmp_path):
    assert "already trained" in train(tiny(), out=trained).notes[0]
    train(tiny(), out=tmp_path)
    train(tiny(), seed=1, out=tmp_path)
    assert not same_weights(trained, tmp_path)
    assert Detector.load(tmp_path).provenance.seeds == [1]


def test_fine_tuning_on_labels_is_recorded_and_inherited(trained, tmp_path):
    simulate(site="street", count=2, density=0.2, layout="apollo", out=tmp_path / "labels")
    train(tiny(start_from=str(trained), labelled=tmp_path / "labels", steps=2), out=tmp_path / "tuned")
    train(tiny(start_from=str(tmp_path / "tuned"), steps=1), out=tmp_path / "again")
    provenance = Detector.load(tmp_path / "again").provenance
    assert [frame.use for frame in provenance.real_frames] == ["training"] * 2
    assert provenance.other_training_data
    with pytest.raises(InputError, match="another network"):
        train(tiny(start_from="lumpi"), out=tmp_path / "other")


@pytest.mark.parametrize("name", ["sparse_unet", "pointpillars", "second"])
def test_every_model_learns_and_takes_empty_batches(name):
    torch.manual_seed(0)
    experiment = tiny(model=Model.load(name).replace(reach_m=16), steps=1)
    network = Network(Trained(model=experiment.model, classes=experiment.simulation.labels.classes()))
    batch, losses = TrainingData(experiment, network.spec.classes).block(0)[0], []
    optimiser = runner.Muon(network, 0.002, 0)
    for step in range(5):
        optimiser.zero_grad()
        (loss := sum(network.losses(batch, step).values())).backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    empty = Batch([prepare(experiment.model, np.empty((0, 3)))], [np.empty((0, 7))], [np.empty(0, int)], 8, 0)
    (loss := sum(network.losses(empty, 0).values())).backward()
    assert loss.isfinite()


_TWO_RANKS = """
import os, pathlib, sys
from lidar_sim2real import train
from lidar_sim2real.detection.network import Network

original, folder = Network.losses, pathlib.Path(sys.argv[1])

def losses(self, batch, step):
    with (folder / f"rank{os.environ.get('LOCAL_RANK', 0)}.txt").open("a") as log:
        print(step, batch.seed, file=log)
    if step == 2 and sys.argv[2] == "fail":
        raise OSError("interrupted")
    return original(self, batch, step)

Network.losses = losses
train(folder / "two.yaml", out=folder / "out")
"""


def test_two_processes_draw_different_data_share_a_folder_and_resume(tmp_path):
    (tmp_path / "two.yaml").write_text(yaml.safe_dump(TINY | {"steps": 4, "trainer": TINY["trainer"] | {"devices": 2}}))
    (script := tmp_path / "two.py").write_text(_TWO_RANKS)
    runs = [
        subprocess.run([sys.executable, script, tmp_path, mode], capture_output=True, timeout=300)
        for mode in ("fail", "run")
    ]
    assert runs[0].returncode and not runs[1].returncode, runs[1].stderr.decode()
    first, second = (np.loadtxt(tmp_path / f"rank{rank}.txt", np.int64) for rank in (0, 1))
    assert first[:, 0].tolist() == [0, 1, 2, 2, 3]
    assert not set(first[:, 1]) & set(second[:, 1])
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["checkpoint.pt", "metrics.csv"]
