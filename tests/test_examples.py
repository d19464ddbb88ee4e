"""The package in examples/, run as its README says, at toy size."""

import csv
import logging
import shutil
import sys
from pathlib import Path

import pytest

from lidar_sim2real import progress
from lidar_sim2real.cli import sweep
from lidar_sim2real.cli.main import main
from lidar_sim2real.formats.predictions import read_predictions
from lidar_sim2real.training.checkpoint import Checkpoint

TOY = "steps=2 batch_size=1 frames_per_scene=1 repeats=1 densities=[0.1] validation.frames=1 trainer.workers=0"


@pytest.fixture
def examples(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path / "examples")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delenv("LIDAR_SIM2REAL_PLUGINS", raising=False)
    # A process for each run of a sweep would take most of the time.
    monkeypatch.setattr(sweep._Job, "_start", lambda job, record, **_: main([job.loader.verb, f"--job={record}"]))
    yield
    for name in [name for name in sys.modules if name.startswith("my_detector")]:
        del sys.modules[name]
    progress.show(False)
    logger = logging.getLogger("lidar_sim2real")
    logger.handlers = []
    logger.propagate = True
    logger.setLevel(logging.NOTSET)


def test_an_outside_package_trains_sweeps_and_detects(examples, monkeypatch, capsys):
    from my_detector.data_set import write_sample

    write_sample(Path("data"), count=1)
    train = ["train", "--config-dir", "conf", "experiment=mine", *TOY.split()]
    assert main([*train, "labelled_share=1", "model.loss.box_weight=2", "out=mine"]) == 0
    checkpoint = Checkpoint.load("mine")
    model = checkpoint.model["model"]
    assert model["head"] == {
        "_target_": "my_detector.head.CarAnchorHead",
        "anchor_m": [3.9, 1.6, 1.56],
        "prior_logit": -2,
    }
    assert model["loss"]["box_weight"] == 2 and "jitter" in checkpoint.experiment["augmentations"]
    assert [frame.use for frame in checkpoint.provenance.real_frames] == ["training"]

    assert main([*train, "--multirun", "model.backbone.blocks=1,3", "out=sweep"]) == 0
    rows = list(csv.DictReader(Path("sweep/sweep.csv").read_text().splitlines()))
    sizes = {row["model.backbone.blocks"]: len(Checkpoint.load(row["folder"]).weights) for row in rows}
    assert sizes["1"] < len(checkpoint.weights) < sizes["3"]

    detect = ["detect", "checkpoint=mine", "frames=data", "out=found"]
    assert main(detect) == 1 and "LIDAR_SIM2REAL_PLUGINS=my_detector" in capsys.readouterr().err
    monkeypatch.setenv("LIDAR_SIM2REAL_PLUGINS", "my_detector")
    assert main(detect) == 0 and len(read_predictions(Path("found/predictions.json"))["0"])
