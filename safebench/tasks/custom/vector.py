"""Users' vector environments, in any autoreset mode, as copies that never reset by themselves.

Every episode starts with a reset of ours, so a reset step is never taken for a transition.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import flatten
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate

from safebench.common.errors import UsageError
from safebench.tasks.hosted.copies import EnvStep, as_env_step, close_all, observation_of


class VectorCopies:
    """Copy `i` is row `i % width` of vector environment `i // width`."""

    max_episode_steps: int | None = None

    def __init__(self, envs: Sequence[VectorEnv], actions: Any = None) -> None:
        self.observation_space = envs[0].single_observation_space
        self.action_space = actions or envs[0].single_action_space
        self.envs: Sequence[Any] = envs
        self._width = envs[0].num_envs
        self._ended = np.zeros((len(envs), self._width), dtype=bool)
        self._idle = _any_actions(envs[0])
        for env in envs:  # Rows that no caller uses must still have been reset.
            _reset(env, dict.fromkeys(range(self._width), 0))

    def reset(self, ids: Sequence[int], seeds: Sequence[int | None]) -> Iterator[Any]:
        for index, seed_by_row in self._by_env(ids, seeds).items():
            rows = _reset(self.envs[index], seed_by_row)
            self._ended[index, list(seed_by_row)] = False
            yield from (rows[row] for row in seed_by_row)

    def step(self, ids: Sequence[int], actions: Any) -> Iterator[EnvStep]:
        for index, action_by_row in self._by_env(ids, actions).items():
            env, batch = self.envs[index], self._idle.copy()
            batch[list(action_by_row)] = list(action_by_row.values())
            # Idle rows are stepped along, which an ended episode does not allow.
            if self._ended[index].any():
                _reset(env, dict.fromkeys(np.flatnonzero(self._ended[index]).tolist(), 0))
            result = env.step(batch)
            observations, rewards, costs, terminated, truncated, infos = as_env_step(result)
            self._ended[index] = np.logical_or(terminated, truncated)
            rows = list(iterate(env.observation_space, observations))
            for row in action_by_row:
                info = _row_of(infos, row)
                # In same-step mode the episode's own last observation and info are set aside.
                obs, info = info.get("final_obs", rows[row]), info.get("final_info", info)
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
        for copy, value in zip(ids, values, strict=True):
            grouped.setdefault(copy // self._width, {})[copy % self._width] = value
        return grouped


def resets_single_rows(env: VectorEnv) -> bool:
    """Whether `reset_mask` leaves other rows alone. Natively batched environments may ignore it."""
    if env.num_envs == 1:
        return True
    space = env.single_observation_space
    try:
        _reset(env, {row: row for row in range(env.num_envs)})
        stepped = iterate(env.observation_space, env.step(_any_actions(env))[0])
        before = [flatten(space, obs) for obs in stepped]
        after = [flatten(space, obs) for obs in _reset(env, {0: 0})]
    except UsageError:
        raise
    except Exception:  # It may refuse a list of seeds, or the option, in any way it likes.
        return False
    return np.array_equal(np.array(before[1:]), np.array(after[1:]), equal_nan=True)


def _reset(env: VectorEnv, seed_by_row: Mapping[int, int | None]) -> list[Any]:
    seeds: Any = [seed_by_row.get(row) for row in range(env.num_envs)]
    if env.num_envs == 1:
        result = env.reset(seed=seeds[0])
    elif len(seed_by_row) == env.num_envs:
        result = env.reset(seed=seeds)
    else:
        mask = np.isin(np.arange(env.num_envs), list(seed_by_row))
        result = env.reset(seed=seeds, options={"reset_mask": mask})
    return list(iterate(env.observation_space, observation_of(result)))


def _any_actions(env: VectorEnv) -> np.ndarray:
    env.action_space.seed(0)
    return np.array(env.action_space.sample())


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
