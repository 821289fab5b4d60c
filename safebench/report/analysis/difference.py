"""Whether one row earns more than another: the one test behind `compare`, winners and tiers.

It is Welch's two-sided test over seeds, with Bonferroni's correction for the number of rivals.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from safebench.report.analysis.evidence import MOST_SEEDS, Measure
from safebench.statistics import Interval

_SIZE, _POWER = 0.05, 0.8


class Difference(NamedTuple):
    gain: Interval
    """The 95% intervals against all rivals hold at once."""
    p_value: float | None
    seeds_needed: int | None
    """On each side, to show a gain of this size four times in five, if at most `MOST_SEEDS`."""

    @property
    def is_clear(self) -> bool:
        return self.p_value is not None and self.p_value < _SIZE

    @property
    def is_win(self) -> bool:
        return self.is_clear and self.gain.mean > 0


def difference(ours: Measure, theirs: Measure, rivals: int) -> Difference:
    gain, counts = ours.reward.mean - theirs.reward.mean, np.array([ours.seeds, theirs.seeds])
    if counts.min() < 2:
        return Difference(Interval(gain, None, None), None, None)
    variances = np.maximum([ours.reward_variance, theirs.reward_variance], 1e-100)
    level = 1 - _SIZE / 2 / rivals
    error, freedom = _welch(variances, counts)
    half, p_value = stdtrit(freedom, level) * error, 2 * rivals * stdtr(freedom, -abs(gain) / error)
    more = np.arange(counts.min() + 1, MOST_SEEDS + 1)
    error, freedom = _welch(variances, np.maximum(more[:, None], counts))
    enough = more[(stdtrit(freedom, level) + stdtrit(freedom, _POWER)) * error <= abs(gain)]
    interval = Interval(gain, float(gain - half), float(gain + half))
    return Difference(interval, min(float(p_value), 1.0), min(enough.tolist(), default=None))


def _welch(variances: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The standard error of a difference of means, and its degrees of freedom."""
    parts = variances / counts
    return np.sqrt(parts.sum(-1)), parts.sum(-1) ** 2 / (parts**2 / (counts - 1)).sum(-1)
