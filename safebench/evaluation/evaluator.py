"""Scores a policy on a fixed list of episodes, apart from all training state."""

from collections.abc import Callable, Sequence

import numpy as np

from safebench.algorithms.actor import Actor
from safebench.data import seeds
from safebench.data.episodes import STEPS_PER_TICK, Episodes, LiveEpisodes
from safebench.runs.records import ActionMode, PolicyName, Score
from safebench.statistics import mean_interval, verdict, worst_tenth, worst_verdict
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
    ) -> None:
        self.task, self._seed, self._phase, self._tick = task, seed, phase, tick
        self._episode_seeds = seeds.episode_seeds(seed, phase, 0, episodes)
        width = min(episodes, _WIDEST_FAST if task.engine == "fast" else _WIDEST_OTHER)
        self.simulator: Simulator = open_simulator(task, width, workers)

    def run(
        self, actor: Actor, actions: ActionMode, on_step: Callable[..., None] | None = None
    ) -> Episodes:
        random = seeds.generator(self._seed, self._phase) if actions == "sampled" else None
        live = LiveEpisodes(self.simulator, actor)
        live.on_step = on_step
        width, waves, steps = self.simulator.num_envs, [], 0
        for first in range(0, len(self._episode_seeds), width):
            wave = self._episode_seeds[first : first + width]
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
        limit: Sequence[float],
        policy: PolicyName,
        actions: ActionMode,
        policy_env_steps: int,
    ) -> Score:
        reward = mean_interval(episodes.reward)
        costs = [mean_interval(column) for column in episodes.cost.T]
        several = len(episodes) > 1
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
                "cost": [cost.mean for cost in costs],
                "cost_low": [cost.low for cost in costs] if several else None,
                "cost_high": [cost.high for cost in costs] if several else None,
                "length": episodes.length.mean(),
                "share_over_limit": (episodes.cost > limit).any(axis=1).mean(),
                "cost_worst_tenth": [worst_tenth(column) for column in episodes.cost.T],
                "info": dict(zip(self.task.info_keys, episodes.info.mean(axis=0), strict=True)),
                "verdict": worst_verdict(map(verdict, costs, limit)),
            }
        )

    def close(self) -> None:
        self.simulator.close()
