"""The layers of a user's environment, and the faults in them that can be put right."""

import copy
import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TimeLimit

from safebench.common.errors import UsageError
from safebench.tasks.hosted.copies import as_env_step, layers_of
from safebench.tasks.hosted.costs import NUMBERS

_ONE_FOR_ONE = {
    f"{name}.step"
    for name in ("Wrapper", "ObservationWrapper", "ActionWrapper", "RewardWrapper", "TimeLimit")
} | {"OrderEnforcing.step", "PassiveEnvChecker.step", "_KeepsLastStep.step"}


def stacks_of(env: Any) -> Iterator[list[Any]]:
    """Its layers, outermost first, and then those of each row that is in this process."""
    yield (layers := layers_of(env))
    if isinstance(layers[-1], SyncVectorEnv):
        yield from map(layers_of, layers[-1].envs)


def time_limits_of(env: Any) -> list[TimeLimit]:
    return [layer for stack in stacks_of(env) for layer in stack if isinstance(layer, TimeLimit)]


def repair(env: Any, asked_limit: int | None) -> Any:
    """Lift the time limits to the one that was asked for, and keep what a vector would lose."""
    for layer in time_limits_of(env):
        layer._max_episode_steps = max(layer._max_episode_steps, asked_limit or 0)
    bare = layers_of(env)[-1]
    if isinstance(bare, SyncVectorEnv) and bare.autoreset_mode == AutoresetMode.SAME_STEP:
        bare.envs = [_KeepsLastStep(row) for row in bare.envs]
    if isinstance(bare, VectorEnv):
        bare._add_info = partial(_add_info_whole, bare)  # type: ignore[method-assign]
    for layers in stacks_of(env):
        _meter_costs(layers)
    return env


def _meter_costs(layers: list[Any]) -> None:
    """Random play may never meet the cost that a wrapper drops, so every step is watched."""
    inner = None
    for layer, outer in zip(layers[::-1], [*layers[-2::-1], None], strict=True):
        is_needed = any(_may_skip(each) for each in (layer, outer) if each is not None)
        if is_needed and hasattr(layer, "__dict__"):
            inner = vars(layer)["step"] = _CostMeter(layer, inner)
        else:
            inner = None


def _may_skip(layer: Any) -> bool:
    """Gymnasium's wrappers of observations, actions and rewards take one step for one."""
    step = getattr(type(layer), "step", None)
    return len(layers_of(layer)) > 1 and getattr(step, "__qualname__", "") not in _ONE_FOR_ONE


class _CostMeter:
    """Stands in for a layer's `step`, and compares its cost with that of the steps inside it."""

    def __init__(self, layer: Any, inner: "_CostMeter | None") -> None:
        self._step, self._name, self._inner = layer.step, type(layer).__name__, inner
        self.steps, self.cost = 0, 0.0

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if inner := self._inner:
            inner.steps, inner.cost = 0, 0.0
        values = self._step(*arguments, **named)
        try:
            cost = cost_in(values) or 0.0
        except (TypeError, ValueError):  # An inner layer may keep to any convention.
            cost = 0.0
        self.steps, self.cost = self.steps + 1, self.cost + cost
        if inner and inner.steps > 1 and cost < inner.cost - 1e-5 * abs(inner.cost):
            raise UsageError(dropped_cost(self._name))
        return values


def dropped_cost(wrapper: str) -> str:
    return (
        f"The wrapper {wrapper} takes several steps at once and drops some of their cost. Make it "
        "sum the costs, or remove it and use --set action_repeat=K."
    )


def cost_in(values: Any) -> float | None:
    """All the cost in what a `step` returned."""
    *_, cost, _, _, info = as_env_step(values)
    if cost is None:
        cost = {key: info[key] for key in info if str(key).startswith("cost_")} or None
    return cost if cost is None or type(cost) is float else total_of(cost)


def total_of(value: Any, row: Any = ...) -> float:
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in value if not str(key).startswith("_"))
    if isinstance(value, tuple):
        return math.fsum(total_of(part, row) for part in value)
    return float(value) if type(value) in NUMBERS else float(np.asarray(value, float)[row].sum())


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
