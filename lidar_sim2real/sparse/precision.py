"""Which floating-point type to compute in."""

import torch

from lidar_sim2real.sparse.simd import HAS_BFLOAT16


def best_dtype(device: torch.device | str = "cpu") -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    kind = torch.device(device).type
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = kind == "cpu" and HAS_BFLOAT16
    return torch.bfloat16 if native else torch.float32


def best_precision(device: torch.device) -> torch.autocast:
    """A context in which layers compute in `best_dtype`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=best_dtype(device) == torch.bfloat16)


def full_precision(device: torch.device) -> torch.autocast:
    """A context in which layers keep their input's dtype, even under autocast."""
    return torch.autocast(device.type, enabled=False)


def compute_dtype(features: torch.Tensor) -> torch.dtype:
    """The features' own dtype, unless autocast is on."""
    kind = features.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else features.dtype
