"""PPO-Lagrangian with a quantile critic, which steers away from the worst cases of future cost.

safebench train --algo examples/quantile_critic.py:QuantilePPO --task SafetyPointCircle1-v0 \
    --out runs/quantile
"""

import torch
from torch import Tensor

from safebench.extend import MLP, PPOLag, PPOLagSettings, Problem, Rollout


class QuantileSettings(PPOLagSettings):
    quantiles: int = 16
    """How many quantiles of discounted cost the critic learns."""
    worst: int = 4
    """How many of them, from the top, count as a state's risk."""


class QuantilePPO(PPOLag):
    """The cost advantage is the step's cost plus the change in risk."""

    settings_class = QuantileSettings
    single_constraint = True

    def __init__(self, problem: Problem, settings: QuantileSettings) -> None:
        super().__init__(problem, settings)
        self.risk = MLP(self.policy.input_size, settings.hidden, settings.quantiles, output_gain=0)
        self.risk_optimizer = self.add_optimizer(self.risk, "critic_lr")
        self.levels = (
            torch.arange(settings.quantiles, device=self.device) + 0.5
        ) / settings.quantiles

    @torch.no_grad()
    def backed_up(self, rollout: Rollout) -> Tensor:
        """[B, quantiles]: the step's cost, and then the next state's quantiles."""
        future = self.risk(rollout.next_features) * ~rollout.terminated[:, None]
        return rollout.cost + self.settings.gamma * future

    def improve(self, rollout: Rollout) -> dict[str, Tensor]:
        for index in self.shuffled(len(rollout.act)):
            batch = rollout.rows(index)
            errors = self.backed_up(batch)[:, :, None] - self.risk(batch.features)[:, None]
            loss = (errors * (self.levels - (errors < 0).float())).mean()  # The pinball loss.
            self.risk_optimizer.step(loss)
        change = self.backed_up(rollout) - self.risk(rollout.features).detach()
        advantage = change[:, -self.settings.worst :].mean(1, keepdim=True)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8) * self.cost_spread
        return super().improve(rollout._replace(cost_advantage=advantage)) | {"quantiles": loss}
