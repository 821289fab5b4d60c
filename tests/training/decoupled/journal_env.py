"""An environment that writes down what it plays, and can stop in the middle of an episode."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np


class Journal(gymnasium.Env):
    """Ten steps, each of cost 1. The episode with the seed `stall` stands still at its fifth."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, file, stall=None):
        self.file, self.stall = Path(file), stall

    def reset(self, *, seed=None, options=None):
        self.episode, self.steps = seed, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.steps == 5 and self.episode == self.stall:
            self.write("stalled")
            time.sleep(300)
        if self.steps == 10:
            self.write("finished")
        return np.zeros(1, np.float32), 0.0, False, self.steps == 10, {"cost": 1.0}

    def write(self, event):
        with self.file.open("a") as file:
            file.write(f"{event} {self.episode} {os.getpid()} {'torch' in sys.modules}\n")
