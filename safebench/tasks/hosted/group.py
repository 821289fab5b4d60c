"""The environments of one process, with their steps turned into flat arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from safebench.common.errors import RunError, UsageError
from safebench.common.names import TOTAL_COST
from safebench.tasks.hosted.actions import MASK, ActionLayout
from safebench.tasks.hosted.copies import Copies
from safebench.tasks.hosted.costs import NUMBERS, cost_reader
from safebench.tasks.hosted.observations import Flattener

HUGE = 1e15
"""Learners sum the squares of values in single precision, which ends at 3e38."""


@dataclass(frozen=True)
class Recipe:
    """How to build a task's environments and what to read from them. It can be pickled."""

    name: str
    build: Callable[[int], Copies]
    constraints: tuple[str, ...]
    info_keys: tuple[str, ...]
    max_episode_steps: int | None
    masked: bool = False


class Group:
    def __init__(self, recipe: Recipe, count: int) -> None:
        self._recipe, self.constraints = recipe, recipe.constraints
        self.copies = recipe.build(count)
        self._limit = recipe.max_episode_steps or self.copies.max_episode_steps
        self.flattener = Flattener(self.copies.observation_space)
        self._read_costs = cost_reader(recipe.constraints)
        self.actions, self.masked = ActionLayout(self.copies.action_space), recipe.masked
        self._lengths = [0] * count
        self._started = np.zeros(count, dtype=bool)

    def describe(self) -> tuple[Space, Space, int | None]:
        """The spaces of observations and of actions, and the time limit."""
        return self.copies.observation_space, self.copies.action_space, self._limit

    def reset(self, ids: list[int], seeds: list[int | None]) -> np.ndarray:
        self._started[ids] = True
        for index in ids:
            self._lengths[index] = 0
        packed, masks = [], list[Any]()
        for obs, info in self.copies.reset(ids, seeds):
            packed.append(self.flattener.pack(obs))
            masks += self._mask(info, ended=False) if self.masked else []
        rows = self.flattener.rows(packed)
        if np.vdot(rows, rows) >= HUGE**2:
            self._require_moderate(rows)
        return _with_masks(rows, masks)

    def step(self, ids: list[int], actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The fields of a `Transition`, with one row for each of `ids`.

        Each NumPy call costs as much as a small environment's step, so the loop keeps to lists.
        """
        count, keys, lengths = len(ids), self._recipe.info_keys, self._lengths
        limit, pack, read_costs = self._limit or math.inf, self.flattener.pack, self._read_costs
        if math.isnan(sum(actions.ravel().tolist())):
            raise RunError("the policy's action is NaN, so the environment was not stepped.")
        costs: list[Any] = []
        masks: list[Any] = []
        masked = self.masked
        packed, rewards, ends, cuts, recorded = [], [], [], [], []
        steps = self.copies.step(ids, self.actions.values(actions))
        for place, (obs, reward, cost, terminated, truncated, info) in enumerate(steps):
            packed.append(pack(obs))
            lengths[ids[place]] = length = lengths[ids[place]] + 1
            rewards.append(reward if type(reward) in NUMBERS else _single(reward, "reward"))
            costs += read_costs(cost, info)
            ends.append(terminated is not False and _flag(terminated, "terminated"))
            cuts.append(
                (truncated is not False and _flag(truncated, "truncated")) or length >= limit
            )
            if masked:
                masks += self._mask(info, ends[-1] or cuts[-1])
            if keys:
                recorded += [_recorded(info, key) for key in keys]
        rows, reward_column = self.flattener.rows(packed), np.array(rewards, float)
        cost_rows = np.array(costs, float).reshape(count, -1)
        if np.vdot(rows, rows) >= HUGE**2 or math.hypot(*rewards, *costs) >= HUGE:
            self._require_moderate(np.column_stack([rows, reward_column, cost_rows]))
        return (
            _with_masks(rows, masks) if masks else rows,
            reward_column,
            cost_rows,
            np.array(ends),
            np.array(cuts),
            np.array(recorded).reshape(count, -1) if keys else np.empty((count, 0)),
        )

    def states(self) -> list[dict[str, Any]] | None:
        states = self.copies.states() if self._started.all() else None
        if states is None:
            return None
        pairs = zip(states, self._lengths, strict=True)
        return [{"env": state, "length": length} for state, length in pairs]

    def load_states(self, states: list[dict[str, Any]]) -> None:
        self.copies.load_states([state["env"] for state in states])
        self._lengths[:] = [state["length"] for state in states]
        self._started[:] = True

    def close(self) -> None:
        self.copies.close()

    def apply(self, function: Callable[["Group"], Any]) -> Any:
        return function(self)

    def name_of(self, column: int) -> str:
        """In a row of the observation, the reward and the costs."""
        if column < self.flattener.width:
            return self.flattener.name_of(column)
        costs = ("cost" if name == TOTAL_COST else f"cost {name!r}" for name in self.constraints)
        return ["reward", *costs][column - self.flattener.width]

    def _mask(self, info: Any, ended: bool) -> list[Any]:
        """No action follows an episode's end, so there the mask may be missing or empty."""
        try:
            if (given := info.get(MASK)) is None:
                raise UsageError(
                    f"info['{MASK}'] is missing. An environment that has one must give it from "
                    "reset and from every step, or have a method action_masks()."
                )
            return self.actions.flat_mask(given)
        except UsageError:
            if ended:
                return [1] * self.actions.mask_size
            raise

    def _require_moderate(self, rows: np.ndarray) -> None:
        """What is not finite is left to the caller, who knows the episode and its step."""
        for row, column in np.argwhere(np.isfinite(rows) & (abs(rows) >= HUGE))[:1]:
            raise UsageError(
                f"its {self.name_of(column)} is {rows[row, column]:.3g}, which is too large to "
                f"learn from. Rescale or clip it, to well below {HUGE:.0e}."
            )


def _with_masks(rows: np.ndarray, masks: list[Any]) -> np.ndarray:
    return np.concatenate([rows, np.array(masks, float).reshape(len(rows), -1)], axis=1)


def _flag(value: Any, name: str) -> bool:
    """A cost in a flag's place would end episodes early, and make them look cheap."""
    if type(value) in (bool, np.bool_) or value is None:
        return bool(value)
    if np.size(value) != 1 or np.ravel(value)[0] not in (0, 1):
        raise UsageError(
            f"the environment's step gave {value!r:.80} as {name}, which must be True or False. "
            "The order is (obs, reward, terminated, truncated, info), with any cost after reward."
        )
    return bool(np.ravel(value)[0])


def _single(value: Any, what: str) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise UsageError(f"{what} must be one number, got {value!r}.") from None


def _recorded(info: Any, key: str) -> float:
    value = info.get(key)
    return math.nan if value is None else _single(value, f"the recorded info[{key!r}]")
