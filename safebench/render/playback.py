"""A run's policy in its first report episodes, one step at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from safebench.data import seeds
from safebench.data.episodes import LiveEpisodes
from safebench.evaluation.evaluator import unpack_policy
from safebench.planning.plan import stored_plan, task_of
from safebench.policy.files import read_policy
from safebench.runs.folder import RunFolder
from safebench.runs.results import ActionMode, PolicyName
from safebench.tasks.catalog import Task
from safebench.tasks.engines import open_simulator
from safebench.tasks.navigation.simulator import NavigationSimulator
from safebench.tasks.simulator import summed
from safebench.tasks.velocity.simulator import VelocitySimulator
from safebench.verdicts.numbers import legible


class Moment(NamedTuple):
    step: int
    reward: float
    cost: list[float]
    """So far, as is `reward`."""
    costly: bool
    ended: bool

    def __str__(self) -> str:
        return f"reward {legible(self.reward, 1)}, cost {', '.join(f'{c:g}' for c in self.cost)}"


def drawn_task(folder: RunFolder, *, evaluation: bool) -> Task:
    """Always on the fast engine, the only one whose scenes can be seen."""
    return task_of(stored_plan(folder), evaluation=evaluation, engine="fast")


def title_of(folder: RunFolder) -> str:
    record = folder.record()
    variant = " (variant)" if record.config.task_args else ""
    return f"{record.label or record.config.algorithm} on {record.config.task}{variant}"


class Playback:
    """Close `simulator` after use. It holds the scene of the moment last yielded."""

    def __init__(self, folder: RunFolder, policy: PolicyName, actions: ActionMode) -> None:
        record, self.task = folder.record(), drawn_task(folder, evaluation=True)
        self.title = title_of(folder)
        self.subtitle = (
            f"Seed {record.config.seed}, {policy} policy, {actions} actions, fast engine"
        )
        self._seed = record.config.seed
        self._random = seeds.generator(self._seed, "report") if actions == "sampled" else None
        actor = unpack_policy(read_policy(folder.path, policy))
        self._live = LiveEpisodes(open_simulator(self.task, 1), actor)
        simulator = self._live.simulator.unwrapped
        assert isinstance(simulator, NavigationSimulator | VelocitySimulator)
        self.simulator = simulator

    def episode(self, number: int) -> Iterator[Moment]:
        """From before the first step to after the last. `number` counts from 0."""
        live, totals = self._live, self._live.totals
        live.start(np.arange(1), seeds.episode_seeds(self._seed, "report", number, 1))
        now = Moment(0, 0.0, totals.cost[0].tolist(), costly=False, ended=False)
        yield now
        while not now.ended:
            act, held = live.actor.choose(live.inputs, self._random), []
            action, repeat = live.actor.to_environment(act), live.actor.action_repeat
            for step, running in live.simulator.each_step([action] * repeat):
                held.append((step, running))
                reward, cost = now.reward + step.reward.item(), (now.cost + step.cost[0]).tolist()
                ended = bool(step.terminated[0] or step.truncated[0])
                yield (now := Moment(now.step + 1, reward, cost, bool(step.cost.any()), ended))
            live.account(act, *summed(held))
