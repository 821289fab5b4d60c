"""Plays a policy on a fixed list of episodes, apart from all training state."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from safebench.common.text import counted, say
from safebench.data import seeds
from safebench.data.episodes import STEPS_PER_TICK, Agent, Episodes, LiveEpisodes, Watcher
from safebench.evaluation.controller import ControllerActor, stored_controller
from safebench.policy.acting import PolicyShape
from safebench.policy.actor import Actor
from safebench.policy.files import observation_space
from safebench.runs.folder import RunFolder
from safebench.runs.records import constraint_columns
from safebench.runs.results import ActionMode
from safebench.tasks.catalog import Task
from safebench.tasks.engines import open_simulator
from safebench.tasks.simulator import Simulator

# Which noise an episode gets depends on the width, so that follows from the engine and list alone.
_WIDEST_FAST, _WIDEST_OTHER = 128, 10
_SECONDS_BETWEEN_LINES = 10


class Evaluator:
    """Runs every listed episode to its end, so short ones are not favoured."""

    def __init__(
        self,
        task: Task,
        seed: int,
        phase: seeds.Phase,
        episodes: int,
        workers: int = 0,
        tick: Callable[[], None] = lambda: None,
        first: int = 0,
    ) -> None:
        self.task, self._seed, self._phase, self._tick = task, seed, phase, tick
        self._first, self._count, self._workers = first, episodes, workers
        width = min(episodes, _WIDEST_FAST if task.engine == "fast" else _WIDEST_OTHER)
        self.simulator: Simulator = open_simulator(task, width, workers)
        self._played, self._next_line = 0, time.monotonic() + _SECONDS_BETWEEN_LINES

    def run(
        self,
        actor: Agent,
        actions: ActionMode,
        watcher: Watcher | None = None,
        count: int | None = None,
        skip: int = 0,
    ) -> Episodes:
        """All the listed episodes or, after the first `skip`, the next `count`."""
        listed = seeds.episode_seeds(
            self._seed, self._phase, self._first + skip, count or self._count
        )
        # Each part of the list has noise of its own, or it would repeat that of the part before.
        random = seeds.generator(self._seed, self._phase, skip) if actions == "sampled" else None
        return self.play(actor, listed, random, watcher)

    def without_filter(self, episodes: int) -> "Evaluator":
        """For the first so many of the same list."""
        task = self.task.behind(None)
        return Evaluator(task, self._seed, self._phase, episodes, self._workers, self._tick)

    def onward(self, actor: Agent, actions: ActionMode, played: int) -> Callable[[int], Episodes]:
        """Gives the next so many episodes at each call, after the first `played`."""

        def play(count: int) -> Episodes:
            nonlocal played
            played += count
            return self.run(actor, actions, count=count, skip=played - count)

        return play

    def play(
        self,
        actor: Agent,
        listed: np.ndarray,
        random: np.random.Generator | None = None,
        watcher: Watcher | None = None,
    ) -> Episodes:
        """The episodes with these seeds. Actions are greedy unless there is a generator."""
        if not isinstance(actor, ControllerActor):
            return Episodes.join(list(self._waves(actor, listed, random, watcher)))
        if self.simulator.num_envs > 1:  # A controller plays one episode at a time.
            self.simulator.close()
            self.simulator = open_simulator(self.task, 1)
        return Episodes.join(actor.supervise(self._waves(actor, listed, None, watcher), listed))

    def _waves(
        self,
        actor: Agent,
        listed: np.ndarray,
        random: np.random.Generator | None,
        watcher: Watcher | None,
    ) -> Iterator[Episodes]:
        live, width, steps = LiveEpisodes(self.simulator, actor), self.simulator.num_envs, 0
        live.watcher = watcher
        for first in range(0, len(listed), width):
            wave = listed[first : first + width]
            ids = np.arange(len(wave))
            live.start(ids, wave)
            running = np.arange(width) < len(wave)
            while running.any():
                step = live.advance(
                    actor.choose(live.inputs, random), None if running.all() else running
                )
                running = running & ~(step.terminated | step.truncated)
                steps += 1
                if steps % STEPS_PER_TICK == 0:
                    self._tick()
                    self._show_progress(len(listed) - first)
            self._played += len(wave)
            yield live.finished(ids)

    def _show_progress(self, left: int) -> None:
        if self._phase == "report" and (now := time.monotonic()) >= self._next_line:
            self._next_line = now + _SECONDS_BETWEEN_LINES
            say(f"scoring: {counted(self._played, 'episode')} played, {left:,} until the next look")

    def close(self) -> None:
        self.simulator.close()


def unpack_policy(packed: Mapping[str, Any]) -> Actor | ControllerActor:
    shape = PolicyShape.model_validate(packed["shape"])
    if stored := packed.get("controller"):
        folder = RunFolder(stored["run"])
        load, costs = partial(stored_controller, folder, stored), folder.record().config.constraints
        return ControllerActor(shape, observation_space(packed), len(costs), load)
    return Actor(shape, packed["weights"])


def episode_rows(
    episodes: Episodes,
    task: Task,
    phase: str,
    env_steps: int | None = None,
    policy: str = "",
    actions: str = "sampled",
) -> list[dict[str, Any]]:
    """`env_steps` dates evaluation episodes by the policy that they ran."""
    when = episodes.env_steps if env_steps is None else np.full(len(episodes), env_steps)
    names = ["seed", "reward", *constraint_columns("cost", task.constraints), "length"]
    names += [f"info.{key}" for key in task.info_keys]
    columns = [episodes.seed, episodes.reward, *episodes.cost.T, episodes.length, *episodes.info.T]
    return [
        {"phase": phase, "env_steps": steps, "policy": policy, "actions": actions}
        | dict(zip(names, values, strict=True))
        for steps, *values in zip(when.tolist(), *(c.tolist() for c in columns), strict=True)
    ]
