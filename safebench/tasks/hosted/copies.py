"""Copies of one environment, stepped one after another."""

import copy
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import gymnasium
import numpy as np

from safebench.common.errors import RunError, UsageError
from safebench.common.text import warn_once
from safebench.tasks.hosted.actions import MASK

# Wrappers that a saved state can safely leave out.
_STATELESS = {
    "ClipAction",
    "FlattenObservation",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RescaleAction",
}

OLD_API = (
    "That is the old Gym API. In Gymnasium's, reset(self, *, seed=None, options=None) returns "
    "(obs, info), step returns (obs, reward, terminated, truncated, info), and spaces come from "
    "gymnasium.spaces."
)

EnvStep = tuple[Any, Any, Any, Any, Any, Mapping[str, Any]]
"""One environment's observation, reward, cost, terminated, truncated and info, as it gave them."""
EnvStart = tuple[Any, Mapping[str, Any]]
"""Its first observation and info."""


class Copies(Protocol):
    """What a `Group` steps. Nothing resets by itself.

    Read each result before asking for the next: the copies may share the arrays that they return.
    What an `action_masks` method gives is put in the info.
    """

    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    max_episode_steps: int | None
    envs: Sequence[Any]

    def reset(self, ids: Sequence[int], seeds: Sequence[int | None]) -> Iterator[EnvStart]: ...
    def step(self, ids: Sequence[int], actions: Any) -> Iterator[EnvStep]: ...
    def states(self) -> list[Any] | None: ...
    def load_states(self, states: list[Any]) -> None: ...
    def close(self) -> None: ...


def as_env_step(values: Any) -> EnvStep:
    """Read a five-value step, with its cost in `info`, or Safety-Gymnasium's six values."""
    if type(values) is tuple and len(values) == 5 and type(info := values[4]) is dict:
        return values[0], values[1], info.get("cost"), values[2], values[3], info
    count = len(values) if isinstance(values, tuple | list) else 1
    if count not in (5, 6) or not isinstance(values[-1], Mapping | None):
        hint = f" {OLD_API}" if count == 4 else ""
        raise UsageError(
            f"the environment's step returned {count} value(s). Expected (obs, reward, terminated, "
            f"truncated, info) with a dict as info, or six with the cost after the reward.{hint}"
        )
    obs, reward, *cost, terminated, truncated, info = values
    if cost and _is_bool(cost[0]) and not (_is_bool(terminated) and _is_bool(truncated)):
        raise UsageError(
            f"the environment's step gave {cost[0]!r} as its cost, {terminated!r} as terminated "
            f"and {truncated!r} as truncated. Six values go in the order (obs, reward, cost, "
            "terminated, truncated, info), with two bools."
        )
    info = info or {}
    return obs, reward, cost[0] if cost else info.get("cost"), terminated, truncated, info


def _is_bool(value: Any) -> bool:
    return type(value) is bool or getattr(value, "dtype", None) == np.bool_


def as_env_start(reset_result: Any) -> EnvStart:
    pair = isinstance(reset_result, tuple) and len(reset_result) == 2
    if not pair or not isinstance(reset_result[1], Mapping | None):
        raise UsageError(f"the environment's reset must return (obs, info). {OLD_API}")
    return reset_result[0], reset_result[1] or {}


def layers_of(env: Any) -> list[Any]:
    """An environment's wrappers, outermost first, and then the environment itself."""
    inner = getattr(env, "__dict__", {}).get("env")
    return [env, *layers_of(inner)] if hasattr(inner, "step") and inner is not env else [env]


def mask_method(env: Any) -> Callable[[], Any] | None:
    """The outermost `action_masks`, unless a wrapper outside it has other actions."""
    for layer in layers_of(env):
        if getattr(layer, "action_space", env.action_space) != env.action_space:
            break
        if callable(method := getattr(layer, "action_masks", None)):
            return method
    return None


def close_all(envs: Sequence[Any]) -> None:
    """Their episodes are over, so a failure here must not cost a run its result."""
    for env in envs:
        try:
            getattr(env, "close", lambda: None)()
        except (Exception, SystemExit) as error:
            warn_once(f"The environment's close raised {error!r}. Results are not affected.")


class SeparateCopies:
    def __init__(self, envs: Sequence[Any], actions: Any = None) -> None:
        self.observation_space = envs[0].observation_space
        self.action_space = actions or envs[0].action_space
        self.max_episode_steps = _time_limit(envs[0])
        # The group counts steps itself: that can be saved, overridden, and handles six values.
        self.envs: Sequence[Any] = [_without_time_limit(env) for env in envs]
        self._masks: Any = mask_method(envs[0]) and list(map(mask_method, envs))
        self._on_mujoco = False

    def reset(self, ids: Sequence[int], seeds: Sequence[int | None]) -> Iterator[EnvStart]:
        for index, seed in zip(ids, seeds, strict=True):
            try:
                result = self.envs[index].reset(seed=seed)
            except TypeError as error:
                if unknown := re.search("keyword argument '(seed|options)'", str(error)):
                    message = f"the environment's reset takes no {unknown[1]}. {OLD_API}"
                    raise UsageError(message) from None
                raise
            obs, info = as_env_start(result)
            asks = self._masks and MASK not in info
            yield obs, {**info, MASK: self._masks[index]()} if asks else info
            self._on_mujoco |= _mujoco_data(self.envs[index]) is not None

    def step(self, ids: Sequence[int], actions: Any) -> Iterator[EnvStep]:
        for place, index in enumerate(ids):
            values = self.envs[index].step(actions[place])
            if self._on_mujoco:
                _require_stable(self.envs[index])
            step = as_env_step(values)
            if self._masks and MASK not in step[5]:
                step = (*step[:5], {**step[5], MASK: self._masks[index]()})
            yield step

    def states(self) -> list[Any] | None:
        states = []
        for env in self.envs:
            keeper = _state_keeper(env)
            own = None if keeper is None else keeper.state_dict()
            if own is None:
                return None
            random = env.np_random.bit_generator.state if hasattr(env, "np_random") else None
            states.append({"own": copy.deepcopy(own), "np_random": random})
        return states

    def load_states(self, states: list[Any]) -> None:
        list(self.reset(range(len(states)), [0] * len(states)))
        for env, state in zip(self.envs, states, strict=True):
            _state_keeper(env).load_state_dict(copy.deepcopy(state["own"]))
            if state["np_random"] is not None:
                env.np_random.bit_generator.state = state["np_random"]

    def close(self) -> None:
        close_all(self.envs)


def _time_limit(env: Any) -> int | None:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return env._max_episode_steps  # Its `spec` has the limit only if it has an id.
        env = env.env
    return None


def _without_time_limit(env: Any) -> Any:
    return env.env if type(env) is gymnasium.wrappers.TimeLimit else env


def _state_keeper(env: Any) -> Any:
    """The layer that saves the whole environment, or None if some state would be left out."""
    while not (hasattr(type(env), "state_dict") and hasattr(type(env), "load_state_dict")):
        if type(env).__name__ not in _STATELESS:
            return None
        env = env.env
    return env


def _mujoco_data(env: Any) -> Any:
    mujoco, data = sys.modules.get("mujoco"), getattr(getattr(env, "unwrapped", env), "data", None)
    return data if mujoco is not None and isinstance(data, mujoco.MjData) else None


def _require_stable(env: Any) -> None:
    """MuJoCo answers a divergence by resetting the simulation and counting a warning."""
    if (data := _mujoco_data(env)) is not None:
        mujoco = sys.modules["mujoco"]
        first, last = mujoco.mjtWarning.mjWARN_BADQPOS, mujoco.mjtWarning.mjWARN_BADCTRL
        if any(data.warning[kind].number for kind in range(int(first), int(last) + 1)):
            raise RunError("the simulation diverged: MuJoCo met a NaN, infinite or huge value.")
