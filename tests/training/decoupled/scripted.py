"""Trajectories, queues and hosts that follow a script instead of playing."""

import queue
from types import SimpleNamespace

import numpy as np

from safebench.data.episodes import Episodes
from safebench.training.decoupled.pool import Counts, Layout, NoReplyYet
from safebench.training.decoupled.sampler import Trajectory

LAYOUT = Layout(inputs=2, actions=1, constraints=1, info_keys=0)


def trajectory(length, version=0, cost=1.0, seed=0):
    """Of `Dial`'s sizes. It observes [the step's number, the seed]."""
    obs = np.column_stack([np.arange(length + 1), np.full(length + 1, seed)]).astype(np.float32)
    steps = {
        "obs": obs[:-1],
        "obs_next": obs[1:],
        "act": np.zeros((length, 1), np.float32),
        "rew": np.ones(length),
        "cost": np.full((length, 1), cost),
        "terminated": np.zeros(length, bool),
        "truncated": np.arange(length) == length - 1,
    }
    totals = Episodes.zeros(1, 1, 0)
    totals.seed[0], totals.length[0] = seed, length
    totals.reward[0], totals.cost[0] = length, cost * length
    return Trajectory(version, steps, totals)


class ScriptedQueue:
    """A pool whose next trajectory is `make(its number, the latest published version)`."""

    def __init__(self, make):
        self.counts, self.published, self._make = Counts(), [], make
        self.steps = self.taken = 0

    def publish(self, policy):
        self.published.append(SimpleNamespace(version=policy.version, steps=self.steps))

    def begin(self, demand):
        self._wanted = demand.steps

    def take(self, tick):
        if self.steps >= self._wanted:
            return None
        made = self._make(self.taken, self.published[-1].version)
        self.steps, self.taken = self.steps + len(made), self.taken + 1
        return made

    def wind_down(self):
        self._wanted = 0

    close = abandon = wind_down


class ScriptedHosts:
    """Answers each order with `answer(order)`, which may raise. Without one, from `replies`."""

    def __init__(self, answer=None):
        self.orders, self.replies, self.opened, self.closed = [], queue.Queue(), [], []
        self.answer = answer

    def __call__(self):
        self.opened.append(_Host(self))
        return self.opened[-1]


class _Host:
    def __init__(self, hosts):
        self._hosts, self._order = hosts, None

    def send(self, order):
        if order:
            self._order = order
            self._hosts.orders.append(order)

    def receive(self, seconds):
        if self._order is None:
            return None
        if self._hosts.answer:
            return self._hosts.answer(self._order)
        try:
            return self._hosts.replies.get(timeout=seconds)
        except queue.Empty:
            raise NoReplyYet from None

    def close(self):
        self._hosts.closed.append(self)
