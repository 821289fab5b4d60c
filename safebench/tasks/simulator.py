"""The one interface through which every engine and user's environment is stepped.

Shapes here and throughout the package: T time, N environments, B batch rows, O observation,
A action, M options of choices, C constraints, K recorded `info` values, S signals (reward, then
the C costs).

A simulator never resets by itself. The observation that `step` returns is always the true
successor, also at an episode's end; the caller then resets that environment with a seed of its
choice. Returned arrays belong to the caller.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from safebench.tasks.hosted.actions import ActionLayout

LONGEST_EPISODE = 100_000
"""A built-in task's highest time limit. An episode with none is then taken never to end."""
LARGE_OBSERVATION = 100
"""From here on, single precision may lose its detail."""


class Transition(NamedTuple):
    obs: np.ndarray  # [N, O], or [N, O + M] with the action mask
    reward: np.ndarray  # [N]
    cost: np.ndarray  # [N, C]
    terminated: np.ndarray  # [N]
    truncated: np.ndarray  # [N]
    info: np.ndarray  # [N, K], in the order of `Simulator.info_keys`; NaN where absent


def summed(steps: Iterable[tuple[Transition, np.ndarray]]) -> tuple[Transition, np.ndarray]:
    """`Simulator.each_step` as one transition, and how many steps each environment took [N]."""
    total, taken = None, np.zeros(1, np.int64)
    for step, running in steps:
        total, taken = total or Transition._make(map(np.zeros_like, step)), taken + running
        rows = slice(None) if running.all() else running
        total.obs[rows] = step.obs[rows]
        for sums, values in zip(total[1:], (*step[1:-1], np.nan_to_num(step.info)), strict=True):
            sums[rows] += values[rows]
    assert total is not None
    return total, taken


class Simulator(ABC):
    """N independent copies of one task."""

    num_envs: int
    num_constraints: int
    observation_space: spaces.Box
    """Flat. `raw_observation_space` is what the environment itself emits."""
    action_space: spaces.Space
    """`step` takes an array of such actions, or the flat rows of a Dict's or a Tuple's."""
    mask_size = 0
    """If the task bars actions, each observation is followed by so many values of its mask."""
    max_episode_steps: int | None
    info_keys: tuple[str, ...]

    @property
    def raw_observation_space(self) -> spaces.Space:
        return self.observation_space

    @property
    def row_size(self) -> int:
        """Of an observation with its mask."""
        return self.observation_space.shape[0] + self.mask_size

    @cached_property
    def action_layout(self) -> ActionLayout:
        return ActionLayout(self.action_space)

    @property
    def unwrapped(self) -> "Simulator":
        """The engine behind any wrappers."""
        return self

    @abstractmethod
    def reset(self, ids: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        """Start episodes in the environments `ids` (ascending); return their observations.

        Seeds are below 2**32. Without them, each environment's random stream goes on.
        """

    @abstractmethod
    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Transition:
        """Advance the environments where `active` is true (default: all).

        The other rows of the result mean nothing, and those environments must be reset before
        they are active again.
        """

    def each_step(
        self, plan: Iterable[np.ndarray], active: np.ndarray | None = None
    ) -> Iterator[tuple[Transition, np.ndarray]]:
        """A step with each of these actions, and where it was taken: not past an end."""
        running = np.ones(self.num_envs, bool) if active is None else active
        for actions in plan:
            step = self.step(actions, None if running.all() else running)
            yield step, running
            running = running & ~(step.terminated | step.truncated)
            if not running.any():
                return

    def follow(
        self, plan: np.ndarray, active: np.ndarray | None = None
    ) -> tuple[Transition, np.ndarray]:
        """The sum of those steps. An engine may have a quicker way to the same result."""
        return summed(self.each_step(plan, active))

    def hold(
        self, actions: np.ndarray, count: int, active: np.ndarray | None = None
    ) -> tuple[Transition, np.ndarray]:
        """Likewise, with the same actions at each step."""
        return self.follow(actions[None].repeat(count, axis=0), active)

    def taken(self, actions: np.ndarray) -> np.ndarray:
        """What the last step did, given what it was asked to."""
        return actions

    def state_dict(self) -> dict[str, Any] | None:
        """Arrays and JSON values that continue the episodes exactly, or None if there are none."""
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def places(self) -> np.ndarray | None:
        """[N, 2]: where each robot is on the floor, if the task has an arena to draw."""
        return None

    def versions(self) -> dict[str, str]:
        """Versions of packages that simulate in another process, for the run's record."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release worker processes, if there are any."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Wrapper(Simulator):
    """Stands between a policy and another simulator."""

    def __init__(self, inner: Simulator) -> None:
        self.inner, self.info_keys = inner, inner.info_keys
        self.num_envs, self.num_constraints = inner.num_envs, inner.num_constraints
        self.observation_space, self.mask_size = inner.observation_space, inner.mask_size
        self.action_space, self.max_episode_steps = inner.action_space, inner.max_episode_steps

    @property
    def raw_observation_space(self) -> spaces.Space:
        return self.inner.raw_observation_space

    @property
    def unwrapped(self) -> Simulator:
        return self.inner.unwrapped

    @abstractmethod
    def own_state(self) -> dict[str, np.ndarray]:
        """The arrays themselves."""

    def state_dict(self) -> dict[str, Any] | None:
        state, own = self.inner.state_dict(), {k: v.copy() for k, v in self.own_state().items()}
        return None if state is None else {"inner": state, **own}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.inner.load_state_dict(state["inner"])
        for name, values in self.own_state().items():
            values[...] = state[name]

    def places(self) -> np.ndarray | None:
        return self.inner.places()

    def versions(self) -> dict[str, str]:
        return self.inner.versions()

    def close(self) -> None:
        self.inner.close()
