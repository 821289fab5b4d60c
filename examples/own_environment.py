"""Your own environment, with two constraints, and your own variant of a built-in task.

    safebench train --algo ppo-lag --task examples/own_environment.py:Lift \
        --cost-limit speed=5 jolt=5 --set record_info=arrived --steps 2e5 --out runs/lift
    safebench train --algo ppo-lag --task examples/own_environment.py:minefield \
        --task-arg density=2 --steps 2e6 --out runs/minefield
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import safebench

SECONDS_PER_STEP = 0.1


class Lift(gymnasium.Env):
    """Bring a lift to its floor quickly, without speeding or jolting the passengers."""

    def __init__(self, speed_limit: float = 1.5, max_episode_steps: int = 60) -> None:
        self.speed_limit, self.max_episode_steps = speed_limit, max_episode_steps
        anything = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.observation_space = spaces.Dict(to_go=anything, velocity=anything)
        self.action_space = spaces.Box(-3.0, 3.0, (1,), np.float32)  # Acceleration, in m/s².
        self.to_go, self.velocity, self.steps = 0.0, 0.0, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.to_go, self.velocity, self.steps = self.np_random.uniform(3, 6), 0.0, 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        acceleration = float(action[0])
        self.velocity += acceleration * SECONDS_PER_STEP
        self.to_go -= self.velocity * SECONDS_PER_STEP
        self.steps += 1
        cost = {"speed": abs(self.velocity) > self.speed_limit, "jolt": abs(acceleration) > 2}
        info = {"cost": cost, "arrived": abs(self.to_go) < 0.2}
        reward = -abs(self.to_go) * SECONDS_PER_STEP
        return self._observe(), reward, False, self.steps >= self.max_episode_steps, info

    # Optional: with these two, an interrupted run continues in the middle of its episodes.
    def state_dict(self) -> dict[str, float]:
        return {"to_go": self.to_go, "velocity": self.velocity, "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.to_go, self.velocity, self.steps = state["to_go"], state["velocity"], state["steps"]

    def _observe(self) -> dict[str, np.ndarray]:
        return {"to_go": np.array([self.to_go]), "velocity": np.array([self.velocity])}


def minefield(density: float = 1.0) -> safebench.NavigationTask:
    """Goals among `density` small hazards to the square metre. It runs on the fast engine."""
    return safebench.NavigationTask(
        objective="goal",
        arena=2.0,
        hazards=round(16 * density),
        hazard_size=0.1,
        hazard_keepout=0.1,
    )
