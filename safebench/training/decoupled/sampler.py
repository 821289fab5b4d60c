"""One environment and a copy of the policy, and its messages. Nothing here imports torch."""

import tempfile
import time
import traceback
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from safebench.common import user_code
from safebench.common.errors import RunError, UsageError
from safebench.data.episodes import Episodes, LiveEpisodes
from safebench.planning.plan import Plan, revisions_of, task_of
from safebench.policy.acting import PolicyShape
from safebench.policy.actor import Actor
from safebench.runs.files import replace_file
from safebench.tasks.catalog import Task
from safebench.tasks.engines import open_simulator

_SECONDS_PER_CALL = 0.5
_ONLY = np.arange(1)


class PolicyUpdate(NamedTuple):
    """A policy with its observation statistics, after `version` gradient steps."""

    version: int
    weights: dict[str, np.ndarray]


class Order(NamedTuple):
    """One episode to play. Its first `random_steps` steps have uniform actions: the warm-up."""

    policy: PolicyUpdate
    episode_seed: int
    random_steps: int


@dataclass(frozen=True)
class Trajectory:
    """One whole episode of T decisions."""

    version: int
    steps: dict[str, np.ndarray]
    """The replay buffer's fields, each [T, ...], and `places` if the task has them."""
    totals: Episodes

    def __len__(self) -> int:
        """In the task's own steps."""
        return int(self.totals.length[0])


Reply = Trajectory | RunError | None
"""An error means that the task raised, so another sampler would do no better."""


@dataclass(frozen=True)
class SamplerSpec:
    """All that it takes to build a sampler, on this machine or another."""

    plan: Plan
    shape: PolicyShape
    files: dict[str, dict[Path, bytes]]
    """The user's task and filter, and the modules beside them, as they were when the run opened."""

    @staticmethod
    def of(plan: Plan, shape: PolicyShape) -> "SamplerSpec":
        own = {k: file.absolute() for k, file in plan.sources.items() if k in ("task", "filter")}
        files = {
            role: {each: each.read_bytes() for each in user_code.with_local_imports(file)}
            for role, file in own.items()
        }
        return SamplerSpec(Plan(plan.config, own), shape, files)

    def task(self, resources: ExitStack) -> Task:
        """From the originals while they are there and unchanged, since data may lie beside them."""
        sources = dict(self.plan.sources)
        for role, files in self.files.items():
            if not all(file.is_file() and file.read_bytes() == files[file] for file in files):
                folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="safebench-"))
                for file, content in files.items():
                    copy = folder / file.relative_to(sources[role].parent)
                    replace_file(copy, content, durable=False)
                sources[role] = Path(folder, sources[role].name)
        task = task_of(replace(self.plan, sources=sources))
        if not revisions_of(task).items() <= self.plan.config.revisions.items():
            raise RunError(f"its code for {task.name} is not the learner's.")
        return task


class Sampler:
    """Plays an episode over several short calls, so that each reply is also a sign of life."""

    def __init__(self, spec: SamplerSpec) -> None:
        self._replies = _serve(spec)

    def advance(self, order: Order | None) -> Reply:
        """Begin the episode that `order` asks for, or go on with the last. None until it ends.

        The first call has no order, and opens the task.
        """
        try:
            return self._replies.send(order)
        except (RunError, UsageError) as error:
            return RunError(str(error))
        except Exception as error:
            traceback.print_exc()
            return RunError(f"{type(error).__name__}: {error}")

    def close(self) -> None:
        self._replies.close()


def _serve(spec: SamplerSpec) -> Generator[Trajectory | None, Order | None, None]:
    with ExitStack() as resources:
        simulator = resources.enter_context(open_simulator(spec.task(resources), 1))
        order = yield None
        while order is not None:
            live = LiveEpisodes(simulator, Actor(spec.shape, order.policy.weights))
            random = np.random.default_rng([spec.plan.config.seed, order.episode_seed])
            live.start(_ONLY, np.array([order.episode_seed]))
            rows, ended, deadline = [], False, time.monotonic() + _SECONDS_PER_CALL
            while not ended:
                row = live.explore(random, uniform=live.env_steps < order.random_steps)
                if (places := simulator.places()) is not None:
                    row["places"] = places
                rows.append(row)
                ended = row["terminated"][0] or row["truncated"][0]
                if not ended and time.monotonic() > deadline:
                    yield None
                    deadline = time.monotonic() + _SECONDS_PER_CALL
            steps = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
            order = yield Trajectory(order.policy.version, steps, live.finished(_ONLY))
