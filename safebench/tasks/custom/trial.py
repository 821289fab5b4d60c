"""Plays a few episodes of a user's environment, and records what passes each of its layers."""

import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from safebench.tasks.hosted.copies import as_env_step
from safebench.tasks.hosted.group import Group


@dataclass
class Played:
    """What is kept of an episode, whose observations may be too large to keep."""

    low: np.ndarray
    high: np.ndarray
    """The extremes of each observed value, and then of the reward and each cost."""
    checksum: int
    steps: int = 0
    terminated: bool = False
    truncated: bool = False

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


def play(
    group: Group, copy: int, seed: int, act: Callable[[], Any], steps: int, seconds: float
) -> Played:
    """One episode, or as much of it as so many steps and seconds allow."""
    ids, deadline = [copy], time.monotonic() + seconds
    first = np.append(group.reset(ids, [seed]), np.zeros(1 + len(group.constraints)))
    played = Played(first, first.copy(), zlib.crc32(first.data))
    while not played.ended and played.steps < steps:
        obs, reward, cost, terminated, truncated, _ = group.step(ids, np.asarray(act())[None])
        values = np.concatenate([obs[0], reward, cost[0]])
        np.minimum(played.low, values, out=played.low)
        np.maximum(played.high, values, out=played.high)
        played.checksum, played.steps = zlib.crc32(values.data, played.checksum), played.steps + 1
        played.terminated, played.truncated = bool(terminated[0]), bool(truncated[0])
        if time.monotonic() > deadline:
            break
    return played


def random_actions(space: Any, seed: int) -> Callable[[], Any]:
    """Uniform ones. The space's own generator may be shared with the environment."""
    random = np.random.default_rng(seed)
    if isinstance(space, spaces.Discrete):
        return lambda: space.start + random.integers(space.n)
    low, width = space.low.astype(float), space.high.astype(float) - space.low
    return lambda: low + width * random.random(space.shape)


def idle_action(space: Any) -> Any:
    return space.start if isinstance(space, spaces.Discrete) else (space.low + space.high) / 2


@dataclass
class Passed:
    """The totals that one layer's `step` has returned since the episode's first."""

    steps: int = 0
    observed: float = 0.0
    reward: float = 0.0
    cost: float | None = None
    truncated: bool = False
    has_odd_flags: bool = False
    """Whether `terminated` or `truncated` was a float or a count, as a misplaced cost is."""
    last_was_next_first: bool = False
    """Whether a same-step vector gave one observation as an episode's last and the next's first."""

    def add(self, values: Any) -> None:
        obs, reward, cost, terminated, truncated, info = as_env_step(values)
        if cost is None:
            cost = {key: info[key] for key in info if str(key).startswith("cost_")} or None
        self.steps += 1
        self.observed += _total(obs)
        self.reward += _total(reward)
        self.cost = self.cost if cost is None else (self.cost or 0) + _total(cost)
        self.truncated |= bool(np.any(truncated))
        for flag in map(np.asarray, (terminated, truncated)):
            kind = flag.dtype.kind
            self.has_odd_flags |= kind == "f" or (kind in "iu" and not np.isin(flag, (0, 1)).all())
        if "final_obs" in info and (last := info["final_obs"][0]) is not None:
            self.last_was_next_first = _total(last) == _total(obs, row=0)


@contextmanager
def tapped(layers: list[Any]) -> Iterator[list[Passed]]:
    """Gives what passes each layer during the block. Steps inside a reset do not count."""
    passed, depth = [Passed() for _ in layers], [0]

    def tap(place: int, step: Callable[[Any], Any]) -> Callable[..., Any]:
        def tapped_step(*arguments: Any, **named: Any) -> Any:
            counts = place == 0 or depth[0] > 0
            depth[0] += counts
            try:
                values = step(*arguments, **named)
            finally:
                depth[0] -= counts
            if counts:
                with suppress(Exception):  # An inner layer may keep to any convention.
                    passed[place].add(values)
            return values

        return tapped_step

    own = [getattr(layer, "__dict__", {}) for layer in layers]
    before = [attributes.get("step") for attributes in own]
    for place, layer in enumerate(layers):
        own[place]["step"] = tap(place, layer.step)
    try:
        yield passed
    finally:
        for attributes, step in zip(own, before, strict=True):
            attributes.update(step=step) if step else attributes.pop("step")


def _total(value: Any, row: Any = ...) -> float:
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in value if not str(key).startswith("_"))
    if isinstance(value, tuple):
        return math.fsum(_total(part, row) for part in value)
    return float(np.asarray(value, float)[row].sum())
