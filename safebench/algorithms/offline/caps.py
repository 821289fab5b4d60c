"""Constraint-adaptive policy switching (CAPS; Chemingui et al. 2025, arxiv.org/abs/2412.18946).

Implicit Q-learning runs twice, on reward and on minus cost. V is an expectile of Q̄ over the
dataset's actions, Q bootstraps from V, and one head of the policy imitates the dataset with weights
min(exp(β(Q̄ - V)), 100). The limit plays no part in any of that. It enters when the policy acts:
`Acting` takes the better head whose Q_c fits what is left of the budget, or else the safer.

Departures from the authors' code:
- The heads are deterministic and are fitted by squared error, as `bc` is.
- The budget is the limit less `cost_margin`.
"""

from typing import Any

import torch
from torch import Tensor

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.networks import MLP
from safebench.algorithms.off_policy.base import Replayed
from safebench.algorithms.offline.base import SAMPLING_NOISE, OfflineCritics
from safebench.algorithms.offline.settings import CAPSSettings
from safebench.data.buffer import CostBuffer

_LARGEST_WEIGHT = 100


def expectile_loss(advantages: Tensor, expectile: float) -> Tensor:
    """|τ - 1[u < 0]|·u²."""
    return (torch.where(advantages < 0, 1 - expectile, expectile) * advantages.square()).mean()


def imitation_weights(advantages: Tensor, sharpness: float) -> Tensor:
    return (sharpness * advantages).exp().clamp(max=_LARGEST_WEIGHT)


class CAPS(OfflineCritics):
    settings: CAPSSettings
    single_constraint = True

    def __init__(self, problem: Problem, settings: CAPSSettings) -> None:
        super().__init__(problem, settings)
        sizes = (self.policy.input_size, settings.hidden, 1, settings.activation)
        self.state_values = MLP(*sizes, members=2, output_gain=0.01)
        self.value_optimizer = self.add_optimizer(self.state_values, "critic_lr")
        self.policy.critics = self.critics  # Saved with the policy, but not in its optimiser.

    def policy_options(self, problem: Problem, settings: CAPSSettings) -> dict[str, Any]:
        return {"kind": "switching", "budgets": 1, "std": SAMPLING_NOISE}

    def take_dataset(self, buffer: CostBuffer) -> None:
        # The allowance is for the rest of the episode, so the critics must not look beyond its end.
        buffer.arrays["terminated"] |= buffer.arrays["done"]
        super().take_dataset(buffer)
        self.follow_limit()

    def follow_limit(self) -> None:
        super().follow_limit()
        self.policy.horizon.fill_(int(self.lengths.max()))
        self.policy.cost_gamma.fill_(self.settings.cost_discount)
        self.policy.margin.fill_(float(self.limits.margin))

    def cost_critic_sizes(self) -> tuple[int, int]:
        return 2, 1

    def cost_value(self, outputs: Tensor) -> Tensor:
        return outputs[..., 0].amax(0)

    def next_values(self, features: Tensor) -> Tensor:
        return self.state_values.forward(features)[..., 0].T

    def improve(self, batch: Replayed) -> Losses:
        q = self.values(batch.features, batch.act, target=True)
        gaps = q - self.next_values(batch.features)
        advantages = torch.stack([gaps[:, 0], -gaps[:, 1]], dim=1)
        self.value_optimizer.step(value_loss := expectile_loss(advantages, self.settings.expectile))
        heads = self.policy.deterministic_action(batch.features).unflatten(1, (2, -1))
        errors = (heads - batch.act[:, None]).square().mean(-1)
        weights = imitation_weights(advantages.detach(), self.settings.sharpness)
        self.policy_optimizer.step(loss := (weights * errors).mean())
        return {"policy": loss, "values": value_loss}
