"""What offline methods share: a dataset that is given once and never grows."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from tianshou.algorithm.algorithm_base import OfflineAlgorithm
from torch import Tensor

from safebench.algorithms.base import SafeAlgorithm
from safebench.algorithms.off_policy.base import OffPolicyMethod
from safebench.data.buffer import CostBuffer
from safebench.data.episodes import Episodes
from safebench.verdicts.limits import discounted_limit

SAMPLING_NOISE = 0.1
"""On the sampled actions of a policy that has no noise of its own."""


def _mean_horizon(lengths: np.ndarray, terminated: np.ndarray, gamma: float) -> float:
    """The discounted steps that follow a row, on average. Critics look beyond a time limit."""
    left = np.repeat(lengths.cumsum(), lengths) - np.arange(lengths.sum())
    horizons = discounted_limit(left, left, gamma)
    if gamma < 1:
        horizons = np.where(np.repeat(terminated, lengths), horizons, 1 / (1 - gamma))
    return float(horizons.mean())


class OfflineMethod(SafeAlgorithm, OfflineAlgorithm):
    """A method supplies `update(buffer, count=...)`: that many gradient steps."""

    first_rows: np.ndarray
    lengths: np.ndarray
    """Both [E]: the dataset's episodes, which lie one after another."""
    value_per_cost: float
    """A cost critic's mean over the dataset's rows, for an episode cost of 1 spread evenly."""

    def take_dataset(self, buffer: CostBuffer) -> None:
        """Called before any update, and before a checkpoint is loaded."""
        ends = np.flatnonzero(buffer.arrays["done"]) + 1
        self.lengths = np.diff(ends, prepend=0)
        self.first_rows = ends - self.lengths
        terminated, gamma = buffer.arrays["terminated"][ends - 1], self.settings.cost_discount
        self.value_per_cost = _mean_horizon(self.lengths, terminated, gamma) / self.lengths.mean()
        self.policy.observe(buffer.tensors()["obs"])
        self.reward_spread = float(  # For a multiplier, since estimates have no reward.
            np.add.reduceat(buffer.arrays["rew"].ravel()[: ends[-1]], self.first_rows).std()
        )

    def steps_behind(self, episodes: Episodes) -> float:
        """The budget counts updates, and an estimate stands for those since the last one."""
        return float(episodes.env_steps[0])

    def observe_estimate(self, cost: Tensor, length: float, updates: int) -> None:
        """Take an estimate of J_c [C] for an episode that has ended, since none is played."""
        estimate = Episodes.zeros(1, self.num_constraints, 0)
        estimate.cost[0], estimate.length[0] = cost.cpu().numpy(), length
        estimate.env_steps[0] = updates
        self.observe_episodes(estimate)

    def expectation(
        self, buffer: CostBuffer, weights: Mapping[str, Any], actions: Literal["greedy", "sampled"]
    ) -> tuple[float, np.ndarray] | None:
        """The episode reward and cost [C] that its model expects of a policy, if it has a model."""
        return None


class OfflineCritics(OffPolicyMethod, OfflineMethod):
    """The off-policy critics and their update, with the dataset in the place of replay."""

    learns_cost = True

    def take_dataset(self, buffer: CostBuffer) -> None:
        super().take_dataset(buffer)
        self.episode_length = float(self.lengths.mean())
