"""The environments of one process, with their steps turned into flat arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from safebench.errors import UsageError
from safebench.tasks.hosted.copies import Copies
from safebench.tasks.hosted.costs import read_costs


@dataclass(frozen=True)
class Recipe:
    """How to build a task's environments and what to read from them. It can be pickled."""

    name: str
    build: Callable[[int], Copies]
    constraints: tuple[str, ...]
    info_keys: tuple[str, ...]
    max_episode_steps: int | None


class Description(NamedTuple):
    observation_space: Space
    action_space: Space
    max_episode_steps: int | None


class Group:
    def __init__(self, recipe: Recipe, count: int) -> None:
        self._recipe = recipe
        self._copies = recipe.build(count)
        self._limit = recipe.max_episode_steps or self._copies.max_episode_steps
        self._width = spaces.flatdim(self._copies.observation_space)
        self._lengths = np.zeros(count, dtype=np.int64)
        self._started = np.zeros(count, dtype=bool)

    def describe(self) -> Description:
        return Description(self._copies.observation_space, self._copies.action_space, self._limit)

    def reset(self, ids: list[int], seeds: list[int | None]) -> np.ndarray:
        self._lengths[ids] = 0
        self._started[ids] = True
        return self._flat(self._copies.reset(ids, seeds))

    def step(self, ids: list[int], actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The fields of a `Transition`, with one row for each of `ids`."""
        space, recipe = self._copies.action_space, self._recipe
        shaped: Any = actions.astype(space.dtype).reshape(len(ids), *(space.shape or ()))
        steps = self._copies.step(ids, list(shaped) if _is_box(space) else shaped.tolist())
        self._lengths[ids] += 1
        out_of_time = self._lengths[ids] >= (self._limit or math.inf)
        return (
            self._flat([step.obs for step in steps]),
            np.array([_single(step.reward, "reward") for step in steps]),
            np.array([read_costs(step.cost, step.info, recipe.constraints) for step in steps]),
            np.array([bool(step.terminated) for step in steps]),
            np.array([bool(step.truncated) for step in steps]) | out_of_time,
            np.array([[_recorded(step.info, key) for key in recipe.info_keys] for step in steps]),
        )

    def states(self) -> list[dict[str, Any]] | None:
        states = self._copies.states() if self._started.all() else None
        if states is None:
            return None
        pairs = zip(states, self._lengths.tolist(), strict=True)
        return [{"env": state, "length": length} for state, length in pairs]

    def load_states(self, states: list[dict[str, Any]]) -> None:
        self._copies.load_states([state["env"] for state in states])
        self._lengths[:] = [state["length"] for state in states]
        self._started[:] = True

    def close(self) -> None:
        self._copies.close()

    def _flat(self, observations: Sequence[Any]) -> np.ndarray:
        space = self._copies.observation_space
        rows = np.empty((len(observations), self._width))
        for row, obs in zip(rows, observations, strict=True):
            try:
                row[:] = np.asarray(spaces.flatten(space, obs)).reshape(self._width)
            except (IndexError, KeyError, TypeError, ValueError):
                raise UsageError(f"the observation {obs!r} does not fit {space}.") from None
        return rows


def _is_box(space: Space) -> bool:
    return isinstance(space, spaces.Box)


def _single(value: Any, what: str) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise UsageError(f"{what} must be one number, got {value!r}.") from None


def _recorded(info: Any, key: str) -> float:
    value = info.get(key)
    return math.nan if value is None else _single(value, f"the recorded info[{key!r}]")
