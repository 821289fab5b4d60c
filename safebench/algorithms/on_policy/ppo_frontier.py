"""PPO for a range of multipliers: each row's advantage is (A_r - λ(w)·A_c) / (1 + λ(w)).

Advantages are not standardised within bands of w. Where cost is rare, that would shrink it in the
rollouts that have any, and magnify reward in those that have none.

The range is steered for the greedy policy, which calibration plays. Holding the noisy one to a
tight limit would teach it only to keep still.
"""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from safebench.algorithms.base import Problem
from safebench.algorithms.frontier import Frontier
from safebench.algorithms.greedy import noise_score
from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.ppo import PPO
from safebench.algorithms.on_policy.settings import PPOFrontierSettings

_SLOWEST_RISE = 900
"""In updates."""
_MEMORY = 0.99
_LOG_RATIO_PER_ELASTICITY, _LARGEST_LOG_RATIO = 0.9, 5.0
"""A line in σ² would give 0.5, but a tail falls faster than that as noise goes."""
_FIRST_SHARES = np.array([[1.0], [0.3]])
"""Of the highest chance so far, at which the bold end and the cautious one first aim."""


class PPOFrontier(Frontier, PPO):
    settings: PPOFrontierSettings
    saved_attributes: ClassVar[tuple[str, ...]] = ("_noise_sums", "_highest_chance")

    def __init__(self, problem: Problem, settings: PPOFrontierSettings) -> None:
        super().__init__(problem, settings)
        self._noise_sums = np.zeros((2, self.num_constraints))
        self._highest_chance = 0.0

    def advantage(self, rollout: Rollout) -> Tensor:
        slope = noise_score(rollout.old, rollout.act) @ rollout.cost_advantage
        latest = torch.stack([slope, rollout.cost.abs().sum(0)]).numpy(force=True)
        self._noise_sums = _MEMORY * self._noise_sums + latest
        return self.penalised_advantage(rollout)

    def multiplier_cap(self, steps: float) -> float:
        """A short run hastens it, or the bold end would drag every w to an action bound."""
        collection = self.settings.collect_steps * self.settings.action_repeat
        return super().multiplier_cap(max(steps, self.progress * _SLOWEST_RISE * collection))

    def _room(self, limit: np.ndarray) -> np.ndarray:
        """More by what noise adds to cost, which follows from d log J_c / d log σ."""
        slope, cost = self._noise_sums
        elasticity = slope / np.maximum(cost, np.finfo(np.float32).tiny)
        log_ratio = np.clip(_LOG_RATIO_PER_ELASTICITY * elasticity, 0, _LARGEST_LOG_RATIO)
        return super()._room(limit) * np.exp(log_ratio)

    def _targets(self) -> np.ndarray:
        """Rare breaks show little of an edge, so they stay common until noise has annealed.

        Only a count of breaks can be eased so. A chance that nears 1 has no slope to come back by.
        """
        if not self.counts_breaks:
            return super()._targets()
        self._highest_chance = max(self._highest_chance, float(self._band_costs().mean()))
        eased = self.annealed(1, 0) * _FIRST_SHARES * self._highest_chance
        return np.maximum(super()._targets(), eased)

    def _cost_unit(self) -> np.ndarray:
        return self._targets()[1] / self.settings.reach[0] + self._floor()
