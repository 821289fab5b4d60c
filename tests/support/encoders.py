"""Methods with a small encoder of their own."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from safebench.algorithms.off_policy.fcsrl import FCSRL
from safebench.algorithms.off_policy.td3_frontier import TD3Frontier
from safebench.extend import CPO, PPOLag


class Camera(gymnasium.Env):
    observation_space = spaces.Dict(
        gear=spaces.Discrete(3), view=spaces.Box(0, 255, (1, 4, 4), np.uint8)
    )
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), float(action[0]), False, self.steps == 10, {"cost": 0.1}

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]

    def observe(self):
        view = self.np_random.integers(16, size=(1, 4, 4)) * np.arange(16).reshape(4, 4)
        return {"gear": self.steps % 3, "view": view.astype(np.uint8)}


class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.view = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten())
        self.gear = nn.Linear(3, 2).requires_grad_(False)

    def forward(self, parts):
        return torch.cat([self.view(parts["view"]).tanh(), self.gear(parts["gear"])], dim=1)


class Encoded:
    def make_encoder(self, space):
        return Both()


class OnPolicy(Encoded, PPOLag): ...


class TrustRegion(Encoded, CPO): ...


class OffPolicy(Encoded, TD3Frontier): ...


class Twice(Encoded, FCSRL): ...


class Misshapen(PPOLag):
    def make_encoder(self, space):
        return nn.Identity()
