"""One-sided confidence bounds that hold whatever the distribution, given the end of its range."""

import numpy as np
from numpy.typing import ArrayLike

_DRAWS, _KEPT_SINGLY, _GROUPS = 4000, 128, 384
_BETS = 0.6 ** np.arange(20)
_BET_SHARES = 1 / (np.arange(1, 21) * np.arange(2, 22))
_HALVINGS = 40


def tail_mean(values: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """The mean of the highest `share` of ascending values, under each row of weights."""
    reached = weights[..., ::-1].cumsum(-1) / weights.sum(-1, keepdims=True)
    return np.diff(np.minimum(reached, share), prepend=0) @ values[::-1] / share


def gaffke(sample: ArrayLike, end: float, level: float, share: float = 1, copies: int = 1) -> float:
    """Gaffke's bound on the mean of the highest `share` (Learned-Miller and Thomas 2019).

    The sample and one more value, at the `end` of the range, get uniformly random weights, and the
    bound is the `level` quantile of the result. For values of 0 and 1 it is Clopper and Pearson's.
    With `copies`, it is what a sample like this one, and so many times as large, would give.
    """
    from scipy.special import betaincinv  # Deferred: it would double the start-up of `status`.

    values, counts = np.unique(np.append(sample, end), return_counts=True)
    counts = counts * copies - (values == end) * (copies - 1)
    if len(values) <= 2:
        high = betaincinv(counts[-1], counts[0], level)
        return float(values[0] + (values[-1] - values[0]) * min(high / share, 1))
    if len(values) > _KEPT_SINGLY + _GROUPS:  # Close values act as one, which saves time.
        bulk = len(values) - _KEPT_SINGLY
        starts = np.r_[
            0, np.linspace(1, bulk, _GROUPS, endpoint=False).astype(int), bulk : len(values)
        ]
        sums, counts = (np.add.reduceat(part, starts) for part in (values * counts, counts))
        values = sums / counts
    weights = np.random.default_rng(0).standard_gamma(counts, (_DRAWS, len(counts)))
    return float(np.quantile(tail_mean(values, weights, share), level))


def betting_bound(sample: ArrayLike, largest: float, confidence: float) -> float:
    """An upper bound on the mean that holds at every sample size at once, so any may be chosen.

    A mean m is ruled out once bets against it have multiplied their stake by 1 / (1 - confidence)
    (Waudby-Smith and Ramdas, arXiv 2010.09686). The stake is split over bets of many sizes.
    """
    values, counts = np.unique(sample, return_counts=True)
    low, high = float(values @ counts / counts.sum()), largest
    for _ in range(_HALVINGS if low < high else 0):
        mean = (low + high) / 2
        gains = np.maximum(_BETS[:, None] * (mean - values) / (largest - mean), -1)
        with np.errstate(divide="ignore"):  # The boldest bet can lose all.
            wealth = np.logaddexp.reduce(np.log(_BET_SHARES) + np.log1p(gains) @ counts)
        low, high = (low, mean) if wealth >= -np.log1p(-confidence) else (mean, high)
    return high
