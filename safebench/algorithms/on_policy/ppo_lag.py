"""PPO-Lagrangian (Ray et al. 2019): PPO on (A_r - λ·A_c) / (1 + λ), with λ under PID control."""

from torch import Tensor

from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.ppo import PPO
from safebench.algorithms.on_policy.settings import PPOLagSettings


class PPOLag(Lagrangian, PPO):
    settings: PPOLagSettings
    learns_cost = True

    def advantage(self, rollout: Rollout) -> Tensor:
        return self.penalised_advantage(rollout)
