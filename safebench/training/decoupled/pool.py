"""Keeps the samplers at work, and queues what they send. Each has a thread here.

A sampler pauses only while the queue holds its share, or while the episodes under way should use up
the budget. The learner waits only on an empty queue. So the two never wait for each other.
"""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from safebench.common.errors import RunError
from safebench.data import seeds
from safebench.training.decoupled.sampler import Order, PolicyUpdate, Reply, Trajectory

REPLACEMENTS_PER_SAMPLER = 3
MALFORMED_IN_A_ROW = 10
SILENCE_SECONDS = 600
_POLL_SECONDS = 0.2


class NoReplyYet(Exception):
    """A sampler is still at work."""


class SamplerLost(Exception):
    """A sampler has died or gone silent."""


class Host(Protocol):
    """Where one `Sampler` lives. Each `send` is answered by its `advance`."""

    def send(self, order: Order | None) -> None: ...

    def receive(self, seconds: float) -> Reply:
        """Raises NoReplyYet after that long, and SamplerLost if no reply will come."""

    def close(self) -> None: ...


class Layout(NamedTuple):
    """The sizes that a run's trajectories must have."""

    inputs: int
    actions: int
    """0 for one `Discrete` choice, which is stored without that axis."""
    constraints: int
    info_keys: int
    action_repeat: int = 1

    def fault(self, trajectory: Trajectory) -> str | None:
        """Why the trajectory must not be learned from, if it must not."""
        steps, totals = trajectory.steps, trajectory.totals
        shapes = (totals.reward.shape, totals.cost.shape, totals.info.shape)
        if shapes != ((1,), (1, self.constraints), (1, self.info_keys)) or totals.length[0] < 1:
            return "its totals are not those of one episode"
        sizes = {"obs": [self.inputs], "obs_next": [self.inputs]}
        sizes["act"] = [self.actions] if self.actions else []
        sizes |= {"rew": [], "cost": [self.constraints], "terminated": [], "truncated": []}
        decisions = math.ceil(len(trajectory) / self.action_repeat)
        for name, size in sizes.items():
            if (found := np.shape(steps.get(name, ()))) != (wanted := (decisions, *size)):
                return f"its {name} has the shape {found}, not {wanted}"
            if not np.isfinite(steps[name]).all():
                return f"its {name} is not finite"
        ends = steps["terminated"] | steps["truncated"]
        if ends[:-1].any() or not ends[-1]:
            return "it does not end at its last step"
        if not np.allclose(steps["cost"].sum(axis=0), totals.cost[0]):
            return "its costs do not add up to its total"
        return None


@dataclass
class Counts:
    """Over the whole run, so checkpoints keep them."""

    started: int = 0
    dropped: int = 0
    replaced: int = 0


@dataclass(frozen=True)
class Demand:
    """What the samplers are to play from here on, in steps."""

    seed: int
    steps: int
    random_steps: int
    queue_steps: int
    episode_steps: int
    """A guess, until an episode has ended."""


class _Closed(Exception):
    pass


class SamplerPool:
    """Samplers start up at once, and play from `begin` on."""

    def __init__(self, open_host: Callable[[], Host], count: int, layout: Layout) -> None:
        self.counts = Counts()
        self._open_host, self._layout = open_host, layout
        self._changed = threading.Condition()
        self._queue: deque[Trajectory] = deque()
        self._demand: Demand | None = None
        self._received = self._queued = self._playing = self._malformed = self._losses = 0
        self._winding_down = self._closed = False
        self._error: Exception | None = None
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def publish(self, policy: PolicyUpdate) -> None:
        """For every episode that starts from now on."""
        self._policy = policy

    def begin(self, demand: Demand) -> None:
        with self._changed:
            self._demand, self._episode_steps = demand, demand.episode_steps
            self._changed.notify_all()

    def take(self, tick: Callable[[], None]) -> Trajectory | None:
        """The next trajectory, or None if no more will come. `tick` is called while waiting."""
        while True:
            with self._changed:
                if self._error:
                    raise self._error
                if self._queue:
                    self._queued -= len(self._queue[0])
                    self._changed.notify_all()
                    return self._queue.popleft()
                if not (self._playing or self._wants_more()):
                    return None
                self._changed.wait(_POLL_SECONDS)
            tick()

    def wind_down(self) -> None:
        """Start no further episode. Those under way can still be taken."""
        with self._changed:
            self._winding_down = True

    def abandon(self) -> None:
        """End the samplers without waiting for that, from any thread."""
        self._closed = True

    def close(self) -> None:
        with self._changed:
            self.abandon()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    # In the samplers' threads.

    def _serve(self) -> None:
        try:
            while not self._closed:
                try:
                    with closing(self._open_host()) as host:
                        self._call(host, None)
                        while True:
                            self._play(host, self._next_order())
                except SamplerLost as loss:
                    self._count_loss(loss)
        except _Closed:
            pass
        except Exception as error:
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()

    def _next_order(self) -> Order:
        with self._changed:
            while not self._closed:
                demand = self._demand
                if demand and self._wants_more() and self._queued < demand.queue_steps:
                    seed = seeds.episode_seeds(demand.seed, "train", self.counts.started, 1)[0]
                    random_steps = max(demand.random_steps - self._expected(), 0)
                    self.counts.started += 1
                    self._playing += 1
                    return Order(self._policy, int(seed), random_steps)
                self._changed.wait(_POLL_SECONDS)
        raise _Closed

    def _expected(self) -> int:
        return self._received + self._playing * self._episode_steps

    def _wants_more(self) -> bool:
        assert self._demand is not None
        return not self._winding_down and self._expected() < self._demand.steps

    def _play(self, host: Host, order: Order) -> None:
        try:
            reply = self._call(host, order)
            while reply is None:
                reply = self._call(host, None)
        except SamplerLost:
            with self._changed:
                self._playing -= 1
                self._changed.notify_all()
            raise
        self._accept(reply)

    def _call(self, host: Host, order: Order | None) -> Trajectory | None:
        host.send(order)
        # Polls are counted, not time, so that a machine that slept finds no sampler silent.
        for _ in range(round(SILENCE_SECONDS / _POLL_SECONDS)):
            if self._closed:
                raise _Closed
            with suppress(NoReplyYet):
                reply = host.receive(_POLL_SECONDS)
                if isinstance(reply, RunError):
                    raise RunError(f"a sampler failed: {reply}")
                return reply
        raise SamplerLost(f"no reply for {SILENCE_SECONDS:g} s")

    def _accept(self, trajectory: Trajectory) -> None:
        fault = self._layout.fault(trajectory)
        with self._changed:
            self._malformed = self._malformed + 1 if fault else 0
            if self._malformed >= MALFORMED_IN_A_ROW:
                raise RunError(
                    f"{self._malformed} trajectories in a row were malformed. The last: {fault}."
                )
            if fault:
                self.counts.dropped += 1
            else:
                self._queue.append(trajectory)
                self._queued += len(trajectory)
                self._received += len(trajectory)
                self._episode_steps = len(trajectory)
            self._playing -= 1
            self._changed.notify_all()

    def _count_loss(self, loss: SamplerLost) -> None:
        with self._changed:
            self._losses += 1
            if self._losses > REPLACEMENTS_PER_SAMPLER * len(self._threads):
                raise RunError(
                    f"samplers were lost {self._losses} times, and are not replaced again. The "
                    f"last: {loss}. The same command resumes from the last checkpoint."
                )
            self.counts.replaced += 1
        logging.getLogger("safebench").warning("Replacing a sampler: %s", loss)
