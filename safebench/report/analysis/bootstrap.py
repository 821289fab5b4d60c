"""Statistics over tasks, with stratified bootstrap intervals (Agarwal et al., 2021).

Seeds are redrawn within each task, and every task weighs the same however many seeds it has.
Two departures widen the intervals, which are otherwise far too narrow with few seeds:

- n - 1 of a task's n seeds are drawn, not n, which makes the variance of a mean unbiased;
- the percentiles lie as far out as Student's t does, not the normal distribution.
"""

import zlib
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from safebench.verdicts.intervals import Interval

DRAWS = 2000


def seed_weights(count: int, key: str) -> np.ndarray:
    """[1 + DRAWS, count], rows summing to 1: the sample itself, then the redrawn ones.

    The draws depend on `key` alone, so nothing else in a report can change them.
    """
    equal, drawn = np.full(count, 1 / count), max(count - 1, 1)
    generator = np.random.default_rng(zlib.crc32(key.encode()))
    return np.vstack([equal, generator.multinomial(drawn, equal, DRAWS) / drawn])


def mean_over_tasks(values: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> Interval:
    by_task = [weight @ value for value, weight in zip(values, weights, strict=True)]
    return _interval(np.mean(by_task, axis=0), weights)


def interquartile_mean(values: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> Interval:
    """The mean of the middle half of all runs. A run on a quartile counts in part."""
    pooled = np.concatenate(values)
    order = np.argsort(pooled, kind="stable")
    reached = np.cumsum(np.hstack(weights)[:, order], axis=1) / len(weights)
    inside = np.diff(reached.clip(0.25, 0.75), axis=1, prepend=0.25)
    return _interval(2 * inside @ pooled[order], weights)


def improvement(
    wins: Sequence[np.ndarray], ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]
) -> Interval:
    """The chance that one of our seeds beats one of theirs on a random task.

    `wins` has it for each pair of seeds. Redrawing cannot undo a clean sweep, so the interval is at
    least Wilson's for that many independent pairs.
    """
    by_task = [
        ((left @ won) * right).sum(axis=1)
        for won, left, right in zip(wins, ours, theirs, strict=True)
    ]
    chance, low, high = _interval(np.mean(by_task, axis=0), [*ours, *theirs])
    if low is None or high is None:
        return Interval(chance, None, None)
    z2_n = 1.96**2 * sum(1 / min(won.shape) for won in wins) / len(wins) ** 2  # Wilson's z² / n.
    half = (z2_n * chance * (1 - chance) + z2_n**2 / 4) ** 0.5
    least, most = ((chance + z2_n / 2 + side) / (1 + z2_n) for side in (-half, half))
    return Interval(chance, max(min(low, least), 0), min(max(high, most), 1))


def _interval(estimates: np.ndarray, weights: Sequence[np.ndarray]) -> Interval:
    estimates = estimates.round(12)  # The last bits of a matrix product vary between machines.
    if any(weight.shape[1] < 2 for weight in weights):
        return Interval(float(estimates[0]), None, None)
    tail = ndtr(stdtrit(sum(weight.shape[1] - 1 for weight in weights), 0.025))
    low, high = np.quantile(estimates[1:], [tail, 1 - tail])
    return Interval(float(estimates[0]), float(low), float(high))
