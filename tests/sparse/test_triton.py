"""The spconv back end on spconv-triton's own kernels, which Triton's interpreter runs on the CPU."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from lidar_sim2real.sparse import spconv_backend


@pytest.mark.parametrize(
    ("installed", "expected"), [({"spconv", "spconv_triton", "triton"}, "spconv_triton"), ({"spconv_triton"}, None)]
)
def test_spconv_triton_is_chosen_for_cuda_where_it_can_run(installed, expected, monkeypatch):
    monkeypatch.setattr(spconv_backend, "find_spec", installed.__contains__)
    assert spconv_backend.package_for.__wrapped__("cuda") == expected
    assert spconv_backend.package_for.__wrapped__("cpu") != "spconv_triton"


@pytest.mark.skipif(not (find_spec("spconv_triton") and find_spec("triton")), reason="needs spconv-triton and Triton")
def test_spconv_triton_gives_our_outputs_and_gradients():
    subprocess.run([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


def compare_in_the_interpreter():
    """It needs a process of its own, since it tells the package that CPU tensors are on a GPU."""
    from spconv_triton.pytorch._impl import gemm, pair_kernels
    from triton.runtime import Autotuner

    from lidar_sim2real.sparse.comparison import relative_errors

    for kernel in (*vars(gemm).values(), *vars(pair_kernels).values()):
        if isinstance(kernel, Autotuner):  # timing needs a GPU, and the interpreter is quickest with large blocks
            kernel.configs = [max(kernel.configs, key=lambda config: list(config.kwargs.values()))]
    gemm._multiprocessor_count = lambda device: 1
    torch.Tensor.is_cuda = True
    spconv_backend.package_for = lambda device_type: "spconv_triton"
    errors = relative_errors("spconv", torch.device("cpu"), torch.float32, gradients=True)
    assert all(error < 1e-5 for error in errors.values()), errors


if __name__ == "__main__":
    compare_in_the_interpreter()
