"""Plays a few episodes of a user's environment, and records what passes each of its layers."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from safebench.tasks.custom.generators import private_generators, state_of
from safebench.tasks.custom.wrappers import cost_in, stacks_of, total_of
from safebench.tasks.hosted.actions import MASK, ActionLayout
from safebench.tasks.hosted.copies import as_env_step
from safebench.tasks.hosted.group import Group

TRIAL_SEED = 2**31 - 1
"""It and those below it are the last seeds of selection episodes, which are never reported."""
_ROUNDING = 1e-6
MASK_NAMES = (MASK, "action_masks")
Act = Callable[[np.ndarray], np.ndarray]
"""From the action mask, which is empty if there is none, to the row of an action."""


@dataclass
class TrialEpisode:
    """What is kept of an episode, whose observations may be too large to keep."""

    low: np.ndarray
    high: np.ndarray
    """The extremes of each observed value, and then of the reward and each cost."""
    trace: list[tuple[float, ...]]
    """Of the reset and each step: a sum over the observation, the reward and each cost."""
    sizes: np.ndarray
    """Sums over the episode of the size of each observed value, the reward and each cost."""
    generators: list[int] = field(default_factory=list)
    """The last states of those that it drew from. They show even a draw that changed nothing."""
    steps: int = 0
    terminated: bool = False
    truncated: bool = False

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    def repeats(self, other: "TrialEpisode") -> bool:
        return repr(self.trace) == repr(other.trace) and self.generators == other.generators

    def repeats_but_for_rounding(self, other: "TrialEpisode") -> bool:
        """A simulator may start its solver from the last episode's, by an error that then grows."""
        steps = zip(self.trace, other.trace, strict=False)
        parting = next((pair for pair in steps if pair[0] != pair[1]), None)
        return self.repeats(other) if parting is None else np.allclose(*parting, rtol=_ROUNDING)


def play(group: Group, copy: int, seed: int, act: Act, steps: int, seconds: float) -> TrialEpisode:
    """One episode, or as much of it as so many steps and seconds allow."""
    ids, deadline, envs = [copy], time.monotonic() + seconds, group.copies.envs
    layers = list(chain(*stacks_of(envs[min(copy, len(envs) - 1)])))
    before = {each: state_of(each) for each in private_generators(layers)}
    obs, width = group.reset(ids, [seed]), group.flattener.width
    first = np.append(obs[0, :width], np.zeros(1 + len(group.constraints)))
    weights = np.linspace(1, 2, width)  # So that values which swap places change the sum.
    played = TrialEpisode(first, first.copy(), [(float(first[:width] @ weights),)], abs(first))
    while not played.ended and played.steps < steps:
        obs, reward, cost, terminated, truncated, _ = group.step(ids, act(obs[0, width:])[None])
        values = np.concatenate([obs[0, :width], reward, cost[0]])
        np.minimum(played.low, values, out=played.low)
        np.maximum(played.high, values, out=played.high)
        played.trace.append((float(values[:width] @ weights), *values[width:].tolist()))
        played.sizes, played.steps = played.sizes + abs(values), played.steps + 1
        played.terminated, played.truncated = bool(terminated[0]), bool(truncated[0])
        if time.monotonic() > deadline:
            break
    if not isinstance(envs[0], VectorEnv):  # There, other rows draw too.
        after = {each: state_of(each) for each in private_generators(layers)}
        played.generators = sorted(v for each, v in after.items() if v != before.get(each))
    return played


def random_actions(layout: ActionLayout, seed: int) -> Act:
    """Uniform ones. The space's own generator may be shared with the environment."""
    return partial(layout.random, np.random.default_rng(seed))


@dataclass
class LayerTotals:
    """The totals that one layer's `step` has returned since the episode's first."""

    steps: int = 0
    observed: float = 0.0
    reward: float = 0.0
    cost: float | None = None
    truncated: bool = False
    has_odd_flags: bool = False
    """Whether `terminated` or `truncated` was a float, as a misplaced cost is."""
    last_was_next_first: bool = False
    """Whether a same-step vector gave one observation as an episode's last and the next's first."""
    mask_keys: set[str] = field(default_factory=set, compare=False)
    """Those of its infos that name an action mask."""
    actions: list[np.ndarray] = field(default_factory=list, compare=False)
    """Those that it was given."""

    def add(self, values: Any) -> None:
        obs, reward, _, terminated, truncated, info = as_env_step(values)
        cost = cost_in(values)
        self.steps += 1
        self.observed += total_of(obs)
        self.reward += total_of(reward)
        self.cost = self.cost if cost is None else (self.cost or 0) + cost
        self.truncated |= bool(np.any(truncated))
        self.has_odd_flags |= any(np.asarray(f).dtype.kind == "f" for f in (terminated, truncated))
        self.mask_keys |= {key for key in MASK_NAMES if info.get(key) is not None}
        if "final_obs" in info and (last := info["final_obs"][0]) is not None:
            self.last_was_next_first = total_of(last) == total_of(obs, row=0)


@contextmanager
def tapped(layers: list[Any]) -> Iterator[list[LayerTotals]]:
    """Gives what passes each layer during the block. Steps inside a reset do not count."""
    passed, depth = [LayerTotals() for _ in layers], [0]

    def tap(place: int, step: Callable[[Any], Any]) -> Callable[..., Any]:
        def tapped_step(*arguments: Any, **named: Any) -> Any:
            counts = place == 0 or depth[0] > 0
            depth[0] += counts
            if counts and arguments:
                passed[place].actions.append(deepcopy(arguments[0]))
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


def changer_of_actions(layers: list[Any], passed: list[LayerTotals]) -> str | None:
    """The name of the first wrapper that passed on an action which it had not been given."""
    for layer, (outer, inner) in zip(layers, pairwise(passed), strict=False):
        given = iter(outer.actions)
        latest = next(given, None)
        for action in inner.actions:  # A wrapper may hold each action for several steps.
            while latest is not None and not _is_same_action(latest, action):
                latest = next(given, None)
            if latest is None:
                return type(layer).__name__
        if len(outer.actions) == len(inner.actions) and not all(
            map(_is_same_action, outer.actions, inner.actions)
        ):
            return type(layer).__name__
    return None


def _is_same_action(first: Any, second: Any) -> bool:
    with suppress(TypeError, ValueError):
        ours, theirs = _numbers(first), _numbers(second)
        return len(ours) == len(theirs) and np.allclose(ours, theirs)
    return False


def _numbers(action: Any) -> np.ndarray:
    if isinstance(action, Mapping):
        action = tuple(action[key] for key in sorted(action))
    if isinstance(action, tuple):
        return np.concatenate(list(map(_numbers, action)))
    return np.ravel(action)
