"""Behaviour cloning, of all episodes or only of the safe ones (BC-Safe; Liu et al. 2023)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from safebench.algorithms.base import Losses, Problem, UpdateStats
from safebench.algorithms.offline.base import SAMPLING_NOISE, OfflineMethod
from safebench.algorithms.offline.settings import BCSafeSettings, BCSettings
from safebench.common.errors import UsageError
from safebench.common.text import listed
from safebench.data.buffer import CostBuffer


class BC(OfflineMethod):
    settings: BCSettings

    def __init__(self, problem: Problem, settings: BCSettings) -> None:
        super().__init__(problem, settings)
        self.policy_optimizer = self.add_optimizer(self.policy, "lr")

    def policy_options(self, problem: Problem, settings: BCSettings) -> dict[str, Any]:
        return {"kind": "deterministic", "std": SAMPLING_NOISE}

    def imitated(self) -> np.ndarray:
        """Which episodes [E] to learn from."""
        return np.ones(len(self.lengths), bool)

    def update(self, buffer: CostBuffer, *_: Any, count: int = 1, **__: Any) -> UpdateStats:
        self.apply_rates()
        chosen, size, stored = self.imitated(), self.settings.minibatch, buffer.tensors()
        first, lengths = self.first_rows[chosen], self.lengths[chosen]
        episodes = buffer.random.choice(len(first), count * size, p=lengths / lengths.sum())
        drawn = first[episodes] + buffer.random.integers(lengths[episodes])
        rows = torch.from_numpy(drawn).to(self.device)
        features, act = self.policy.features(stored["obs"][rows]), stored["act"][rows]
        for batch in zip(features.split(size), act.split(size), strict=True):
            losses = self.runner.run(self._update_with_batch, batch)
        return UpdateStats.read_back(losses)

    def _update_with_batch(self, batch: tuple[Tensor, Tensor]) -> Losses:
        features, act = batch
        loss = functional.mse_loss(self.policy.deterministic_action(features), act)
        self.policy_optimizer.step(loss)
        return {"policy": loss}


class BCSafe(BC):
    """Safe means within the limit itself: the mean of such episodes has a margin already."""

    settings: BCSafeSettings

    def take_dataset(self, buffer: CostBuffer) -> None:
        super().take_dataset(buffer)
        self._costs = np.add.reduceat(buffer.arrays["cost"], self.first_rows, dtype=np.float64)
        self.imitated()

    def imitated(self) -> np.ndarray:
        # Step costs are stored in single precision, which must not tip an episode over.
        safe = (self._costs <= self.limits.limit * (1 + 1e-6)).all(axis=1)
        if not safe.any():
            limit, least = listed(self.limits.limit), listed(self._costs.min(axis=0))
            raise UsageError(
                f"bc-safe has nothing to imitate: none of the dataset's {len(safe):,} episodes is "
                f"within the limit of {limit}. The lowest cost is {least}."
            )
        return safe
