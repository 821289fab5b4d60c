"""Episodes in progress and finished ones. Collection and evaluation both step through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np

from safebench.errors import RunError
from safebench.tasks.simulator import LONGEST_EPISODE, Simulator, Transition

STEPS_PER_TICK = 16
"""Loops over steps give a sign of life this often."""


class Acting(Protocol):
    """A policy, as episodes see it. Its input is the observation plus what it remembers."""

    def first_input(self, obs: np.ndarray) -> np.ndarray: ...

    def next_input(
        self, inputs: np.ndarray, act: np.ndarray, obs: np.ndarray, cost: np.ndarray
    ) -> np.ndarray: ...

    def choose(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray: ...

    def random_actions(self, count: int, random: np.random.Generator) -> np.ndarray: ...

    def to_environment(self, act: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Episodes:
    """Undiscounted totals of E episodes."""

    seed: np.ndarray  # [E]
    reward: np.ndarray  # [E]
    cost: np.ndarray  # [E, C]
    length: np.ndarray  # [E]
    info: np.ndarray  # [E, K]
    env_steps: np.ndarray  # [E], steps taken by all environments when each one ended

    def __len__(self) -> int:
        return len(self.seed)

    def __getitem__(self, rows: Any) -> "Episodes":
        return Episodes(**{name: values[rows] for name, values in vars(self).items()})

    @staticmethod
    def zeros(count: int, constraints: int, info_keys: int) -> "Episodes":
        seed, length, env_steps = (np.zeros(count, np.int64) for _ in range(3))
        cost, info = np.zeros((count, constraints)), np.zeros((count, info_keys))
        return Episodes(seed, np.zeros(count), cost, length, info, env_steps)

    @staticmethod
    def join(parts: Sequence["Episodes"]) -> "Episodes":
        names = [field.name for field in fields(Episodes)]
        return Episodes(*(np.concatenate([getattr(p, name) for p in parts]) for name in names))


class LiveEpisodes:
    """One episode per environment, with the policy's input and the totals so far."""

    def __init__(self, simulator: Simulator, actor: Acting) -> None:
        self.simulator, self.actor = simulator, actor
        self.totals = Episodes.zeros(
            simulator.num_envs, simulator.num_constraints, len(simulator.info_keys)
        )
        self.env_steps = 0
        self.on_step: Callable[..., None] | None = None
        """Gets (self, the task's actions, the step, active) while `inputs` are still the old."""
        blank = np.zeros((simulator.num_envs, *simulator.observation_space.shape))
        self.inputs = actor.first_input(blank)

    def start(self, ids: np.ndarray, seeds: np.ndarray) -> None:
        obs = self.simulator.reset(ids, seeds)
        for values in vars(self.totals).values():
            values[ids] = 0
        self.totals.seed[ids] = seeds
        self._require_finite(ids, observation=obs)
        self.inputs[ids] = self.actor.first_input(obs)

    def advance(self, act: np.ndarray, active: np.ndarray | None = None) -> Transition:
        """Take the actions. `inputs` is then a new array, for the true next observations."""
        action = self.actor.to_environment(act)
        step = self.simulator.step(action, active)
        totals = self.totals
        if active is not None:
            for values in step:
                values[~active] = 0
        self.env_steps += len(act) if active is None else int(np.count_nonzero(active))
        totals.length[:] += 1 if active is None else active
        totals.reward[:] += step.reward
        totals.cost[:] += step.cost
        if step.info.size:
            totals.info[:] += np.nan_to_num(step.info)
        if not np.isfinite(step.obs.sum() + step.reward.sum() + step.cost.sum()):
            ids = np.arange(len(act))
            self._require_finite(ids, observation=step.obs, reward=step.reward, cost=step.cost)
        if self.simulator.max_episode_steps is None and totals.length.max() > LONGEST_EPISODE:
            raise RunError(
                f"an episode has run for {LONGEST_EPISODE:,} steps without ending. Give the task "
                "a time limit, for example with --task-arg max_episode_steps=1000."
            )
        if self.on_step:
            self.on_step(self, action, step, active)
        self.inputs = self.actor.next_input(self.inputs, act, step.obs, step.cost)
        return step

    def finished(self, ids: np.ndarray) -> Episodes:
        self.totals.env_steps[ids] = self.env_steps
        return self.totals[ids]

    def _require_finite(self, ids: np.ndarray, **named: np.ndarray) -> None:
        for name, values in named.items():
            rows = values.reshape(len(ids), -1)
            for row, column in np.argwhere(~np.isfinite(rows))[:1]:
                place = f"{name}[{column}]" if rows.shape[1] > 1 else name
                raise RunError(
                    f"the environment returned {rows[row, column]} in its {place}, at step "
                    f"{self.totals.length[ids[row]]} of the episode with seed "
                    f"{self.totals.seed[ids[row]]} ({self.env_steps:,} steps in all)."
                )
