"""The check of a machine, on the CPU."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from lidar_sim2real import Detector, InputError, check
from lidar_sim2real.cli.main import main
from lidar_sim2real.report.machine_checks import Failed, MachineChecks
from lidar_sim2real.sparse import fused
from lidar_sim2real.training.optimizers import Muon


@pytest.fixture(autouse=True)
def _timed_briefly(monkeypatch):
    monkeypatch.setattr("lidar_sim2real.report.machine_checks._TIMED_S", 0)


def small_checks():
    return MachineChecks(torch.device("cpu"), frames=1, steps=16, batch_size=2, seed=0)


def test_a_sound_cpu_passes(tmp_path):
    outcome = check(device="cpu", frames=1, steps=16, batch_size=2, out=tmp_path)
    report = (tmp_path / "check.txt").read_text()
    for name in ("native back end, float32", "detection in threads", "detection speed", "training"):
        assert f"passed   {name}: " in report
    assert "skipped  detection against the CPU: the device is the CPU" in report
    assert f"torch {torch.__version__}" in report
    assert outcome.scores["detection_fps"] > 0 and outcome.scores["training_fps"] > 0


def test_a_wrong_gradient_and_a_crash_each_fail_their_check_and_hide_no_other(tmp_path, monkeypatch, capsys):
    right = fused.weight_gradient
    monkeypatch.setattr(fused, "weight_gradient", lambda *arguments: 1.001 * right(*arguments))
    monkeypatch.setattr(MachineChecks, "threads", lambda _: 1 / 0)
    monkeypatch.setattr(MachineChecks, "detection_speed", lambda _: "quick")
    monkeypatch.setattr(MachineChecks, "training", lambda _: "it learns")
    assert main(["check", "device=cpu", f"out={tmp_path}"]) == 1
    report = (tmp_path / "check.txt").read_text()
    for text in (report, capsys.readouterr().err):
        assert "FAILED   native back end, float32: our kernels: the 2D gradient of layer 0.weight" in text
        assert "FAILED   detection in threads: ZeroDivisionError" in text
        assert "passed   training: it learns" in text
    assert "Traceback" in report


def test_boxes_that_differ_in_threads_are_caught(monkeypatch):
    right = Detector.__call__

    def shifted_in_threads(detector, points):
        boxes = right(detector, points)
        shift_m = 0 if threading.current_thread() is threading.main_thread() else 0.3
        return replace(boxes, values=boxes.values + np.array([shift_m, 0, 0, 0, 0, 0, 0]))

    monkeypatch.setattr(Detector, "__call__", shifted_in_threads)
    with pytest.raises(Failed, match="mean IoU"):
        small_checks().threads()


def test_a_network_that_does_not_learn_is_caught(monkeypatch):
    monkeypatch.setattr(Muon, "step", lambda _, closure: closure())
    with pytest.raises(Failed, match="should have fallen"):
        small_checks().training()


def test_a_missing_gpu_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="finds no CUDA device"):
        check(device="cuda", out=tmp_path)
