"""Proximal policy optimisation (Schulman et al. 2017), and its Lagrangian form (Ray et al. 2019).

PPO ignores cost. PPO-Lagrangian is PPO on (A_r - λ·A_c) / (1 + λ).
"""

from typing import Any

import torch
from torch import Tensor

from safebench.algorithms.base import Losses
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import PPOLagSettings, PPOSettings


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """min(ρA, clip(ρ)A): a pessimistic estimate of what the new policy gains."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


class PPO(OnPolicyMethod):
    settings: PPOSettings
    learns_cost = False

    def advantage(self, rollout: Rollout) -> Tensor:
        """What to maximise, [B]."""
        return rollout.reward_advantage

    def improve(self, rollout: Rollout) -> Losses:
        rollout = rollout._replace(reward_advantage=self.advantage(rollout))
        return self.descend(rollout, self.loss, self.settings.max_kl)

    def loss(self, batch: Rollout, distribution: Any) -> Tensor:
        ratio = batch.ratio(distribution)
        gain = clipped_surrogate(ratio, batch.reward_advantage, self.settings.clip).mean()
        if self.settings.entropy_weight:
            gain = gain + self.settings.entropy_weight * distribution.entropy().mean()
        return -gain


class PPOLag(Lagrangian, PPO):
    settings: PPOLagSettings
    learns_cost = True

    def advantage(self, rollout: Rollout) -> Tensor:
        return self.penalised_advantage(rollout)
