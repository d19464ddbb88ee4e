"""NormAct against torch's own layers in float64."""

import pytest
import torch
from torch import nn

from lidar_sim2real.sparse.norm import NormAct


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
@pytest.mark.parametrize("channels", [5, 48])
@pytest.mark.parametrize("with_residual", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_values_gradients_and_running_statistics(dtype, tolerance, channels, with_residual, training):
    torch.manual_seed(0)
    layer = NormAct(channels).train(training)
    for value in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(value, 0.5, 1.5)
    reference = nn.BatchNorm1d(channels, layer.eps, layer.momentum).double().train(training)
    reference.load_state_dict(layer.state_dict())
    features, residual, direction = (torch.randn(3, 333, channels) * 2 + 1).to(dtype)
    inputs = [tensor.requires_grad_() for tensor in (features, residual)[: 1 + with_residual]]

    output = layer(*inputs)
    expected = torch.relu(reference(features.double()) + (residual if with_residual else 0))
    ours = [output, layer.running_mean, layer.running_var]
    theirs = [expected, reference.running_mean, reference.running_var]
    ours += torch.autograd.grad(output, [*inputs, *layer.parameters()], direction)
    theirs += torch.autograd.grad(expected, [*inputs, *reference.parameters()], direction.double())
    assert output.dtype == dtype
    for actual, wanted in zip(ours, theirs, strict=True):
        assert (actual - wanted).norm() < tolerance * wanted.norm()


def test_a_large_mean_leaves_the_variance_exact():
    torch.manual_seed(0)
    features, layer = torch.randn(5000, 16) + 1e4, NormAct(16, momentum=1.0)
    layer(features)
    torch.testing.assert_close(layer.running_var, features.double().var(0).float(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("channels", [5, 32])
def test_too_few_rows_leave_the_statistics_alone(rows, channels):
    layer, features = NormAct(channels), torch.ones(rows, channels, requires_grad=True)
    layer(features).sum().backward()
    assert (layer.running_mean == 0).all() and (layer.running_var == 1).all()
    assert (layer.bias.grad == rows).all() and features.grad.isfinite().all()


def test_nan_is_not_hidden():
    assert NormAct(16).eval()(torch.full((2, 16), torch.nan)).isnan().all()
