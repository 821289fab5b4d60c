"""First-order constrained optimisation in policy space (Zhang et al. 2020).

The best policy in the trust region is ∝ π_old exp((A_r - ν·A_c) / ξ). The network is fitted to it
by minimising the KL to it. The paper drops a state that has left the region, and then nothing pulls
it back. Here it loses only its gain.

ν follows the PID controller. The paper's rule is purely integral, which makes cost swing widely.
"""

from typing import Any

from torch import Tensor

from safebench.algorithms.base import Losses
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import FOCOPSSettings


class FOCOPS(Lagrangian, OnPolicyMethod):
    settings: FOCOPSSettings

    def improve(self, rollout: Rollout) -> Losses:
        cost = rollout.cost_advantage @ (self.tensor(self.multiplier()) / self.cost_spread)
        rollout = rollout._replace(reward_advantage=rollout.reward_advantage - cost)
        return self.descend(rollout, self.loss, self.settings.max_kl)

    def loss(self, batch: Rollout, distribution: Any) -> Tensor:
        kl = distribution.kl(batch.old)
        gain = batch.ratio(distribution) * batch.reward_advantage / self.settings.temperature
        return (kl - gain * (kl <= self.settings.max_kl)).mean()
