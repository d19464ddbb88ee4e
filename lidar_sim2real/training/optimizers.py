"""Muon, which gets much further than Adam in the few thousand steps that a laptop can afford, and its schedule."""

from collections.abc import Callable, Iterable, Sequence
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


def orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """The same singular vectors, with every singular value near 1."""
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    results = list(wide)
    with full_precision(matrices[0].device):
        for height in {len(each) for each in wide}:  # together, since a GPU's time goes into starting its kernels
            places = [place for place, each in enumerate(wide) if len(each) == height]
            factors = _whitening(torch.stack([wide[place] @ wide[place].T for place in places]))
            for place, factor in zip(places, factors, strict=True):
                results[place] = factor @ wide[place]
    return [each if each.shape == matrix.shape else each.T for each, matrix in zip(results, matrices, strict=True)]


def _whitening(grams: Tensor) -> Tensor:
    """From each x xᵀ, the matrix that orthogonalises x.

    Each Newton-Schulz step multiplies x by a polynomial of x xᵀ. A kernel's weights are up to nine times as wide as
    tall, so the steps are gathered in one small matrix. That needs float32.
    """
    squared_norms = grams.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-24
    grams = grams / squared_norms
    product = polynomial = _newton_schulz(grams)
    for _ in range(_NEWTON_SCHULZ_STEPS - 1):
        grams = polynomial @ grams @ polynomial
        polynomial = _newton_schulz(grams)
        product = polynomial @ product
    return product * squared_norms.rsqrt()


def _newton_schulz(grams: Tensor) -> Tensor:
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    polynomial = torch.baddbmm(grams, grams, grams, beta=cubic, alpha=quintic)
    polynomial.diagonal(dim1=1, dim2=2).add_(linear)
    return polynomial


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
                if weights := [weight for weight in group["params"] if weight.grad is not None]:
                    self._update(weights, group)
        return loss

    def _update(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight].update(count=0, mean=torch.zeros_like(weight))
            self.state[weight]["count"] += 1
        torch._foreach_lerp_(self._states("mean", weights), _gradients(weights), 1 - group["momentum"])
        if matrices := [weight for weight in weights if weight.ndim > 1]:
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
        if hidden := [weight for weight in weights if _is_hidden(weight, group["min_width"])]:
            self._orthogonal_step(hidden, group)
        if others := [weight for weight in weights if not _is_hidden(weight, group["min_width"])]:
            self._adam_step(others, group)

    def _orthogonal_step(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        nesterovs = torch._foreach_lerp(_gradients(weights), self._states("mean", weights), group["momentum"])
        for weight, direction in zip(weights, orthogonalised([each.flatten(1) for each in nesterovs]), strict=True):
            scale = _ADAM_UPDATE_RMS * max(direction.shape) ** 0.5
            weight.add_(direction.reshape(weight.shape), alpha=-group["lr"] * scale)

    def _adam_step(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        for weight in weights:
            if "square" not in self.state[weight]:
                self.state[weight]["square"] = torch.zeros_like(weight)
        gradients = _gradients(weights)
        squares = self._states("square", weights)
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - group["square_momentum"])
        deviations = torch._foreach_sqrt(squares)
        torch._foreach_add_(deviations, 1e-8)
        rates = []
        for count in self._states("count", weights):
            mean_bias = 1 - group["momentum"] ** count
            square_bias = 1 - group["square_momentum"] ** count
            rates.append(-group["lr"] * group["adam_lr_factor"] * square_bias**0.5 / mean_bias)
        torch._foreach_addcdiv_(weights, self._states("mean", weights), deviations, rates)

    def _states(self, name: str, weights: list[Tensor]) -> list[Any]:
        return [self.state[weight][name] for weight in weights]


def _is_hidden(weight: Tensor, min_width: int) -> bool:
    return weight.ndim > 1 and min(len(weight), weight.numel() // len(weight)) >= min_width


def _gradients(weights: list[Tensor]) -> list[Any]:
    return [weight.grad for weight in weights]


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
