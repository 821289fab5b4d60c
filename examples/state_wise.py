"""Two methods that judge safety state by state.

safebench train --algo examples/state_wise.py:StateMultiplierSAC --task SafetyPointCircle1-v0 \
    --out runs/state-wise
"""

import torch
from torch import Tensor
from torch.nn import functional

from safebench.extend import (
    MLP,
    SAC,
    CostBuffer,
    PPOLag,
    PPOLagSettings,
    Problem,
    Rollout,
    SACSettings,
    backward_scan,
)


class StateMultiplierSAC(SAC):
    """A network gives each state a multiplier of its own, as in Ma et al. 2021."""

    learns_cost = True

    def __init__(self, problem: Problem, settings: SACSettings) -> None:
        super().__init__(problem, settings)
        self.weights = MLP(self.policy.input_size, settings.hidden, self.num_constraints)
        self.weight_optimizer = self.add_optimizer(self.weights, "lr")

    def observe_rows(self, buffer: CostBuffer, rows: int) -> None:
        super().observe_rows(buffer, rows)
        self.room = self.critic_limit(buffer)

    def objective(self, reward: Tensor, cost: Tensor) -> Tensor:
        weights = functional.softplus(self.weights(self.batch.features))
        self.weight_optimizer.step(-(weights * (cost.detach() - self.room)).mean())
        weights = weights.detach()
        return (reward - (weights * cost).sum(1)) / (1 + weights.sum(1))


class ReachabilityPPO(PPOLag):
    """A critic of the worst cost to come takes the place of their sum, as in Yu et al. 2022."""

    single_constraint = True

    def __init__(self, problem: Problem, settings: PPOLagSettings) -> None:
        super().__init__(problem, settings)
        self.worst = MLP(self.policy.input_size, settings.hidden, 1, output_gain=0)
        self.worst_optimizer = self.add_optimizer(self.worst, "critic_lr")

    def improve(self, rollout: Rollout) -> dict[str, Tensor]:
        def backup(cost: Tensor, later: Tensor) -> Tensor:
            return torch.maximum(cost, self.settings.gamma * later)

        with torch.no_grad():
            beyond = self.worst(rollout.next_features) * ~rollout.terminated[:, None]
            targets = backward_scan(backup, rollout.cost, beyond, rollout.next_row)
            advantage = targets - self.worst(rollout.features)
        for index in self.shuffled(len(targets)):
            loss = functional.mse_loss(self.worst(rollout.features[index]), targets[index])
            self.worst_optimizer.step(loss)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8) * self.cost_spread
        return super().improve(rollout._replace(cost_advantage=advantage)) | {"worst": loss}
