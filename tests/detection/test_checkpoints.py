"""A checkpoint may come from a stranger."""

import sys
import zipfile
from pathlib import Path

import pytest
import torch

from lidar_sim2real import Detector, FlowEstimator, InputError
from lidar_sim2real.training.checkpoint import find_checkpoint

FIXTURE = Path(__file__).parents[1] / "fixtures" / "checkpoint_v2.pt"
DETECTION = "lidar_sim2real.detection"
THEIR_MODULE = """
import os, pathlib
from lidar_sim2real.detection.assigners import FootprintAssigner
from lidar_sim2real.detection.network import Network

pathlib.Path("imported").touch()

class Assigner(FootprintAssigner):
    pass
"""


@pytest.fixture(autouse=True)
def their_package(tmp_path, monkeypatch):
    (tmp_path / "their_package.py").write_text(THEIR_MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("LIDAR_SIM2REAL_PLUGINS", raising=False)
    yield
    sys.modules.pop("their_package", None)


def altered(source=FIXTURE, model=None, **changes):
    stored = torch.load(find_checkpoint(source), weights_only=True) | changes
    stored["model"].get("model", stored["model"]).update(model or {})
    torch.save(stored, "theirs.pt")
    return "theirs.pt"


class Payload:
    def __reduce__(self):
        return open, ("ran", "w")


OPEN = {"_target_": "builtins.open", "file": "ran", "mode": "w"}


@pytest.mark.parametrize(
    "changes",
    [
        {"experiment": Payload()},
        {"format_version": 99},
        {"model": {"head": OPEN}},
        {"source": "street", "model": {"backbone": OPEN}},
        {"source": "street", "model": {"kin": [[OPEN]]}},
        {"model": {"loss": {"_target_": f"{DETECTION}.losses.DetectionLoss", "box": {"any": [OPEN]}}}},
        {"model": {"loss": {"_target_": f"{DETECTION}.losses.DetectionLoss", "_args_": [OPEN]}}},
        {"model": {"assigner": {"_target_": "their_package.Assigner"}}},
        {"model": {"assigner": {"_target_": f"{DETECTION}.assigners.FootprintAssigner", "margin": "${oc.env:X,1}"}}},
        {"model": {"assigner": {"_target_": f"{DETECTION}.assigners.FootprintAssigner", "_args_": [1]}}},
        {"model": {"assigner": {"_target_": f"{DETECTION}.batch.np.save", "file": "ran", "arr": 1}}},
        {"model": {"assigner": {"_target_": "lidar_sim2real.storage.remove", "path": "their_package.py"}}},
    ],
)
def test_it_runs_nothing(changes):
    with pytest.raises(InputError, match=r"theirs\.pt"):
        Detector.load(altered(**changes))
    assert {path.name for path in Path().iterdir()} == {"theirs.pt", "their_package.py"}


@pytest.mark.parametrize("way", ["argument", "variable", "entry point"])
def test_a_package_can_be_allowed(way, monkeypatch):
    path = altered(model={"assigner": {"_target_": "their_package.Assigner"}})
    with pytest.raises(InputError, match="LIDAR_SIM2REAL_PLUGINS=their_package"):
        Detector.load(path, packages=["their"])
    if way == "variable":
        monkeypatch.setenv("LIDAR_SIM2REAL_PLUGINS", "other,their_package")
    if way == "entry point":
        (info := Path("theirs-1.dist-info")).mkdir()
        (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[lidar_sim2real.plugins]\ntheirs = their_package\n")
    detector = Detector.load(path, packages=["their_package"] * (way == "argument"))
    assert type(detector.networks[0].assigner).__module__ == "their_package"


@pytest.mark.parametrize("name", ["os.mkdir", "Network"])
def test_what_an_allowed_package_only_imports_is_not_allowed(name):
    nested = {"_target_": f"their_package.{name}", "path": "ran"}
    with pytest.raises(InputError, match="it names"):
        Detector.load(
            altered(model={"assigner": {"_target_": "their_package.Assigner", "margin": nested}}),
            packages=["their_package"],
        )
    assert not Path("ran").exists()


def megabytes_allocated(load, path, message):
    with torch.profiler.profile(profile_memory=True) as profile, pytest.raises(InputError, match=message):
        load(path)
    return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) / 1e6


@pytest.mark.parametrize(
    ("source", "model", "message"),
    [
        (FIXTURE, {"widths": [1024] * 6, "depth": 8}, "don't fit"),
        ("street", {"widths": [1024] * 6, "depth": 8}, "don't fit"),
        ("street", {"backbone": "pointpillars", "cell_m": 0.05, "reach_m": 200}, "8000 × 8000 cells"),
        ("flow", {"network": "paper", "widths": [1024] * 6, "block_width": 1024}, "don't fit"),
    ],
)
def test_a_huge_network_is_refused_before_it_is_built(source, model, message):
    load = FlowEstimator.load if source == "flow" else Detector.load
    assert megabytes_allocated(load, altered(source, model, weights={}), message) < 40


def test_a_diverged_training_is_refused():
    weights = torch.load(FIXTURE, weights_only=True)["weights"]
    weights["head.output.bias"][0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        Detector.load(altered(weights=weights))


def test_a_small_file_cannot_stand_for_a_vast_one():
    nested = [0]
    for _ in range(40):
        nested = [nested, nested]
    for changes in ({"weights": {"vast": torch.zeros(1).expand(10**5, 10**5)}}, {"experiment": {"vast": nested}}):
        with pytest.raises(InputError, match="damaged"):
            Detector.load(altered(**changes))
    path = altered(experiment={"zeros": torch.zeros(10**6)})
    with zipfile.ZipFile(path) as plain, zipfile.ZipFile("packed.pt", "w", zipfile.ZIP_DEFLATED) as packed:
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    with pytest.raises(InputError, match="damaged"):
        Detector.load("packed.pt")
