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


def compute_dtype(features: torch.Tensor) -> torch.dtype:
    """The features' own dtype, unless autocast is on."""
    kind = features.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else features.dtype
