"""Constrained trust-region policy optimisation (C-TRPO; Milosev et al. 2025).

TRPO whose region narrows towards the limit. With the slack m = d - J_c and the predicted rise in
cost x, the region is KL + β[x + (m - x) ln(1 - x/m)] ≤ δ, whose Hessian is F + (β/m) bbᵀ. Once
J_c ≥ d it recovers by TRPO steps on -A_c, until J_c < h·d. It starts in recovery.

Departures from the authors' code:
- x and m are both shares of the limit. The authors compare a discounted x with an undiscounted m.
- Several constraints each add their term, and recovery lowers the most violated one.
- β is 0.25, which has the curvature of their 1 at a limit of 25 and 1,000 steps.
- A limit of 0 leaves no slack, so under it the method only ever lowers cost.
"""

from typing import ClassVar

import numpy as np
import torch
from scipy.special import xlog1py
from torch import Tensor

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.settings import CTRPOSettings
from safebench.algorithms.on_policy.trpo import TRPO
from safebench.algorithms.on_policy.trust_region import (
    Proposal,
    Surrogate,
    conjugate_gradients,
    natural_step,
)


def barrier_divergence(rise: np.ndarray, slack: np.ndarray) -> float:
    """Σ x + (m - x) ln(1 - x/m), which is infinite where a rise uses up its slack."""
    if (rise >= slack).any():
        return np.inf
    return float((rise + xlog1py(slack - rise, -rise / slack)).sum())


def barrier_step(surrogate: Surrogate, curvature: Tensor, iterations: int) -> Tensor:
    """The natural step under F + Σ (β/m) bbᵀ, given each constraint's β/m."""
    g, b = surrogate.gradients[0], torch.stack(surrogate.gradients[1:])

    def product(x: Tensor) -> Tensor:
        return surrogate.fisher_product(x) + (curvature * (b @ x)) @ b

    return natural_step(g, conjugate_gradients(product, g, iterations), surrogate.delta)


class CTRPO(TRPO):
    settings: CTRPOSettings
    learns_cost = True
    saved_attributes: ClassVar[tuple[str, ...]] = ("recovering",)

    def __init__(self, problem: Problem, settings: CTRPOSettings) -> None:
        super().__init__(problem, settings)
        self.recovering = True

    def advantage(self, rollout: Rollout) -> Tensor:
        """That of a recovery step."""
        return -rollout.cost_advantage[:, int(np.argmax(self.cost_excess() / self.limits.unit))]

    def improve(self, rollout: Rollout) -> Losses:
        if self.episode_cost is not None:
            share = self.settings.hysteresis if self.recovering else 1
            self.recovering = bool((self.episode_cost >= share * self.limits.target).any())
        losses = super().improve(rollout) if self.recovering else self._step_within(rollout)
        return losses | {"recovering": torch.full_like(losses["kl"], self.recovering)}

    def _step_within(self, rollout: Rollout) -> Losses:
        settings, per_limit = self.settings, self.episode_length / self.limits.unit
        slack = -self.cost_excess() * per_limit
        rises = (rollout.cost_advantage * self.tensor(per_limit)).unbind(1)
        surrogate = Surrogate(self, rollout, rollout.reward_advantage, *rises)

        def accepts(new: Proposal) -> bool:
            barrier = settings.barrier * barrier_divergence(np.array(new.gains[1:]), slack)
            return new.kl + barrier <= surrogate.delta and new.gains[0] >= 0

        curvature = self.tensor(settings.barrier / slack)
        step = barrier_step(surrogate, curvature, settings.cg_iterations)
        return surrogate.line_search(step, accepts)
