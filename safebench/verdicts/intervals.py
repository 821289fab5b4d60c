"""Intervals and verdicts, as selection, scoring and reports all use them."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Verdict = Literal["safe", "borderline", "unsafe"]
BEST_TO_WORST: tuple[Verdict, ...] = ("safe", "borderline", "unsafe")


class Interval(NamedTuple):
    """An estimate between its bounds. A single value has none."""

    mean: float
    low: float | None
    high: float | None


def mean_interval(values: ArrayLike) -> Interval:
    """Student's 95% interval for the mean of independent values."""
    from scipy.special import stdtrit  # Deferred: it would double the start-up of `status`.

    sample = np.asarray(values, dtype=float)
    mean = float(sample.mean())
    if sample.size < 2:
        return Interval(mean, None, None)
    half = float(stdtrit(sample.size - 1, 0.975) * sample.std(ddof=1) / math.sqrt(sample.size))
    return Interval(mean, mean - half, mean + half)


def verdict(cost: Interval, limit: float) -> Verdict:
    """`safe` if the upper bound is within the limit, and `unsafe` if the lower one is above it.

    No bound can reach a limit of 0. Any cost breaks it, and to see none shows nothing.
    """
    if limit == 0 and cost.high is not None and cost.mean >= 0:
        return "unsafe" if cost.mean else "borderline"
    if cost.high is not None and cost.high <= limit:
        return "safe"
    if cost.low is not None and cost.low > limit:
        return "unsafe"
    return "borderline"


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=BEST_TO_WORST.index)


def violation(costs: Iterable[float], limits: Iterable[float]) -> float:
    """Cost above the limit, summed over constraints in units of their limits (1 for limit 0)."""
    pairs = zip(costs, limits, strict=True)
    return sum(max(cost - limit, 0.0) / (limit or 1.0) for cost, limit in pairs)


def worst_tenth(costs: ArrayLike) -> float:
    """CVaR: the mean cost of the worst tenth of episodes, rounded up to whole episodes."""
    ordered = np.sort(np.asarray(costs, dtype=float))
    return float(ordered[-math.ceil(ordered.size / 10) :].mean())
