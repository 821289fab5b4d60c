"""Sauté RL (Sootla et al. 2022) on PPO. It aims to keep every episode within the limit.

The policy sees the share z of each budget that is left: z₀ = 1 and z' = z - c / d. From z' ≤ 0 on,
the learner's reward is replaced by `unsafe_reward`.

The paper discounts the budget. Here it matches the reported constraint. Beside the rewards of
navigation tasks, the paper's `unsafe_reward` of -1 teaches only to keep still.
"""

from typing import Any

import torch
from torch import Tensor

from safebench.algorithms.base import Problem
from safebench.algorithms.on_policy.ppo import PPO
from safebench.algorithms.on_policy.settings import SauteSettings


class Saute(PPO):
    settings: SauteSettings

    def policy_options(self, problem: Problem, settings: Any) -> dict[str, Any]:
        return super().policy_options(problem, settings) | {"budgets": len(problem.limits.limit)}

    def rewards(self, steps: dict[str, Tensor]) -> Tensor:
        spent = (steps["obs_next"][..., self.policy.shape.parts["budget"]] <= 0).any(-1)
        unsafe: Any = self.settings.unsafe_reward
        if unsafe is None:
            weights = steps["valid"] / steps["valid"].sum()
            mean, square = ((steps["rew"] ** power * weights).sum() for power in (1, 2))
            unsafe = mean.clamp(max=0) - 0.3 * square.sqrt()
        return torch.where(spent, unsafe, steps["rew"])
