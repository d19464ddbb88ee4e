import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.sensor.casting import Tracer
from lidar_sim2real.simulation.sensor.tracing import GLASS_GAIN

THREADS_STARTED = """
import os
import numpy as np
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.sensor.embree import Tree

mesh = Mesh(np.random.default_rng(0).random((30_000, 3)), np.arange(30_000).reshape(-1, 3), np.zeros(10_000, "u1"))
before = len(os.listdir("/proc/self/task"))
tree = Tree(mesh)
print(len(os.listdir("/proc/self/task")) - before)
"""


def wall(x, material):
    corners = np.array([[x, -500, -500], [x, 500, -500], [x, 0, 500]])
    return Mesh(corners, np.array([[0, 1, 2]]), np.array([material], np.uint8))


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads as Linux lists them")
def test_embree_starts_no_thread_whose_lock_a_forked_worker_could_inherit():
    assert subprocess.check_output([sys.executable, "-c", THREADS_STARTED], text=True).strip() == "0"


@pytest.mark.parametrize("count", [0, 1, 7, 2500])
def test_each_ray_gets_its_own_hit_through_glass(count):
    rng = np.random.default_rng(count)
    directions = rng.uniform((1, -1, -1), 1, (count, 3)) * rng.choice([1, 1, -1], (count, 1))
    directions = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype(np.float32)
    transmission = np.zeros(len(Material))
    transmission[Material.GLASS] = 1
    tracer = Tracer(Mesh.join([wall(4, Material.GLASS), wall(10, Material.WALL)]), transmission)
    hits = tracer.trace(rng, np.zeros_like(directions), directions)
    forward = directions[:, 0] > 0
    np.testing.assert_allclose(hits["range_m"], np.where(forward, 10 / directions[:, 0], np.inf), rtol=1e-4)
    np.testing.assert_allclose(hits["cosine"][forward], directions[forward, 0], rtol=1e-4)
    np.testing.assert_allclose(hits["gain"][forward], GLASS_GAIN)
    assert (hits["material"][forward] == Material.WALL).all()
