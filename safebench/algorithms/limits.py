"""The one owner of a run's current cost limits."""

from dataclasses import dataclass

import numpy as np

from safebench.risk import MEAN, Criterion


@dataclass
class CostLimits:
    """`limit` has one undiscounted episode cost per constraint, and `risk` says what it bounds."""

    limit: np.ndarray
    margin: float = 0.0
    risk: str = MEAN

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.risk, self.limit.tolist())

    @property
    def threshold(self) -> np.ndarray:
        """What the learner's statistic must not be above: the limit, or the permitted chance."""
        return np.array(self.criterion.thresholds)

    @property
    def target(self) -> np.ndarray:
        """What learners aim at. One that aimed at the limit would end above it half the time."""
        return self.threshold * (1 - self.margin)

    @property
    def unit(self) -> np.ndarray:
        """The scale of errors, so that gains carry over between limits and horizons."""
        return np.where(self.threshold > 0, self.threshold, 1.0)


def discounted_limit(limit: np.ndarray, horizon: float | np.ndarray, gamma: float) -> np.ndarray:
    """A limit in a cost critic's units, if cost is spread evenly over the episode."""
    return limit if gamma == 1 else limit / horizon * (1 - gamma**horizon) / (1 - gamma)
