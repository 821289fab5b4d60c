"""Soft actor-critic (Haarnoja et al. 2018), and its Lagrangian form (Ha et al. 2020).

y_r = r + γ(min Q̄_r - α log π) and y_c = c + γQ̄_c, both at an action drawn from the policy, which
maximises (Q_r - α log π - λ·Q_c) / (1 + λ). Entropy is no cost, so it stays out of y_c.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.off_policy.base import OffPolicyMethod, Replayed
from safebench.algorithms.off_policy.settings import SACLagSettings, SACSettings


class SAC(OffPolicyMethod):
    settings: SACSettings
    log_alpha: Tensor

    def __init__(self, problem: Problem, settings: SACSettings) -> None:
        super().__init__(problem, settings)
        self.log_alpha = nn.Buffer(torch.tensor(math.log(settings.alpha)).to(self.device))

    def policy_options(self, problem: Problem, settings: SACSettings) -> dict[str, Any]:
        return {"kind": "squashed"}

    def sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [B, A] and their log-densities [B]."""
        noise = self.noise(self.policy.action_size, len(features)).T  # Laid out like the mean.
        return self.policy.distribution(features).squashed_sample(noise)

    def next_values(self, features: Tensor) -> Tensor:
        act, log_prob = self.sample(features)
        values = self.values(features, act, target=True)
        values[:, 0] -= self.log_alpha.exp() * log_prob
        return values

    def improve(self, batch: Replayed) -> Losses:
        act, log_prob = self.sample(batch.features)
        values, alpha = self.values(batch.features, act), self.log_alpha.exp()
        loss = -self.objective(values[:, 0] - alpha * log_prob, values[:, 1:]).mean()
        self.policy_optimizer.step(loss)
        entropy = -log_prob.detach().mean() / self.policy.action_size
        if self.settings.tune_alpha:
            shortfall = (self.settings.target_entropy - entropy).clamp_(-1, 1)
            self.log_alpha.add_(shortfall, alpha=self.settings.alpha_lr)
        return {"policy": loss, "entropy": entropy, "alpha": alpha}


class SACLag(Lagrangian, SAC):
    settings: SACLagSettings
    learns_cost = True
