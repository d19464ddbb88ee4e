"""Copies between the host and a device, with as few waits as possible.

A tensor keeps the host's copy of itself, so reading it again, or reading back what came from the host, costs nothing.
Neither copy may be changed in place between such calls.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_HOST_COPY = "_host_copy"


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """The host doesn't wait for the copy, or for the work that is queued before it."""
    source = torch.from_numpy(array)
    if device.type == "cpu":
        return source
    staged = source.pin_memory() if device.type == "cuda" else source
    tensor = staged.to(device, non_blocking=True)
    setattr(tensor, _HOST_COPY, source)
    return tensor


def joined_on_device(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """`to_device` of the concatenated arrays, which are copied only once on their way to a GPU."""
    if device.type != "cuda":
        return to_device(np.concatenate(arrays), device)
    first = torch.from_numpy(arrays[0])
    staged = torch.empty(sum(map(len, arrays)), *first.shape[1:], dtype=first.dtype, pin_memory=True)
    np.concatenate(arrays, out=staged.numpy())
    return staged.to(device, non_blocking=True)


def to_host(*tensors: Tensor) -> list[Tensor]:
    """Detached CPU tensors. The host waits once for them all, and not at all if it has them already."""
    unread = sorted((each for each in tensors if not (each.is_cpu or hasattr(each, _HOST_COPY))), key=Tensor.numel)
    # Copies run in order, so waiting for the last is enough. It is the largest, since an empty copy doesn't wait.
    copies = [each.detach().to("cpu", non_blocking=index < len(unread)) for index, each in enumerate(unread, 1)]
    for tensor, copy in zip(unread, copies, strict=True):
        setattr(tensor, _HOST_COPY, copy)
    return [getattr(tensor, _HOST_COPY, tensor).detach() for tensor in tensors]
