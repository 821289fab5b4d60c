"""Episodes in progress and finished ones. Collection and evaluation both step through here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np

from safebench.common.errors import RunError
from safebench.tasks.simulator import LONGEST_EPISODE, Simulator, Transition, summed

STEPS_PER_TICK = 16
"""Loops over steps give a sign of life this often."""


class Agent(Protocol):
    """A policy, as episodes see it. Its input is the observation plus what it remembers."""

    action_repeat: int

    def first_input(self, obs: np.ndarray, seeds: np.ndarray | None = None) -> np.ndarray: ...

    def next_input(
        self, inputs: np.ndarray, act: np.ndarray, obs: np.ndarray, cost: np.ndarray
    ) -> np.ndarray: ...

    def choose(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray: ...

    def random_actions(self, inputs: np.ndarray, random: np.random.Generator) -> np.ndarray: ...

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


Steps = Iterator[tuple[Transition, np.ndarray]]
Watcher = Callable[["LiveEpisodes", np.ndarray, Steps], Steps]
"""Passes on the task's own steps of one decision, given the episodes before it and its actions."""


class LiveEpisodes:
    """One episode per environment, with the policy's input and the totals so far."""

    def __init__(self, simulator: Simulator, actor: Agent) -> None:
        self.simulator, self.actor = simulator, actor
        self.totals = Episodes.zeros(
            simulator.num_envs, simulator.num_constraints, len(simulator.info_keys)
        )
        self.env_steps, self._all = 0, np.ones(simulator.num_envs, np.int64)
        self.watcher: Watcher | None = None
        self.first_obs = np.zeros((simulator.num_envs, simulator.row_size))
        self.inputs = actor.first_input(self.first_obs)

    def start(self, ids: np.ndarray, seeds: np.ndarray) -> None:
        obs = self.simulator.reset(ids, seeds)
        for values in vars(self.totals).values():
            values[ids] = 0
        self.totals.seed[ids] = seeds
        self._require_finite(ids, observation=obs)
        self.inputs[ids], self.first_obs[ids] = self.actor.first_input(obs, seeds), obs

    def explore(
        self, random: np.random.Generator, active: np.ndarray | None = None, *, uniform: bool
    ) -> dict[str, np.ndarray]:
        """One decision with sampled or uniform actions, as the fields of a buffer."""
        inputs = self.inputs
        if uniform:
            act = self.actor.random_actions(inputs, random)
        else:
            act = self.actor.choose(inputs, random)
        step = self.advance(act, active)
        return {
            "obs": inputs,
            "act": act,
            "rew": step.reward,
            "cost": step.cost,
            "terminated": step.terminated,
            "truncated": step.truncated,
            "obs_next": self.inputs,
        }

    def advance(self, act: np.ndarray, active: np.ndarray | None = None) -> Transition:
        """Take and hold the actions. `inputs` is then a new array, for the true successors."""
        action, repeat = self.actor.to_environment(act), self.actor.action_repeat
        if self.watcher:
            steps = self.watcher(self, action, self.simulator.each_step([action] * repeat, active))
            return self.account(act, *summed(steps))
        if repeat > 1:
            return self.account(act, *self.simulator.hold(action, repeat, active))
        step = self.simulator.step(action, active)
        if active is not None:
            for values in step:
                values[~active] = 0
        return self.account(act, step, self._all if active is None else active)

    def account(self, act: np.ndarray, step: Transition, taken: np.ndarray) -> Transition:
        """Add a decision, for which each environment has taken so many steps."""
        totals = self.totals
        self.env_steps += int(taken.sum())
        totals.length[:] += taken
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
