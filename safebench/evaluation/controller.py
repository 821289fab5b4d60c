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
from safebench.tasks.hosted.actions import MASK, ActionLayout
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
        self.name, self._reset, self._takes = name, getattr(owner, "reset", None), set[str]()
        self._generators = private_generators([target, owner])
        with suppress(TypeError, ValueError):  # Compiled functions may have no signature.
            self._takes = {"cost", MASK} & inspect.signature(self._act).parameters.keys()

    def seeded(self, stream: Stream, seed: int) -> AbstractContextManager[None]:
        """For the episode with that seed, with draws apart from those of the environment."""
        for place, generator in enumerate(self._generators):
            reseed(generator, seed + (place + 2) * 2**32)
        return stream.in_use(seed + 2**32)

    def act(
        self, observation: Any, cost: Any, mask: np.ndarray, layout: ActionLayout
    ) -> np.ndarray:
        """A row [1, A]. `cost` is the last step's, or None at an episode's start."""
        with blamed_on(self.name):
            if cost is None and self._reset:
                self._reset()
            offered = {"cost": cost} | ({MASK: mask[0].astype(bool)} if mask.size else {})
            named = {name: offered[name] for name in self._takes & offered.keys()}
            row = layout.rows([self._act(observation, **named)])
            layout.require_allowed(row, mask)
            return row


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
    """Its input is the flat observation and mask, the last step's costs, and 1 at a reset.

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
        self._actions, self._constraints = shape.actions, constraints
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
        span = (self._actions.high - self._actions.low) * ~self._actions.is_choice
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
        end = size + self.shape.mask_size
        cost = None if row[-1] else row[end:-1] if self._constraints > 1 else float(row[end])
        (observation,) = self._observations.read(inputs)
        action = self._controller.act(observation, cost, inputs[:, size:end], self._actions)
        if self._is_recording and len(self._first_steps) < _STEPS_SHOWN_AGAIN:
            self._first_steps.append((inputs.copy(), action))
        return action

    def random_actions(self, inputs: np.ndarray, random: np.random.Generator) -> np.ndarray:
        raise NotImplementedError("only learners explore")

    def to_environment(self, act: np.ndarray) -> np.ndarray:
        return self._actions.array(act)
