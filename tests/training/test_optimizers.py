import pytest
import torch

from lidar_sim2real.training.optimizers import orthogonalised


@pytest.mark.parametrize("shape", [(32, 288), (96, 40), (64, 64)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = torch.logspace(0, -1.5, min(shape))
    gradient = left * values @ right
    with torch.autocast("cpu", torch.bfloat16):
        _, result, _ = orthogonalised([torch.randn(min(shape), 300), 1e-6 * gradient, torch.randn(50, 7)])
    in_own_axes = left.T @ result @ right.T
    assert torch.allclose(in_own_axes, in_own_axes.diagonal().diag(), atol=1e-3)
    assert in_own_axes.diagonal().min() > 0.6 and in_own_axes.diagonal().max() < 1.25
