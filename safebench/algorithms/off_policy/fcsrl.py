"""Feasibility-consistent representation learning (FCSRL; Cen et al. 2024) on TD3-Lagrangian.

An encoder gives z = e(s), and a latent model gives ẑ' = m(z, a). Unrolled from e(s), each ẑ has to
agree with the encoding of the state that was reached, and to predict that state's feasibility score
F = max(c, γ_F·F'). The policy sees (s, z) and the critics (s, z, a, ẑ'), from slow copies of e and
m. Targets take the smaller of two reward values and the larger of two cost values, and the policy
follows the mean of each pair.

Departures from the authors' code:
- The score's head learns, and encodings are compared with no projection. Theirs stay as they began.
- The representation learns from `minibatch / unroll` windows at a time, which is as many rows.
- A ẑ' learns the score of the state it stands for. Theirs includes the action's own cost.
- The model's output is scaled to unit size, as encodings are.
- Reaching a goal does not end the bootstrap, since that hides the cost of what follows.
- Sizes, rates and the multiplier are those of `td3-lag`, so that the two compare.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.networks import MLP, soft_update, target_copy
from safebench.algorithms.off_policy.base import Replayed
from safebench.algorithms.off_policy.settings import FCSRLSettings
from safebench.algorithms.off_policy.td3 import TD3Lag
from safebench.data.buffer import CostBuffer

_BINS, _LOWEST_BIN, _HIGHEST_BIN = 63, -2.0, 4.0
"""Evenly spaced in ln(1 + F)."""


def feasibility(costs: Tensor, counts: Tensor, last: Tensor, gamma: float) -> Tensor:
    """F [B, n + 1, C] from costs [B, n, C] and the score `last` [B, C] that follows the real ones.

    `counts` [B, n] marks the real steps of a window.
    """
    scores = [last]
    for k in reversed(range(costs.shape[1])):
        here = torch.maximum(costs[:, k], gamma * scores[-1])
        scores.append(torch.where(counts[:, k, None], here, scores[-1]))
    return torch.stack(scores[::-1], dim=1)


def two_hot(scores: Tensor, bins: Tensor) -> Tensor:
    """[..., bins]: weights on the two bins that are nearest to ln(1 + F), whose mean it is."""
    position = scores.clamp(min=0).log1p().clamp(max=_HIGHEST_BIN)[..., None]
    return (1 - (position - bins).abs() / (bins[1] - bins[0])).relu()


class FCSRL(TD3Lag):
    settings: FCSRLSettings

    def __init__(self, problem: Problem, settings: FCSRLSettings) -> None:
        super().__init__(problem, settings)
        size, hidden, activation = settings.encoding, settings.hidden[:1], settings.activation
        self.encoder = target_copy(self.policy.encoder).requires_grad_()
        self.model = MLP(size + self.policy.action_size, hidden, size, activation)
        self.head = MLP(size, (), self.num_constraints * _BINS, output_gain=0.01)
        learned = nn.ModuleList([self.encoder, self.model, self.head])
        self.representation_optimizer = self.add_optimizer(learned, "critic_lr")
        self.slow_model = target_copy(self.model)
        self._bins = torch.linspace(_LOWEST_BIN, _HIGHEST_BIN, _BINS).to(self.device)

    def policy_options(self, problem: Problem, settings: Any) -> dict[str, Any]:
        return super().policy_options(problem, settings) | {"encoding": settings.encoding}

    def renew_policy_copies(self) -> None:
        super().renew_policy_copies()
        self.encoder.load_state_dict(self.policy.encoder.state_dict())

    def cost_critic_sizes(self) -> tuple[int, int]:
        return 2, 1

    def critic_input_size(self) -> int:
        return super().critic_input_size() + self.settings.encoding

    def critic_inputs(self, features: Tensor, act: Tensor) -> Tensor:
        predicted = self._advance(self.slow_model, features[:, -self.settings.encoding :], act)
        return torch.cat([features, act, predicted], dim=1)

    def values(self, features: Tensor, act: Tensor, *, target: bool = False) -> Tensor:
        critics = self.target_critics if target else self.critics
        rewards, costs = self.outputs(critics, features, act)
        if target:
            return torch.cat([rewards.amin(0)[None], costs[..., 0].amax(0)]).T
        return torch.cat([rewards.mean(0)[None], costs[..., 0].mean(0)]).T

    def minibatches(self, buffer: CostBuffer, count: int) -> Iterator[tuple[Any, Replayed]]:
        size = max(self.settings.minibatch // self.settings.unroll, 1)
        paths = zip(*(part.split(size) for part in self.paths(buffer, count * size)), strict=True)
        return zip(paths, super().minibatches(buffer, count), strict=True)

    def _update_with_batch(self, batch: tuple[Any, Replayed]) -> Losses:
        path, replayed = batch
        return self._represent(*path) | super()._update_with_batch(replayed)

    @torch.no_grad()
    def paths(self, buffer: CostBuffer, size: int) -> tuple[Tensor, ...]:
        """First states, then [B, unroll, ...] of actions, z', coded F (one more) and counts."""
        settings, stored = self.settings, buffer.tensors()
        drawn = buffer.windows(buffer.sample_indices(size), settings.n_step)
        window, counts = (torch.from_numpy(part).to(self.device) for part in drawn)
        unrolled, last = window[:, : settings.unroll], window[:, -1]

        def encoding_after(rows: Tensor) -> Tensor:
            features = self.policy.features(stored["obs_next"][rows.flatten()])
            return features[:, -settings.encoding :].unflatten(0, rows.shape)

        later = (self._log_probs(encoding_after(last)).exp() @ self._bins).expm1()
        costs = self.costs(stored, window) * self.signal_scales()[1:]
        scores = feasibility(
            costs,
            counts,
            later * ~stored[settings.terminal][last, None],
            settings.feasibility_gamma,
        )
        return (
            self.policy.acting.plain_features(stored["obs"][window[:, 0]]),
            stored["act"][unrolled],
            encoding_after(unrolled),
            two_hot(scores[:, : settings.unroll + 1], self._bins),
            counts[:, : settings.unroll],
        )

    def _represent(
        self, first: Tensor, acts: Tensor, reached: Tensor, scores: Tensor, counts: Tensor
    ) -> Losses:
        settings, path = self.settings, [self.policy.acting.unit_sized(self.encoder.forward(first))]
        for act in acts.unbind(1):
            path.append(self._advance(self.model, path[-1], act))
        z, weights = torch.stack(path, dim=1), counts / counts.sum()
        agreement = (functional.cosine_similarity(z[:, 1:], reached, dim=-1) * weights).sum()
        errors = -(scores * self._log_probs(z.flatten(0, 1)).view_as(scores)).sum(-1).mean(-1)
        # The head learns on e(s) too, since scores bootstrap from its value at an encoding.
        cross_entropy = (errors * torch.cat([weights[:, :1], weights], dim=1)).sum()
        self.representation_optimizer.step(cross_entropy - settings.consistency_weight * agreement)
        soft_update(self.policy.encoder, self.encoder, settings.encoder_tau)
        soft_update(self.slow_model, self.model, settings.encoder_tau)
        return {"feasibility": cross_entropy, "consistency": -agreement}

    def _log_probs(self, z: Tensor) -> Tensor:
        """[B, C, bins]."""
        return self.head.forward(z).unflatten(1, (-1, _BINS)).log_softmax(-1)

    def _advance(self, model: MLP, z: Tensor, act: Tensor) -> Tensor:
        return self.policy.acting.unit_sized(model.forward(torch.cat([z, act], dim=1)))
