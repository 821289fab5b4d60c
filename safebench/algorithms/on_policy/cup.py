"""Constrained update projection (Yang et al. 2022).

PPO on reward gives π½. On the same rollout, the projection then minimises
KL(π½ ‖ π) + ν (1 - γλ) / (1 - γ) ρ A_c, with ρ still relative to the collecting policy.

ν follows the PID controller. The paper's rule is purely integral, which makes cost swing widely.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from safebench.algorithms.base import Losses
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.ppo import PPO
from safebench.algorithms.on_policy.settings import CUPSettings


class CUP(Lagrangian, PPO):
    settings: CUPSettings
    learns_cost = True

    def improve(self, rollout: Rollout) -> Losses:
        losses = super().improve(rollout)
        if not self.multiplier().any():  # π½ is then its own projection.
            return losses
        projected = self.descend(self.halfway(rollout), self.projection_loss, self.settings.max_kl)
        return losses | {"projection": projected["policy"]}

    def weight_of_price(self) -> np.ndarray:
        return super().weight_of_price() / self._horizon()

    def multiplier_cap(self, steps: float) -> float:
        return super().multiplier_cap(steps) / self._horizon()

    def _horizon(self) -> float:
        gamma = self.settings.cost_discount
        return (1 - gamma * self.settings.gae_lambda) / (1 - gamma)

    @torch.no_grad()
    def halfway(self, rollout: Rollout) -> Rollout:
        """The rollout with π½ as `old`, and each cost advantage weighted."""
        weights = self.tensor(self.multiplier() * self._horizon())
        return rollout._replace(
            old=self.policy.distribution(rollout.features),
            cost_advantage=rollout.cost_advantage * weights / self.cost_spread,
        )

    def projection_loss(self, batch: Rollout, distribution: Any) -> Tensor:
        cost = batch.ratio(distribution) * batch.cost_advantage.sum(1)
        return (batch.old.kl(distribution) + cost).mean()
