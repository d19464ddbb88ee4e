"""The same layers through spconv, which keeps the neighbour search on the GPU."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from lidar_sim2real.sparse.neighbours import Window
from lidar_sim2real.sparse.tensor import Sites, SparseTensor


@cache
def is_installed() -> bool:
    return find_spec("spconv") is not None


def submanifold(tensor: SparseTensor, weight: Tensor, window: Window) -> SparseTensor:
    output = _run("SubMConv", tensor, weight, f"{id(tensor.sites)} {window.size}", window.size)
    tensor.sites.spconv_pairs.update(output.indice_dict)
    return tensor.with_features(output.features.to(tensor.features.dtype))


def strided(tensor: SparseTensor, weight: Tensor, window: Window) -> SparseTensor:
    output = _run("SparseConv", tensor, weight, _stride_key(tensor.sites), *window)
    sites = Sites(output.indices, window.output_shape(tensor.shape), tensor.batch_size, (tensor.sites, window))
    sites.spconv_pairs.update(output.indice_dict)
    return tensor.with_features(output.features.to(tensor.features.dtype), sites)


def inverse(tensor: SparseTensor, weight: Tensor, finer: Sites, window: Window) -> SparseTensor:
    output = _run("SparseInverseConv", tensor, weight, _stride_key(finer), window.size)
    return tensor.with_features(output.features.to(tensor.features.dtype), finer)


def _stride_key(finer: Sites) -> str:
    return f"{id(finer)} strided"


def _run(kind: str, tensor: SparseTensor, weight: Tensor, key: str, *geometry: tuple[int, ...]) -> Any:
    spconv = import_module("spconv.pytorch")
    layer = _layer(f"{kind}{len(tensor.shape)}d", weight.shape[-1], len(weight), geometry)
    layer.indice_key = key
    # spconv has no bfloat16 kernels, and builds the tables for a backward pass only in training mode.
    dtype = torch.float16 if tensor.features.dtype == torch.float16 else torch.float32
    layer.train(torch.is_grad_enabled())
    source = spconv.SparseConvTensor(
        tensor.features.to(dtype).contiguous(),
        tensor.coordinates,
        list(tensor.shape),
        tensor.batch_size,
        indice_dict=tensor.sites.spconv_pairs,
    )
    with torch.autocast(weight.device.type, enabled=False):
        return torch.func.functional_call(layer, {"weight": weight.to(dtype)}, (source,))


@cache
def _layer(name: str, in_channels: int, out_channels: int, geometry: tuple[tuple[int, ...], ...]) -> Any:
    """A spconv module that borrows our weight on each call, so that checkpoints hold nothing of spconv's."""
    with torch.random.fork_rng(devices=[]):
        layer = getattr(import_module("spconv.pytorch"), name)
        return layer(in_channels, out_channels, *geometry, bias=False, indice_key=name)
