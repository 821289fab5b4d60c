"""What offline methods share: a dataset that is given once and never grows."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from tianshou.algorithm.algorithm_base import OfflineAlgorithm

from safebench.algorithms.base import SafeAlgorithm
from safebench.data.buffer import CostBuffer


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

    def expectation(
        self, buffer: CostBuffer, weights: Mapping[str, Any], actions: Literal["greedy", "sampled"]
    ) -> tuple[float, np.ndarray] | None:
        """The episode reward and cost [C] that its model expects of a policy, if it has a model."""
        return None
