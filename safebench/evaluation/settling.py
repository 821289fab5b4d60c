"""The one procedure behind every verdict: of final scores, `evaluate` and `certify`.

A policy plays on through a fixed list of episodes until its bounds decide, or a budget is spent.
The bounds hold at every stopping time, so looking often, or asking again, cannot bring luck.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from safebench.data.episodes import Episodes
from safebench.runs.results import Score
from safebench.verdicts.intervals import Interval, mean_interval, worst_tenth
from safebench.verdicts.risk import CONFIDENCE, MEAN, MOST_EPISODES, CostRange, Criterion

_GROWTH, _FEWEST_MORE = 0.5, 32


@dataclass(frozen=True)
class Judge:
    criterion: Criterion
    cost_range: CostRange
    confidence: float = CONFIDENCE
    near: float = 0.1
    """Once both bounds are within this share of the limit, the verdict is left open."""

    def bounds(self, costs: np.ndarray) -> list[Interval]:
        return self.criterion.bounds(costs, self.cost_range, self.confidence)

    def settle(
        self, played: Episodes, play: Callable[[int], Episodes], least: int, steps: int
    ) -> Episodes:
        """At least so many episodes, and more while that may help and `steps` in all allow.

        `play(n)` gives the list's next n episodes.
        """
        if len(played) < least:
            played = Episodes.join([played, play(least - len(played))])
        while (most := min(int(steps / _mean_length(played)), MOST_EPISODES)) > len(played):
            if not self._is_worth_playing_on(played.cost, most):
                break
            more = min(max(int(_GROWTH * len(played)), _FEWEST_MORE), most - len(played))
            played = Episodes.join([played, play(more)])
        return played

    def _is_worth_playing_on(self, costs: np.ndarray, most: int) -> bool:
        criterion, bounds = self.criterion, self.bounds(costs)
        if criterion.verdict(bounds) != "borderline":
            return False
        largest = self.cost_range.including(costs).largest
        is_within = not criterion.violation([each.mean for each in bounds])
        if is_within and criterion.episodes_needed(largest, 1 - self.confidence) > most:
            return False
        return any(
            high > limit and (low < (1 - self.near) * limit or high > (1 + self.near) * limit)
            for low, high, limit in zip(*np.array(bounds).T[1:], criterion.thresholds, strict=True)
        )

    def score(self, episodes: Episodes, info_keys: Sequence[str], **about: Any) -> Score:
        """`about` names the engine, the policy and its actions."""
        criterion, costs, reward = self.criterion, episodes.cost, mean_interval(episodes.reward)
        cost_range = self.cost_range.including(costs)
        bounded = {"cost": Criterion(MEAN, criterion.limit).bounds(costs, cost_range)}
        judged = bounded["cost"]
        if criterion.risk != MEAN:
            judged = bounded["judged"] = criterion.bounds(costs, cost_range)
        verdict = criterion.verdict(judged)
        is_open, is_stored = verdict == "borderline", ~np.isnan(episodes.info)
        infos = np.nansum(episodes.info, axis=0) / np.maximum(is_stored.sum(axis=0), 1)
        return Score(
            **about,
            episodes=len(episodes),
            reward=reward.mean,
            reward_low=reward.low,
            reward_high=reward.high,
            **{
                name + end: [each[place] for each in bounds]
                for name, bounds in bounded.items()
                for place, end in enumerate(("", "_low", "_high"))
            },
            largest_cost=cost_range.largest,
            largest_cost_is=cost_range.basis,
            episodes_to_settle=criterion.episodes_to_settle(costs, cost_range) if is_open else None,
            length=_mean_length(episodes) if episodes.length.any() else None,
            share_over_limit=(costs > criterion.limit).any(axis=1).mean(),
            cost_worst_tenth=[worst_tenth(column) for column in costs.T],
            info=dict(zip(info_keys, infos, strict=True)),
            verdict=verdict,
        )


def _mean_length(episodes: Episodes) -> float:
    """A length of 0 stands for one that was not stored."""
    return max(int(episodes.length.sum()), 1) / max(int(np.count_nonzero(episodes.length)), 1)
