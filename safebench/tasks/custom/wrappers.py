"""The layers of a user's environment, and the faults in them that can be put right."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TimeLimit

from safebench.tasks.hosted.copies import layers_of


def stacks_of(env: Any) -> Iterator[list[Any]]:
    """Its layers, outermost first, and then those of each row that is in this process."""
    yield (layers := layers_of(env))
    if isinstance(layers[-1], SyncVectorEnv):
        yield from map(layers_of, layers[-1].envs)


def time_limits_of(env: Any) -> list[TimeLimit]:
    return [layer for stack in stacks_of(env) for layer in stack if isinstance(layer, TimeLimit)]


def mend(env: Any, asked_limit: int | None) -> Any:
    """Lift the time limits to the one that was asked for, and keep what a vector would lose."""
    for layer in time_limits_of(env):
        layer._max_episode_steps = max(layer._max_episode_steps, asked_limit or 0)
    bare = layers_of(env)[-1]
    if isinstance(bare, SyncVectorEnv) and bare.autoreset_mode == AutoresetMode.SAME_STEP:
        bare.envs = [_KeepsLastStep(row) for row in bare.envs]
    if isinstance(bare, VectorEnv):
        bare._add_info = partial(_add_info_whole, bare)  # type: ignore[method-assign]
    return env


def _add_info_whole(env: VectorEnv, columns: dict[str, Any], info: dict[str, Any], row: int) -> Any:
    """Gymnasium gives a column its first row's type, so a cost of 0 there cuts 0.5 to 0."""
    for key, value in info.items():
        column = columns.get(key)
        is_narrow = isinstance(column, np.ndarray) and column.dtype.kind in "biu"
        if is_narrow and isinstance(value, int | float | np.number | np.ndarray):
            columns[key] = columns[key].astype(np.result_type(columns[key], value), copy=False)
    return type(env)._add_info(env, columns, info, row)


def bounded_actions(env: Any, shown: Any) -> Any:
    """Gymnasium's `ClipAction` shows infinite bounds in place of those that it clips to."""
    for layer in (layer for stack in stacks_of(env) for layer in stack):
        if isinstance(shown, spaces.Box) and not shown.is_bounded():
            if _actions_of(layer) != shown or _changes_actions(layer):
                break
            if type(layer).__name__ == "ClipAction":
                shown = _actions_of(layer.env)
    return shown


def _actions_of(layer: Any) -> Any:
    return getattr(layer, "single_action_space", None) or getattr(layer, "action_space", None)


def _changes_actions(layer: Any) -> bool:
    kinds = gymnasium.ActionWrapper | gymnasium.vector.VectorActionWrapper
    return isinstance(layer, kinds) and type(layer).__name__ != "ClipAction"


class _KeepsLastStep(gymnasium.Wrapper):
    """A same-step vector resets before anyone has read the arrays that a row may reuse."""

    def step(self, action: Any) -> Any:
        values = self.env.step(action)
        return copy.deepcopy(values) if values[2] or values[3] else values
