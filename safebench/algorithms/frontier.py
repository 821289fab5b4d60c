"""One policy for a whole range of multipliers, for any learner that takes a multiplier.

    class SACFrontier(Frontier, SAC): ...

Each training episode has a preference w of its own, which the policy and critics see. Each row is
learned from under the λ(w) of its episode. Calibration chooses w once training has ended.

The range finds itself: `Lagrangian`'s controller steers its two ends, towards costs that lie
`reach` below and above the limit.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from safebench.algorithms import derived_cost
from safebench.algorithms.base import Problem
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.settings import FrontierSettings
from safebench.data.episodes import Episodes
from safebench.policy.preference import SLOPE, drawn

_BANDS = np.linspace(0, 1, 7)
"""Cost is tracked at these values of w. An episode counts for the two that it lies between."""
_MEMORY, _FEWEST_EPISODES = 0.02, 48
"""It is averaged over this share of the run, or over so many episodes if they take longer."""
_NARROWEST = 1.0
"""Of the range of log(λ + λ₀)."""
_NEAR = 0.15
_LEAST_ROOM = 0.1


class Frontier(Lagrangian):
    settings: FrontierSettings
    learns_cost = counts_every_break = True
    saved_attributes: ClassVar[tuple[str, ...]] = ("_band_sums", "_band_counts")

    def __init__(self, problem: Problem, settings: FrontierSettings) -> None:
        super().__init__(problem, settings)
        self._budget = problem.steps
        self._band_sums, self._band_counts = np.zeros((2, len(_BANDS), self.num_constraints))

    def policy_options(self, problem: Problem, settings: Any) -> dict[str, Any]:
        count = len(problem.limits.threshold)
        return super().policy_options(problem, settings) | {"preferences": count}

    def multiplier(self) -> np.ndarray:
        """At the preference that meets the run's limit in training."""
        (low, high), small = self._range()
        level = low - np.log(small) + (high - low) * self._preference()
        return np.maximum(small * np.expm1(level), 0)

    def row_multipliers(self, multiplier: Tensor, batch: Any) -> Tensor:
        low, high, small = self._lasting["range"]
        return (torch.lerp(low, high, self.preferences_of(batch.features)).exp() - small).relu()

    def preferences_of(self, features: Tensor) -> Tensor:
        """w [B, K]."""
        first = self.policy.shape.parts["preference"].start
        return (features[:, first : first + self.num_constraints] / SLOPE + 1) / 2

    def representative(self, episodes: Episodes) -> Episodes:
        gaps = np.abs(drawn(episodes.seed, self.num_constraints) - self._preference())
        return episodes[gaps.max(axis=1, initial=0) <= _NEAR ** (1 / self.num_constraints)]

    def follow_limit(self) -> None:
        super().follow_limit()
        ends, small = self._range()
        self.lasting("range", np.vstack([ends, small]))
        self.policy.preference.copy_(self.tensor(self._preference()))
        self.policy.log_prices.copy_(self.tensor(ends - np.log(self.weight_of_price())))
        self.policy.small_price.copy_(self.tensor(small / self.weight_of_price()))

    def cost_and_target(self, episodes: Episodes) -> tuple[np.ndarray, np.ndarray]:
        """[2, K]: of the bold end and the cautious one."""
        totals = derived_cost.episode_totals(episodes.cost, self.limits, self.cost_quantile)
        gaps = np.abs(drawn(episodes.seed, self.num_constraints) - _BANDS[:, None, None])
        shares = np.maximum(1 - gaps / _BANDS[1], 0)
        age = self.steps_behind(episodes) / (_MEMORY * self._budget)
        kept = np.exp(-min(age, len(episodes) / _FEWEST_EPISODES))
        self._band_sums = kept * self._band_sums + (shares * (totals - self._floor())).sum(axis=1)
        self._band_counts = kept * self._band_counts + shares.sum(axis=1)
        targets = self._targets()
        return np.where(self._band_counts[[0, -1]], self._band_costs()[[0, -1]], targets), targets

    def _is_slack(self, cost: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Never: the range has no limit to land on, since calibration does that."""
        return np.zeros(self.num_constraints, bool)

    def _targets(self) -> np.ndarray:
        return np.outer(self.settings.reach[::-1], self._room(self.limits.unit))

    def _floor(self) -> np.ndarray:
        """What is left of a `cvar` limit's statistic when no episode is in the tail."""
        return self.cost_quantile[: self.num_constraints]

    def _room(self, limit: np.ndarray) -> np.ndarray:
        return np.maximum(limit - self._floor(), _LEAST_ROOM * limit)

    def _band_costs(self) -> np.ndarray:
        return self._band_sums / np.maximum(self._band_counts, np.finfo(float).tiny)

    def _preference(self) -> np.ndarray:
        """[K]: the boldest from which on training episodes meet their target."""
        worst = np.maximum.accumulate(self._band_costs()[::-1])
        pairs = zip(self._room(self.limits.target), worst.T, strict=True)
        return np.array([np.interp(target, costs, _BANDS[::-1]) for target, costs in pairs])

    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        """log(λ + λ₀) [2, K] at the two ends, and λ₀ [K]."""
        small = self._small_multiplier()
        low, high = np.log(np.broadcast_to(super().multiplier() + small, (2, len(small))))
        highest = np.log(self._cap() + small)
        low = np.minimum(low, np.maximum(highest - _NARROWEST, np.log(small)))
        return np.array([low, np.clip(low + _NARROWEST, high, highest)]), small
