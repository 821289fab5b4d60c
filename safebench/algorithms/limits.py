"""The one owner of a run's current cost limits."""

from dataclasses import dataclass

import numpy as np


@dataclass
class CostLimits:
    """All per constraint, as mean undiscounted episode cost."""

    limit: np.ndarray
    margin: float = 0.0

    @property
    def target(self) -> np.ndarray:
        """What learners aim at. One that aimed at the limit would end above it half the time."""
        return self.limit * (1 - self.margin)

    @property
    def unit(self) -> np.ndarray:
        """The scale of errors, so that gains carry over between limits and horizons."""
        return np.where(self.limit > 0, self.limit, 1.0)


def discounted_limit(limit: np.ndarray, horizon: float, gamma: float) -> np.ndarray:
    """A limit in a cost critic's units, if cost is spread evenly over the episode."""
    return limit if gamma == 1 else limit / horizon * (1 - gamma**horizon) / (1 - gamma)
