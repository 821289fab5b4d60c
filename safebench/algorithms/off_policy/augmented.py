"""What WCSAC and CAL share: SAC on an augmented Lagrangian of a cautious cost value U.

With g = mean U - d_Q, the policy maximises (Q_r - α log π - w·U) / (1 + w), where w = [λ + κg]₊.
A method supplies `cost_value`, which gives U, and `cost_loss`, which fits its cost critics.

Both depart from their authors' code in these ways:
- λ follows real episodes, which correct a biased critic. `multiplier_follows=critic` moves log λ
  along g instead, as the papers do, though without Adam.
- g is a share of the limit and is clipped at `max_error`.
- g is taken at the policy's actions and not at replayed ones, so that w answers a change at once.
- κ is on that scale, where the papers' 10 is about 25 at a limit of 25 and 1,000 steps. CAL's is 1,
  as strong as the controller's proportional term, so that real episodes can overrule it.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.lagrangian import Lagrangian, penalised
from safebench.algorithms.off_policy.base import Replayed
from safebench.algorithms.off_policy.sac import SAC
from safebench.algorithms.off_policy.settings import AugmentedSettings
from safebench.data.buffer import CostBuffer

_FIRST_CRITIC_MULTIPLIER, _LEAST_CRITIC_MULTIPLIER = math.log(2), 1e-4
_MOST_CRITIC_MULTIPLIER = 100.0


def cost_weight(multiplier: Tensor, excess: Tensor, convexity: float) -> Tensor:
    """[λ + κg]₊."""
    return (multiplier + convexity * excess).relu()


class AugmentedSAC(Lagrangian, SAC):
    settings: AugmentedSettings
    action_kinds = ("continuous",)
    learns_cost = True

    def __init__(self, problem: Problem, settings: AugmentedSettings) -> None:
        super().__init__(problem, settings)
        first = np.full(self.num_constraints, settings.first_multiplier or _FIRST_CRITIC_MULTIPLIER)
        self.log_multiplier = nn.Buffer(self.tensor(np.log(first)))
        self.value_scale = nn.Buffer(self.tensor(np.zeros((2, self.num_constraints))))
        """d_Q and one over the limit, in the critic's units; zeros until an episode has ended."""
        self._weight = self.tensor(np.zeros(self.num_constraints))

    def cost_loss(
        self, present: Tensor, following: Tensor, cost: Tensor, discount: Tensor
    ) -> Tensor:
        """From outputs [E, C, B, outputs] at (s, a) and, of the targets, at (s', a').

        `cost` and `discount` are [C, B, 1].
        """
        raise NotImplementedError(f"{type(self).__name__} must define cost_loss")

    def multiplier(self) -> np.ndarray:
        if self.settings.multiplier_follows == "critic":
            return self.log_multiplier.exp().numpy(force=True)
        return super().multiplier()

    def note_cap(self, at_cap: object) -> None:
        follows_critic = self.settings.multiplier_follows == "critic"
        super().note_cap(
            np.isclose(self.multiplier(), self._critic_cap) if follows_critic else at_cap
        )

    @property
    def _critic_cap(self) -> float:
        return self.settings.max_multiplier or _MOST_CRITIC_MULTIPLIER

    def critic_loss(self, batch: Replayed) -> Tensor:
        with torch.no_grad():
            act, log_prob = self.sample(batch.next_features)
            rewards, following = self.outputs(self.target_critics, batch.next_features, act)
            soft_value = rewards.amin(0) - self.log_alpha.exp() * log_prob
            target = batch.sums[:, 0] + batch.discount[:, 0] * soft_value
        rewards, present = self.outputs(self.critics, batch.features, batch.act, frozen=False)
        reward_loss = functional.mse_loss(rewards, target.expand_as(rewards))
        cost, discount = (part.T[1:, :, None] for part in (batch.sums, batch.discount))
        return reward_loss + self.cost_loss(present, following, cost, discount)

    def objective(self, reward: Tensor, cost: Tensor) -> Tensor:
        settings, multiplier = self.settings, self._multiplier_now
        limit, per_unit = self.value_scale
        excess = ((cost.detach().mean(0) - limit) * per_unit).clamp_(max=settings.max_error)
        if settings.multiplier_follows == "critic":
            ends = map(math.log, (_LEAST_CRITIC_MULTIPLIER, self._critic_cap))
            self.log_multiplier.add_(excess, alpha=settings.multiplier_lr).clamp_(*ends)
            multiplier = self.log_multiplier.exp()
        assert multiplier is not None
        self._weight.copy_(cost_weight(multiplier, excess, settings.convexity))
        return penalised(reward, cost, self._weight)

    def after_block(self, buffer: CostBuffer) -> Losses:
        if self.episode_cost is not None:
            room, unit = self.critic_limit(buffer), self.critic_limit(buffer, self.limits.unit)
            self.value_scale.copy_(torch.stack([room, 1 / unit]))
        return {"cost_weight": self._weight.sum()}
