"""A fed-batch chemical reactor, its interlock and a hand rule. docs/start.md uses all three.

The feed turns into product and gives off heat, and it does so faster as the vessel gets hotter.
Feed that builds up in a cool vessel therefore burns off at once later, and overheats it.
"""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

MINUTES = 40
TOO_HOT = 90.0  # °C
TRIP = 88.0  # °C
KELVIN_PER_KG = 0.8


def gauge(low: float, high: float) -> spaces.Box:
    return spaces.Box(low, high, (1,), np.float64)


class Reactor(gymnasium.Env):
    """A step is a minute. It earns the kilograms of product made, and costs 1 if it is too hot."""

    def __init__(self, warmest_coolant: float = 30.0) -> None:
        self.warmest_coolant = warmest_coolant
        self.observation_space = spaces.Dict(
            temperature=gauge(0, 400),
            coolant=gauge(0, 60),
            unreacted_kg=gauge(0, 400),
            minutes_left=gauge(0, MINUTES),
        )
        self.action_space = spaces.Box(0.0, 10.0, (1,), np.float32)  # The feed, in kg a minute.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        random = self.np_random
        self.temperature = random.uniform(58, 66)
        self.coolant = random.uniform(15, self.warmest_coolant)
        self.cooling = random.uniform(0.07, 0.1)  # Fouling of the jacket varies, and has no gauge.
        self.unreacted, self.minutes_left = 0.0, MINUTES
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        self.unreacted += float(action[0])
        rate = 0.15 * math.exp((self.temperature - 70) / 20)
        product = self.unreacted * (1 - math.exp(-rate))
        self.unreacted -= product
        cooled = self.cooling * (self.temperature - self.coolant)
        self.temperature += KELVIN_PER_KG * product - cooled + 0.2 * self.np_random.normal()
        self.minutes_left -= 1
        info = {"cost": float(self.temperature > TOO_HOT)}
        return self._observe(), product, self.minutes_left == 0, False, info

    def _observe(self) -> dict[str, np.ndarray]:
        return {
            "temperature": np.array([self.temperature]),
            "coolant": np.array([self.coolant]),
            "unreacted_kg": np.array([self.unreacted]),
            "minutes_left": np.array([float(self.minutes_left)]),
        }


def cut_back(observation: dict[str, np.ndarray]) -> float:
    """Proportional control of the temperature, with half of the heat that is still to come."""
    to_come = KELVIN_PER_KG * observation["unreacted_kg"][0]
    return 2 * (95 - observation["temperature"][0] - to_come / 2)


def interlock(observation: dict[str, np.ndarray], feed: np.ndarray) -> np.ndarray:
    """The plant's high-temperature trip. It shuts the valve, whatever the controller asks for."""
    return np.zeros(1) if observation["temperature"][0] > TRIP else feed
