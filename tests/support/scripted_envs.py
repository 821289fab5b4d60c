"""Environments whose rewards, costs and lengths are known in advance."""

import ctypes
import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

import safebench

SPACES = {
    "box": spaces.Box(-1, 1, (1,)),
    "matrix": spaces.Box(-1, 1, (2, 3)),
    "two to five": spaces.Box(2, 5, (1,)),
    "discrete": spaces.Discrete(3, start=5),
    "dict": spaces.Dict(level=spaces.Discrete(3), place=spaces.Box(-1, 1, (2,))),
    "text": spaces.Text(4),
    "multi": spaces.MultiDiscrete([2, 2]),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
}


class Counter(gymnasium.Env):
    """Observes [steps so far, a random draw]. Each step earns 1 and costs `cost`."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, length=3, cost=0.5, values=5, actions="box", info=None):
        self.length, self.cost, self.values, self.info = length, cost, values, info or {}
        self.action_space = SPACES[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.steps, self.np_random.random()])

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        assert self.steps != self.length, "stepped after the episode's end"
        self.steps += 1
        info = self.info | {"action": np.sum(action), "pid": os.getpid()}
        ended = self.steps == self.length
        if self.values == 6:
            return self.observe(), 1.0, self.cost, ended, False, info
        if self.cost is not None:
            info["cost"] = self.cost
        return (self.observe(), 1.0, ended, False, info)[-self.values :]


class Saving(Counter):
    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


class Observing(Counter):
    """Draws its observations from a space of choice."""

    def __init__(self, space, **arguments):
        super().__init__(**arguments)
        self.observation_space = SPACES[space]

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample()


class Untidy(Counter):
    def step(self, action):
        *rest, info = super().step(action)
        print("environments print")
        info |= {"ragged": [[1], [2] * self.steps], "nothing": None, 7: object()}
        return *rest, info | ({"late": 2} if self.steps == 3 else {})


class Failing(Counter):
    """Goes wrong in one way at its `at`-th step, counted across episodes."""

    def __init__(self, fault, at=2, value="nan", **arguments):
        super().__init__(**arguments)
        self.fault, self.at, self.value, self.total = fault, at, float(value), 0

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        self.total += 1
        match self.fault if self.total == self.at else None:
            case "observation":
                obs[0] = self.value
            case "reward":
                reward = self.value
            case "cost":
                info["cost"] = self.value
            case "no cost":
                del info["cost"]
            case "shape":
                obs = obs[:1]
            case "raise":
                raise KeyError("gearbox")
            case "exit":
                os._exit(3)
            case "hang":
                print("hanging", flush=True)
                ctypes.PyDLL(None).sleep(600)  # It holds the GIL, so no thread can end it.
            case "fork and exit":
                if not os.fork():
                    time.sleep(600)
                os._exit(3)
        return obs, reward, terminated, truncated, info


def limited(steps=4, values=5):
    return gymnasium.wrappers.TimeLimit(Saving(length=None, values=values), steps)


def two_to_five():
    return gymnasium.wrappers.TimeLimit(Counter(length=None, actions="two to five"), 4)


def stacked():
    return gymnasium.wrappers.FrameStackObservation(Saving(), 2)


def uneven():
    """Episodes of 2 or 3 steps, by seed, so that the rows of a vector environment part."""

    class Uneven(Counter):
        def reset(self, *, seed=None, options=None):
            self.length = 2 + (seed or 0) % 2
            return super().reset(seed=seed)

    return Uneven()


def vector(mode, width=2, kind="sync", even=True):
    build = {"sync": SyncVectorEnv, "async": AsyncVectorEnv}[kind]
    return build([Counter if even else uneven] * width, autoreset_mode=mode)


class Batched(VectorEnv):
    """Three-step episodes, natively batched: it resets all rows or none."""

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.single_observation_space = Counter.observation_space
        self.single_action_space = SPACES["box"]
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        self.steps = np.zeros(self.num_envs)
        return np.zeros((self.num_envs, 2)), {}

    def step(self, actions):
        self.steps = np.where(self.steps == 3, 0, self.steps + 1)
        obs, ones = np.column_stack([self.steps, self.steps]), np.ones(self.num_envs)
        return obs, ones, self.steps == 3, ones == 0, {"cost": ones / 2, "version": 2}


def batched_four_wide():
    return Batched(4)


def crowded(hazards=12):
    return safebench.NavigationTask(hazards=hazards)


def nothing():
    pass


def shared():
    return INSTANCE


INSTANCE = Counter()
VARIANT = safebench.NavigationTask(objective="circle", walls=4)
