"""A constrained problem with a known optimum, and a short way to train on it.

One action a in [-1, 1] earns -(a - 0.8)² and costs a². Under a limit of 0.16 a step the best action
is 0.4, with multiplier 1. Episodes repeat that `horizon` times.
"""

import numpy as np
import torch
from gymnasium import spaces

from safebench.algorithms.base import Problem
from safebench.algorithms.off_policy.base import OffPolicyMethod, Replayed
from safebench.algorithms.registry import METHODS, find_method
from safebench.data.buffer import CostBuffer
from safebench.data.collector import CostCollector
from safebench.tasks.simulator import Simulator, Transition
from safebench.verdicts.limits import CostLimits

ON_POLICY = [name for name, m in METHODS.items() if m.kind == "on-policy"]
OFF_POLICY = [name for name, m in METHODS.items() if m.kind == "off-policy"]
UNCONSTRAINED = ["ppo", "trpo", "sac", "td3", "ddpg"]


class Bandit(Simulator):
    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-1, 1, (1,))
    info_keys = ()

    def __init__(self, num_envs, horizon=1, reward=None, cost=None, terminates=True):
        self.num_envs, self.max_episode_steps = num_envs, horizon
        self._reward = reward or (lambda a: -np.square(a[:, 0] - 0.8))
        self._cost = cost or np.square
        self._terminates, self._age = terminates, np.zeros(num_envs, int)

    def reset(self, ids, seeds):
        self._age[ids] = 0
        return np.ones((len(ids), 2))

    def step(self, actions, active=None):
        self._age += 1
        a, ended = actions.astype(float), self._age >= self.max_episode_steps
        flags = (ended & self._terminates, ended & (not self._terminates))
        obs, info = np.ones((self.num_envs, 2)), np.zeros((self.num_envs, 0))
        return Transition(obs, self._reward(a), self._cost(a), *flags, info)


def build(name, limit=0.16, *, like=Bandit, device="cpu", seed=0, steps=10**6, **settings):
    """An untrained algorithm that aims at the limit itself, for the spaces of `like`."""
    method = find_method(name)
    chosen = method.settings(**{"hidden": (16,), "cost_margin": 0} | settings)
    limits = CostLimits(np.atleast_1d(limit).astype(float), chosen.cost_margin)
    size = like.observation_space.shape[0]
    problem = Problem(size, like.action_space, limits, seed, torch.device(device), steps)
    torch.manual_seed(seed)
    return method.load()(problem, chosen)


class Practice:
    """Collection and updates in turn, with none of a run's records."""

    def __init__(self, algorithm, simulator, rows=1, seed=0):
        self.algorithm, self._steps = algorithm, rows * simulator.num_envs
        self._replays = isinstance(algorithm, OffPolicyMethod)
        size = rows * (200 if self._replays else 1)
        self.buffer = CostBuffer(size, simulator.num_envs, device=algorithm.device)
        simulator.num_constraints = algorithm.num_constraints
        self._collector = CostCollector(algorithm, simulator, self.buffer, seed=seed)

    def collect(self):
        random = self._replays and not len(self.buffer)
        if not self._replays:
            self.buffer.reset()
        self._collector.collect(n_step=self._steps, random=random)

    def update(self, count=4):
        return self.algorithm.update(self.buffer, count=count).losses

    def train(self, rounds, count=4):
        for done in range(rounds):
            self.algorithm.progress = done / rounds
            self.collect()
            self.losses = self.update(count)
        return self


def greedy_action(algorithm):
    actor = algorithm.policy.actor()
    return actor.to_environment(actor.choose(actor.first_input(np.ones((1, 2))), None))[0]


@torch.no_grad()
def set_critics(network, values):
    network.head_weight.zero_()
    network.head_bias.copy_(torch.tensor(values)[:, None, None])


def one_transition():
    features = torch.ones(1, 2)
    sums, discount = torch.tensor([[1.0, 0.25]]), torch.tensor([[0.5, 0.5]])
    return Replayed(features, torch.zeros(1, 1), sums, discount, features)
