"""Environments with units of their own, and with arguments that are nobody else's business."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Boiler(gymnasium.Env):
    """Ten steps. Its gauge reads `level` plus up to 1, and a fuel rate above 60 costs 1."""

    action_space = spaces.Box(0, 100, (1,), np.float32)

    def __init__(self, level=0.0, api_key=None, table=None, fails=False, mode=None):
        self.level, self.api_key, self.table, self.fails = level, api_key, table, fails
        self.observation_space = spaces.Box(
            np.array([0, -np.inf]), np.array([1, np.inf]), dtype=np.float64
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.first = 0, seed
        return self.gauges(), {}

    def gauges(self):
        return np.array([self.time / 10, self.level + self.np_random.random()])

    def step(self, action):
        self.time += 1
        if self.fails and self.first >= 2**31:  # Only once it is scored.
            raise OSError(f"{self.api_key} cannot open '{Path(__file__).with_name('my logs')}/a b'")
        fuel = float(action[0])
        return self.gauges(), fuel / 100, False, self.time == 10, {"cost": float(fuel > 60)}
