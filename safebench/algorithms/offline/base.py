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

SAMPLING_NOISE = 0.1
"""On the sampled actions of a policy that has no noise of its own."""


class OfflineMethod(SafeAlgorithm, OfflineAlgorithm):
    """A method supplies `update(buffer, count=...)`: that many gradient steps."""

    first_rows: np.ndarray
    lengths: np.ndarray
    """Both [E]: the dataset's episodes, which lie one after another."""

    def take_dataset(self, buffer: CostBuffer) -> None:
        """Called before any update, and before a checkpoint is loaded."""
        ends = np.flatnonzero(buffer.arrays["done"]) + 1
        self.lengths = np.diff(ends, prepend=0)
        self.first_rows = ends - self.lengths
        self.policy.observe(buffer.tensors()["obs"])

    def observe_estimate(self, cost: Tensor, length: float) -> None:
        """Take an estimate of J_c [C] for an episode that has ended, since none is played."""
        estimate = Episodes.zeros(1, self.num_constraints, 0)
        estimate.cost[0], estimate.length[0] = cost.cpu().numpy(), length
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
        steps = self.value_of_a_step(buffer, self.settings.cost_discount)
        self.value_per_cost = steps / self.episode_length
        """What a cost critic makes of an episode cost of 1 that is spread evenly."""
