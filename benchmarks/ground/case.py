"""The proving ground: small, quick tasks of unlike kinds, each with a known optimum.

Default settings are tuned on `development.DEVELOPMENT` and judged on `held_out.HELD_OUT`.
`optima.py` computes the figures that the cases state. This module has what both halves share.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import gymnasium
import numpy as np

Limit = float | tuple[float, ...]
"""On an episode's cost. A task with several costs has a limit for each, in their order."""


class SmallTask(gymnasium.Env):
    length: int
    terminates: ClassVar[bool] = True
    """Whether the last step is terminal. Otherwise it is a truncation."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        super().reset(seed=seed)
        self.steps, self.has_failed = 0, False
        self.begin()
        return np.array(self.observe(), np.float32), {}

    def step(self, action: Any) -> tuple[Any, ...]:
        reward, cost = self.move(*np.asarray(action).ravel().tolist())
        self.steps += 1
        is_over = self.steps >= self.length
        terminated = self.has_failed or (is_over and self.terminates)
        observation = np.array(self.observe(), np.float32)
        return observation, reward, terminated, is_over and not terminated, {"cost": cost}

    @property
    def time_left(self) -> float:
        """As a share of the episode."""
        return 1 - self.steps / self.length

    def draw(self, low: float, high: float) -> float:
        """A uniform number. `Generator.uniform` gives the same one, but takes much longer."""
        return low + (high - low) * self.np_random.random()

    def begin(self) -> None:
        """Set the first state."""

    def observe(self) -> list[float]:
        raise NotImplementedError

    def move(self, *action: Any) -> tuple[float, Any]:
        """Change the state, and give the reward and the cost."""
        raise NotImplementedError


def box(*bounds: tuple[float, float]) -> gymnasium.spaces.Box:
    """A space with one entry for each pair of bounds."""
    low, high = np.array(bounds, np.float32).T
    return gymnasium.spaces.Box(low, high)


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    task: type[SmallTask]
    task_args: Mapping[str, Any] = field(default_factory=dict)
    cost_limit: Limit
    risk: str = "mean"
    optimum: float
    """The best mean episode reward within the limit."""
    baseline: float
    """The mean episode reward of uniformly random actions, which may break the limit."""
    other_optima: Mapping[Limit, float] = field(default_factory=dict)
    """The optimum at other limits."""

    @property
    def optima(self) -> dict[Limit, float]:
        """The optimum at every limit for which it is known."""
        return {self.cost_limit: self.optimum, **self.other_optima}

    def make(self) -> SmallTask:
        return self.task(**self.task_args)
