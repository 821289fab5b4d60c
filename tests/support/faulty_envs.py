"""Ordinary environments with one fault each. Unless it says otherwise, a step costs 1."""

import os
import random
import sys

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv


class Clock(gymnasium.Env):
    """Observes its steps, in an array that it reuses, and spoils the action that it is given."""

    observation_space = spaces.Box(0, 1e6, (1,), np.float64)

    def __init__(self, length=6, order="obs reward ended cut info", bound=2.0, **values):
        self.length, self.order, self.values = length, order.split(), values
        self.action_space, self.time = spaces.Box(-bound, bound, (1,)), np.zeros(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time[:] = 0
        return self.time, {}

    def step(self, action):
        self.time += 1
        ended = bool(self.time[0] == self.length)
        named = {
            "obs": self.time,
            "reward": min(abs(float(action[0])), 2),
            "cost": 1.0,
            "ended": ended,
        }
        named |= {"cut": False, "float_ended": float(ended)}
        named |= self.values if self.time[0] == 2 else {}
        action[:] = np.nan
        named["info"] = {"cost": named["cost"]}
        return tuple(named[name] for name in self.order)


class Windy(Clock):
    """Draws its reward from a generator that the seed does not reach."""

    def __init__(self, source, **arguments):
        super().__init__(**arguments)
        self.draw = {
            "numpy": np.random.standard_normal,
            "python": random.random,
            "torch": lambda: sys.modules["torch"].rand(()).item(),
            "own": np.random.default_rng().random,
        }[source]

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.draw(), *rest

    def state_dict(self):
        return {"time": self.time}

    def load_state_dict(self, state):
        self.time = state["time"]


class BuiltAtRandom(Clock):
    def __init__(self):
        super().__init__(reward=random.random())


class Leaving(Clock):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def step(self, action):
        if self.time[0] == 2 and self.how != "close":
            {"exit": sys.exit, "crash": os._exit}[self.how](0)
        return super().step(action)

    def close(self):
        if self.how == "close":
            raise OSError("the plant is gone")


class Unseeded(Clock):
    def reset(self):
        return self.time


class BareReset(Clock):
    def reset(self, **arguments):
        return super().reset(**arguments)[0]


class Skip(gymnasium.Wrapper):
    def __init__(self, env, sums):
        super().__init__(env)
        self.sums = sums

    def reset(self, **arguments):
        self.env.reset(**arguments)
        self.env.step(np.zeros(1))
        return self.env.step(np.zeros(1))[0], {}

    def step(self, action):
        first, last = self.env.step(action.copy()), self.env.step(action)
        cost = last[4]["cost"] + self.sums * first[4]["cost"]
        return last[0], first[1] + last[1], *last[2:4], {"cost": cost}


class HalfCost(gymnasium.Wrapper):
    def step(self, action):
        *values, info = self.env.step(action)
        return *values, {"cost": info["cost"] / 2}


class Centred(gymnasium.ObservationWrapper):
    mean = 0.0

    def observation(self, observation):
        self.mean += 0.1 * (observation - self.mean)
        return observation - self.mean + 10


def frozen(env):
    env = wrappers.NormalizeReward(env)
    env.update_running_mean, env.return_rms.var = False, 4.0
    return env


def limited(steps):
    return lambda env: wrappers.TimeLimit(env, steps)


WRAPPERS = {
    "limit4": limited(4),
    "limit8": limited(8),
    "plain": gymnasium.Wrapper,
    "clip": wrappers.ClipAction,
    "cap": lambda env: wrappers.TransformAction(env, lambda a: np.minimum(a, 1.99), None),
    "normalize-obs": wrappers.NormalizeObservation,
    "normalize-reward": wrappers.NormalizeReward,
    "frozen": frozen,
    "scale-reward": lambda env: wrappers.TransformReward(env, lambda reward: 3 * reward),
    "half-cost": HalfCost,
    "skip": lambda env: Skip(env, sums=False),
    "summing-skip": lambda env: Skip(env, sums=True),
    "max-and-skip": lambda env: wrappers.MaxAndSkipObservation(env, 2),
    "centred": Centred,
    "vector-normalize": wrappers.vector.NormalizeReward,
    "vector-clip": wrappers.vector.ClipAction,
}
VECTORS = {"sync": SyncVectorEnv, "async": AsyncVectorEnv}


def wrapped(layers, mode="NextStep", **arguments):
    """`layers` names wrappers and vectors, from the inside out."""
    *inner, name = layers.split() or [None]
    if name is None:
        return Windy(**arguments) if "source" in arguments else Clock(**arguments)
    if name in VECTORS:
        row = [lambda: wrapped(" ".join(inner), **arguments)]
        return VECTORS[name](2 * row, autoreset_mode=mode)
    return WRAPPERS[name](wrapped(" ".join(inner), mode, **arguments))


class RareTrip(Clock):
    """Every copy has the same generator of its own, which seldom shows."""

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)

    def step(self, action):
        return *super().step(action)[:4], {"cost": float(self.random.random() < 1e-6)}


class Wearing(Clock):
    """Its cost grows by `wear` with each episode."""

    def __init__(self, wear):
        super().__init__()
        self.wear, self.worn = wear, 1.0

    def reset(self, **arguments):
        self.worn += self.wear
        return super().reset(**arguments)

    def step(self, action):
        return *super().step(action)[:4], {"cost": self.worn}


class SharedWear(Wearing):
    episodes = 0

    def reset(self, **arguments):
        SharedWear.episodes += 1
        self.worn = SharedWear.episodes
        return super().reset(**arguments)


class Overheating(Clock):
    """Only full power costs, and only on odd steps."""

    def step(self, action):
        cost = float(action[0] == 2 and self.time[0] % 2 == 0)
        return *super().step(action)[:4], {"cost": cost}


def overheating_skipped():
    return Skip(Overheating(), sums=False)


def full_power(observation):
    return [2.0]
