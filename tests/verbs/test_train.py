import csv
import importlib
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from lidar_sim2real import Detector, InputError, simulate, train
from lidar_sim2real.cli.main import main
from lidar_sim2real.detection import training
from lidar_sim2real.detection.data import LevelledFrames, training_mixture
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.validation import validation_mixture
from lidar_sim2real.geometry.containment import count_inside
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.guard.provenance import InputFile
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.parts import Part
from lidar_sim2real.sparse.precision import best_dtype
from lidar_sim2real.training.checkpoint import Checkpoint

TINY = {
    "task": "detection",
    "model": {"backbone": "sparse_unet", "widths": [32, 32, 32], "refiner_widths": [32, 32, 32, 32]},
    "simulation": {"site": "street"},
    "sector_deg": 90,
    "densities": [0.2],
    "frames_per_scene": 2,
    "batch_size": 2,
    "steps": 4,
    "validation": {"frames": 0},
    "trainer": {"workers": 0, "threads": 1, "save_every_s": 1e-6},
}
MINE = """
import pytorch_lightning as pl
from lidar_sim2real.detection.augmentations import Augmentation

class Hello(pl.Callback):
    def on_train_end(self, trainer, module):
        print("Hello from", type(trainer.optimizers[0]).__name__, "at step", trainer.global_step)

class Lift(Augmentation):
    def __call__(self, frame, rng):
        return type(frame)(frame.points + (0, 0, 0.01), frame.boxes)
"""


def tiny(**changes):
    return DetectionExperiment.model_validate(TINY | changes)


def same_weights(first, second):
    one, other = (Checkpoint.load(folder).weights for folder in (first, second))
    return all(torch.equal(one[name], other[name]) for name in one)


def curve(out, column):
    rows = csv.DictReader((out / "metrics.csv").read_text().splitlines())
    return {int(row["step"]): float(row[column]) for row in rows if row[column]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    train(tiny(), out=(out := tmp_path_factory.mktemp("trained")))
    return out


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    simulate(site="street", count=2, density=0.2, layout="apollo", out=(out := tmp_path_factory.mktemp("labels")))
    return out


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A user's module, which can be edited."""

    def write(source):
        (tmp_path / "mine.py").write_text(source)
        sys.modules.pop("mine", None)
        importlib.invalidate_caches()

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    write(MINE)
    yield write
    sys.modules.pop("mine", None)


@pytest.fixture
def job_of(tmp_path, monkeypatch):
    def capture(experiment):
        jobs = []
        with monkeypatch.context() as patch:
            patch.setattr(training, "run_training", lambda job, out: jobs.append(job) or Outcome())
            training.train_detector(experiment, tmp_path)
        return jobs[0]

    return capture


def test_a_detector_learns_to_find_cars_in_unseen_scenes(tmp_path):
    settings = {"frames_per_scene": 12, "batch_size": 2, "steps": 300, "learning_rate": 0.01, "densities": [0.4]}
    model = {"backbone": "sparse_unet", "widths": [32, 32, 32], "refiner_widths": None, "reach_m": 30}
    validation = {"frames": 24, "curve_share": 1, "range_m": 25, "min_iou": 0.4}
    trainer = {"workers": 0, "threads": 1, "val_check_interval": 151}
    scores = train(tiny(**settings, model=model, validation=validation, trainer=trainer), out=tmp_path).scores
    assert scores["val/AP_Car"] > 0.15  # an untrained one has under 0.001
    assert list(curve(tmp_path, "val/AP_Car")) == [151, 300]
    assert scores["val/mAP_64_beams"] == scores["val/mAP"]
    assert scores["val/mAP_0_to_15m"] > 0
    assert scores["val/AP_Car_iou70"] < scores["val/AP_Car"]
    assert scores["val/AP_any_vehicle_iou70"] < scores["val/AP_any_vehicle_centre"]
    assert 0 < scores["val/mAP_error"] < 0.3


def test_a_users_experiment_inherits_and_takes_their_callback(tmp_path, mine, monkeypatch, capsys):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/mine.yaml").write_text("# @package _global_\ndefaults: [quick, _self_]\nsteps: 3\n")
    monkeypatch.chdir(tmp_path)
    command = "train --config-dir conf experiment=mine optimizer=adamw +callbacks.mine._target_=mine.Hello"
    small = "batch_size=1 frames_per_scene=1 densities=[0.2] validation.frames=0 trainer.workers=0"
    assert not main([*command.split(), "+augmentations.lift._target_=mine.Lift", *small.split(), "hydra.run.dir=run"])
    assert "Hello from AdamW at step 3" in capsys.readouterr().out
    assert list(Checkpoint.load("run").experiment["augmentations"]) == ["flip", "rotation", "scaling", "lift"]


def test_resuming_is_exact(trained, tmp_path, monkeypatch):
    original = Network.losses
    seeds = []

    def failing_once(self, batch):
        seeds.append(batch.seed)
        if len(seeds) == 3:
            raise OSError("interrupted")
        return original(self, batch)

    monkeypatch.setattr(Network, "losses", failing_once)
    with pytest.raises(OSError, match="interrupted"):
        train(tiny(), out=tmp_path)
    train(tiny(trainer={"workers": 1, "threads": 1}), out=tmp_path)
    assert len(seeds) == 5 and seeds[2] == seeds[3]
    assert same_weights(trained, tmp_path)


def test_a_finished_run_is_validated_anew_and_not_trained_again(trained, labels):
    outcome = train(tiny(validation={"frames": 8}, cached_scenes=0), reference=labels, out=trained)
    assert "already trained" in outcome.notes[0]
    assert next(iter(outcome.scores)) == "mAP"
    assert curve(trained, "val/mAP") == {4: pytest.approx(outcome.scores["val/mAP"], abs=1e-6)}
    assert curve(trained, "reference/mAP") == {4: pytest.approx(outcome.scores["mAP"], abs=1e-3)}


def test_the_key_follows_what_decides_the_weights_and_nothing_else(job_of, mine, monkeypatch):
    experiment = tiny(augmentations={"lift": Part.of("mine.Lift")})
    key = job_of(experiment).reuse_key()

    def is_kept_after_editing(*names):
        with monkeypatch.context() as patch:
            for name in names:
                patch.setattr(f"lidar_sim2real.{name}", lambda: None)
            return job_of(experiment).reuse_key() == key

    assert is_kept_after_editing(
        "metrics.contest.all_point_ap",
        "detection.validation._other_measures",
        "training.callbacks.LossCurves._log_losses",
        "report.page.write_report",
        "tracking.tracker.Tracker",
        "cli.main.main",
    )
    assert not is_kept_after_editing("simulation.scene.Scene.snapshot")
    assert not is_kept_after_editing("detection.losses.DetectionLoss.__call__")
    assert job_of(experiment.replace(seed=1)).reuse_key() != key
    mine(MINE.replace("        return type", "        # a comment\n        return type"))
    assert job_of(experiment).reuse_key() == key
    mine(MINE.replace("0.01", "0.02"))
    assert job_of(experiment).reuse_key() != key


def test_the_validation_set_is_fixed_and_apart_from_training():
    quick = DetectionExperiment.load("quick").replace(densities=[0.05])
    site = quick.simulation.site.replace(clutter=0)
    other = quick.replace(seed=1, simulation=quick.simulation.replace(seed=5, site=site))
    assert vars(validation_mixture(quick)) == vars(validation_mixture(other))
    validation = replace(validation_mixture(quick), frames_per_scene=1).simulate(0)[0]
    seen = replace(training_mixture(quick), frames_per_scene=1).simulate(0)[0]
    assert not np.array_equal(validation.boxes.values, seen.boxes.values)


def test_a_twin_is_recorded_by_its_place_and_content(job_of, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/twin_v1", tmp_path / "twin")
    monkeypatch.chdir(tmp_path)
    experiment = tiny(simulation={"site": "lumpi", "twin": "twin"})
    (recorded,) = job_of(experiment).checkpoint("").provenance.input_files.values()
    assert recorded == InputFile.of(tmp_path / "twin/twin.zip")
    assert [bool(simulation.twin) for simulation in validation_mixture(experiment).simulations] == [True, False]


def test_a_detector_trains_in_mixed_precision(trained, tmp_path):
    native = best_dtype() == torch.bfloat16
    trainer = TINY["trainer"] | {"precision": "32-true" if native else "bf16-mixed"}
    scores = train(tiny(trainer=trainer), out=tmp_path).scores
    assert not same_weights(trained, tmp_path)
    assert scores["loss"] == pytest.approx(curve(trained, "loss")[4], rel=0.3)


def test_fine_tuning_on_labels_is_recorded_and_inherited(trained, labels, tmp_path):
    layout = Part.of("lidar_sim2real.formats.labelled_sets.apollo.Apollo", folder=str(labels))
    train(tiny(start_from=str(trained), labelled=layout, labelled_share=1, steps=1), out=tmp_path / "tuned")
    train(tiny(start_from=str(tmp_path / "tuned"), steps=1), out=tmp_path / "again")
    provenance = Detector.load(tmp_path / "again").provenance
    assert [frame.use for frame in provenance.real_frames] == ["training"] * 2
    assert provenance.other_training_data
    with pytest.raises(InputError, match="another network"):
        train(tiny(start_from="lumpi"), out=tmp_path / "other")


def test_a_run_never_replaces_the_checkpoint_that_it_starts_from(trained):
    before = {path: path.read_bytes() for path in trained.glob("[!.]*.*")}
    with pytest.raises(InputError, match="would replace start_from"):
        train(tiny(start_from=str(trained / "checkpoint.pt")), out=trained / ".." / trained.name)
    assert before == {path: path.read_bytes() for path in trained.glob("[!.]*.*")}


def test_real_frames_are_levelled_and_wrong_units_refused(labels, monkeypatch):
    frames = tiny(labelled=labels).labelled_set()
    level = frames[0]
    tilt = make_pose(pitch=np.radians(20))
    tilted = type(level)(transform_points(level.points, tilt), level.boxes.transformed(tilt))
    monkeypatch.setattr(type(frames), "__getitem__", lambda self, index: tilted)
    frame, levelling = LevelledFrames(frames, {"Car": "car"}, True).read(0)
    assert levelling.tilt_deg == pytest.approx(20, abs=3)
    assert count_inside(frame.points, frame.boxes).sum() > 0.8 * count_inside(level.points, level.boxes).sum()

    monkeypatch.setattr(type(frames), "__getitem__", lambda self, index: replace(level, points=level.points * 1000))
    with pytest.raises(InputError, match="metres"):
        LevelledFrames(frames, {"Car": "car"}, True)


_TWO_RANKS = """
import os, pathlib, signal, sys
from lidar_sim2real import train
from lidar_sim2real.detection.network import Network

original, folder, _calls = Network.losses, pathlib.Path(sys.argv[1]), []

def losses(self, batch):
    rank = os.environ.get("LOCAL_RANK", "0")
    with (folder / f"rank{rank}.txt").open("a") as log:
        print(batch.seed, file=log)
    _calls.append(batch.seed)
    if (rank, len(_calls), sys.argv[2]) == ("0", 2, "stop"):
        os.kill(os.getpid(), signal.SIGTERM)
    return original(self, batch)

Network.losses = losses
train(folder / "two.yaml", out=folder / "out")
"""


def test_one_slurm_task_trains_on_two_ranks_which_stop_and_resume_together(tmp_path):
    settings = TINY | {"validation": {"frames": 8}, "trainer": {"workers": 0, "devices": 2}}
    (tmp_path / "two.yaml").write_text(yaml.safe_dump(settings))
    (script := tmp_path / "two.py").write_text(_TWO_RANKS)
    job = {"NTASKS": "1", "JOB_NAME": "job", "JOB_ID": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}
    environment = os.environ | {f"SLURM_{name}": value for name, value in job.items()}
    for mode, status in (("stop", 143), ("run", 0)):
        run = subprocess.run(
            [sys.executable, script, tmp_path, mode], env=environment, capture_output=True, timeout=300
        )
        assert run.returncode == status, run.stderr.decode()
    first, second = ((tmp_path / f"rank{rank}.txt").read_text().split() for rank in (0, 1))
    assert len(first) == len(second) == 4
    assert len({*first, *second}) == 8
    assert list(curve(tmp_path / "out", "val/mAP")) == [4]
    assert not list(tmp_path.glob("out/*.ckpt"))
