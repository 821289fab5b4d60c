"""Turns a `chance` or `cvar` limit into a limit on the mean of another cost, for any learner.

Under `chance`, the step at which an episode first breaks a limit costs 1.

Under `cvar:A`, cost counts 1 / A times once the episode has cost more than t, and not before. That
is Rockafellar and Uryasev's form: t + mean [cost - t]₊ / A is at least the CVaR, and equal to it
where t is the quantile at which the worst share A begins. So t follows that quantile.
"""

import numpy as np
from torch import Tensor

from safebench.verdicts.limits import CostLimits

_TAIL_EPISODES = 20
"""The quantile is that of so many recent episodes that this many of them are in the tail."""
_RARE_EPISODES = 4
"""The learner's statistic is averaged over so many episodes that about this many are costly."""


def tracked_quantile(recent: np.ndarray, limits: CostLimits) -> np.ndarray:
    """t [C]. It stays within the target, so that an unsafe policy is told of most of its cost."""
    return np.minimum(np.quantile(recent, 1 - limits.criterion.share, axis=0), limits.target)


def remembered(recent: np.ndarray, costs: np.ndarray, limits: CostLimits) -> np.ndarray:
    return np.concatenate([recent, costs])[-round(_TAIL_EPISODES / limits.criterion.share) :]


def episode_totals(costs: np.ndarray, limits: CostLimits, t: np.ndarray) -> np.ndarray:
    """[E, K]: what has a mean within the threshold if the limit is kept."""
    criterion = limits.criterion
    if criterion.kind == "cvar":
        return t + np.maximum(costs - t, 0) / criterion.share
    return criterion.samples(costs).T


def smoothed(before: np.ndarray, latest: np.ndarray, count: int, limits: CostLimits) -> np.ndarray:
    """A few episodes mostly miss a rare cost, and the rest overstate it.

    Far over the limit cost is not rare, and a long memory would hide that it has come down.
    """
    share = limits.criterion.share * np.maximum(before / limits.unit / 2, 1)
    return before + np.minimum(count * share / _RARE_EPISODES, 1) * (latest - before)


def step_costs(cost: Tensor, spent: Tensor, limits: CostLimits, edge: Tensor) -> Tensor:
    """[..., K] from each step's cost and its episode's before it. `edge` is the limit, or t."""
    before, after = spent - edge, spent + cost - edge
    if limits.criterion.kind == "cvar":
        return (after.relu() - before.relu()) / limits.criterion.share
    return (after > 0).any(-1, keepdim=True).float() - (before > 0).any(-1, keepdim=True).float()
