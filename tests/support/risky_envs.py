"""Environments whose cost has a known distribution."""

import math

import gymnasium
import numpy as np
from gymnasium import spaces


class Headwind(gymnasium.Env):
    """A throttle a in [0, 1] earns a and costs w a², for a wind w ~ Exp(1) that lasts the episode.

    The wind is not observed and cost is convex, so the best policy holds one throttle.
    """

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(0, 1, (1,))

    def __init__(self, length=4, reward_scale=1.0, cost_scale=1.0):
        self.length, self.reward_scale, self.cost_scale = length, reward_scale, cost_scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.wind = 0, self.np_random.exponential()
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps, throttle = self.steps + 1, float(action[0])
        info = {"cost": self.cost_scale * self.wind * throttle**2}
        obs = np.array([self.steps / self.length], np.float32)
        return obs, self.reward_scale * throttle, self.steps == self.length, False, info

    def best_reward(self, risk, limit):
        kind, _, share = risk.partition(":")
        quantile = -math.log(float(share or 1))
        wind = {"mean": 1, "chance": quantile, "cvar": quantile + 1}[kind]
        return self.reward_scale * math.sqrt(limit * self.length / wind / self.cost_scale)


class Lottery(Headwind):
    """One step, which costs `size` with chance `rate`, whatever the action."""

    def __init__(self, rate=0.03, size=1.0):
        self.rate, self.size = rate, size

    def step(self, action):
        cost = self.size * (self.np_random.random() < self.rate)
        return np.zeros(1, np.float32), float(action[0]), True, False, {"cost": cost}
