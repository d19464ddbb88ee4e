"""Muon, which gets much further than Adam in the few thousand steps that a laptop can afford."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lidar_sim2real.sparse.precision import best_dtype

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_NARROWEST = 32


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value near 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = (x / (x.norm() + 1e-12)).to(best_dtype(matrix.device))
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.T if tall else x


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for hidden weights, scaled to Adam's step size; Adam for vectors and narrow layers."""

    def __init__(self, module: nn.Module, learning_rate: float, weight_decay: float) -> None:
        super().__init__(module.parameters(), {"lr": learning_rate, "weight_decay": weight_decay})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        loss = closure() if closure else None
        with torch.no_grad(), torch.autocast(self.param_groups[0]["params"][0].device.type, enabled=False):
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None:
                        self._update(weight, weight.grad, group["lr"], group["weight_decay"])
        return loss

    def _update(self, weight: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[weight]
        if not state:
            state.update(count=0, mean=torch.zeros_like(weight))
        state["count"] += 1
        mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        if weight.ndim > 1:
            weight.mul_(1 - rate * decay)
        if weight.ndim > 1 and min(len(weight), weight[0].numel()) >= _NARROWEST:
            direction = _orthogonalised(gradient.lerp(mean, _MOMENTUM).flatten(1))
            weight.add_(direction.reshape(weight.shape), alpha=-rate * 0.2 * max(direction.shape) ** 0.5)
            return
        square = state.setdefault("square", torch.zeros_like(weight)).lerp_(gradient.square(), 1 - _SQUARE_MOMENTUM)
        unbias = (1 - _SQUARE_MOMENTUM ** state["count"]) ** 0.5 / (1 - _MOMENTUM ** state["count"])
        weight.addcdiv_(mean, square.sqrt().add_(1e-8), value=-rate * 0.5 * unbias)


def schedule(step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a long straight fall to nothing."""
    return min((step + 1) / min(50, steps / 10 + 1), 1, (steps - step) / (steps * 0.7))
