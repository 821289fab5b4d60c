"""Worst-case soft actor-critic (WCSAC; Yang et al. 2021, and with quantiles 2023).

U is the mean of the worst share α of discounted cost. The Gaussian form learns that cost's mean Q
and variance V, and U = Q + φ(Φ⁻¹(α)) / α · √V. The quantile form pools two critics' quantiles.

`augmented` has the policy's objective, and its departures. Further ones:
- κ is 0 unless given. The tail of discounted cost is no estimate of episode cost, or of its tail.
- The weight on U is clipped at 0, so that cost is never rewarded.
- The variance's target ends at a termination, as the mean's does.
- The quantile form keeps SAC's two reward values, and has fixed levels.

The Gaussian form keeps the paper's loss, which understates the deviation: for a step that costs 1
half of the time it settles at 0.433, not 0.5. Under a `cvar` limit the critics learn the task's own
cost, where other methods learn only what lies beyond the start of the tail.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from safebench.algorithms.off_policy.augmented import AugmentedSAC
from safebench.algorithms.off_policy.settings import WCSACSettings

_USUAL_TAIL_SHARE, _SMALLEST_VARIANCE = 0.5, 1e-8


def gaussian_tail(mean: Tensor, variance: Tensor, share: float) -> Tensor:
    """The mean of the highest `share` of a normal distribution."""
    normal = NormalDist()
    return mean + normal.pdf(normal.inv_cdf(share)) / share * _deviation(variance)


def variance_target(mean: Tensor, mean_target: Tensor, later_variance: Tensor) -> Tensor:
    """[(c + γQ̄')² + γ²V̄' - Q²]₊, given Q, c + γQ̄' and γ²V̄'."""
    return (mean_target.square() + later_variance - mean.square()).relu()


def gaussian_loss(present: Tensor, following: Tensor, cost: Tensor, discount: Tensor) -> Tensor:
    """The squared Wasserstein distance between two normal distributions."""
    (mean, variance), (next_mean, next_variance) = _moments(present), _moments(following)
    target = cost + discount * next_mean
    spread = variance_target(mean.detach(), target, discount.square() * next_variance)
    return ((mean - target).square() + (_deviation(variance) - spread.sqrt()).square()).mean()


def atoms_tail(atoms: Tensor, share: float) -> Tensor:
    """The mean of the highest `share` of equally likely atoms, which lie along the last axis."""
    place = min(math.floor((1 - share) * atoms.shape[-1]), atoms.shape[-1] - 1)
    edge = atoms.detach().sort().values[..., place, None]
    return (edge + (atoms - edge).clamp(min=0) / share).mean(-1)


def quantile_loss(present: Tensor, following: Tensor, cost: Tensor, discount: Tensor) -> Tensor:
    """The pinball loss of each critic's quantiles, against the atoms of both targets."""
    count = present.shape[-1]
    levels = (torch.arange(count, device=present.device) + 0.5) / count
    errors = (cost + discount * _pooled(following))[..., None] - present[..., None, :]
    return (levels * errors.mean(-2) + (-errors).relu().mean(-2)).mean()


def _moments(outputs: Tensor) -> tuple[Tensor, Tensor]:
    return outputs[0], functional.softplus(outputs[1])


def _deviation(variance: Tensor) -> Tensor:
    return (variance + _SMALLEST_VARIANCE).sqrt()


def _pooled(outputs: Tensor) -> Tensor:
    return torch.cat(outputs.unbind(), dim=-1)


class WCSAC(AugmentedSAC):
    """Under a `cvar` limit it learns the task's own cost, since its critic looks to the tail."""

    settings: WCSACSettings

    @property
    def _limits_the_tail(self) -> bool:
        return self.limits.criterion.kind == "cvar"

    @property
    def tail_share(self) -> float:
        usual = self.limits.criterion.share if self._limits_the_tail else _USUAL_TAIL_SHARE
        return self.settings.tail_share or usual

    def costs(self, steps: Mapping[str, Tensor], rows: Any = ...) -> Tensor:
        return steps["cost"][rows] if self._limits_the_tail else super().costs(steps, rows)

    def cost_room(self) -> np.ndarray:
        return self.limits.target

    def cost_critic_sizes(self) -> tuple[int, int]:
        return 2, 1 if self.settings.cost_distribution == "gaussian" else self.settings.quantiles

    def cost_value(self, outputs: Tensor) -> Tensor:
        if self.settings.cost_distribution == "gaussian":
            return gaussian_tail(*_moments(outputs[..., 0]), self.tail_share)
        return atoms_tail(_pooled(outputs), self.tail_share)

    def cost_loss(
        self, present: Tensor, following: Tensor, cost: Tensor, discount: Tensor
    ) -> Tensor:
        loss = gaussian_loss if self.settings.cost_distribution == "gaussian" else quantile_loss
        return loss(present, following, cost, discount)
