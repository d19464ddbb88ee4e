"""Muon, which gets much further than Adam in the few thousand steps that a laptop can afford, and its schedule."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lidar_sim2real.sparse.precision import full_precision

Momentum = Annotated[float, Field(ge=0, lt=1)]

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 4
_ADAM_UPDATE_RMS = 0.2  # orthogonalised updates are scaled to it, so that one learning rate serves all weights


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value near 1."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if is_tall else matrix
    x = x / (x.norm() + 1e-12)
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    # Each Newton-Schulz step multiplies x by a polynomial of x xᵀ. A kernel's weights are up to nine times as wide as
    # tall, so the steps are gathered in one small matrix first. That needs float32.
    with full_precision(matrix.device):
        gram = x @ x.T
        product = None
        for step in range(_NEWTON_SCHULZ_STEPS):
            polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
            polynomial.diagonal().add_(linear)
            product = polynomial if product is None else polynomial @ product
            if step + 1 < _NEWTON_SCHULZ_STEPS:
                gram = polynomial @ gram @ polynomial
        x = product @ x
    return x.T if is_tall else x


class Muon(Optimizer):
    """Orthogonalised momentum for hidden weights of any rank, and Adam for vectors and layers under `min_width`."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: NonNegativeFloat,
        weight_decay: NonNegativeFloat = 0,
        momentum: Momentum = 0.9,
        square_momentum: Momentum = 0.99,
        adam_lr_factor: NonNegativeFloat = 0.5,
        min_width: NonNegativeInt = 32,
    ) -> None:
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "square_momentum": square_momentum,
            "adam_lr_factor": adam_lr_factor,
            "min_width": min_width,
        }
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None:
                        self._update(weight, weight.grad, group)
        return loss

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        if not state:
            state.update(count=0, mean=torch.zeros_like(weight))
        state["count"] += 1
        state["mean"].lerp_(gradient, 1 - group["momentum"])
        if weight.ndim > 1:
            weight.mul_(1 - group["lr"] * group["weight_decay"])
        if weight.ndim > 1 and min(len(weight), weight[0].numel()) >= group["min_width"]:
            self._orthogonal_step(weight, gradient, group)
        else:
            self._adam_step(weight, gradient, group)

    def _orthogonal_step(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        nesterov = gradient.lerp(self.state[weight]["mean"], group["momentum"])
        direction = orthogonalised(nesterov.flatten(1))
        scale = _ADAM_UPDATE_RMS * max(direction.shape) ** 0.5
        weight.add_(direction.reshape(weight.shape), alpha=-group["lr"] * scale)

    def _adam_step(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        if "square" not in state:
            state["square"] = torch.zeros_like(weight)
        state["square"].lerp_(gradient.square(), 1 - group["square_momentum"])
        mean_bias = 1 - group["momentum"] ** state["count"]
        square_bias = 1 - group["square_momentum"] ** state["count"]
        rate = group["lr"] * group["adam_lr_factor"] * square_bias**0.5 / mean_bias
        weight.addcdiv_(state["mean"], state["square"].sqrt().add_(1e-8), value=-rate)


class WarmupStableDecay(LRScheduler):
    """A warm-up of at most a tenth of the run, a plateau, and a straight fall to nothing over `decay_share` of it."""

    def __init__(
        self,
        optimizer: Optimizer,
        total_steps: int,
        warmup_steps: Annotated[int, Field(ge=1)] = 50,
        decay_share: Annotated[float, Field(gt=0, le=1)] = 0.7,
    ) -> None:
        self.total_steps = total_steps
        self.warmup_steps = min(warmup_steps, total_steps / 10 + 1)
        self.decay_steps = total_steps * decay_share
        super().__init__(optimizer)

    def get_lr(self) -> list[float | Tensor]:
        step = self.last_epoch
        factor = min((step + 1) / self.warmup_steps, 1, (self.total_steps - step) / self.decay_steps)
        return [rate * factor for rate in self.base_lrs]
