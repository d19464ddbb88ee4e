"""The same layers through spconv or spconv-triton, which have one interface and search for neighbours on the GPU."""

import threading
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from lidar_sim2real.sparse.neighbours import Window
from lidar_sim2real.sparse.precision import full_precision
from lidar_sim2real.sparse.tensor import Sites, SparseTensor

# What each package computes in, besides float32.
_HALF_DTYPES = {"spconv": {torch.float16}, "spconv_triton": {torch.float16, torch.bfloat16}}

# A module holds one call's weight and key, and Triton's tuner one call's arguments. Threads share a GPU's queue anyway.
_RUNNING = threading.Lock()


@cache
def package_for(device_type: str) -> str | None:
    """The installed package that runs there, if any. spconv-triton goes first, since it suits every CUDA version."""
    if device_type == "cuda" and find_spec("spconv_triton") and find_spec("triton"):
        return "spconv_triton"
    if find_spec("spconv") and (device_type == "cpu" or not import_module("spconv.cppconstants").CPU_ONLY_BUILD):
        return "spconv"
    return None


def supports_cuda() -> bool:
    return package_for("cuda") is not None


def submanifold(tensor: SparseTensor, weight: Tensor, window: Window) -> SparseTensor:
    key = f"{id(tensor.sites)} {window.size} {torch.is_grad_enabled()}"
    output = _run("SubMConv", tensor, weight, key, window.size)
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
    package = package_for(weight.device.type)
    if package is None:
        raise ValueError(f"No build of spconv for {weight.device.type} is installed.")
    dtype = tensor.features.dtype if tensor.features.dtype in _HALF_DTYPES[package] else torch.float32
    with _RUNNING, full_precision(weight.device):
        source = import_module(f"{package}.pytorch").SparseConvTensor(
            tensor.features.to(dtype).contiguous(),
            tensor.coordinates,
            list(tensor.shape),
            tensor.batch_size,
            indice_dict=tensor.sites.spconv_pairs,
        )
        layer = _layer(package, f"{kind}{len(tensor.shape)}d", weight.shape[-1], len(weight), geometry)
        layer.indice_key = key
        layer.train(torch.is_grad_enabled())  # only then does it build the tables for a backward pass
        return torch.func.functional_call(layer, {"weight": weight.to(dtype)}, (source,))


@lru_cache(maxsize=512)
def _layer(package: str, name: str, in_channels: int, out_channels: int, geometry: tuple[tuple[int, ...], ...]) -> Any:
    """A module that borrows our weight on each call, so that checkpoints hold nothing of spconv's."""
    with torch.random.fork_rng(devices=[]):
        layer = getattr(import_module(f"{package}.pytorch"), name)
        return layer(in_channels, out_channels, *geometry, bias=False, indice_key=name)
