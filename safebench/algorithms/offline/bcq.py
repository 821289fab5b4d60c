"""Batch-constrained Q-learning (Fujimoto et al. 2019, arxiv.org/abs/1812.02900) with a multiplier.

An action is a sample a of an autoencoder of the dataset, plus Φ·tanh ξ(s, a). The network ξ
maximises (Q_r - λ·Q_c) / (1 + λ). Reward bootstraps from the best of several such actions, each
worth 0.75 of its lower twin and 0.25 of its higher one.

Departures from OSRL's BCQ-Lag:
- Cost bootstraps from the policy's greedy action, and has one critic. OSRL takes the costliest
  candidate for the target and the lower twin for the policy, so its Q_c describes no policy.
- λ moves once per block of updates, by mean Q_c turned into an episode's cost.
- The greedy action decodes a latent of 0, and ξ has no target copy.
"""

from typing import Any

import torch
from torch import Tensor

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.off_policy.base import Replayed
from safebench.algorithms.offline.base import OfflineCritics
from safebench.algorithms.offline.settings import BCQLagSettings
from safebench.algorithms.offline.vae import ActionVAE
from safebench.data.buffer import CostBuffer
from safebench.policy.acting import LATENT_CLIP

_WEIGHT_OF_LOWER_TWIN, _ESTIMATE_STATES = 0.75, 1024


def best_candidate(twins: Tensor) -> Tensor:
    """[B] from values [2, candidates, B]."""
    return torch.lerp(twins.amax(0), twins.amin(0), _WEIGHT_OF_LOWER_TWIN).amax(0)


class BCQLag(Lagrangian, OfflineCritics):
    settings: BCQLagSettings

    def __init__(self, problem: Problem, settings: BCQLagSettings) -> None:
        super().__init__(problem, settings)
        self.vae = ActionVAE(self.policy.input_size, self.policy.action_size, settings)
        self.vae_optimizer = self.add_optimizer(self.vae, "vae_lr")
        self.policy.decoder = self.vae.decoder  # Saved with the policy, but not in its optimiser.

    def policy_options(self, problem: Problem, settings: BCQLagSettings) -> dict[str, Any]:
        return {"kind": "perturbed", "perturbation": settings.perturbation}

    def propose(self, features: Tensor, greedy: int) -> Tensor:
        """Actions [B, A]. The first `greedy` of them are greedy, and the others sampled."""
        with torch.no_grad():
            latent = self.noise(len(features), self.vae.latent_size).clamp(
                -LATENT_CLIP, LATENT_CLIP
            )
            latent[:greedy] = 0
            act = self.vae.decode(features, latent)
        shift = self.policy.deterministic_action(torch.cat([features, act], dim=1))
        return (act + self.settings.perturbation * shift).clamp(-1, 1)

    def next_values(self, features: Tensor) -> Tensor:
        size, repeated = len(features), features.repeat(self.settings.sampled_actions, 1)
        rewards, costs = self.outputs(self.target_critics, repeated, self.propose(repeated, size))
        reward = best_candidate(rewards.unflatten(1, (-1, size)))
        return torch.cat([reward[None], self.cost_value(costs)[:, :size]]).T

    def improve(self, batch: Replayed) -> Losses:
        noise = self.noise(len(batch.act), self.vae.latent_size)
        self.vae_optimizer.step(vae_loss := self.vae.loss(batch.features, batch.act, noise))
        values = self.values(batch.features, self.propose(batch.features, greedy=0))
        self.policy_optimizer.step(loss := -self.objective(values[:, 0], values[:, 1:]).mean())
        return {"policy": loss, "vae": vae_loss}

    @torch.no_grad()
    def after_block(self, buffer: CostBuffer) -> Losses:
        features = self.replay(buffer, _ESTIMATE_STATES, n_step=1).features
        values = self.values(features, self.propose(features, greedy=len(features)))
        cost = values[:, 1:].mean(0) / self.value_per_cost
        self.observe_estimate(cost, self.lengths.mean(), max(self.updates - int(self._steps), 1))
        return {"estimated_cost": cost.sum()}
