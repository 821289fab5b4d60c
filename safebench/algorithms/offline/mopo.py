"""Model-based offline policy optimisation (Yu et al. 2020), pessimistic about cost as well.

MBPO on a fixed dataset. With u the model's uncertainty and u₀ its median on held-out rows, a model
step earns r - β_r u and costs max over elites of c + β_c [u - u₀]₊. No real episode is ever played
to learn from, so λ follows the pessimistic cost of whole episodes in the model.
"""

import copy
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.model_based.ensemble import Prediction, split_rows
from safebench.algorithms.model_based.mbpo import MBPOLag
from safebench.algorithms.model_based.pool import Steps
from safebench.algorithms.off_policy.base import Replayed
from safebench.algorithms.offline.base import OfflineMethod
from safebench.algorithms.offline.settings import MOPOLagSettings
from safebench.data.buffer import CostBuffer

_SMALLEST_UNCERTAINTY = 1e-6
_ESTIMATE_MINIBATCHES = 8
_TOTALLED = ("expected_reward", "expected_cost", "cost")


class MOPOLag(MBPOLag, OfflineMethod):
    settings: MOPOLagSettings

    def __init__(self, problem: Problem, settings: MOPOLagSettings) -> None:
        super().__init__(problem, settings)
        self.usual_uncertainty = nn.Buffer(torch.ones(()).to(self.device))
        self._step_limit = self.tensor(self.limits.unit)

    def clock(self, buffer: CostBuffer) -> int:
        return self.updates

    def prepare_round(self, buffer: CostBuffer) -> Losses:
        horizon = self.lengths.max()
        self._step_limit = self.tensor(self.limits.unit / horizon)
        if not len(self.pool):
            losses = super().prepare_round(buffer)
            self._calibrate(buffer)
            return losses
        self.observe_estimate(
            cost := self.estimate_cost(buffer), horizon, self.settings.rollout_every
        )
        return {"estimated_cost": cost.sum()}

    @torch.no_grad()
    def estimate_cost(self, buffer: CostBuffer) -> Tensor:
        """The pessimistic J_c [C] that moves the multiplier."""
        if self.settings.cost_estimate == "episodes":
            return self.model_episodes(buffer, "greedy")["cost"]
        batches = map(self.as_replayed, self.minibatches(buffer, _ESTIMATE_MINIBATCHES))
        values = torch.cat([self.next_values(batch.next_features)[:, 1:] for batch in batches])
        return values.mean(0) / self.value_per_cost

    def as_replayed(self, batch: Any) -> Replayed:
        return batch

    def _update_with_batch(self, batch: Any) -> Losses:
        return super()._update_with_batch(self.as_replayed(batch))

    def adjust(self, step: Steps, prediction: Prediction) -> Steps:
        model, settings = self.model, self.settings
        uncertainty, cost = model.uncertainty(prediction, settings.uncertainty), step["cost"]
        if not self.known.cost:
            predicted = model.in_task_units(prediction.mean[model.elites])
            cost = predicted[..., model.observation_size + 1 : -1].amax(0).clamp(min=0)
        unusual = (uncertainty / self.usual_uncertainty - 1).clamp(min=0)
        return step | {
            "rew": step["rew"] - settings.reward_pessimism * model.reward_std * uncertainty,
            "cost": cost + settings.cost_pessimism * unusual[:, None] * self._step_limit,
            "expected_reward": step["rew"],
            "expected_cost": step["cost"],
        }

    def model_episodes(self, buffer: CostBuffer, actions: Literal["greedy", "sampled"]) -> Losses:
        """Mean totals of episodes that each follow one elite's mean."""
        count = self.settings.model_episodes
        drawn = torch.from_numpy(buffer.random.choice(self.first_rows, count)).to(self.device)
        no_noise = torch.zeros(count, self.policy.action_size, device=self.device)
        totals: dict[str, Any] = dict.fromkeys(_TOTALLED, 0)
        for step in self.imagine(
            self.policy.acting.first_input(
                buffer.tensors()["obs"][drawn, : self.model.observation_size]
            ),
            int(self.lengths.max()),
            members=self.draw_elites(count),
            action_noise=(lambda: no_noise) if actions == "greedy" else None,
            sample=False,
        ):
            share = step["valid"] / count
            totals = {name: total + share @ step[name] for name, total in totals.items()}
        return totals

    def expectation(
        self, buffer: CostBuffer, weights: Mapping[str, Any], actions: Literal["greedy", "sampled"]
    ) -> tuple[float, np.ndarray] | None:
        if not self.updates:
            return None
        present = copy.deepcopy(self.policy.state_dict())
        self.policy.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        totals = self.model_episodes(buffer, actions)
        self.policy.load_state_dict(present)
        return float(totals["expected_reward"]), totals["expected_cost"].cpu().numpy()

    @torch.no_grad()
    def _calibrate(self, buffer: CostBuffer) -> None:
        stored, settings = buffer.tensors(), self.settings
        _, held = split_rows(np.arange(len(buffer)), settings.holdout_share)
        rows = torch.from_numpy(held).to(self.device)
        prediction = self.model(self.model_inputs(stored["obs"][rows], stored["act"][rows]))
        uncertainty = self.model.uncertainty(prediction, settings.uncertainty)
        self.usual_uncertainty.copy_(uncertainty.median().clamp(min=_SMALLEST_UNCERTAINTY))
