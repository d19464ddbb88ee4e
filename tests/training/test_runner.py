"""The loop itself, on a regression that takes milliseconds."""

import csv
import multiprocessing
import os
import signal
import time

import pytest
import torch
from pydantic import ValidationError
from pytorch_lightning.callbacks import EMAWeightAveraging
from torch import nn

from lidar_sim2real.errors import InputError
from lidar_sim2real.guard.provenance import Provenance
from lidar_sim2real.parts import Part
from lidar_sim2real.training.checkpoint import Checkpoint
from lidar_sim2real.training.experiment import Experiment
from lidar_sim2real.training.runner import TrainingJob, run_training

EMA = {"ema": Part.of(EMAWeightAveraging, decay=0.9)}


class Regression(nn.Module):
    def __init__(self, on_batch):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(32, 32), nn.Dropout(0.1), nn.Linear(32, 1))
        self.on_batch = on_batch

    def error(self, inputs):
        return (self.layers(inputs)[:, 0].float() - inputs[:, 0]).square().mean()

    def losses(self, batch):
        number, inputs = batch
        return {"error": self.error(inputs) + (self.on_batch(number) or 0)}


def inputs_of(number):
    return torch.randn(16, 32, generator=torch.Generator().manual_seed(number))


class Blocks:
    batches_per_block = 3

    def __getitem__(self, index):
        return [(number, inputs_of(number)) for number in range(3 * index, 3 * index + 3)]


class HeldOut:
    name = "val"
    curve_length = 1

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return inputs_of(10**6 + index)

    def evaluate(self, network, item, device):
        return network.error(item).item()

    def scores(self, results):
        return {"error": sum(results) / len(results), "items": len(results)}


def run(out, on_batch=lambda number: None, trainer=None, validation_inputs=(), **settings):
    trainer = {"workers": 0, "threads": 1, "log_every_n_steps": 4, "precision": "32-true"} | (trainer or {})
    experiment = Experiment(**{"task": "toy", "steps": 10, "learning_rate": 0.05, "trainer": trainer} | settings)
    network = Regression(on_batch)

    def checkpoint(key):
        return Checkpoint("toy", {}, network.state_dict(), Provenance(), experiment.stored_settings(), key)

    return run_training(TrainingJob(experiment, network, Blocks(), [HeldOut()], [], validation_inputs, checkpoint), out)


def weights(out):
    return torch.cat([weight.float().flatten() for weight in Checkpoint.load(out).weights.values()])


def curves(out, column):
    rows = csv.DictReader((out / "metrics.csv").read_text().splitlines())
    return {int(row["step"]): float(row[column]) for row in rows if row[column]}


def signal_at(batch, number):
    """To the workers too, as a terminal or a job scheduler sends it."""

    def send(now):
        if now == batch:
            for pid in [*(child.pid for child in multiprocessing.active_children()), os.getpid()]:
                os.kill(pid, number)
            time.sleep(0.05)

    return send


def test_curves_come_from_part_of_the_validation_set_and_scores_from_all(tmp_path):
    scores = run(tmp_path, steps=42, trainer={"val_check_interval": 15, "log_every_n_steps": 20}).scores
    assert curves(tmp_path, "val/items") == {15: 1, 30: 1, 42: 3}
    assert list(curves(tmp_path, "loss")) == [15, 20, 30, 40, 42]
    assert list(scores) == ["val/error", "val/items", "loss", "seconds"]
    assert scores["val/error"] == pytest.approx(curves(tmp_path, "val/error")[42], rel=1e-5)
    assert scores["val/error"] < 0.1


@pytest.mark.parametrize(
    ("number", "stop", "workers", "accumulated"),
    [(signal.SIGTERM, SystemExit, 1, 1), (signal.SIGINT, KeyboardInterrupt, 1, 1), (signal.SIGTERM, SystemExit, 0, 2)],
)
def test_a_signal_saves_the_state_and_the_run_ends_as_if_unbroken(tmp_path, number, stop, workers, accumulated):
    trainer = {"accumulate_grad_batches": accumulated, "val_check_interval": 2}
    run(tmp_path / "whole", callbacks=EMA, trainer=trainer)
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    with pytest.raises(stop) as stopped:
        run(tmp_path, signal_at(4, number), callbacks=EMA, trainer=trainer | {"workers": workers})
    assert stop is KeyboardInterrupt or stopped.value.code == 143
    assert handlers == (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))
    assert not (tmp_path / "checkpoint.pt").exists()

    batches = []
    run(tmp_path, lambda number: batches.append(number), callbacks=EMA, trainer=trainer)
    assert batches == list(range(4 + accumulated, 10 * accumulated))
    assert torch.equal(weights(tmp_path), weights(tmp_path / "whole"))
    for column in ("loss", "val/error"):
        assert curves(tmp_path, column) == curves(tmp_path / "whole", column)
    assert not list(tmp_path.glob("*.ckpt"))
    assert not multiprocessing.active_children()


def test_mixed_blocks_take_turns_and_resume_in_order(tmp_path):
    with pytest.raises(SystemExit):
        run(tmp_path, signal_at(3, signal.SIGTERM), mixed_blocks=2)
    batches = []
    run(tmp_path, lambda number: batches.append(number), mixed_blocks=2)
    assert batches == [1, 4, 2, 5, 6, 9, 7, 10]


def test_a_signal_in_the_last_step_keeps_the_checkpoint(tmp_path):
    with pytest.raises(SystemExit):
        run(tmp_path, signal_at(9, signal.SIGTERM))
    assert "already trained" in run(tmp_path).notes[0]
    assert curves(tmp_path, "val/items") == {10: 3}


def test_a_crash_resumes_from_before_the_last_validation(tmp_path):
    run(tmp_path / "whole", callbacks=EMA)
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, lambda number: 0 / (number - 6), callbacks=EMA, trainer={"val_check_interval": 6})
    batches = []
    run(tmp_path, lambda number: batches.append(number), callbacks=EMA, trainer={"val_check_interval": 6})
    assert batches == [6, 7, 8, 9]
    assert torch.equal(weights(tmp_path), weights(tmp_path / "whole"))


def test_a_damaged_state_is_named(tmp_path):
    with pytest.raises(SystemExit):
        run(tmp_path, signal_at(1, signal.SIGTERM))
    next(tmp_path.glob("*.ckpt")).write_bytes(b"PK")
    with pytest.raises(InputError, match=r"resume-.*damaged"):
        run(tmp_path)


def test_a_workers_refusal_arrives_without_its_traceback(tmp_path, monkeypatch):
    def refuse(self, index):
        raise InputError("7.bin is damaged.")

    monkeypatch.setattr(Blocks, "__getitem__", refuse)
    with pytest.raises(InputError, match=r"^7\.bin is damaged\.$"):
        run(tmp_path, trainer={"workers": 1})


def test_an_earlier_run_stays_whole_until_the_next_has_finished(tmp_path):
    run(tmp_path)
    earlier = {name: (tmp_path / name).read_bytes() for name in ("checkpoint.pt", "metrics.csv", "scores.json")}
    with pytest.raises(SystemExit):
        run(tmp_path, signal_at(5, signal.SIGTERM), steps=12)
    assert earlier == {name: (tmp_path / name).read_bytes() for name in earlier}
    run(tmp_path, steps=12)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == sorted(earlier)
    assert max(curves(tmp_path, "loss")) == 12


def test_other_hardware_or_metrics_keep_a_finished_run(tmp_path):
    def never(number):
        raise AssertionError("it trained again")

    first = run(tmp_path)
    hardware = {"workers": 1, "threads": 2, "accelerator": "cpu", "save_every_s": 5, "val_check_interval": 3}
    assert run(tmp_path, never, hardware).scores == first.scores
    assert run(tmp_path, never, {"limit_val_batches": 2}, ["another metric"]).scores["val/items"] == 2
    assert curves(tmp_path, "val/items") == {10: 2}
    with pytest.raises(AssertionError, match="trained again"):
        run(tmp_path, never, {"gradient_clip_val": 1})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"on_batch": lambda number: float("nan") if number == 9 else 0}, "the loss 'error' is nan"),
        ({"on_batch": lambda number: float("inf") if number == 1 else 0}, "the loss 'error' is inf"),
        ({"steps": 1, "learning_rate": 1e6}, "not finite in half precision"),
    ],
)
def test_a_diverged_run_saves_no_checkpoint(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        run(tmp_path, **settings)
    assert not (tmp_path / "checkpoint.pt").exists()


def test_optimizer_schedule_precision_and_averaging_each_take_effect(tmp_path):
    choices = [
        {},
        {"optimizer": "adamw"},
        {"optimizer": "sgd", "scheduler": "one_cycle"},
        {"scheduler": "cosine"},
        {"scheduler": None},
        {"callbacks": "ema"},
        {"trainer": {"precision": "bf16-mixed"}},
    ]
    for number, settings in enumerate(choices):
        run(tmp_path / str(number), **settings)
    assert len({weights(tmp_path / str(number)).sum().item() for number in range(len(choices))}) == len(choices)
    assert set(curves(tmp_path / "4", "learning_rate").values()) == {0.05}


def test_lightnings_own_callbacks_and_loggers_work(tmp_path, caplog):
    stopping = Part.of("pytorch_lightning.callbacks.EarlyStopping", monitor="val/error", min_delta=100, patience=1)
    logger = {"_target_": "pytorch_lightning.loggers.CSVLogger", "save_dir": str(tmp_path / "logs")}
    best = Part.of("pytorch_lightning.callbacks.ModelCheckpoint", monitor="val/error")
    run(tmp_path, callbacks={"stop": stopping, "best": best}, trainer={"val_check_interval": 2, "logger": logger})
    assert list(tmp_path.glob("checkpoints/*.ckpt"))
    assert max(curves(tmp_path, "loss")) == 4
    assert "ended training at step 4 of" in caplog.text
    assert any("val/error" in path.read_text() for path in (tmp_path / "logs").rglob("metrics.csv"))


def test_curves_reach_an_open_wandb_run(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    logged = []
    opened = type("Run", (), {"log": lambda self, values: logged.append(values)})()
    monkeypatch.setattr(wandb, "run", opened)
    run(tmp_path, trainer={"val_check_interval": 6})
    assert [values["trainer/global_step"] for values in logged if "val/error" in values] == [6, 10]
    assert [values["trainer/global_step"] for values in logged if "loss" in values] == [4, 6, 8, 10]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"trainer": {"presicion": "32"}}, InputError, "trainer.precision"),
        ({"trainer": {"accelerator": "abacus"}}, InputError, "abacus"),
        ({"trainer": {"max_steps": 5}}, ValidationError, "set steps instead"),
        ({"trainer": {"workers": 10**6}}, ValidationError, "less than or equal to 128"),
        ({"trainer": {"strategy": "ddp_spawn"}}, ValidationError, "use ddp"),
        ({"steps": 10**12}, ValidationError, "less than or equal"),
        ({"callbacks": {"mine": Part.of("builtins.object")}}, InputError, "callbacks.mine"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, error, message):
    with pytest.raises(error, match=message):
        run(tmp_path, **settings)
    assert not list(tmp_path.iterdir())


def test_a_slurm_job_with_the_wrong_number_of_tasks_is_refused(tmp_path, monkeypatch):
    job = {"NTASKS": 3, "NTASKS_PER_NODE": 3, "JOB_NAME": "job", "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    with pytest.raises(InputError, match="need 2 processes, but this job has 3"):
        run(tmp_path, trainer={"devices": 2})
