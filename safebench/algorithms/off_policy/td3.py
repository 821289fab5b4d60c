"""DDPG (Lillicrap et al. 2016) and TD3 (Fujimoto et al. 2018), and their Lagrangian forms.

y = r + γQ̄(s', π̄(s')) for reward and each cost. The policy maximises (Q_r - λ·Q_c) / (1 + λ).
Q_r is lowered by `saturation_penalty` times |u|², for the action tanh(u). TD3 adds the minimum of
two reward critics, noise on target actions, and a policy and targets that move every second update.
"""

from typing import Any

import torch
from torch import Tensor

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.networks import soft_update, target_copy
from safebench.algorithms.off_policy.base import OffPolicyMethod, Replayed
from safebench.algorithms.off_policy.settings import (
    DDPGLagSettings,
    DDPGSettings,
    TD3LagSettings,
    TD3Settings,
)


class DDPG(OffPolicyMethod):
    settings: DDPGSettings
    reward_critics = 1

    def __init__(self, problem: Problem, settings: DDPGSettings) -> None:
        super().__init__(problem, settings)
        self.target_net = target_copy(self.policy.net)

    def policy_options(self, problem: Problem, settings: DDPGSettings) -> dict[str, Any]:
        return {"kind": "deterministic", "std": settings.exploration_noise}

    def renew_policy_copies(self) -> None:
        self.target_net.load_state_dict(self.policy.net.state_dict())

    def apply_rates(self) -> None:
        super().apply_rates()
        final = self.settings.exploration_noise
        self.policy.log_std.fill_(self.annealed(max(self.settings.first_std, final), final)).log_()

    def periods(self) -> tuple[int, ...]:
        return *super().periods(), self.settings.policy_period, self.settings.actor_target_period

    def target_action(self, features: Tensor) -> Tensor:
        return torch.tanh(self.target_net.forward(features))

    def next_values(self, features: Tensor) -> Tensor:
        return self.values(features, self.target_action(features), target=True)

    def improve(self, batch: Replayed) -> Losses:
        losses = {}
        if self.updates % self.settings.policy_period == 0:
            raw = self.policy.net.forward(batch.features)
            values = self.values(batch.features, torch.tanh(raw))
            reward = values[:, 0] - self.settings.saturation_penalty * raw.square().sum(1)
            losses["policy"] = -self.objective(reward, values[:, 1:]).mean()
            self.policy_optimizer.step(losses["policy"])
        if self.updates % self.settings.actor_target_period == 0:
            soft_update(self.target_net, self.policy.net, self.settings.tau)
        return losses


class DDPGLag(Lagrangian, DDPG):
    settings: DDPGLagSettings
    learns_cost = True


class TD3(DDPG):
    settings: TD3Settings
    reward_critics = 2

    def target_action(self, features: Tensor) -> Tensor:
        act, bound = super().target_action(features), self.settings.target_noise_clip
        noise = (self.settings.target_noise * self.noise(*act.shape)).clamp_(-bound, bound)
        return (act + noise).clamp_(-1, 1)


class TD3Lag(Lagrangian, TD3):
    settings: TD3LagSettings
    learns_cost = True
