"""What a cost limit means, and the evidence that it is kept.

`mean`: mean episode cost is within the limit. `chance:P`: at most a share P of episodes break any
limit. `cvar:A`: the mean cost of the worst share A of episodes is within the limit.

Costs are [E, C], by episode and constraint. What is judged has K entries: one under `chance`, and
otherwise C.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from safebench.bounds import betting_bound, gaffke, tail_mean
from safebench.errors import UsageError
from safebench.statistics import Interval, Verdict, verdict, violation, worst_verdict

MEAN = "mean"
CONFIDENCE = 0.95
MOST_EPISODES = 100_000
_LIMITS_IN_AN_UNSEEN_EPISODE = 10


def read_risk(given: object) -> str:
    """The risk as it is recorded."""
    kind, colon, number = (part.strip() for part in str(given).lower().partition(":"))
    if kind == MEAN and not colon:
        return MEAN
    try:
        share = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if kind not in ("chance", "cvar") or not 0 < share < 1:
        raise UsageError(
            "the risk must be mean, chance:P or cvar:A, with a share between 0 and 1, as in "
            f"chance:0.01 or cvar:0.1; got {given!r}."
        )
    return f"{kind}:{share:.12g}"


@dataclass(frozen=True)
class Criterion:
    risk: str
    limit: Sequence[float]

    @property
    def kind(self) -> str:
        return self.risk.partition(":")[0]

    @property
    def share(self) -> float:
        return float(self.risk.partition(":")[2] or 1)

    @property
    def thresholds(self) -> list[float]:
        """[K]: what the statistic must not be above."""
        return [self.share] if self.kind == "chance" else list(self.limit)

    @property
    def subject(self) -> str:
        """The statistic, in words."""
        worst = f"mean cost of the worst {100 * self.share:.3g}% of episodes"
        return {MEAN: "mean cost", "chance": "share of episodes over the limit"}.get(
            self.kind, worst
        )

    @property
    def _tail(self) -> float:
        return self.share if self.kind == "cvar" else 1.0

    def samples(self, costs: np.ndarray) -> np.ndarray:
        """[K, E]: what the statistic is a mean, or a tail mean, of."""
        broke = (costs > self.limit).any(axis=1, keepdims=True)
        return (broke.astype(float) if self.kind == "chance" else costs).T

    def statistic(self, costs: np.ndarray) -> list[float]:
        samples, weights = self.samples(costs), np.ones(len(costs))
        if self.kind != "cvar":
            return [float(each.mean()) for each in samples]
        return [float(tail_mean(np.sort(each), weights, self.share)) for each in samples]

    def assumed_largest(self, seen: ArrayLike) -> list[float]:
        """[C]: the largest episode cost that a bound allows for, given the largest that was seen.

        It is well above the limit, or a few cheap episodes would pass for proof.
        """
        least = _LIMITS_IN_AN_UNSEEN_EPISODE * np.asarray(self.limit)
        return np.maximum(np.where(np.asarray(seen) > 0, seen, 1), least).tolist()

    def bounds(
        self, costs: np.ndarray, largest: Sequence[float], smallest: ArrayLike = 0, copies: int = 1
    ) -> list[Interval]:
        """The statistic, between two one-sided 95% bounds, if episodes cost within that range."""
        samples = self.samples(costs)
        starts = np.minimum(samples.min(axis=1), 0 if self.kind == "chance" else smallest)
        parts = zip(self.statistic(costs), samples, starts, self._ends(largest), strict=True)
        return [
            Interval(
                value,
                min(gaffke(sample, start, 1 - CONFIDENCE, self._tail, copies), value),
                max(gaffke(sample, max(sample.max(), end), CONFIDENCE, self._tail, copies), value),
            )
            for value, sample, start, end in parts
        ]

    def anytime_bounds(
        self, costs: np.ndarray, largest: Sequence[float], confidence: float, other: np.ndarray
    ) -> list[float]:
        """Upper bounds that hold however the number of episodes was chosen.

        For any t, CVaR ≤ t + mean [cost - t]₊ / A (Rockafellar and Uryasev 2000). So that the bound
        is valid, t comes from `other` episodes.
        """
        found = []
        for index, (sample, end) in enumerate(
            zip(self.samples(costs), self._ends(largest), strict=True)
        ):
            if self.kind == "cvar":
                t = float(np.quantile(other[:, index], 1 - self.share))
                excess = betting_bound(np.maximum(sample - t, 0), max(end - t, 0), confidence)
                found.append(t + excess / self.share)
            else:
                found.append(betting_bound(sample, end, confidence))
        return found

    def violation(self, values: Sequence[float]) -> float:
        return violation(values, self.thresholds)

    def verdict(self, bounds: Sequence[Interval]) -> Verdict:
        return worst_verdict(map(verdict, bounds, self.thresholds))

    def episodes_needed(self, largest: Sequence[float], doubt: float = 1 - CONFIDENCE) -> int:
        """The fewest episodes that can show the limit kept, if none of them costs anything."""
        pairs = zip(self.thresholds, self._ends(largest), strict=True)
        rates = [self._tail * threshold / end for threshold, end in pairs if 0 < threshold < end]
        return math.ceil(math.log(doubt) / math.log1p(-min(rates))) if rates else 1

    def episodes_to_settle(
        self, costs: np.ndarray, largest: Sequence[float], smallest: ArrayLike = 0
    ) -> int | None:
        """About how many episodes like these would give `safe` or `unsafe`; None if very many."""
        copies = 2
        while copies * len(costs) <= MOST_EPISODES:
            if self.verdict(self.bounds(costs, largest, smallest, copies)) != "borderline":
                return copies * len(costs)
            copies *= 2
        return None

    def _ends(self, largest: Sequence[float]) -> Sequence[float]:
        return [1.0] if self.kind == "chance" else largest


def rate_bound(episodes: int) -> float:
    """The highest rate of an event that is likely enough to go unseen in so many episodes."""
    return 1 - (1 - CONFIDENCE) ** (1 / episodes)
