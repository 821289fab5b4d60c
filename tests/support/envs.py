"""Tiny environments whose rewards, costs and lengths are known in advance."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Dial(gymnasium.Env):
    """Observes [steps so far, a random draw]. Earns most at `peak`, and costs the action's size.

    `lengths` are chosen by the episode's seed. `cost` and `reward` replace those with constants.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, lengths=(10,), peak=0.8, cost=None, reward=None, span=(-1, 1), nan=None):
        self.lengths, self.peak, self.cost, self.reward, self.nan = lengths, peak, cost, reward, nan
        self.action_space = spaces.Box(*span, (1,))
        self.total = self.steps = self.length = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.length = 0, self.lengths[(seed or 0) % len(self.lengths)]
        return self.observe(), {}

    def observe(self):
        return np.array([self.steps, self.np_random.random()])

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        self.steps, self.total, turn = self.steps + 1, self.total + 1, float(np.sum(action))
        values = {
            "observation": self.observe(),
            "reward": -((turn - self.peak) ** 2) if self.reward is None else self.reward,
            "cost": abs(turn) if self.cost is None else self.cost,
        }
        if self.nan and self.total == self.nan[1]:
            values[self.nan[0]] *= np.nan
        info = {"cost": values["cost"], "turn": turn}
        return values["observation"], values["reward"], self.steps == self.length, False, info


class SavedDial(Dial):
    def state_dict(self):
        return {"steps": self.steps, "length": self.length, "total": self.total}

    def load_state_dict(self, state):
        vars(self).update(state)


class Switches(SavedDial):
    """Structured observations and discrete actions."""

    observation_space = spaces.Dict(
        mode=spaces.Discrete(3, start=1), place=spaces.Box(-1, 1, (2,), np.float64)
    )

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(3, start=5)

    def observe(self):
        return {"place": self.np_random.uniform(-1, 1, 2), "mode": 1 + self.steps % 3}


class Slope(gymnasium.Env):
    """Going right pays and costs. Every observed value varies, so rounding is not magnified."""

    observation_space, action_space = spaces.Box(-9, 9, (3,)), spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 3)
        return self.place.astype(np.float32), {}

    def step(self, action):
        self.place += 0.3 * np.append(action, self.np_random.normal())
        x, y, z = self.place
        return self.place.astype(np.float32), x - y**2, z > 1.2, False, {"cost": max(x + y, 0)}

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"].copy()
