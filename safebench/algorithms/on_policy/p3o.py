"""Penalised proximal policy optimisation (Zhang et al. 2022).

PPO's loss plus κ [predicted rise in cost + c]₊ for each constraint, where c = (J_c - d) / T.

The minibatch's mean A_c is subtracted inside the hinge, because that noise is larger than c. The
gradient is unchanged.
"""

from typing import Any

import torch
from torch import Tensor

from safebench.algorithms.base import Losses
from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.ppo import PPO, clipped_surrogate
from safebench.algorithms.on_policy.settings import P3OSettings


class P3O(PPO):
    settings: P3OSettings
    learns_cost = True

    def improve(self, rollout: Rollout) -> Losses:
        self._excess = self.lasting("c", self.settings.excess_gain * self.cost_excess())
        losses = super().improve(rollout)
        with torch.no_grad():
            left = self.predicted_excess(rollout, self.policy.distribution(rollout.features))
        self.note_cap(left.cpu().numpy() > 0)
        return losses

    def loss(self, batch: Rollout, distribution: Any) -> Tensor:
        weights = self.settings.penalty / self.cost_spread
        penalty = self.predicted_excess(batch, distribution).relu() @ weights
        return super().loss(batch, distribution) + penalty

    def predicted_excess(self, batch: Rollout, distribution: Any) -> Tensor:
        """Per step and constraint [C], with the pessimistic clip: max(ρA_c, clip(ρ)A_c)."""
        ratio, advantage = batch.ratio(distribution)[:, None], batch.cost_advantage
        # A minibatch's mean advantage is noise, larger than c. Removing it keeps the gradient.
        rise = -clipped_surrogate(ratio, -advantage, self.settings.clip) - advantage
        return rise.mean(0) + self._excess
