"""Where jobs run, and with what: this machine's cores and GPUs, or a Ray cluster."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any, Self

from safebench.common.errors import UsageError
from safebench.common.machine import gigabytes, usable_cores, usable_memory
from safebench.common.text import say
from safebench.harness import local
from safebench.harness.jobs import PlannedRun
from safebench.harness.scheduler import Executor, Scheduler, Scheduling
from safebench.harness.status import Display
from safebench.planning import resources
from safebench.planning.options import RunOptions
from safebench.planning.plan import task_of
from safebench.tasks.engines import require_engine

Train = Callable[[Sequence[PlannedRun], Display], list[tuple[PlannedRun, str]]]
"""Trains the runs that have not finished, and gives those that failed, each with the reason."""
_RUN_OPTIONS = ("device", "threads", "updates", "workers", "checkpoint_seconds", "wandb")
OPTIONS = Scheduling.model_fields | {name: RunOptions.model_fields[name] for name in _RUN_OPTIONS}


@dataclass(frozen=True)
class Resources:
    options: RunOptions
    scheduling: Scheduling

    @classmethod
    def from_user(cls, values: Mapping[str, Any]) -> Self:
        per_run = {key: value for key, value in values.items() if key in _RUN_OPTIONS}
        given = Scheduling.from_user({k: values[k] for k in values if k not in per_run}, "option")
        if given.jobs_per_gpu is not None and given.ray is not None:
            raise UsageError("--jobs-per-gpu is for local jobs. With --ray, give --gpus-per-job.")
        if given.gpus_per_job is not None and given.ray is None:
            raise UsageError("--gpus-per-job is for --ray. For local jobs, give --jobs-per-gpu.")
        return cls(RunOptions.from_user(per_run, "option"), given)

    def require_memory(self, runs: Sequence[PlannedRun]) -> None:
        """Ray's nodes have their own memory, which each job checks there."""
        configs = [run.config for run in runs if not run.folder.is_finished()]
        if configs and self.scheduling.ray is None:
            largest = max(configs, key=lambda c: sum(resources.memory_by_cause(c).values()))
            resources.require_memory(largest)

    @contextmanager
    def opened(self, out: Path, runs: Sequence[PlannedRun]) -> Iterator[Train]:
        """Ready to train runs like these, in `out`. Workers last until the block ends."""
        executor, on_gpu = self._executor(out, runs)

        def train(runs: Sequence[PlannedRun], display: Display) -> list[tuple[PlannedRun, str]]:
            return Scheduler(runs, executor, self.options, self.scheduling, on_gpu).run(display)

        with closing(executor):
            yield train

    def _executor(
        self, out: Path, runs: Sequence[PlannedRun]
    ) -> tuple[Executor, Callable[[PlannedRun], bool]]:
        """Where the jobs run, and which of them get a GPU."""
        options, given = self.options, self.scheduling
        samplers = max((run.job.plan.samplers for run in runs), default=0)
        if given.ray is not None:
            from safebench.harness.cluster import RayExecutor

            ray = RayExecutor(out, options, given, samplers)
            return ray, lambda _: ray.uses_gpus
        to_do = [run for run in runs if not run.folder.is_finished()]
        if hosted := next((run for run in to_do if run.config.engine == "reference"), None):
            require_engine(task_of(hosted.job.plan))
        fitting = max(usable_cores() // (local.cores_per_job(options) + samplers), 1)
        gpus = gpus_to_share(options.device)
        jobs, each = given.jobs or fitting, given.jobs_per_gpu or local.JOBS_PER_GPU
        are_scarce = min(jobs, len(runs)) > each * len(gpus)

        def on_gpu(run: PlannedRun) -> bool:
            if not gpus or options.device != "auto":
                return bool(gpus)
            return resources.belongs_on_gpu(run.config, run.folder, cards_are_scarce=are_scarce)

        return local.LocalExecutor(_jobs_in_memory(jobs, to_do), local.GpuPool(gpus, each)), on_gpu


def _jobs_in_memory(wanted: int, runs: Sequence[PlannedRun]) -> int:
    needs = [resources.memory_of_a_job(run.config) for run in runs]
    free = usable_memory(free=True)
    if (fitting := jobs_that_fit(needs, free)) >= min(wanted, len(needs)):
        return wanted
    say(
        f"Running {fitting} at a time, not {wanted}: a job needs up to {gigabytes(max(needs))} of "
        f"memory, and {gigabytes(free)} are free."
    )
    return fitting


def jobs_that_fit(needs: Iterable[int], memory: int) -> int:
    """How many jobs may run at a time, whichever they are. One always may."""
    return max(sum(total <= memory for total in accumulate(sorted(needs, reverse=True))), 1)


def gpus_to_share(device: str) -> Sequence[str | None]:
    """The cards that `--device` allows, for `GpuPool`."""
    if device not in ("auto", "cuda"):
        return [] if device == "cpu" else [None]
    gpus = _visible_gpus()
    if device == "cuda" and not gpus:
        raise UsageError(
            "--device cuda needs a GPU, and neither CUDA_VISIBLE_DEVICES nor nvidia-smi lists one."
        )
    return gpus if device == "cuda" or (gpus and _torch_has_cuda()) else []


def _visible_gpus() -> list[str]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        listed = _output_of("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")
    # CUDA reads no further than the first entry that names no card.
    names = listed.replace(",", " ").split()
    return list(
        takewhile(lambda name: name.isdecimal() or name.startswith(("GPU-", "MIG-")), names)
    )


def _torch_has_cuda() -> bool:
    """It has none if it was built for the CPU, or for a newer driver."""
    question = "import torch; print(torch.cuda.is_available())"
    return _output_of(sys.executable, "-P", "-c", question).strip() == "True"


def _output_of(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=120, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
