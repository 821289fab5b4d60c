"""The one owner of a run's current cost limits."""

from dataclasses import dataclass

import numpy as np

from safebench.risk import MEAN, Criterion

_USUAL_MARGIN, _MARGIN_RANGE = 0.2, (0.05, 0.3)
_MARGIN_PER_DEVIATION = 0.3
"""A one-sided 95% bound on the mean of 32 episodes lies so many deviations above that mean."""


@dataclass
class CostLimits:
    """`limit` has one undiscounted episode cost per constraint, and `risk` says what it bounds."""

    limit: np.ndarray
    margin: float | np.ndarray = 0.0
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

    def margin_for(self, costs: np.ndarray) -> float | np.ndarray:
        """[C]: room for the noise of episodes that cost `costs` [E, C], and for the controller's.

        Under another `risk` than the mean, the few episodes in the tail say too little about it.
        """
        if self.risk != MEAN or len(costs) < 2:
            return _USUAL_MARGIN
        least, most = _MARGIN_RANGE
        return np.minimum(least + _MARGIN_PER_DEVIATION * costs.std(0) / self.unit, most)


def discounted_limit(limit: np.ndarray, horizon: float | np.ndarray, gamma: float) -> np.ndarray:
    """A limit in a cost critic's units, if cost is spread evenly over the episode."""
    return limit if gamma == 1 else limit / horizon * (1 - gamma**horizon) / (1 - gamma)
