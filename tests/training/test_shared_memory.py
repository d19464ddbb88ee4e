import sys

import numpy as np
import pytest
from torch.utils.data import DataLoader

from lidar_sim2real.training.shared_memory import InSharedMemory


def item(seed):
    rng = np.random.default_rng(seed)
    return {"odd": rng.integers(9, size=3, dtype=np.uint8), "empty": np.empty((0, 7)), "turned": rng.random((5, 3)).T}


def shared(seed):
    return InSharedMemory(item(seed) if seed else {})


@pytest.mark.skipif(sys.platform != "linux", reason="needs memfd_create")
def test_a_workers_arrays_arrive_whole_aligned_and_writable():
    nothing, *arrived = DataLoader(range(3), batch_size=None, num_workers=1, collate_fn=shared)
    assert nothing == {}
    for seed, arrays in enumerate(arrived, 1):
        np.testing.assert_equal(arrays, item(seed))
        assert all(array.flags.aligned and array.flags.writeable for array in arrays.values())
