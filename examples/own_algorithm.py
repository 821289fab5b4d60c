"""An algorithm of one's own: a policy gradient with a KL penalty and a Lagrange multiplier.

safebench train --algo examples/own_algorithm.py:PenalisedKL --task SafetyPointCircle1-v0 \
    --set beta=2 --out runs/own
"""

from typing import Any

from torch import Tensor

from safebench.extend import (
    Lagrangian,
    MultiplierSettings,
    OnPolicyMethod,
    OnPolicySettings,
    Rollout,
)


class PenalisedKLSettings(OnPolicySettings, MultiplierSettings):
    beta: float = 1.0
    """The weight of the KL from the collecting policy."""


class PenalisedKL(Lagrangian, OnPolicyMethod):
    """Maximises ρ(A_r - λ·A_c) / (1 + λ) - β KL."""

    settings_class = PenalisedKLSettings

    def improve(self, rollout: Rollout) -> dict[str, Tensor]:
        def loss(batch: Rollout, distribution: Any) -> Tensor:
            gain = batch.ratio(distribution) * self.penalised_advantage(batch)
            return (self.settings.beta * batch.old.kl(distribution) - gain).mean()

        return self.descend(rollout, loss)
