"""One-sided confidence bounds on a mean, or on the mean of the highest `share`, of bounded values.

Verdicts rest on betting (Waudby-Smith and Ramdas, arXiv 2010.09686). A value of the statistic is
ruled out once fair bets against it have multiplied their stake by 1 / (1 - confidence). By Ville's
inequality that happens to the true value at most that often, however many looks are taken.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

_DRAWS, _KEPT_SINGLY, _GROUPS = 4000, 128, 768
_BETS = 0.6 ** np.arange(14)
_LOG_BET_SHARES = -np.log(np.arange(1, 15) * np.arange(2, 16))
_UPPER_CUTS, _LOWER_CUTS = 16, 32
_HALVINGS = 24


def tail_mean(values: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """The mean of the highest `share` of ascending values, under each row of weights."""
    reached = weights[..., ::-1].cumsum(-1) / weights.sum(-1, keepdims=True)
    return np.diff(np.minimum(reached, share), prepend=0) @ values[::-1] / share


class Betting:
    """Bounds that hold at every sample size at once, for values from `smallest` to `largest`.

    The mean of the highest share A is the least, over t, of t + mean [x - t]₊ / A (Rockafellar and
    Uryasev 2000). So bets on it are bets on the mean of [x - t]₊, for a range of t.
    Each value of the sample counts `copies` times.
    """

    def __init__(
        self,
        sample: ArrayLike,
        smallest: float,
        largest: float,
        share: float = 1,
        copies: ArrayLike = 1,
    ) -> None:
        values, places = np.unique(sample, return_inverse=True)
        counts = np.bincount(places, np.broadcast_to(copies, places.shape))
        self.estimate = float(tail_mean(values, counts, share))
        self._smallest, self._span, self._share = smallest, largest - smallest, share
        # Close values act as the one that is least in a bound's favour, which saves time.
        starts = _group_starts(len(values))
        self._counts = np.add.reduceat(counts, starts)
        self._rounded_down = values[starts] - smallest
        self._rounded_up = values[np.append(starts[1:], len(values)) - 1] - smallest

    def upper(self, confidence: float) -> float:
        largest = self._smallest + self._span
        return _nearest(lambda m: self.is_below(m, confidence), self.estimate, largest)

    def lower(self, confidence: float) -> float:
        return _nearest(lambda m: self.is_above(m, confidence), self.estimate, self._smallest)

    def is_below(self, value: float, confidence: float) -> bool:
        """If the statistic is at least m, the mean of [x - t]₊ is at least A (m - t) for each t."""
        m, cuts = value - self._smallest, 1 if self._share == 1 else _UPPER_CUTS
        if not 0 < m < self._span:
            return m > 0
        t = m * np.arange(cuts)[:, None] / cuts
        mean = self._share * (m - t)
        gains = (mean - np.maximum(self._rounded_up - t, 0)) / (self._span - t - mean)
        wealth = np.logaddexp.reduce(self._log_wealth(gains)) - math.log(cuts)
        return bool(wealth >= -math.log1p(-confidence))

    def is_above(self, value: float, confidence: float) -> bool:
        """If it is at most m, that mean is at most A (m - t) for a t in one of the cells."""
        if (m := value - self._smallest) <= 0:
            return True
        edges = np.linspace(0, m, _LOWER_CUTS + 1) if self._share < 1 else np.zeros(2)
        excess = np.maximum(self._rounded_down - edges[1:, None], 0)
        gains = excess / (self._share * (m - edges[:-1, None])) - 1
        return bool(self._log_wealth(gains).min() >= -math.log1p(-confidence))

    def _log_wealth(self, gains: np.ndarray) -> np.ndarray:
        """For each row of gains per unit staked. The stake is split over bets of many sizes."""
        with np.errstate(divide="ignore"):  # The boldest bet can lose all.
            grown = np.log1p(np.maximum(_BETS[:, None, None] * gains, -1))
        return np.logaddexp.reduce(_LOG_BET_SHARES[:, None] + (grown * self._counts).sum(-1))


def _nearest(is_ruled_out: Callable[[float], bool], near: float, far: float) -> float:
    """The value nearest to `near` from which on all are ruled out, as `far` is."""
    step = (far - near) * 2.0**-_HALVINGS
    while abs(step) < abs(far - near) and not is_ruled_out(near + step):  # The range may be vast.
        near, step = near + step, 4 * step
    far = near + step if abs(step) < abs(far - near) else far
    for _ in range(_HALVINGS if near != far else 0):
        middle = (near + far) / 2
        near, far = (near, middle) if is_ruled_out(middle) else (middle, far)
    return far


def _group_starts(count: int) -> np.ndarray:
    """Among so many ascending values. The highest matter most, and each is a group of its own."""
    if count <= _KEPT_SINGLY + _GROUPS:
        return np.arange(count)
    bulk = count - _KEPT_SINGLY
    return np.r_[0, np.linspace(1, bulk, _GROUPS, endpoint=False).astype(int), bulk:count]


def gaffke(sample: ArrayLike, end: float, level: float, share: float = 1) -> float:
    """Gaffke's bound, for one look at a sample of a fixed size. No `safe` rests on it.

    The sample and one more value, at the `end` of the range, get uniformly random weights, and the
    bound is the `level` quantile of the result. For values of 0 and 1 it is Clopper and Pearson's.
    Learned-Miller and Thomas (arXiv 1905.06208) conjecture that it holds for every bounded mean.
    """
    from scipy.special import betaincinv  # Deferred: it would double the start-up of `status`.

    values, counts = np.unique(np.append(sample, end), return_counts=True)
    if len(values) <= 2:
        high = betaincinv(counts[-1], counts[0], level)
        return float(values[0] + (values[-1] - values[0]) * min(high / share, 1))
    if len(starts := _group_starts(len(values))) < len(values):
        sums, counts = (np.add.reduceat(part, starts) for part in (values * counts, counts))
        values = sums / counts
    weights = np.random.default_rng(0).standard_gamma(counts, (_DRAWS, len(counts)))
    return float(np.quantile(tail_mean(values, weights, share), level))
