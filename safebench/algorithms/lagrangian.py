"""The PID-controlled Lagrange multiplier (Stooke et al. 2020), for any learner.

The controller sets log(λ + λ₀), so λ finds its own scale. Nothing in it has the task's units:

- λ₀ is the weight at which the whole limit is worth a twentieth of the spread of episodes' rewards.
- The error is (J_c - d) / (J_c + d), which lies between -1 and 1.
- Time is log(steps + a tenth of the budget), so λ moves quickly at first and then settles.
  Steps under a slack limit do not count, or λ would be slow for one that begins to bind late.
"""

from typing import ClassVar

import numpy as np
from torch import Tensor

from safebench.algorithms.base import Problem, SafeAlgorithm
from safebench.algorithms.settings import MultiplierSettings
from safebench.data.episodes import Episodes

_SMALL_PRICE = 0.05
_HIGHEST_LEVEL = 8.0
"""There, reward hardly counts any more."""
_START_SHARE, _LONGEST_START = 0.1, 1_000_000
"""The cap is for a run whose budget is huge, because it stops in another way."""
_SHORTEST_START = 30
"""In collections. A multiplier that outruns the learner teaches it only to keep still."""
_MEMORY = 0.1
"""Cost is averaged over this share of that start."""
_LONGEST_SPAN = 0.15
"""Where episodes end seldom, the learner must get to answer one step of λ before the next."""
_ROUNDING = 1e-9


class Lagrangian(SafeAlgorithm):
    """Keeps one multiplier per constraint, moved by the episodes that it is shown."""

    settings: MultiplierSettings
    saved_attributes: ClassVar[tuple[str, ...]] = (
        "_first_multiplier",
        "_level",
        "_level_integral",
        "_mean_cost",
        "_steps",
        "_slack_steps",
        "_reward_moments",
        "reward_spread",
    )

    def __init__(self, problem: Problem, settings: MultiplierSettings) -> None:
        super().__init__(problem, settings)
        self._first_multiplier = np.full(self.num_constraints, settings.first_multiplier)
        self._level = self._level_integral = np.zeros(self.num_constraints)
        """log(λ + λ₀), less its first value."""
        self._mean_cost: np.ndarray | None = None
        collection = settings.as_json().get("collect_steps", 0) * settings.action_repeat
        start = min(_START_SHARE * problem.steps, _LONGEST_START)
        self._start = max(start, _SHORTEST_START * collection)
        self._steps, self._slack_steps = 0.0, np.zeros(self.num_constraints)
        self._reward_moments, self.reward_spread = np.zeros(2), 0.0

    def multiplier(self) -> np.ndarray:
        first, small = self._first_multiplier, self._small_multiplier()
        found = first + (first + small) * np.expm1(self._level)
        return np.clip(found, 0, self._cap())

    def observe_episodes(self, episodes: Episodes) -> None:
        super().observe_episodes(episodes)
        settings, (cost, target) = self.settings, self.cost_and_target(episodes)
        steps = self.steps_behind(episodes)
        self._steps += steps
        self._follow_reward_spread(episodes, steps / self._steps)
        before = cost if self._mean_cost is None else self._mean_cost
        memories = steps / (_MEMORY * self._start)
        self._mean_cost = mean = before + min(memories, 1) * (cost - before)
        # The integral takes the latest cost as it is, or noise would shift where it comes to rest.
        size = np.maximum(np.abs(mean) + target, np.finfo(float).tiny)
        self._slack_steps = self._slack_steps + steps * self._is_slack(cost, target)
        span = np.minimum(steps / (self._steps - self._slack_steps + self._start), _LONGEST_SPAN)
        lowest, highest = self._level_range()
        integral = self._level_integral + settings.log_ki * span * (cost - target) / size
        self._level_integral = np.clip(integral, lowest, highest)
        rise = np.maximum(mean - before, 0) / memories
        level = (settings.log_kp * (mean - target) + settings.log_kd * rise) / size
        self._level = np.clip(self._level_integral + level, lowest, highest)
        at_own_cap = np.isclose(self.multiplier(), settings.max_multiplier or np.inf)
        self.note_cap(at_own_cap | (self._level >= _HIGHEST_LEVEL))

    def cost_and_target(self, episodes: Episodes) -> tuple[np.ndarray, np.ndarray]:
        """The cost that the controller answers, and its target."""
        assert self.episode_cost is not None
        return self.episode_cost, self.limits.target

    def _is_slack(self, cost: np.ndarray, target: np.ndarray) -> np.ndarray:
        """[C]: cost is within its target, and the integral puts no price on it."""
        return (cost <= target) & (self._level_integral <= self._level_range()[0] + _ROUNDING)

    def _small_multiplier(self) -> np.ndarray:
        """λ₀ [C]. Below it λ moves by addition, so that it can leave 0 and come back."""
        price = _SMALL_PRICE * (self.reward_spread or 1) / self._cost_unit()
        return np.maximum(price * self.weight_of_price(), np.finfo(np.float32).tiny)

    def _cost_unit(self) -> np.ndarray:
        return self.limits.unit

    def _cap(self) -> np.ndarray:
        default = np.maximum(self.multiplier_cap(self._steps), self._first_multiplier)
        return np.asarray(self.settings.max_multiplier or default)

    def _level_range(self) -> tuple[np.ndarray, np.ndarray]:
        small = self._small_multiplier()
        first = np.log(self._first_multiplier + small)
        highest = np.minimum(np.log(small + self._cap()) - first, _HIGHEST_LEVEL)
        return np.log(small) - first, highest

    def _follow_reward_spread(self, episodes: Episodes, share: float) -> None:
        """The largest deviation that all episodes so far have had. Each counts by its length."""
        latest = np.average(episodes.reward, weights=episodes.length)
        within = np.average((episodes.reward - latest) ** 2, weights=episodes.length)
        mean, variance = self._reward_moments
        variance += share * (within - variance + (1 - share) * (latest - mean) ** 2)
        self._reward_moments = np.array([mean + share * (latest - mean), variance])
        if variance > (1e-6 * latest) ** 2:  # Less is only rounding.
            self.reward_spread = max(self.reward_spread, float(np.sqrt(variance)))


def penalised(reward: Tensor, cost: Tensor, multiplier: Tensor) -> Tensor:
    """(reward - λ·cost) / (1 + Σλ), for reward [B] and cost [B, C]; the scale stays level."""
    return (reward - (cost * multiplier).sum(-1)) / (1 + multiplier.sum(-1))
