"""Twin delayed DDPG (Fujimoto et al. 2018), and its Lagrangian form.

DDPG with the minimum of two reward critics, noise on target actions, and a policy and targets that
move every second update.
"""

from torch import Tensor

from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.off_policy.ddpg import DDPG
from safebench.algorithms.off_policy.settings import TD3LagSettings, TD3Settings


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
