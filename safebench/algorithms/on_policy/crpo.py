"""Constraint-rectified policy optimisation (Xu et al. 2021).

A TRPO step on reward while every J_c ≤ d + η, and otherwise on the most violated cost.

It keeps its last iterate and not a random feasible one, since selection picks a feasible policy.
η is 0, so that `cost_margin` is the only margin.
"""

import numpy as np
from torch import Tensor

from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.settings import CRPOSettings
from safebench.algorithms.on_policy.trpo import TRPO


class CRPO(TRPO):
    settings: CRPOSettings
    learns_cost = True

    def advantage(self, rollout: Rollout) -> Tensor:
        if self.episode_cost is not None:
            excess = self.episode_cost - self.limits.target - self.settings.tolerance
            if (excess > 0).any():
                return -rollout.cost_advantage[:, int(np.argmax(excess / self.limits.unit))]
        return rollout.reward_advantage
