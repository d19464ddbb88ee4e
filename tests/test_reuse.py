import importlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from lidar_sim2real.reuse import reuse_key

MAKER = '''
from toy import limits
from toy.limits import helper

class Maker:
    """Makes things."""

    def make(self, scale=2):
        """Makes one."""
        from toy.late import finish
        return finish(helper() * scale + limits.TALLEST_M)

def unrelated():
    return 1
'''
LIMITS = (
    "TALLEST_M = 4.4\nUNUSED = 1\n_calls = []\n\ndef helper():\n    _calls.append(1)\n    return 3 in {1, 'a', 'b'}\n"
)
FILES = {"__init__": "", "maker": MAKER, "limits": LIMITS, "late": "def finish(x):\n    return x + 7\n"}


@pytest.fixture
def key_after(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "toy").mkdir()

    def key(old="", new=""):
        for name, text in FILES.items():
            (tmp_path / "toy" / f"{name}.py").write_text(text.replace(old, new))
        importlib.invalidate_caches()
        maker = importlib.import_module("toy.maker").Maker
        maker().make()
        try:
            return reuse_key(maker)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                del sys.modules[name]

    return key


@pytest.mark.parametrize(("old", "new"), [("4.4", "4.5"), ("3 in", "4 in"), ("x + 7", "x - 7"), ("scale=2", "scale=3")])
def test_an_edit_that_is_reached_changes_the_key(key_after, old, new):
    assert key_after(old, new) != key_after()


@pytest.mark.parametrize(
    ("old", "new"),
    [("Makes", "Builds"), ("UNUSED = 1", "UNUSED = 2"), ("return 1", "return 2"), ("class M", "# why\n\n\nclass M")],
)
def test_any_other_edit_keeps_it(key_after, old, new):
    assert key_after(old, new) == key_after()


def test_inputs_count_by_content(tmp_path):
    for name, content in {"a": b"1", "b": b"1", "c": b"2"}.items():
        (tmp_path / name).write_bytes(content)
    assert reuse_key([tmp_path / "a"]) == reuse_key([tmp_path / "b"]) != reuse_key([tmp_path / "c"])
    assert reuse_key(np.zeros(4)) != reuse_key(np.zeros((2, 2)))
    keys = set()
    for content in ("1", "22"):
        with zipfile.ZipFile(tmp_path / "frames.zip", "w") as archive:
            archive.writestr("0.bin", content)
        keys.add(reuse_key(tmp_path / "frames.zip" / "0.bin"))
    assert len(keys) == 2


def test_the_key_is_the_same_in_every_process_and_after_use():
    from lidar_sim2real.simulation.config import Simulation
    from lidar_sim2real.simulation.generator import Generator

    next(Generator(Simulation(site="street")).frames(1, density=0.01))
    script = (
        "from lidar_sim2real.reuse import reuse_key; from lidar_sim2real.simulation.generator import Generator; "
        "print(reuse_key(Generator))"
    )
    other = subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert other.strip() == reuse_key(Generator)


def test_a_kernel_is_compiled_again_after_an_edit_in_another_file(tmp_path):
    (tmp_path / "high").mkdir()
    (tmp_path / "high" / "top.py").write_text(
        "from lidar_sim2real.jit import kernel\nfrom high.limit import TALLEST_M\n\n"
        "@kernel\ndef top():\n    return TALLEST_M\n"
    )
    script = "from high.top import top; print(top(), sum(top.stats.cache_hits.values()))"
    seen = []
    for value in (1, 1, 22):
        (tmp_path / "high" / "limit.py").write_text(f"TALLEST_M = {value}\n")
        seen.append(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip())
    assert seen == ["1 0", "1 1", "22 0"]


def test_a_folder_of_configs_changes_no_key(tmp_path, monkeypatch):
    from lidar_sim2real import settings
    from lidar_sim2real.simulation.generator import Generator

    key = reuse_key(Generator)
    monkeypatch.setattr(settings, "config_folders", [tmp_path, *settings.config_folders])
    assert reuse_key(Generator) == key


def test_the_warm_up_compiles_the_very_kernels_that_detection_needs():
    from lidar_sim2real import Detector
    from lidar_sim2real.detection import roi_features, warm_up
    from lidar_sim2real.formats.simulated_set import SimulatedSet
    from lidar_sim2real.geometry import nms

    Detector.load("street")(SimulatedSet(Path(__file__).parent / "fixtures" / "set_v1")[0].points)
    kernels = nms._suppress, roi_features.pool, roi_features._sort_by_square
    before = [list(each.signatures) for each in kernels]
    warm_up._compile()
    assert all(before) and [each.signatures for each in kernels] == before


def test_an_entrys_warm_up_compiles_the_very_kernels_that_the_simulator_needs():
    from lidar_sim2real.challenges.urbantwin import warm_up
    from lidar_sim2real.simulation.config import Simulation
    from lidar_sim2real.simulation.generator import Generator
    from lidar_sim2real.simulation.sensor import casting, returns, tracing

    next(Generator(Simulation()).frames(1, density=0.01))
    kernels = casting._into_world, tracing._trace, returns._returns
    before = [list(each.signatures) for each in kernels]
    warm_up._compile()
    assert all(before) and [each.signatures for each in kernels] == before
