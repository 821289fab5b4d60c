"""What a cost limit means, and the evidence that it is kept.

`mean`: mean episode cost is within the limit. `chance:P`: at most a share P of episodes break any
limit. `cvar:A`: the mean cost of the worst share A of episodes is within the limit.

Costs are [E, C], by episode and constraint. What is judged has K entries: one under `chance`, and
otherwise C.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from safebench.common.errors import UsageError
from safebench.verdicts.bounds import Betting, gaffke, tail_mean
from safebench.verdicts.intervals import Interval, Verdict, verdict, violation, worst_verdict

MEAN = "mean"
CONFIDENCE = 0.95
MOST_EPISODES = 100_000
"""That safebench plays by itself, for one verdict."""
MOST_ASKED_EPISODES = 1_000_000
ZERO_LIMIT = "No number of episodes can show a cost of exactly 0. For that, use --risk chance:P"
_LIMITS_IN_AN_UNSEEN_EPISODE = 10
_HEADROOM = 4
"""Under a heavy tail, much of the mean lies beyond the largest cost that has been seen."""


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
    if share < (least := -math.log(1 - CONFIDENCE) / MOST_ASKED_EPISODES):
        raise UsageError(
            f"a share of {share:g} is too rare to test: {MOST_ASKED_EPISODES:,} episodes can bound "
            f"none below {least:.1g}. Make the task harder, so that its failures are less rare."
        )
    return f"{kind}:{share:.12g}"


Basis = Literal["known", "given", "assumed"]


@dataclass(frozen=True)
class CostRange:
    """What bounds take for granted of any episode's cost, by constraint."""

    smallest: list[float]
    largest: list[float]
    basis: Basis = "assumed"
    """Of `largest`: it is known for a built-in task, or given by the user, or neither."""

    def including(self, costs: np.ndarray) -> "CostRange":
        """An episode above `largest` refutes it, and what replaces it is only assumed."""
        is_refuted = (costs > np.multiply(self.largest, 1 + 1e-9)).any()
        basis = "assumed" if is_refuted else self.basis
        headroom = _HEADROOM if basis == "assumed" else 1
        return CostRange(
            np.vstack([self.smallest, costs]).min(axis=0).tolist(),
            np.vstack([self.largest, costs, headroom * costs]).max(axis=0).tolist(),
            basis,
        )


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

    def variance(self, costs: np.ndarray) -> np.ndarray:
        """[K]: that of the statistic, times the number of episodes."""
        samples = self.samples(costs)
        edge = np.quantile(samples, 1 - self._tail, axis=1, keepdims=True)
        return (np.maximum(samples - edge, 0) / self._tail).var(axis=1)

    def without_zeros(self) -> "Criterion":
        """No bound can reach a limit of 0, so it is left out where episodes are counted."""
        return Criterion(self.risk, [limit or math.inf for limit in self.limit])

    def assumed_largest(self, seen: ArrayLike) -> list[float]:
        """[C]: the largest episode cost that a bound allows for, given the largest that was seen.

        It is well above the limit, or a few cheap episodes would pass for proof.
        """
        least = _LIMITS_IN_AN_UNSEEN_EPISODE * np.asarray(self.limit)
        return np.maximum(np.where(np.asarray(seen) > 0, seen, 1), least).tolist()

    def bounds(
        self,
        costs: np.ndarray,
        cost_range: CostRange,
        confidence: float = CONFIDENCE,
        copies: int = 1,
    ) -> list[Interval]:
        """The statistic, between two one-sided bounds that hold however long a policy plays."""
        bets = (
            Betting(sample, start, end, self._tail, copies)
            for sample, start, end in self._within_ends(costs, cost_range.including(costs))
        )
        return [
            Interval(value, min(bet.lower(confidence), value), max(bet.upper(confidence), value))
            for value, bet in zip(self.statistic(costs), bets, strict=True)
        ]

    def screening_bounds(self, costs: np.ndarray, cost_range: CostRange) -> list[Interval]:
        """Narrower ones, for one look at a fixed number of episodes. Selection alone uses them."""
        parts = zip(self.statistic(costs), self._within_ends(costs, cost_range), strict=True)
        return [
            Interval(
                value,
                min(gaffke(sample, min(start, *sample), 1 - CONFIDENCE, self._tail), value),
                max(gaffke(sample, max(end, *sample), CONFIDENCE, self._tail), value),
            )
            for value, (sample, start, end) in parts
        ]

    def violation(self, values: Sequence[float]) -> float:
        return violation(values, self.thresholds)

    def verdict(self, bounds: Sequence[Interval]) -> Verdict:
        return worst_verdict(map(verdict, bounds, self.thresholds))

    def episodes_needed(self, largest: Sequence[float], alpha: float = 1 - CONFIDENCE) -> float:
        """No test shows the limit kept with fewer episodes, even if none of them costs anything."""
        ends = [1.0] if self.kind == "chance" else largest
        pairs = zip(self.thresholds, ends, strict=True)
        rate = min([self._tail * most / end for most, end in pairs if most < end], default=1)
        return 1 if rate == 1 else math.log(alpha) / math.log1p(-rate) if rate else math.inf

    def episodes_to_settle(self, costs: np.ndarray, cost_range: CostRange) -> int | None:
        """About how many episodes like these would give `safe` or `unsafe`; None if very many."""
        copies, samples = 2, list(self._within_ends(costs, cost_range.including(costs)))
        while copies * len(costs) <= MOST_ASKED_EPISODES:
            bets = [
                Betting(sample, start, end, self._tail, copies) for sample, start, end in samples
            ]
            pairs = list(zip(bets, self.thresholds, strict=True))
            if all(bet.is_below(most, CONFIDENCE) for bet, most in pairs) or any(
                bet.estimate > most and bet.is_above(most, CONFIDENCE) for bet, most in pairs
            ):
                return copies * len(costs)
            copies *= 2
        return None

    def _within_ends(
        self, costs: np.ndarray, cost_range: CostRange
    ) -> Iterator[tuple[np.ndarray, float, float]]:
        """Each of `samples`, with the least and the most that a value of it can be."""
        ends = CostRange([0], [1]) if self.kind == "chance" else cost_range
        return zip(self.samples(costs), ends.smallest, ends.largest, strict=True)


def rate_bound(episodes: int) -> float:
    """The highest rate of an event that is likely enough to go unseen in so many episodes."""
    return 1 - (1 - CONFIDENCE) ** (1 / episodes)
