"""A user's controller, acting where a trained policy would.

It is a function of the observation, or an object with `act` and, if it remembers anything, `reset`.
It may hold any state, so it plays one episode at a time. Its random generators are seeded for each
episode, and one whose state outlives an episode is refused.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from safebench.common import user_code
from safebench.common.errors import UsageError, blamed_on
from safebench.data.episodes import Episodes
from safebench.planning.plan import Plan
from safebench.planning.stored import require_trusted
from safebench.policy.acting import PolicyShape
from safebench.runs.folder import RunFolder
from safebench.tasks.custom.generators import (
    Stream,
    imported_generators,
    private_generators,
    reseed,
)
from safebench.tasks.hosted.observations import Flattener

_STEPS_SHOWN_AGAIN = 1000
_TOLERANCE = 1e-3
"""As a share of the action range. A solver that starts warm need not end on the same digits."""


class Controller:
    def __init__(self, name: str, file: Path | None) -> None:
        target = user_code.load(name, file)
        with blamed_on(name, UsageError):
            target = target() if inspect.isclass(target) else target
            self._act: Any = getattr(target, "act", target)
            if not callable(self._act):
                raise UsageError(
                    f"it is a {type(target).__name__}. A controller is a function of the "
                    "observation, or an object or class with `reset()` and `act(observation)`."
                )
        owner = getattr(target, "__self__", target)  # The user may name an object's method.
        self.name, self._reset, self._takes_cost = name, getattr(owner, "reset", None), False
        self._generators = private_generators([target, owner])
        with suppress(TypeError, ValueError):  # Compiled functions may have no signature.
            self._takes_cost = "cost" in inspect.signature(self._act).parameters

    def seeded(self, stream: Stream, seed: int) -> AbstractContextManager[None]:
        """For the episode with that seed, with draws apart from those of the environment."""
        for place, generator in enumerate(self._generators):
            reseed(generator, seed + (place + 2) * 2**32)
        return stream.in_use(seed + 2**32)

    def act(self, observation: Any, cost: Any, space: Any) -> np.ndarray:
        """`cost` is the last step's, or None at an episode's start."""
        with blamed_on(self.name):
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
    require_trusted(Plan(config, folder.code(config)), "algorithm")
    for file in [folder.path.resolve() / stored["file"], copy] if copy else [None]:
        with suppress(OSError, UsageError):
            if user_code.revision_of(name, file) == revision:
                break
    else:
        raise UsageError(f"the code of {name} has changed since it was scored. Score it anew.")
    return Controller(name, file and file.resolve())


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
        self._first_seed: int | None = None
        self._first_steps: list[tuple[np.ndarray, np.ndarray]] = []
        """The first inputs and actions of its first episode."""
        self._is_recording = False

    @cached_property
    def _controller(self) -> Controller:
        return self._load()

    def supervise(self, episodes: Iterator[Episodes], seeds: np.ndarray) -> list[Episodes]:
        """Play the episodes that have these seeds, and make sure that none affects the next."""
        played, controller = list[Episodes](), self._controller
        stream = Stream(imported_generators())  # Once the controller's file has made its imports.
        for seed in seeds.tolist():
            if self._first_seed is None:
                self._first_seed, self._is_recording = seed, True
            with controller.seeded(stream, seed):
                played.append(next(episodes))
            self._is_recording = False
            if len(played) in (2, len(seeds)):
                self._require_no_memory(stream)
        return played

    def _require_no_memory(self, stream: Stream) -> None:
        assert self._first_seed is not None
        space = self._actions
        span = 0 if isinstance(space, spaces.Discrete) else space.high.astype(float) - space.low
        with self._controller.seeded(stream, self._first_seed):
            for inputs, action in self._first_steps:
                if (abs(self.choose(inputs, None) - action) > _TOLERANCE * span).any():
                    raise UsageError(
                        f"{self._controller.name} acts otherwise when it is shown an episode "
                        "again, so its episodes depend on those before them. Give it a reset() "
                        "that clears all of its state, and take any noise from a generator that "
                        "it keeps, or from NumPy's global one."
                    )

    def first_input(self, obs: np.ndarray, seeds: Any = None) -> np.ndarray:
        return np.hstack([obs, np.zeros((1, self._constraints)), [[1.0]]])

    def next_input(
        self, inputs: np.ndarray, act: np.ndarray, obs: np.ndarray, cost: np.ndarray
    ) -> np.ndarray:
        return np.concatenate([obs, cost, [[0.0]]], axis=1)

    def choose(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        row, size = inputs[0].copy(), self.shape.observation_size  # It may change its copy.
        cost = row[size:-1] if self._constraints > 1 else float(row[size])
        observation = self._observations.read(row[:size])
        action = self._controller.act(observation, None if row[-1] else cost, self._actions)[None]
        if self._is_recording and len(self._first_steps) < _STEPS_SHOWN_AGAIN:
            self._first_steps.append((inputs.copy(), action))
        return action

    def random_actions(self, count: int, random: np.random.Generator) -> np.ndarray:
        raise NotImplementedError("only learners explore")

    def to_environment(self, act: np.ndarray) -> np.ndarray:
        return act
