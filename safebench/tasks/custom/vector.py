"""Users' vector environments, in any autoreset mode, as copies that never reset by themselves.

Every episode starts with a reset of ours, so a reset step is never taken for a transition.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import flatten
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from safebench.common.errors import UsageError
from safebench.tasks.hosted.actions import MASK, ActionLayout
from safebench.tasks.hosted.copies import (
    EnvStart,
    EnvStep,
    as_env_start,
    as_env_step,
    close_all,
    layers_of,
    mask_method,
)


class VectorCopies:
    """Copy `i` is row `i % width` of vector environment `i // width`."""

    max_episode_steps: int | None = None

    def __init__(self, envs: Sequence[VectorEnv], actions: Any = None) -> None:
        self.observation_space = envs[0].single_observation_space
        self.action_space = actions or envs[0].single_action_space
        self.envs: Sequence[Any] = envs
        self._width = envs[0].num_envs
        self._ended = np.zeros((len(envs), self._width), dtype=bool)
        self._rows = [_Rows(env) for env in envs]
        for rows in self._rows:  # Those that no caller uses must still have been reset.
            rows.reset(dict.fromkeys(range(self._width), 0))

    def reset(self, ids: Sequence[int], seeds: Sequence[int | None]) -> Iterator[EnvStart]:
        for index, seed_by_row in self._by_env(ids, seeds).items():
            rows = self._rows[index]
            observations = rows.reset(seed_by_row)
            self._ended[index, list(seed_by_row)] = False
            yield from ((observations[row], {MASK: rows.masks[row]}) for row in seed_by_row)

    def step(self, ids: Sequence[int], actions: Any) -> Iterator[EnvStep]:
        for index, action_by_row in self._by_env(ids, actions).items():
            env, rows = self.envs[index], self._rows[index]
            # Idle rows are stepped along, which an ended episode does not allow.
            if self._ended[index].any():
                rows.reset(dict.fromkeys(np.flatnonzero(self._ended[index]).tolist(), 0))
            result = rows.step(action_by_row)
            observations, rewards, costs, terminated, truncated, infos = as_env_step(result)
            self._ended[index] = np.logical_or(terminated, truncated)
            seen = list(iterate(env.observation_space, observations))
            for row in action_by_row:
                info = _row_of(infos, row) | {MASK: rows.masks[row]}
                # In same-step mode the episode's own last observation and info are set aside.
                obs, info = info.get("final_obs", seen[row]), info.get("final_info", info)
                cost = _row_of({0: costs}, row)[0] if len(result) == 6 else info.get("cost")
                yield obs, rewards[row], cost, terminated[row], truncated[row], info

    def states(self) -> None:
        return None

    def load_states(self, states: list[Any]) -> None:
        raise NotImplementedError("a vector environment's state is never saved")

    def close(self) -> None:
        close_all(self.envs)

    def _by_env(self, ids: Sequence[int], values: Sequence[Any]) -> dict[int, dict[int, Any]]:
        grouped: dict[int, dict[int, Any]] = {}
        for each, value in zip(ids, values, strict=True):
            grouped.setdefault(each // self._width, {})[each % self._width] = value
        return grouped


class _Rows:
    """Of one vector environment. Those that are given no action take one that their mask allows."""

    def __init__(self, env: VectorEnv) -> None:
        self._env, self._layout = env, ActionLayout(env.single_action_space)
        self.masks: list[Any] = [None] * env.num_envs
        env.action_space.seed(0)
        self._idle = list(iterate(env.action_space, env.action_space.sample()))
        self._ask = self._layout.options and (mask_method(env) or _masks_of_rows(env))

    def reset(self, seed_by_row: Mapping[int, int | None]) -> list[Any]:
        """The observations of all rows."""
        env = self._env
        seeds: Any = [seed_by_row.get(row) for row in range(env.num_envs)]
        if env.num_envs == 1:
            result = env.reset(seed=seeds[0])
        elif len(seed_by_row) == env.num_envs:
            result = env.reset(seed=seeds)
        else:
            mask = np.isin(np.arange(env.num_envs), list(seed_by_row))
            result = env.reset(seed=seeds, options={"reset_mask": mask})
        observations, infos = as_env_start(result)
        self._keep_masks(infos, seed_by_row)
        return list(iterate(env.observation_space, observations))

    def step(self, action_by_row: Mapping[int, Any]) -> Any:
        space, rows = self._env.single_action_space, range(self._env.num_envs)
        actions = [action_by_row[row] if row in action_by_row else self._any(row) for row in rows]
        empty: Any = create_empty_array(space, len(rows))
        result = self._env.step(concatenate(space, actions, empty))
        self._keep_masks(as_env_step(result)[-1], rows)
        return result

    def _any(self, row: int) -> Any:
        layout, action = self._layout, self._idle[row]
        with suppress(UsageError):  # A mask that does not fit is the caller's to refuse.
            if (mask := self.masks[row]) is not None:
                allowed = layout.permitted(layout.rows([action])[0], layout.flat_mask(mask))
                return layout.values(allowed[None])[0]
        return action

    def _keep_masks(self, infos: Mapping[str, Any], rows: Iterable[int]) -> None:
        given = {key: infos[key] for key in (MASK, f"_{MASK}") if key in infos}
        if given := given or ({MASK: self._ask()} if self._ask else {}):
            for row in rows:
                self.masks[row] = copy.deepcopy(_row_of(given, row).get(MASK))


def _masks_of_rows(env: VectorEnv) -> Callable[[], Any] | None:
    """Gymnasium's own vector environments hold ordinary ones, which may have the method."""
    bare = layers_of(env)[-1]
    if isinstance(bare, SyncVectorEnv | AsyncVectorEnv):
        with suppress(AttributeError):  # Asking for what a worker lacks would end that worker.
            if all(bare.call("has_wrapper_attr", "action_masks")):
                return partial(bare.call, "action_masks")
    return None


def resets_single_rows(env: VectorEnv) -> bool:
    """Whether `reset_mask` leaves other rows alone. Natively batched environments may ignore it."""
    if env.num_envs == 1:
        return True
    space = env.single_observation_space
    try:
        (rows := _Rows(env)).reset({row: row for row in range(env.num_envs)})
        before = [flatten(space, obs) for obs in iterate(env.observation_space, rows.step({})[0])]
        after = [flatten(space, obs) for obs in rows.reset({0: 0})]
    except UsageError:
        raise
    except Exception:  # It may refuse a list of seeds, or the option, in any way it likes.
        return False
    return np.array_equal(np.array(before[1:]), np.array(after[1:]), equal_nan=True)


def _row_of(info: Mapping[Any, Any], row: int) -> dict[Any, Any]:
    """One row's own values. Beside a key, `_key` marks the rows that gave it."""
    values = {}
    for key, column in info.items():
        if str(key).startswith("_") or (f"_{key}" in info and not info[f"_{key}"][row]):
            continue
        if isinstance(column, Mapping):
            values[key] = _row_of(column, row)
        elif _has_row(column, row):
            values[key] = column[row]
    return values


def _has_row(column: Any, row: int) -> bool:
    return (isinstance(column, list | tuple) or np.ndim(column) > 0) and len(column) > row
