"""Sparse layers against dense convolution and against spconv."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional

from lidar_sim2real.detection.blocks import ConvNormAct
from lidar_sim2real.sparse import spconv_backend
from lidar_sim2real.sparse.layers import InverseConv, StridedConv, SubmanifoldConv, set_backend
from lidar_sim2real.sparse.tensor import SparseTensor

DTYPES = [(torch.float32, 1e-5), (torch.bfloat16, 2e-2), (torch.float64, 1e-12)]
WINDOWS = [  # grids that the stride doesn't divide
    ((37, 41), 2, 2, 0),
    ((20, 21), (3, 1), (3, 2), (1, 0)),
    ((9, 12, 11), 3, 2, 1),
    ((9, 8, 7), (3, 1, 1), (2, 1, 1), 0),
]


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def random_tensor(shape, channels, dtype=torch.float32, count=None):
    torch.manual_seed(0)
    cells = (torch.rand(2, *shape) < 0.3).nonzero()
    cells = cells[torch.randperm(len(cells))[:count]]
    return SparseTensor(torch.randn(len(cells), channels).to(dtype).requires_grad_(), cells, shape, 2)


def dense_convolution(layer, tensor):
    convolve = getattr(functional, f"conv{len(tensor.shape)}d")
    weight = layer.weight.double().movedim(-1, 1)
    return convolve(tensor.dense().double(), weight, layer.bias.double(), layer.window.stride, layer.window.padding)


def assert_close(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert (actual.double() - expected.double()).norm() <= tolerance * expected.double().norm()


def assert_matches(output, grid, inputs, tolerance):
    """Values, and the gradients of a random projection of them."""
    expected = grid.movedim(1, -1)[tuple(output.coordinates.long().T)]
    assert_close(output.features, expected, tolerance)
    direction = torch.randn_like(output.features)
    gradients = torch.autograd.grad(output.features, inputs, direction)
    for actual, wanted in zip(gradients, torch.autograd.grad(expected, inputs, direction.double()), strict=True):
        assert_close(actual, wanted, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize(
    ("shape", "size", "channels"),
    [
        ((90, 80), 3, (32, 48)),
        ((15, 14), (5, 2), (3, 7)),
        ((15, 14), 1, (16, 16)),
        ((12, 12), 3, (130, 96)),
        ((9, 12, 11), 3, (5, 64)),
    ],
)
def test_submanifold_equals_dense(shape, size, channels, dtype, tolerance, threads):
    tensor = random_tensor(shape, channels[0], dtype)
    layer = SubmanifoldConv(*channels, size, dims=len(shape), bias=True).to(torch.promote_types(dtype, torch.float32))
    output = layer(tensor)
    assert output.coordinates is tensor.coordinates and output.features.dtype == dtype
    assert_matches(output, dense_convolution(layer, tensor), [tensor.features, *layer.parameters()], tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES[:2])
@pytest.mark.parametrize("count", [0, 1, None])
@pytest.mark.parametrize(("shape", "size", "stride", "padding"), WINDOWS)
def test_strided_equals_dense(shape, size, stride, padding, count, dtype, tolerance):
    tensor = random_tensor(shape, 6, dtype, count)
    layer = StridedConv(6, 20, size, stride, padding, dims=len(shape), bias=True)
    output, grid = layer(tensor), dense_convolution(layer, tensor)
    reached = (grid.movedim(1, -1) != layer.bias).any(-1).nonzero()
    assert output.shape == grid.shape[2:] and output.coordinates.tolist() == reached.tolist()
    assert_matches(output, grid, [tensor.features, layer.weight], tolerance)


@pytest.mark.parametrize("count", [0, 1, None])
@pytest.mark.parametrize(("shape", "size", "stride", "padding"), WINDOWS)
def test_inverse_equals_dense_transpose(shape, size, stride, padding, count, threads):
    dims, fine = len(shape), random_tensor(shape, 4, count=count)
    down, layer = StridedConv(4, 10, size, stride, padding, dims=dims), InverseConv(10, 17, size, dims=dims)
    coarse = down(fine)
    coarse = coarse.with_features(coarse.features.detach().requires_grad_())
    transposed = getattr(functional, f"conv_transpose{dims}d")
    grid = transposed(coarse.dense().double(), layer.weight.double().movedim(-1, 0), stride=stride)
    grid = functional.pad(grid, [side for p in reversed(down.window.padding) for side in (-p, 3)])
    output = layer(coarse)
    assert output.sites is fine.sites
    assert_matches(output, grid, [coarse.features, layer.weight], 1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("threads", [1], indirect=True)  # spconv's CPU build is wrong with more
@pytest.mark.parametrize("count", [0, 1, None])
@pytest.mark.parametrize(("shape", "size", "stride", "padding"), WINDOWS)
def test_one_checkpoint_runs_on_both_back_ends(shape, size, stride, padding, count, threads):
    pytest.importorskip("spconv.pytorch")
    dims = len(shape)
    model = nn.Sequential(
        SubmanifoldConv(4, 8, dims=dims),
        StridedConv(8, 16, size, stride, padding, dims=dims, bias=True),
        SubmanifoldConv(16, 16, dims=dims),
        SubmanifoldConv(16, 12, 1, dims=dims),
        InverseConv(12, 8, size, dims=dims),
        SubmanifoldConv(8, 5, dims=dims),
    )
    with torch.no_grad():
        ours = model(random_tensor(shape, 4, count=count))
        set_backend(model, "spconv")
        theirs = model(random_tensor(shape, 4, count=count))
    assert bool(theirs.sites.spconv_pairs) == (count != 0) and not ours.sites.spconv_pairs
    assert_close(ours.features, theirs.features, 1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("threads", [1], indirect=True)
def test_threads_can_share_a_model_on_spconv(threads):
    pytest.importorskip("spconv.pytorch")
    model = nn.Sequential(StridedConv(8, 8), *(SubmanifoldConv(8, 8) for _ in range(4)), InverseConv(8, 8))
    model.requires_grad_(False)
    inputs = [random_tensor((30 + size, 30), 8) for size in range(40)]
    expected = [model(tensor).features for tensor in inputs]
    set_backend(model, "spconv")
    with ThreadPoolExecutor(4, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for output, features in zip(pool.map(model, inputs), expected, strict=True):
            assert_close(output.features, features, 1e-5)


def test_spconvs_cpu_build_is_not_chosen_for_cuda():
    constants = pytest.importorskip("spconv.cppconstants")
    assert spconv_backend.supports_cuda() == bool(constants.COMPILED_CUDA_ARCHS)


def test_a_dense_grid_survives_being_sparse():
    grid = torch.randn(2, 3, 4, 5)
    assert torch.equal(SparseTensor.from_dense(grid).dense(), grid)


def test_autocast_computes_in_bfloat16_and_keeps_float32_gradients():
    tensor, layer = random_tensor((20, 20), 8), SubmanifoldConv(8, 16)
    with torch.autocast("cpu", torch.bfloat16):
        output = layer(tensor).features
    output.sum().backward()
    assert output.dtype == torch.bfloat16
    assert layer.weight.grad.dtype == tensor.features.grad.dtype == torch.float32
    assert_close(output, layer(tensor).features, 2e-2)


def test_layers_on_the_same_sites_share_tables():
    tensor, layer, down = random_tensor((20, 20), 8), SubmanifoldConv(8, 8), StridedConv(8, 8)
    assert layer(tensor).sites.within(layer.window) is tensor.sites.within(layer.window)
    first = down(tensor)
    assert down(layer(tensor)).sites is first.sites


@pytest.mark.parametrize(
    ("cells", "cause"), [([[0, 1, 1], [0, 1, 1]], "same coordinates"), ([[0, 1, 1], [0, 4, 1]], "outside")]
)
def test_bad_coordinates_are_refused(cells, cause):
    with pytest.raises(ValueError, match=cause):
        SubmanifoldConv(1, 1)(SparseTensor(torch.ones(2, 1), torch.tensor(cells), (4, 4), 1))


def test_inverse_needs_its_strided_layer():
    with pytest.raises(ValueError, match="StridedConv"):
        InverseConv(8, 8)(random_tensor((8, 8), 8))


@pytest.mark.parametrize("channels", [(32, 32), (64, 96), (136, 128), (16, 160), (8, 48), (32, 40)])
def test_features_with_many_zeros_give_the_same_products(channels, threads):
    tensor = random_tensor((40, 45), channels[0])
    after_relu = tensor.with_features(tensor.features.detach().relu().requires_grad_())
    for layer in (SubmanifoldConv(*channels, bias=True), StridedConv(*channels, 3, 2, 1, bias=True)):
        inputs = [after_relu.features, *layer.parameters()]
        assert_matches(layer(after_relu), dense_convolution(layer, after_relu), inputs, 1e-5)


def test_a_grid_too_large_to_hold_has_the_same_neighbours():
    small = random_tensor((20, 21), 8)
    large = SparseTensor(small.features, small.coordinates, (20_000, 20_000), 2)
    layer = SubmanifoldConv(8, 8)
    assert torch.equal(layer(large).features, layer(small).features)
    with pytest.raises(ValueError, match="same coordinates"):
        layer(SparseTensor(small.features[:2], small.coordinates[[0, 0]], large.shape, 2))


@pytest.mark.parametrize("widths", [(32, 32), (5, 16), (16, 7)])
def test_a_folded_layer_gives_what_its_parts_give_until_it_trains_again(widths):
    tensor = random_tensor((30, 30), widths[0])
    tensor = tensor.with_features(tensor.features.detach().relu())
    skip = tensor.with_features(torch.randn(len(tensor.features), widths[1]))
    layer = ConvNormAct(SubmanifoldConv(*widths, bias=True))
    for values in (layer.norm.weight, layer.norm.bias, layer.norm.running_mean, layer.norm.running_var):
        nn.init.uniform_(values, 0.2, 2)
    with torch.no_grad():
        expected = [layer.eval()(tensor, each).features for each in (None, skip)]
        layer.fold(torch.float32)
        for each, wanted in zip((None, skip), expected, strict=True):
            assert_close(layer(tensor, each).features, wanted, 1e-5)
        layer.train().norm.bias.fill_(-1e6)
        assert not layer.eval()(tensor).features.any()
