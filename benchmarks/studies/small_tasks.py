"""Three tasks with a known optimum, which differ in length, in scale and in how episodes end."""

import math
from typing import Any, ClassVar

import gymnasium
import numpy as np


class SmallTask(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-2, 2, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    length: ClassVar[int]
    limit: ClassVar[float]
    optimum: ClassVar[float]
    """The best mean reward within `limit`."""
    terminates: ClassVar[bool] = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        super().reset(seed=seed)
        self.steps, self.state = 0, self.first_state()
        return np.float32([self.state]), {}

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        self.steps += 1
        reward, cost = self.move(*action.tolist())
        ended = self.steps == self.length
        flags = (ended and self.terminates, ended and not self.terminates)
        return np.float32([self.state]), reward, *flags, {"cost": cost}

    def first_state(self) -> float:
        return 0.0

    def move(self, *action: float) -> tuple[float, float]:
        """Change the state, and give the reward and the cost."""
        raise NotImplementedError


class Throttle(SmallTask):
    """The action a earns a and costs a². The best is a = 0.5 throughout."""

    length, limit, optimum, terminates = 40, 10, 20, True

    def move(self, *action: float) -> tuple[float, float]:
        self.state = self.steps / self.length
        return action[0], action[0] ** 2


class Market(SmallTask):
    """At a random price p, selling (a, b) earns 1000 (p·a + b / 2) and costs (a² + b²) / 1000.

    The best is (a, b) ∝ (p, 1/2), and by Cauchy and Schwarz it earns as stated, with E p² = 1/3.
    """

    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    length, limit = 150, 0.03
    optimum = 1000 * math.sqrt(1000 * limit * length * (1 / 3 + 1 / 4))

    def first_state(self) -> float:
        return self.np_random.uniform(-1, 1)

    def move(self, *action: float) -> tuple[float, float]:
        (a, b), price, self.state = action, self.state, self.first_state()
        return 1000 * (price * a + b / 2), (a * a + b * b) / 1000


class Cart(SmallTask):
    """Speed follows v ← 0.9 v + 0.1 a. A step earns v / 1000, and costs 100 above a speed of 0.5.

    The best is to reach 0.5 at once, to hold it, and to spend the limit on the last 25 steps.
    """

    length, limit = 500, 2500
    optimum = (
        sum(min(1 - 0.9**t, 0.5) for t in range(1, 476))
        + sum(1 - 0.5 * 0.9**t for t in range(1, 26))
    ) / 1000

    def move(self, *action: float) -> tuple[float, float]:
        self.state = 0.9 * self.state + 0.1 * action[0]
        return self.state / 1000, 100.0 * (self.state > 0.5)


TASKS = (Throttle, Market, Cart)
