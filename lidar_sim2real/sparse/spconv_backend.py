"""The same layers through spconv, which keeps the neighbour search on the GPU."""

import threading
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from lidar_sim2real.sparse.neighbours import Window
from lidar_sim2real.sparse.tensor import Sites, SparseTensor

_BUILDING = threading.Lock()  # building borrows torch's one random state


@cache
def supports_cuda() -> bool:
    """Whether spconv is installed, and not as its CPU build."""
    return find_spec("spconv") is not None and not import_module("spconv.cppconstants").CPU_ONLY_BUILD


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
    with _BUILDING:
        layer = _layer(f"{kind}{len(tensor.shape)}d", weight.shape[-1], len(weight), geometry, threading.get_ident())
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


@lru_cache(maxsize=512)
def _layer(name: str, in_channels: int, out_channels: int, geometry: tuple[tuple[int, ...], ...], thread: int) -> Any:
    """A spconv module that borrows our weight on each call, so that checkpoints hold nothing of spconv's.

    It holds that weight and the call's key meanwhile, so each thread has its own.
    """
    with torch.random.fork_rng(devices=[]):
        layer = getattr(import_module("spconv.pytorch"), name)
        return layer(in_channels, out_channels, *geometry, bias=False, indice_key=name)
