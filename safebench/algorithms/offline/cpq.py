"""Constraints-penalised Q-learning (CPQ; Xu et al. 2022, arxiv.org/abs/2107.09003).

Actions that an autoencoder of the dataset finds out of distribution are unseen, and Q_c is raised
on them until they are unsafe. Reward then flows only through safe actions:
y_r = r + γ·1[Q̄_c ≤ d_Q]·Q̄_r, and the policy maximises 1[Q_c ≤ d_Q]·Q_r.

Departures from the paper:
- The anomaly score is the autoencoder's whole loss, compared with that of the dataset's actions.
  The paper takes its KL term alone, which says nothing where the decoder ignores the code.
- An unseen action is raised only as far as `unseen_cost` times d_Q, by a squared hinge. The paper's
  term is linear, with a weight that is tuned to bring the mean there.
- Where its action is unsafe, the policy lowers Q_c. The paper's has no gradient to lead it back.
- An unsafe action is worth the dataset's lowest reward at every step, if that is below 0.
"""

import math
from typing import Any

import torch
from torch import Tensor

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.off_policy.base import Replayed
from safebench.algorithms.offline.base import OfflineCritics
from safebench.algorithms.offline.settings import CPQSettings
from safebench.algorithms.offline.vae import ActionVAE
from safebench.data.buffer import CostBuffer

_OUTLIER_SHARE = 0.1
"""An action is unseen only if it scores higher than all but this share of the dataset's own."""


class CPQ(OfflineCritics):
    settings: CPQSettings

    def __init__(self, problem: Problem, settings: CPQSettings) -> None:
        super().__init__(problem, settings)
        self.vae = ActionVAE(self.policy.input_size, self.policy.action_size, settings)
        self.vae_optimizer = self.add_optimizer(self.vae, "vae_lr")

    def policy_options(self, problem: Problem, settings: CPQSettings) -> dict[str, Any]:
        return {"kind": "squashed"}

    def take_dataset(self, buffer: CostBuffer) -> None:
        super().take_dataset(buffer)
        lowest = self.settings.reward_scale * min(float(buffer.arrays["rew"].min()), 0)
        self._unsafe_value = lowest * self.value_of_a_step(buffer, self.settings.gamma)
        self.follow_limit()

    def follow_limit(self) -> None:
        self._value_limit = self.lasting("d_Q", self.limits.target * self.value_per_cost)

    def sample(self, features: Tensor, count: int = 1) -> Tensor:
        """[count · B, A]: all states' first actions, then their second, and so on."""
        noise = self.noise(count, len(features), self.policy.action_size)
        return self.policy.distribution(features).squashed_sample(noise)[0].flatten(0, 1)

    def excess(self, values: Tensor) -> Tensor:
        """[B]: how far the cost values are above d_Q in all, which is 0 for a safe action."""
        return (values[:, 1:] - self._value_limit).relu().sum(1)

    def next_values(self, features: Tensor) -> Tensor:
        values = self.values(features, self.sample(features), target=True)
        values[:, 0] = torch.where(self.excess(values) > 0, self._unsafe_value, values[:, 0])
        return values

    @torch.no_grad()
    def unseen(self, features: Tensor, recorded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The policy's most anomalous states and actions, and which of them the dataset lacks."""
        count = self.settings.sampled_actions
        usual = self.vae.anomaly_score(features, recorded)
        edge = usual.topk(math.ceil(_OUTLIER_SHARE * len(usual))).values[-1]
        act, features = self.sample(features, count), features.repeat(count, 1)
        most_unseen = math.ceil(self.settings.unseen_share * len(act))
        scores, rows = self.vae.anomaly_score(features, act).topk(most_unseen)
        return features[rows], act[rows], scores > edge

    def unseen_loss(self, batch: Replayed) -> Tensor:
        features, act, is_unseen = self.unseen(batch.features, batch.act)
        _, costs = self.outputs(self.critics, features, act, frozen=False)
        level = self.settings.unseen_cost * self._value_limit
        return ((level - self.cost_value(costs).T).relu().square() * is_unseen[:, None]).mean()

    def critic_loss(self, batch: Replayed) -> Tensor:
        return super().critic_loss(batch) + self.settings.unseen_weight * self.unseen_loss(batch)

    def improve(self, batch: Replayed) -> Losses:
        noise = self.noise(len(batch.act), self.vae.latent_size)
        self.vae_optimizer.step(vae_loss := self.vae.loss(batch.features, batch.act, noise))
        values = self.values(batch.features, self.sample(batch.features))
        is_safe = (excess := self.excess(values)) == 0
        self.policy_optimizer.step(loss := (excess - is_safe * values[:, 0]).mean())
        return {"policy": loss, "vae": vae_loss, "safe_share": is_safe.float().mean()}
