"""TD3 for a range of multipliers: each row maximises (Q_r - λ(w)·Q_c) / (1 + λ(w))."""

from typing import ClassVar

import numpy as np
from torch import Tensor

from safebench.algorithms.frontier import Frontier
from safebench.algorithms.off_policy.settings import TD3FrontierSettings
from safebench.algorithms.off_policy.td3 import TD3
from safebench.data.buffer import CostBuffer


class TD3Frontier(Frontier, TD3):
    settings: TD3FrontierSettings
    annealing_share = 0.5  # Under lasting noise, its cautious episodes learn to keep still.
    saved_attributes: ClassVar[tuple[str, ...]] = ("_has_refunds",)
    _has_refunds = False

    def observe_rows(self, buffer: CostBuffer, rows: int) -> None:
        super().observe_rows(buffer, rows)
        self._has_refunds |= bool((buffer.arrays["cost"][buffer.newest(rows)] < 0).any())

    def follow_limit(self) -> None:
        super().follow_limit()
        least = -np.inf if self._has_refunds else 0
        self.lasting("least values", np.array([-np.inf] + [least] * self.num_constraints))

    def next_values(self, features: Tensor) -> Tensor:
        """Under a large λ the policy seeks out the critic's errors, which then drift below 0."""
        return super().next_values(features).maximum(self._lasting["least values"])
