"""A back end on some device, against plain torch in float64 on the CPU."""

import torch
from torch import Tensor, nn

from lidar_sim2real.sparse.layers import Backend, InverseConv, StridedConv, SubmanifoldConv, set_backend
from lidar_sim2real.sparse.tensor import SparseTensor

# The grid, and the strided layer's kernel size and padding: as in the U-Net, and as in SECOND.
_CASES = [((60, 52), 2, 0), ((17, 20, 11), 3, 1)]
_BATCH_SIZE = 2
_OCCUPIED_SHARE = 0.25
_WIDTH = 32


def relative_errors(backend: Backend, device: torch.device, dtype: torch.dtype, gradients: bool) -> dict[str, float]:
    """Of the outputs and gradients of every kind of layer, each as the error's norm over the true one's."""
    errors = {}
    for case in _CASES:
        expected = _results(*case, "native", torch.device("cpu"), torch.float64, gradients)
        for name, found in _results(*case, backend, device, dtype, gradients).items():
            errors[f"{len(case[0])}D {name}"] = float((found - expected[name]).norm() / expected[name].norm())
    return errors


def _results(
    shape: tuple[int, ...],
    kernel_size: int,
    padding: int,
    backend: Backend,
    device: torch.device,
    dtype: torch.dtype,
    gradients: bool,
) -> dict[str, Tensor]:
    """In float64 on the CPU. The inputs and weights are the same on every call."""
    dims = len(shape)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        cells = (torch.rand(_BATCH_SIZE, *shape) < _OCCUPIED_SHARE).nonzero()
        cells = cells[torch.randperm(len(cells))]
        features, output_gradient = torch.randn(2, len(cells), _WIDTH).to(device, dtype)
        model = nn.Sequential(
            SubmanifoldConv(_WIDTH, _WIDTH, dims=dims),
            StridedConv(_WIDTH, 2 * _WIDTH, kernel_size, stride=2, padding=padding, dims=dims),
            SubmanifoldConv(2 * _WIDTH, 2 * _WIDTH, dims=dims),
            InverseConv(2 * _WIDTH, _WIDTH, kernel_size, dims=dims),
        )
    set_backend(model.to(device), backend)
    with torch.set_grad_enabled(gradients):
        output = model(SparseTensor(features.requires_grad_(), cells.to(device), shape, _BATCH_SIZE)).features
    results = {"output": output}
    if gradients:
        sources = {"input": features} | {f"layer {name}": weight for name, weight in model.named_parameters()}
        found = torch.autograd.grad(output, list(sources.values()), output_gradient)
        results |= {f"gradient of {name}": gradient for name, gradient in zip(sources, found, strict=True)}
    return {name: result.detach().cpu().double() for name, result in results.items()}
