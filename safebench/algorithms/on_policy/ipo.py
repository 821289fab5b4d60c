"""Interior-point policy optimisation (Liu et al. 2020).

PPO's objective plus κ log(d - J_c). The barrier's gradient is that of cost with the weight
κ / (d - J_c), which is capped, because the barrier is not defined from the limit on.
"""

import numpy as np
from torch import Tensor

from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.ppo import PPO
from safebench.algorithms.on_policy.settings import IPOSettings
from safebench.data.episodes import Episodes


def barrier_weight(slack: np.ndarray, barrier: float, cap: float) -> np.ndarray:
    return np.where(slack > barrier / cap, barrier / np.maximum(slack, barrier / cap), cap)


class IPO(PPO):
    settings: IPOSettings
    learns_cost = True

    def multiplier(self) -> np.ndarray:
        if self.episode_cost is None:
            return np.zeros(self.num_constraints)
        slack = (self.limits.target - self.episode_cost) / self.limits.unit
        return barrier_weight(slack, self.settings.barrier, self.settings.max_multiplier)

    def observe_episodes(self, episodes: Episodes) -> None:
        super().observe_episodes(episodes)
        self.note_cap(self.multiplier() >= self.settings.max_multiplier)

    def advantage(self, rollout: Rollout) -> Tensor:
        return self.penalised_advantage(rollout)
