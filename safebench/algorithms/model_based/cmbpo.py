"""Constrained model-based policy optimisation (Zanger et al. 2021).

One CPO step per collection, on its real steps and on model rollouts that fill the batch. How much
the members disagree, against how much they did after the first fit, limits the rollouts and sets
the number of real steps to take next.

CPO's constraint takes the batch's mean step cost, plus a correction that grows while real episodes
are above the target. Unlike the authors' code, it fits the model by likelihood, and by default has
one discount for reward and cost.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from safebench.algorithms.base import Problem, UpdateStats
from safebench.algorithms.distributions import Gaussian
from safebench.algorithms.model_based.base import OnPolicyModelBased
from safebench.algorithms.model_based.ensemble import Prediction
from safebench.algorithms.model_based.pool import Steps, join, stack, valid_rows
from safebench.algorithms.model_based.settings import CMBPOSettings
from safebench.algorithms.on_policy.cpo import CPO
from safebench.algorithms.returns import generalised_advantages
from safebench.data.buffer import CostBuffer
from safebench.data.episodes import Episodes

_SMALLEST_DISAGREEMENT = 1e-6
_FEWEST_SURVIVORS = 0.1
_LEARNED_FROM = ("obs", "act", "cost", "valid")


def start_weights(divergence: Tensor, iteration: Tensor, iterations: int, decay: float) -> Tensor:
    """Per row, so that iteration e is drawn in proportion to exp(-α K_e) whatever its size."""
    zeros = divergence.new_zeros(iterations)
    sizes = zeros.index_add(0, iteration, torch.ones_like(divergence))[iteration]
    mean = zeros.index_add(0, iteration, divergence)[iteration] / sizes
    return torch.exp(-decay * (mean - mean.amin())) / sizes


class CMBPO(OnPolicyModelBased, CPO):
    settings: CMBPOSettings
    saved_attributes: ClassVar[tuple[str, ...]] = (
        "iteration",
        "calibrated",
        "disagreement",
        "cost_correction",
    )

    def __init__(self, problem: Problem, settings: CMBPOSettings) -> None:
        super().__init__(problem, settings)
        self.iteration = 0
        self.calibrated = self.disagreement = 0.0
        """D₀, and the mean D of the latest rollouts."""
        self.cost_correction = 0.0
        """m, in episode cost: it grows while real episodes cost more than the target."""
        self._step_cost = np.zeros(1)

    def steps_to_collect(self) -> int:
        steps, settings = super().steps_to_collect(), self.settings
        if not len(self.pool):
            return steps
        wanted = round(steps * self.disagreement / self.calibrated)
        return min(max(wanted, settings.min_collect_steps), settings.batch_steps)

    def observe_episodes(self, episodes: Episodes) -> None:
        super().observe_episodes(episodes)
        error = min((self.episode_cost - self.limits.target)[0], self.limits.unit[0])
        moved = self.cost_correction + self.settings.correction_gain * error
        self.cost_correction = float(np.clip(moved, 0, self.limits.unit[0]))

    def cost_excess(self) -> np.ndarray:
        """From the whole batch: a collection holds too few real episodes to judge by."""
        if self.episode_cost is None:
            return super().cost_excess()
        return self._step_cost + (self.cost_correction - self.limits.target) / self.episode_length

    def adjust(self, step: Steps, prediction: Prediction) -> Steps:
        return step | {"disagreement": self.model.disagreement(prediction)}

    def update(self, buffer: CostBuffer, *_: Any, **__: Any) -> UpdateStats:
        steps = buffer.time_major()
        real = valid_rows(steps)
        with torch.no_grad():
            behaviour = self.policy.distribution(self.policy.features(real["obs"]))
        losses = self.archive(
            real
            | {"mean": behaviour.mean, "log_std": behaviour.log_std.expand_as(behaviour.mean)}
            | {"iteration": torch.full((len(real["obs"]),), self.iteration, device=self.device)}
        )
        self.iteration += 1
        with torch.no_grad():
            estimates = super().advantages_and_returns(steps, self.policy.features(steps["obs"]))
            imagined = self._fill(self.settings.batch_steps - len(real["obs"]))
            batch = join([_learnable(steps, *estimates), *imagined])
        self._step_cost = batch["cost"].mean(0).cpu().numpy()
        stats = self._update_with_batch({name: rows[None] for name, rows in batch.items()})
        return stats.merged(
            losses,
            disagreement=self.disagreement / self.calibrated,
            real_share=len(real["obs"]) / len(batch["obs"]),
            cost_correction=self.cost_correction,
        )

    def advantages_and_returns(self, steps: Steps, features: Tensor) -> tuple[Tensor, Tensor]:
        return steps["advantages"], steps["returns"]

    def roll_out(self, starts: Tensor) -> Steps:
        """Paths [T, B]. A path ends before the step that spends its budget of disagreement."""
        settings, budget = self.settings, self.settings.rollout_length * self.calibrated
        path, spent = [], starts.new_zeros(len(starts))
        for step in self.imagine(starts, settings.max_rollout_length):
            spent += step["disagreement"]
            path.append(step | {"valid": step["valid"] & (spent < budget)})
            if path[-1]["valid"].cpu().float().mean() <= _FEWEST_SURVIVORS:
                break
        return stack(path)

    def _fill(self, quota: int) -> list[Steps]:
        """Model rows, up to the quota. A round that keeps nothing leaves the batch short."""
        settings, stored = self.settings, self.pool.rows
        now = self.policy.distribution(self.policy.features(stored["obs"]))
        divergence = now.kl(Gaussian(stored["mean"], stored["log_std"]))
        weights = start_weights(
            divergence, stored["iteration"], self.iteration, settings.start_decay
        ).cpu()

        def starts() -> Tensor:
            drawn = torch.multinomial(
                weights, settings.rollouts, replacement=True, generator=self.generator
            )
            return stored["obs"][drawn.to(self.device)]

        if not self.calibrated:
            trial = valid_rows(stack(list(self.imagine(starts(), settings.rollout_length))))
            self.calibrated = max(float(trial["disagreement"].mean()), _SMALLEST_DISAGREEMENT)
        parts: list[Steps] = []
        seen: list[Tensor] = []
        while not seen or (quota > 0 and len(parts[-1]["obs"])):
            paths = self.roll_out(starts())
            # The first step counts even if it is discarded, or a poor model would look good.
            counted = paths["valid"].clone()
            counted[0] = True
            seen.append(valid_rows({"valid": counted, "D": paths["disagreement"]})["D"])
            rows = _learnable(paths, *self._estimates(paths))
            parts.append({name: values[: max(quota, 0)] for name, values in rows.items()})
            quota -= len(rows["obs"])
        self.disagreement = float(torch.cat(seen).mean())
        return parts

    def _estimates(self, paths: Steps) -> tuple[Tensor, Tensor]:
        """Advantages and returns [T, B, S]. Both critics bootstrap where a path is cut."""
        settings, valid = self.settings, paths["valid"]
        visited = self.policy.features(torch.cat([paths["obs"], paths["obs_next"][-1:]]))
        values = self.critics.values(visited.flatten(0, 1)).unflatten(0, visited.shape[:2])
        signals = torch.cat([paths["rew"][..., None], paths["cost"]], dim=-1)
        advantages = generalised_advantages(
            signals,
            values[:-1],
            values[1:],
            paths["terminated"],
            ~valid.roll(-1, 0),
            self.discounts,
            settings.gae_lambda,
        )
        return advantages, advantages + values[:-1]


def _learnable(steps: Steps, advantages: Tensor, returns: Tensor) -> Steps:
    rows = {name: steps[name] for name in _LEARNED_FROM}
    return valid_rows(rows | {"advantages": advantages, "returns": returns})
