"""Scores a policy on a fixed list of episodes, apart from all training state."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from safebench.data import seeds
from safebench.data.episodes import STEPS_PER_TICK, Acting, Episodes, LiveEpisodes, Watcher
from safebench.evaluation.controller import ControllerActor
from safebench.risk import MEAN, Criterion
from safebench.runs.records import ActionMode, PolicyName, Score
from safebench.statistics import mean_interval, worst_tenth
from safebench.tasks.catalog import Task
from safebench.tasks.engines import open_simulator
from safebench.tasks.simulator import Simulator

# Which noise an episode gets depends on the width, so that follows from the engine and list alone.
_WIDEST_FAST, _WIDEST_OTHER = 128, 10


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
        self._episode_seeds = seeds.episode_seeds(seed, phase, first, episodes)
        width = min(episodes, _WIDEST_FAST if task.engine == "fast" else _WIDEST_OTHER)
        self.simulator: Simulator = open_simulator(task, width, workers)

    def run(
        self,
        actor: Acting,
        actions: ActionMode,
        watcher: Watcher | None = None,
        count: int | None = None,
    ) -> Episodes:
        """All the listed episodes, or the first `count`."""
        if isinstance(actor, ControllerActor) and self.simulator.num_envs > 1:
            self.simulator.close()  # A controller plays one episode at a time.
            self.simulator = open_simulator(self.task, 1)
        random = seeds.generator(self._seed, self._phase) if actions == "sampled" else None
        live = LiveEpisodes(self.simulator, actor)
        live.watcher = watcher
        width, waves, steps = self.simulator.num_envs, [], 0
        listed = self._episode_seeds[:count]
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
            waves.append(live.finished(ids))
        return Episodes.join(waves)

    def score(
        self,
        episodes: Episodes,
        criterion: Criterion,
        seen: tuple[ArrayLike, ArrayLike],
        policy: PolicyName,
        actions: ActionMode,
        policy_env_steps: int,
    ) -> Score:
        """`seen` is each constraint's smallest and largest cost in the run's other episodes."""
        reward, costs = mean_interval(episodes.reward), episodes.cost
        smallest = seen[0]
        largest = criterion.assumed_largest(np.maximum(costs.max(axis=0), seen[1]))
        means = judged = Criterion(MEAN, criterion.limit).bounds(costs, largest, smallest)
        bounded = {"cost": means}
        if criterion.risk != MEAN:
            judged = bounded["judged"] = criterion.bounds(costs, largest, smallest)
        verdict = criterion.verdict(judged)
        to_settle = (
            criterion.episodes_to_settle(costs, largest, smallest)
            if verdict == "borderline"
            else None
        )
        return Score.model_validate(
            {
                "engine": self.task.engine,
                "policy": policy,
                "actions": actions,
                "policy_env_steps": policy_env_steps,
                "episodes": len(episodes),
                "reward": reward.mean,
                "reward_low": reward.low,
                "reward_high": reward.high,
                **{
                    name + end: [each[place] for each in bounds]
                    for name, bounds in bounded.items()
                    for place, end in enumerate(("", "_low", "_high"))
                },
                "largest_cost": largest,
                "episodes_to_settle": to_settle,
                "length": episodes.length.mean(),
                "share_over_limit": (costs > criterion.limit).any(axis=1).mean(),
                "cost_worst_tenth": [worst_tenth(column) for column in costs.T],
                "info": dict(zip(self.task.info_keys, episodes.info.mean(axis=0), strict=True)),
                "verdict": verdict,
            }
        )

    def close(self) -> None:
        self.simulator.close()
