"""One environment and a copy of the policy. Nothing here imports torch."""

import tempfile
import time
import traceback
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from safebench import user_code
from safebench.algorithms.actor import Actor, PolicyShape
from safebench.data.episodes import LiveEpisodes
from safebench.errors import RunError, UsageError
from safebench.planning.plan import Plan, task_of
from safebench.tasks.catalog import Task
from safebench.tasks.engines import open_simulator
from safebench.tasks.simulator import Simulator
from safebench.training.decoupled.messages import Failure, Order, Reply, Trajectory

_SECONDS_PER_CALL = 0.5
_ONLY = np.arange(1)


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a sampler, on this machine or another."""

    plan: Plan
    shape: PolicyShape
    files: dict[Path, bytes]
    """The user's task file and the modules beside it, as they were when the run was opened."""

    @staticmethod
    def of(plan: Plan, shape: PolicyShape) -> "Blueprint":
        own = plan.sources.get("task")
        files = user_code.with_local_imports(own.absolute()) if own else []
        sources = {"task": own.absolute()} if own else {}
        return Blueprint(Plan(plan.config, sources), shape, {f: f.read_bytes() for f in files})

    def task(self, resources: ExitStack) -> Task:
        """From the originals while they are there and unchanged, since data may lie beside them."""
        plan = self.plan
        if not all(file.is_file() and file.read_bytes() == self.files[file] for file in self.files):
            folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="safebench-"))
            own = plan.sources["task"]
            for file, content in self.files.items():
                copy = folder / file.relative_to(own.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
            plan = replace(plan, sources={"task": Path(folder, own.name)})
        task = task_of(plan)
        if task.revision != plan.config.revisions["task"]:
            raise RunError(f"its code for {task.name} is not the learner's.")
        return task


class Sampler:
    """Plays an episode over several short calls, so that each reply is also a sign of life."""

    _simulator: Simulator

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, self._resources = blueprint, ExitStack()
        self._episode: _Episode | None = None

    def advance(self, order: Order | None) -> Reply:
        """Begin the episode that `order` asks for, or go on with the last. None until it ends.

        The first call has no order, and opens the task.
        """
        try:
            return self._advance(order)
        except (RunError, UsageError) as error:
            return Failure(str(error))
        except Exception as error:
            traceback.print_exc()
            return Failure(f"{type(error).__name__}: {error}")

    def close(self) -> None:
        self._resources.close()

    def _advance(self, order: Order | None) -> Trajectory | None:
        if order is not None:
            actor = Actor(self._blueprint.shape, order.policy.weights)
            live = LiveEpisodes(self._simulator, actor)
            self._episode = _Episode(live, order, self._blueprint.plan.config.seed)
        elif self._episode is None:
            task = self._blueprint.task(self._resources)
            self._simulator = self._resources.enter_context(open_simulator(task, 1))
            return None
        deadline = time.monotonic() + _SECONDS_PER_CALL
        while not self._episode.step():
            if time.monotonic() > deadline:
                return None
        return self._episode.trajectory()


class _Episode:
    def __init__(self, live: LiveEpisodes, order: Order, run_seed: int) -> None:
        self._live, self._order = live, order
        self._random = np.random.default_rng([run_seed, order.episode_seed])
        self._rows: list[dict[str, np.ndarray]] = []
        live.start(_ONLY, np.array([order.episode_seed]))

    def step(self) -> bool:
        """Whether that ended the episode."""
        live, inputs = self._live, self._live.inputs
        if live.env_steps < self._order.random_steps:
            act = live.actor.random_actions(1, self._random)
        else:
            act = live.actor.choose(inputs, self._random)
        step = live.advance(act)
        row = {"obs": inputs, "act": act, "rew": step.reward, "cost": step.cost}
        row |= {"terminated": step.terminated, "truncated": step.truncated, "obs_next": live.inputs}
        if (places := live.simulator.places()) is not None:
            row["places"] = places
        self._rows.append(row)
        return bool(step.terminated[0] or step.truncated[0])

    def trajectory(self) -> Trajectory:
        steps = {name: np.concatenate([row[name] for row in self._rows]) for name in self._rows[0]}
        return Trajectory(self._order.policy.version, steps, self._live.finished(_ONLY))
