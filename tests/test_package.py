import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import lidar_sim2real
from lidar_sim2real import extras

ROOT = Path(__file__).parents[1]


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "lidar_sim2real").rglob("*.py")}
    assert set(listed) == found | {"lidar_sim2real.configs", "lidar_sim2real.checkpoints"}


@pytest.mark.parametrize("name", lidar_sim2real.__all__)
def test_exports(name):
    assert callable(getattr(lidar_sim2real, name))


def test_only_what_needs_torch_imports_it():
    script = (
        "import sys; from lidar_sim2real import score, simulate, track, twin, view; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.call([sys.executable, "-c", script]) == 0


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    with pytest.raises(lidar_sim2real.InputError, match=r'The window needs .* pip install "\.\[viewer\]"'):
        extras.require("open3d", "viewer", "The window")
