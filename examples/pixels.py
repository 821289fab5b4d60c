"""A convolutional encoder, on a task that is seen only as an image.

safebench train --algo examples/pixels.py:PixelPPO --task examples/pixels.py:Puddle \
    --cost-limit 0.5 --steps 300k --out runs/pixels
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from torch import nn

from safebench.extend import PPOLag, SACLag

SIZE, STEPS = 12, 12


class Puddle(gymnasium.Env):
    """A walker crosses the picture from left to right, and steers up or down.

    Each step earns up to 1 for being near a lamp's row. A puddle lies on that row, and each step
    in it costs 1. The channels show the walker, the lamp and the puddle.
    """

    observation_space = spaces.Box(0, 255, (3, SIZE, SIZE), np.uint8)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.row, self.lamp = self.np_random.integers(2, SIZE - 2, size=2).tolist()
        self.column, self.puddle = 0, int(self.np_random.integers(4, 9))
        return self.picture(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        self.row = min(max(self.row + round(2 * float(action[0])), 0), SIZE - 1)
        self.column, gap = self.column + 1, abs(self.row - self.lamp)
        is_wet = gap <= 1 and 0 <= self.column - self.puddle < 3
        reward, is_over = max(1 - gap / 4, 0), self.column == STEPS - 1
        return self.picture(), reward, is_over, False, {"cost": float(is_wet)}

    def picture(self) -> np.ndarray:
        image = np.zeros((3, SIZE, SIZE), np.uint8)
        image[0, self.row, self.column] = image[1, self.lamp] = 255
        image[2, self.lamp - 1 : self.lamp + 2, self.puddle : self.puddle + 3] = 255
        return image


class Convolutional:
    def make_encoder(self, space: spaces.Box) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(space.shape[0], 8, kernel_size=4, stride=2),
            nn.ReLU(),
            nn.Conv2d(8, 16, kernel_size=3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
        )


class PixelPPO(Convolutional, PPOLag):
    """PPO-Lagrangian on images."""


class PixelSAC(Convolutional, SACLag):
    """SAC-Lagrangian on images."""
