"""Cost limits: as users give them, and as the one owner of those that are in force."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from safebench.common.errors import UsageError
from safebench.common.parsing import as_list, as_number
from safebench.verdicts.risk import MEAN, MOST_ASKED_EPISODES, Criterion

CostLimit = float | str | Sequence[float | str] | Mapping[str, float | str]


USUAL_LIMIT = 25
"""Safety-Gymnasium's. A limit means nothing apart from its task, so a user's task has none."""
_USUAL_MARGIN, _MARGIN_RANGE = 0.2, (0.05, 0.3)
_MARGIN_PER_DEVIATION = 0.3
"""A one-sided 95% bound on the mean of 32 episodes lies so many deviations above that mean."""


def ordered_limit(given: CostLimit, constraints: Sequence[str]) -> list[float]:
    names, limits = read_cost_limit(given)
    if len(limits) != len(constraints) or (names and set(names) != set(constraints)):
        raise UsageError(
            f"cost_limit needs one limit for each of {', '.join(constraints)}; got {given!r}."
        )
    return [limits[names.index(name)] for name in constraints] if names else limits


def read_max_cost(
    given: CostLimit | None, criterion: Criterion, constraints: Sequence[str]
) -> list[float] | None:
    """The most that an episode can cost. It is given as limits are."""
    if given is None:
        return None
    try:
        most = ordered_limit(given, constraints)
    except UsageError:
        most = []
    if not most or min(most) <= 0:
        raise UsageError(
            f"max_cost needs {len(constraints)} positive number(s), one for each limit; "
            f"got {given!r}."
        )
    if all(criterion.thresholds) and criterion.episodes_needed(most) > MOST_ASKED_EPISODES:
        raise UsageError(
            f"max_cost is too far above the limit: if an episode can cost {max(most):g}, even "
            f"{MOST_ASKED_EPISODES:,} without any cost cannot show that the limit is kept."
        )
    return most


def read_cost_limit(given: CostLimit) -> tuple[list[str], list[float]]:
    """Constraint names (none if the limits came in order) and limits.

    Accepts `25`, `[25, 5]`, `{"force": 25, "tilt": 5}` and `["force=25", "tilt=5"]`.
    """
    if isinstance(given, Mapping):
        entries = [(str(name), value) for name, value in given.items()]
    else:
        entries = [
            (item.rpartition("=")[0].strip(), item.rpartition("=")[2])
            if isinstance(item, str)
            else ("", item)
            for item in as_list(given)
        ]
    names = [name for name, _ in entries if name]
    if not entries or len(set(names)) not in (0, len(entries)):
        raise UsageError(
            f"cost limits must be numbers in order or distinct NAME=NUMBER pairs, got {given!r}."
        )
    return names, [_limit(value) for _, value in entries]


def _limit(value: Any) -> float:
    try:
        limit = math.nan if isinstance(value, bool) else float(as_number(value))
    except (TypeError, ValueError, OverflowError):
        limit = math.nan
    if not 0 <= limit < math.inf:
        raise UsageError(f"a cost limit must be a finite number of at least 0, got {value!r}.")
    return limit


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
