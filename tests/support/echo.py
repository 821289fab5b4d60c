"""Tasks whose observation and reward show the action that reached them."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Echo(gymnasium.Env):
    def __init__(self, price=1.0, size=1):
        self.price = price
        self.action_space = spaces.Box(-10, 30, (1,), np.float64)
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.luck = 0, self.np_random.random()
        return np.zeros(self.observation_space.shape), {}

    def step(self, action):
        self.steps += 1
        obs, info = (
            np.full(self.observation_space.shape, action[0]),
            {"cost": self.price * self.luck},
        )
        return obs, float(action[0]), False, self.steps == 10, info


class Switch(gymnasium.Env):
    """It may bar the option 3. A category stands beside one real number."""

    action_space = spaces.Discrete(4, start=1)
    observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (1,))])

    def __init__(self, masked=False):
        self.info = {"action_mask": np.array([1, 1, 0, 1], np.int8)} if masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return (1, np.zeros(1, np.float32)), dict(self.info)

    def step(self, action):
        self.steps += 1
        obs = 1, np.zeros(1, np.float32)
        return obs, float(action), False, self.steps == 10, {"cost": 0.0, **self.info}


def steady(observation):
    return np.array([5.0])
