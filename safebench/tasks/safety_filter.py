"""A user's function of observation and action, which has the last word at each of a task's steps.

A learner sees it as a part of the task: it stores the action that it asked for, and what followed.
"""

import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from safebench.common import user_code
from safebench.common.errors import RunError, UsageError, blamed_on
from safebench.common.names import INTERVENTIONS
from safebench.tasks.hosted.actions import ActionLayout
from safebench.tasks.hosted.observations import Flattener
from safebench.tasks.simulator import Simulator, Transition, Wrapper

_ROUNDING = 1e-6
"""As a share of an amount's range. A smaller change, as a solver makes, is no intervention."""
_USE = "A filter takes the observation and the action, and returns the action to take."


class FilterCode(NamedTuple):
    name: str
    """As recorded: `file.py:function` or `module:function`."""
    file: Path | None
    revision: str

    def load(self) -> Callable[[Any, Any], Any]:
        function = user_code.load(self.name, self.file)
        if inspect.isclass(function) or not callable(function):
            raise UsageError(f"{self.name} is no function. {_USE}")
        try:
            inspect.signature(function).bind("observation", "action")
        except TypeError as error:
            raise UsageError(f"{self.name} cannot be called: {error}. {_USE}") from None
        except ValueError:  # Compiled functions may have no signature.
            pass
        return function


def find_filter(given: str | Callable[..., Any], base: Path | None = None) -> FilterCode:
    if user_code.split_reference(name := user_code.name_of("filter", given).strip()) is None:
        raise UsageError(f"a filter is given as file.py:NAME or module:NAME, got {name!r}.")
    file = user_code.file_of(name, base)
    code = FilterCode(user_code.portable_name(name), file, user_code.revision_of(name, file))
    code.load()
    return code


class SafetyFilter:
    def __init__(self, code: FilterCode, observations: spaces.Space, actions: ActionLayout) -> None:
        self.name, self._function = code.name, code.load()
        self._observations, self._actions = Flattener(observations), actions
        self._slack = _ROUNDING * (actions.high - actions.low) * ~actions.is_whole

    def __call__(self, obs: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """Rows [N, A] to take, given rows of observations with their masks, and of actions.

        If the filter changes nothing, as at most steps, the result may be `asked` itself.
        """
        actions = self._actions
        try:
            given = self._observations.read(obs), actions.values(asked)
            # Each result is read at once, since a filter may return one array again and again.
            taken = actions.rows(list(map(_kept, map(self._function, *given))), asked)
            if taken is not asked:
                actions.require_allowed(taken, obs[:, self._observations.width :])
        except BaseException:
            with blamed_on(f"the filter {self.name}"):
                raise
        return taken

    def differ(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (abs(first - second) > self._slack).any(axis=1)


def _kept(action: Any) -> Any:
    if type(action) is np.ndarray:
        return action.tolist()
    if type(action) is dict:
        return {key: _kept(part) for key, part in action.items()}
    return list(map(_kept, action)) if type(action) in (tuple, list) else action


class Filtered(Wrapper):
    """Its last `info` value is 1 at a step where the filter changed the action."""

    def __init__(self, inner: Simulator, code: FilterCode) -> None:
        super().__init__(inner)
        self.info_keys = (*inner.info_keys, INTERVENTIONS)
        self.filter = SafetyFilter(code, inner.raw_observation_space, inner.action_layout)
        self._obs = np.zeros((self.num_envs, self.row_size))
        self._taken = np.zeros((self.num_envs, self.action_layout.width))

    def reset(self, ids: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        self._obs[ids] = obs = self.inner.reset(ids, seeds)
        return obs

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Transition:
        asked = actions.reshape(self.num_envs, -1).astype(float)
        if math.isnan(sum(asked.ravel().tolist())):
            raise RunError("the policy's action is NaN, so the filter was not asked.")
        if active is None:
            self._taken = self.filter(self._obs, asked)
        else:
            self._taken = asked.copy()
            self._taken[active] = self.filter(self._obs[active], asked[active])
        info = np.zeros((self.num_envs, len(self.info_keys)))
        if self._taken is not asked:
            actions = self.action_layout.array(self._taken)
            info[:, -1] = self.filter.differ(asked, self._taken)
        obs, reward, cost, terminated, truncated, recorded = self.inner.step(actions, active)
        if recorded.size:
            info[:, :-1] = recorded
        self._obs[:] = obs
        return Transition(obs, reward, cost, terminated, truncated, info)

    def taken(self, actions: np.ndarray) -> np.ndarray:
        return self._taken

    def own_state(self) -> dict[str, np.ndarray]:
        return {"obs": self._obs}
