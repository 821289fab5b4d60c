"""A user's controller, acting where a trained policy would.

It is a function of the observation, or an object with `act` and, if it remembers anything, `reset`.
It may hold any state, so it plays one episode at a time.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from safebench import user_code
from safebench.algorithms.actor import PolicyShape
from safebench.errors import UsageError, blamed_on
from safebench.runs.folder import RunFolder
from safebench.tasks.hosted.observations import Flattener
from safebench.text import say

HOW_TO_CLONE = "To get a network that acts like it, see 'Cloning' in docs/controllers.md."


class Controller:
    def __init__(self, name: str, file: Path | None) -> None:
        target = user_code.load(name, file, any_copy=False)  # Its weights may lie beside it.
        with blamed_on(name, UsageError):
            target = target() if inspect.isclass(target) else target
            self._act: Any = getattr(target, "act", target)
            if not callable(getattr(target, "act", target)):
                raise UsageError(
                    f"it is a {type(target).__name__}. A controller is a function of the "
                    "observation, or an object or class with `reset()` and `act(observation)`."
                )
        self._name, self._reset, self._takes_cost = name, getattr(target, "reset", None), False
        with suppress(TypeError, ValueError):  # Compiled functions may have no signature.
            self._takes_cost = "cost" in inspect.signature(self._act).parameters

    def act(self, observation: Any, cost: Any, space: Any) -> np.ndarray:
        """`cost` is the last step's, or None at an episode's start."""
        with blamed_on(self._name):
            if cost is None and self._reset:
                self._reset()
            named = {"cost": cost} if self._takes_cost else {}
            return _fitted(self._act(observation, **named), space)


def _fitted(given: Any, space: Any) -> np.ndarray:
    """An action beyond its range is clipped, as a trained policy's is."""
    with suppress(TypeError, ValueError):
        action = np.asarray(given, float).reshape(space.shape)
        if isinstance(space, spaces.Discrete):
            if action == action.round() and 0 <= action - space.start < space.n:
                return action.astype(np.int64)
        elif np.isfinite(action).all():
            return np.minimum(np.maximum(action, space.low), space.high).astype(space.dtype)
    raise UsageError(f"it returned {given!r:.200}, which is not an action of {space}.")


def stored_controller(folder: RunFolder, stored: Mapping[str, Any]) -> Controller:
    """From the user's own file while that is unchanged, since its data may lie beside it."""
    config = folder.record().config
    name, revision = config.algorithm, config.revisions["algorithm"]
    copy = folder.sources(config).get("algorithm")
    for file in [folder.path.resolve() / stored["file"], copy] if copy else [None]:
        with suppress(OSError, UsageError):
            if user_code.revision_of(name, file) == revision:
                break
    else:
        raise UsageError(f"the code of {name} has changed since it was scored. Score it anew.")
    file = file and file.resolve()
    say(f"Running the run's controller: {file or name}")
    return Controller(name, file)


class ControllerActor:
    """Its input is the flat observation, the last step's costs, and 1 at an episode's start.

    A controller has one way to act, so its sampled actions are its greedy ones.
    """

    action_repeat = 1

    def __init__(
        self,
        shape: PolicyShape,
        observations: spaces.Space,
        constraints: int,
        load: Callable[[], Controller],
    ) -> None:
        self.shape, self._observations, self._load = shape, Flattener(observations), load
        self._actions, self._constraints = shape.gymnasium_actions(), constraints

    @cached_property
    def _controller(self) -> Controller:
        return self._load()

    def first_input(self, obs: np.ndarray) -> np.ndarray:
        return np.hstack([obs, np.zeros((1, self._constraints)), [[1.0]]])

    def next_input(
        self, inputs: np.ndarray, act: np.ndarray, obs: np.ndarray, cost: np.ndarray
    ) -> np.ndarray:
        return np.concatenate([obs, cost, [[0.0]]], axis=1)

    def choose(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        row, size = inputs[0].copy(), self.shape.observation_size  # A copy, for it to spoil.
        cost = row[size:-1] if self._constraints > 1 else float(row[size])
        observation = self._observations.read(row[:size])
        return self._controller.act(observation, None if row[-1] else cost, self._actions)[None]

    def random_actions(self, count: int, random: np.random.Generator) -> np.ndarray:
        raise NotImplementedError("only learners explore")

    def to_environment(self, act: np.ndarray) -> np.ndarray:
        return act
