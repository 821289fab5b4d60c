"""Our own CPU time round each step of a user's environment that has Dict observations."""

import statistics
import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import safebench
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator

TURNS, STEPS, COPIES = 40, 400, 8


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


def own_time(step: Any, action: np.ndarray) -> float:
    """It takes short turns with the bare environment, since the machine's speed drifts."""
    bare, one = Gauges().step, np.ones(1, np.float32)
    return statistics.median(
        microseconds(step, action, STEPS // len(action)) - microseconds(bare, one, STEPS)
        for _ in range(TURNS)
    )


def in_training() -> float:
    """As many copies as an on-policy method steps together."""
    with open_simulator(resolve_task(f"{__name__}:Gauges", constraints=2), COPIES) as simulator:
        simulator.reset(np.arange(COPIES), np.arange(COPIES))
        return own_time(simulator.step, np.ones((COPIES, 1), np.float32))


def alone() -> float:
    """One copy, from `safebench.make`."""
    env = safebench.make(f"{__name__}:Gauges")
    env.reset(seed=0)
    return own_time(env.step, np.ones(1, np.float32))
