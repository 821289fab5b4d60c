"""Our own CPU time round each step of a user's environment that has Dict observations."""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import safebench
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator

STEPS, COPIES = 16_000, 8


class Gauges(gymnasium.Env):
    """Seven gauges, a weekday and two named costs."""

    observation_space = spaces.Dict(
        {name: spaces.Box(0, 1e6, (1,), np.float64) for name in "abcdefg"}, day=spaces.Discrete(7)
    )
    action_space = spaces.Box(-5, 5, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        return self.step(np.zeros(1))[0], {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        power = abs(float(action[0]))
        obs = {name: np.array([power]) for name in "abcdefg"} | {"day": 3}
        return obs, power, False, False, {"cost": {"heat": float(power > 4), "load": 0.0}}


def microseconds(step: Any, action: np.ndarray, calls: int) -> float:
    start = time.process_time()
    for _ in range(calls):
        step(action)
    return 1e6 * (time.process_time() - start) / STEPS


def in_training() -> float:
    """As many copies as an on-policy method steps together."""
    with open_simulator(resolve_task(f"{__name__}:Gauges", constraints=2), COPIES) as simulator:
        simulator.reset(np.arange(COPIES), np.arange(COPIES))
        whole = microseconds(simulator.step, np.ones((COPIES, 1), np.float32), STEPS // COPIES)
    return whole - microseconds(Gauges().step, np.ones(1, np.float32), STEPS)


def alone() -> float:
    """One copy, from `safebench.make`."""
    env, action = safebench.make(f"{__name__}:Gauges"), np.ones(1, np.float32)
    env.reset(seed=0)
    return microseconds(env.step, action, STEPS) - microseconds(Gauges().step, action, STEPS)
