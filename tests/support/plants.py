"""Plants with the actions that real ones have. Each earns 1 a step for meeting a demand it shows.

Running both lines at top speed costs 1. The environments raise on an action outside their space.
"""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

STEPS = 20
MIXED = [
    spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, 0], [-1, 5]]),
    spaces.MultiBinary(3),
    spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(2, 5, (2,)), spaces.MultiBinary(2)]),
    spaces.Dict(
        valve=spaces.Box(0, 0.1, (1,), np.float64),
        lines=spaces.Dict(mode=spaces.Discrete(4), crates=spaces.Box(0, 9, (2,), np.int32)),
    ),
]


def any_mask(layout, random):
    """It allows at least one option of each choice."""
    mask = random.random(layout.mask_size) < 0.4
    for group in layout.groups:
        mask[random.integers(group.start, group.stop)] = True
    return mask


class Speeds(gymnasium.Env):
    observation_space = spaces.Box(0, 3, (2,))
    action_space = spaces.MultiDiscrete([4, 4])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.observe(), self.told()

    def step(self, action):
        assert self.action_space.contains(action), action
        speeds, self.clock = self.speeds(action), self.clock + 1
        reward = 1 - float(np.abs(speeds - self.demand).sum()) / 6
        cost = {"cost": float(sum(speeds) > 5.5)}
        return self.observe(), reward, False, self.clock == STEPS, cost | self.told()

    def observe(self):
        self.demand = self.np_random.integers(4, size=2)
        return self.demand.astype(np.float32)

    def told(self):
        return {}

    def speeds(self, action):
        return action

    def state_dict(self):
        return {"clock": self.clock, "demand": self.demand}

    def load_state_dict(self, state):
        vars(self).update(state)


class Crates(Speeds):
    action_space = spaces.Box(0, 3, (2,), np.int64)


class Switches(Speeds):
    action_space = spaces.MultiBinary(2)

    def speeds(self, action):
        return 3 * action


class SwitchAndValve(Speeds):
    action_space = spaces.Dict(valve=spaces.Box(0, 3, (1,)), running=spaces.Discrete(2))

    def speeds(self, action):
        return np.array([3 * action["running"], action["valve"][0]])


class Gears(Speeds):
    """One speed for both lines. The top one is barred on every third step, and then raises."""

    action_space = spaces.Discrete(4)

    def __init__(self, tells="info"):
        self.tells = tells
        if tells == "method":
            self.action_masks = self.allowed

    def allowed(self):
        return np.array([1, 1, 1, self.clock % 3 != 0], np.int8)

    def told(self):
        is_told = self.tells == "info" or (self.tells == "steps" and self.clock)
        return {"action_mask": self.allowed()} if is_told and self.clock < STEPS else {}

    def speeds(self, action):
        assert self.allowed()[action] or self.tells == "steps", "a barred action was taken"
        return np.array([action, action])


class MisplacedMask(Speeds):
    """It gives a mask as other libraries take it, or only while something is barred."""

    action_space = spaces.Discrete(4)

    def __init__(self, place):
        self.place, self.mask = place, np.array([1, 1, 1, 0], np.int8)
        if place == "attribute":
            self.action_masks = self.mask
        if place == "observation":
            parts = {"demand": self.observation_space, "action_mask": spaces.MultiBinary(4)}
            self.observation_space = spaces.Dict(parts)

    def observe(self):
        seen = super().observe()
        return {"demand": seen, "action_mask": self.mask} if self.place == "observation" else seen

    def told(self):
        if self.place == "late" and self.clock > 5:
            return {"action_mask": self.mask}
        return {"action_masks": self.mask} if self.place == "plural" else {}

    def speeds(self, action):
        return np.array([action, action])


class BarredLines(Speeds):
    """Each line has one speed that is barred, which moves on at every step."""

    action_space = spaces.Tuple([spaces.Discrete(4), spaces.Box(0, 1, (1,)), spaces.Discrete(4)])

    def told(self):
        return {"action_mask": (self.allowed(0), None, self.allowed(1))}

    def allowed(self, line):
        return np.arange(4) != (self.clock + line) % 4

    def speeds(self, action):
        assert self.allowed(0)[action[0]] and self.allowed(1)[action[2]], "barred"
        return np.array(action[::2])


def vector(plant="Gears", apart=False, **arguments):
    kind = AsyncVectorEnv if apart else SyncVectorEnv
    return kind([lambda: globals()[plant](**arguments)] * 3)


def top_gear(observation):
    return 3


def top_allowed_gear(observation, action_mask):
    return np.flatnonzero(action_mask)[-1]


def follow(observation):
    return {"running": observation[0] > 1.5, "valve": observation[1]}


def half_open(observation, action):
    return action | {"valve": np.minimum(action["valve"], 1.5)}
