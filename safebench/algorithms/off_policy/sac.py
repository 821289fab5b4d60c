"""Soft actor-critic (Haarnoja et al. 2018), and its Lagrangian form (Ha et al. 2020).

y_r = r + γ(min Q̄_r - α log π) and y_c = c + γQ̄_c, both at an action drawn from the policy, which
maximises (Q_r - α log π - λ·Q_c) / (1 + λ). Entropy is no cost, so it stays out of y_c.

With `Discrete` actions the critics have an output for each, and the draw becomes an exact sum over
the allowed ones (Christodoulou 2019).

log α moves by `alpha_lr` times the clipped shortfall of entropy, which needs no optimiser.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.base import ActionKinds, Losses, Problem
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.networks import MLP
from safebench.algorithms.off_policy.base import OffPolicyMethod, Replayed
from safebench.algorithms.off_policy.settings import SACLagSettings, SACSettings
from safebench.data.buffer import CostBuffer


class SAC(OffPolicyMethod):
    settings: SACSettings
    action_kinds: ActionKinds = ("continuous", "discrete")

    def __init__(self, problem: Problem, settings: SACSettings) -> None:
        super().__init__(problem, settings)
        self.log_alpha = nn.Buffer(torch.tensor(math.log(settings.alpha)).to(self.device))

    def policy_options(self, problem: Problem, settings: SACSettings) -> dict[str, Any]:
        return {"kind": "categorical" if problem.actions == "discrete" else "squashed"}

    def sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Continuous actions [B, A] and their log-densities [B]."""
        noise = self.noise(self.policy.action_size, len(features)).T  # Laid out like the mean.
        return self.policy.distribution(features).squashed_sample(noise)

    def next_values(self, features: Tensor) -> Tensor:
        values, log_prob = self._under_policy(features, target=True)
        values[:, 0] -= self.log_alpha.exp() * log_prob
        return values

    def improve(self, batch: Replayed) -> Losses:
        (values, log_prob), alpha = self._under_policy(batch.features), self.log_alpha.exp()
        loss = -self.objective(values[:, 0] - alpha * log_prob, values[:, 1:]).mean()
        self.policy_optimizer.step(loss)
        entropy = -log_prob.detach().mean() / self.policy.shape.actions.width
        if self.settings.tune_alpha:
            shortfall = (self._target_entropy(batch.features) - entropy).clamp_(-1, 1)
            self.log_alpha.add_(shortfall, alpha=self.settings.alpha_lr)
        return {"policy": loss, "entropy": entropy, "alpha": alpha}

    @torch.no_grad()
    def after_block(self, buffer: CostBuffer) -> Losses:
        if self._is_discrete and self.learns_cost:
            features = self.replay(buffer, self.settings.minibatch).features
            probs = self.policy.distribution(features).log_probs.exp()
            greedy = functional.one_hot(probs.argmax(-1), self.policy.action_size)
            costs = self._option_values(self.critics, features)[1:]
            advantage = (costs * (greedy - probs)).sum(-1).mean(-1)
            self.observe_greedy_advantage(advantage / self.signal_scales()[1:].clamp(min=1e-30))
        return super().after_block(buffer)

    def critic_input_size(self) -> int:
        return self.policy.input_size if self._is_discrete else super().critic_input_size()

    def cost_critic_sizes(self) -> tuple[int, int]:
        return (1, self.policy.action_size) if self._is_discrete else super().cost_critic_sizes()

    def critic_loss(self, batch: Replayed) -> Tensor:
        if not self._is_discrete:
            return super().critic_loss(batch)
        targets = self.targets(batch).T.index_select(0, self._signal_of_critic)
        taken = batch.act.expand_as(targets)[..., None]
        q = self.critics.forward(batch.features).gather(-1, taken)[..., 0]
        return functional.mse_loss(q, targets)

    @property
    def _is_discrete(self) -> bool:
        return self.policy.shape.kind == "categorical"

    def _under_policy(self, features: Tensor, *, target: bool = False) -> tuple[Tensor, Tensor]:
        """Q [B, S] and log π [B]: at a drawn action, or as means over the discrete ones."""
        if not self._is_discrete:
            act, log_prob = self.sample(features)
            return self.values(features, act, target=target), log_prob
        policy = self.policy.distribution(features)
        q = self._option_values(self.target_critics if target else self.critics, features)
        return (q * policy.log_probs.exp()).sum(-1).T, -policy.entropy()

    @torch.no_grad()
    def _option_values(self, critics: MLP, features: Tensor) -> Tensor:
        """Q [S, B, options]."""
        q = critics.forward(features)
        return torch.cat([q[: self.reward_critics].amin(0, keepdim=True), q[self.reward_critics :]])

    def _target_entropy(self, features: Tensor) -> Any:
        """Entropy h covers e^h / 2 of [-1, 1]. A choice keeps that share of its largest."""
        target, shape = self.settings.target_entropy, self.policy.shape
        if not self._is_discrete:
            return target
        if not shape.masked:
            return math.exp(target) / 2 * math.log(shape.action_size)
        return math.exp(target) / 2 * features[:, shape.parts["mask"]].sum(1).log().mean()


class SACLag(Lagrangian, SAC):
    settings: SACLagSettings
    learns_cost = True
