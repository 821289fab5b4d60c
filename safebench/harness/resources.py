"""Where jobs run, and with what: this machine's cores and GPUs, or a Ray cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from safebench.errors import UsageError
from safebench.harness import cards, local, machine
from safebench.harness.display import Display
from safebench.harness.jobs import Run
from safebench.harness.scheduler import Executor, Patience, Scheduler
from safebench.parsing import Float, Int
from safebench.planning import memory
from safebench.planning.options import RunOptions
from safebench.planning.placement import belongs_on_gpu
from safebench.planning.plan import task_of
from safebench.processes.resources import gigabytes, usable_memory
from safebench.tasks.engines import require_engine
from safebench.text import say

Train = Callable[[Sequence[Run], Display], list[tuple[Run, str]]]
"""Trains the runs that have not finished, and gives those that failed, each with the reason."""
_RUN_OPTIONS = ("device", "threads", "updates", "workers", "checkpoint_seconds", "wandb")


class Scheduling(Patience):
    jobs: Int | None = None
    """Jobs at a time: as many as cores and memory allow, unless given."""
    jobs_per_gpu: Int | None = Field(
        None, description=f"The most on one GPU ({cards.JOBS_PER_GPU})."
    )
    ray: str | None = None
    """Run on a Ray cluster: HOST:PORT, or auto."""
    gpus_per_job: Float | None = None
    """On Ray; a fraction shares a GPU."""


OPTIONS = Scheduling.model_fields | {name: RunOptions.model_fields[name] for name in _RUN_OPTIONS}


@dataclass(frozen=True)
class Resources:
    options: RunOptions
    scheduling: Scheduling

    @classmethod
    def from_user(cls, values: Mapping[str, Any]) -> Self:
        per_run = {key: value for key, value in values.items() if key in _RUN_OPTIONS}
        given = Scheduling.from_user({k: values[k] for k in values if k not in per_run}, "option")
        for flag, count in (("--jobs", given.jobs), ("--jobs-per-gpu", given.jobs_per_gpu)):
            if count is not None and count < 1:
                raise UsageError(f"{flag} must be at least 1, got {count}.")
        if given.jobs_per_gpu is not None and given.ray is not None:
            raise UsageError("--jobs-per-gpu is for local jobs. With --ray, give --gpus-per-job.")
        if given.gpus_per_job is not None and given.ray is None:
            raise UsageError("--gpus-per-job is for --ray. For local jobs, give --jobs-per-gpu.")
        return cls(RunOptions.from_user(per_run, "option"), given)

    def require_memory(self, runs: Sequence[Run]) -> None:
        """Ray's nodes have their own memory, which each job checks there."""
        configs = [run.job.plan.config for run in runs if not run.folder.is_finished()]
        if configs and self.scheduling.ray is None:
            largest = max(configs, key=lambda c: sum(memory.memory_by_cause(c).values()))
            memory.require_memory(largest)

    @contextmanager
    def opened(self, out: Path, runs: Sequence[Run]) -> Iterator[Train]:
        """Ready to train runs like these, in `out`. Workers last until the block ends."""
        executor, on_gpu = self._executor(out, runs)

        def train(runs: Sequence[Run], display: Display) -> list[tuple[Run, str]]:
            return Scheduler(runs, executor, self.options, self.scheduling, on_gpu).run(display)

        with closing(executor):
            yield train

    def _executor(self, out: Path, runs: Sequence[Run]) -> tuple[Executor, Callable[[Run], bool]]:
        """Where the jobs run, and which of them get a GPU."""
        options, given = self.options, self.scheduling
        samplers = max((run.job.plan.samplers for run in runs), default=0)
        if given.ray is not None:
            from safebench.harness.cluster import RayExecutor, gpu_request

            share = gpu_request(options.device, given.gpus_per_job)
            ray = RayExecutor(
                given.ray, out, options, jobs=given.jobs, gpus=share, samplers=samplers
            )
            return ray, lambda _: share > 0
        _require_engines(runs)
        fitting = max(machine.usable_cores() // (machine.cores_per_job(options) + samplers), 1)
        gpus = cards.gpus_to_share(options.device)
        jobs, each = given.jobs or fitting, given.jobs_per_gpu or cards.JOBS_PER_GPU
        are_scarce = min(jobs, len(runs)) > each * len(gpus)

        def on_gpu(run: Run) -> bool:
            if not gpus or options.device != "auto":
                return bool(gpus)
            return belongs_on_gpu(run.job.plan.config, run.folder, cards_are_scarce=are_scarce)

        return local.LocalExecutor(_jobs_in_memory(jobs, runs), cards.Cards(gpus, each)), on_gpu


def _jobs_in_memory(wanted: int, runs: Sequence[Run]) -> int:
    needs = [
        memory.memory_of_a_job(run.job.plan.config) for run in runs if not run.folder.is_finished()
    ]
    free = usable_memory(free=True)
    if (fitting := machine.jobs_that_fit(needs, free)) >= min(wanted, len(needs)):
        return wanted
    say(
        f"Running {fitting} at a time, not {wanted}: a job needs up to {gigabytes(max(needs))} of "
        f"memory, and {gigabytes(free)} are free."
    )
    return fitting


def _require_engines(runs: Sequence[Run]) -> None:
    for run in runs:
        if run.job.plan.config.engine == "reference" and not run.folder.is_finished():
            return require_engine(task_of(run.job.plan))
