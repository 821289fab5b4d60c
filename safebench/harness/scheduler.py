"""Sees every run through to a result or a named failure, on any executor.

It keeps nothing on disk: the run folders are the state, so it can be killed at any moment.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from pydantic import Field

from safebench.common.errors import RunError, UsageError
from safebench.common.parsing import Declared, Float, Int
from safebench.harness.jobs import PlannedRun, log_file, longest_first
from safebench.harness.local import JOBS_PER_GPU, Watchdog
from safebench.harness.status import Display, read_state
from safebench.harness.worker import Assignment, Outcome
from safebench.planning.options import RunOptions
from safebench.runs.writer import RunWriter

_TICK_SECONDS = 0.5


class Scheduling(Declared):
    retries: Int = Field(3, ge=0, le=1000)
    """Further tries, from its checkpoint, for a job that is killed or goes silent."""
    silence_seconds: Float = Field(600, gt=0)
    """A job that shows no progress for this long is killed."""
    jobs: Int | None = Field(None, ge=1)
    """Jobs at a time: as many as cores and memory allow, unless given."""
    jobs_per_gpu: Int | None = Field(
        None, ge=1, description=f"The most on one GPU ({JOBS_PER_GPU})."
    )
    ray: str | None = None
    """Run on a Ray cluster: HOST:PORT, or auto."""
    gpus_per_job: Float | None = None
    """On Ray; a fraction shares a GPU."""


class Executor(Protocol):
    def has_room(self, on_gpu: bool) -> bool: ...

    def submit(self, assignment: Assignment) -> None: ...

    def collect(self, seconds: float) -> dict[Path, Outcome]:
        """The jobs that have ended, by folder, after waiting at most `seconds` for one."""

    def close(self) -> None:
        """Stop every job, and leave no process behind."""


class Scheduler:
    """Runs wait for a GPU or for the CPU apart, so that a full card keeps no core idle."""

    def __init__(
        self,
        runs: Sequence[PlannedRun],
        executor: Executor,
        options: RunOptions,
        scheduling: Scheduling,
        on_gpu: Callable[[PlannedRun], bool],
    ) -> None:
        self._executor, self._options, self._scheduling = executor, options, scheduling
        unfinished = [run for run in longest_first(runs) if not run.folder.is_finished()]
        self._on_gpu = {run.folder.path: on_gpu(run) for run in unfinished}
        self._queues: dict[bool, deque[PlannedRun]] = {True: deque(), False: deque()}
        for run in reversed(unfinished):
            self._put_first(run)
        self._total, self._finished = len(runs), len(runs) - len(unfinished)
        self._sharing: dict[str, list[PlannedRun]] = defaultdict(list)
        for run in runs:
            self._sharing[run.config.training_key()].append(run)
        self._waiting: list[PlannedRun] = []
        """For a job whose training they share."""
        self._active: dict[Path, PlannedRun] = {}
        self._elsewhere: list[tuple[PlannedRun, Watchdog]] = []
        self._deaths: Counter[Path] = Counter()
        self._failures: list[tuple[PlannedRun, str]] = []

    def run(self, display: Display) -> list[tuple[PlannedRun, str]]:
        """Returns the runs that failed, each with the reason."""
        self._display = display
        while any(self._queues.values()) or self._active or self._elsewhere:
            self._look_elsewhere()
            for on_gpu, queue in self._queues.items():
                while queue and self._executor.has_room(on_gpu):
                    self._start(queue.popleft())
            for path, outcome in self._executor.collect(_TICK_SECONDS).items():
                while self._waiting:
                    self._put_first(self._waiting.pop())
                self._settle(self._active.pop(path), outcome)
            if display.is_due():
                self._show()
        return self._failures

    def _put_first(self, run: PlannedRun) -> None:
        self._queues[self._on_gpu[run.folder.path]].appendleft(run)

    def _start(self, run: PlannedRun) -> None:
        if run.folder.is_finished():
            return self._finish(run)
        if not run.folder.path.is_dir():
            return self._fail(run, f"its folder {run.folder.path} has vanished")
        if run.folder.is_owned():
            return self._settle(run, Outcome(kind="busy"))
        others = [other.folder for other in self._sharing[run.config.training_key()]]
        trained = [
            each.path.absolute() for each in others if each.is_finished() and each.checkpoints()
        ]
        if not trained and any(each.path.absolute() in self._active for each in others):
            return self._waiting.append(run)
        gpu = self._options.device.replace("auto", "cuda")
        device = gpu if self._on_gpu[run.folder.path] else "cpu"
        assignment = Assignment(
            path=run.folder.path.absolute(),
            sources=run.job.plan.sources | ({"training": trained[0]} if trained else {}),
            options=self._options.model_copy(update={"device": device}),
            samplers=run.job.plan.samplers,
            silence_seconds=self._scheduling.silence_seconds,
        )
        self._executor.submit(assignment)
        self._active[assignment.path] = run
        self._display.started(run.title)

    def _settle(self, run: PlannedRun, outcome: Outcome) -> None:
        if outcome.kind == "finished" or run.folder.is_finished():
            self._finish(run)
        elif outcome.kind == "busy":
            self._elsewhere.append((run, Watchdog(run.folder)))
            self._display.event(f"left to another process: {run.title}")
        elif outcome.kind == "died" and self._deaths[run.folder.path] < self._scheduling.retries:
            self._deaths[run.folder.path] += 1
            count = f"{self._deaths[run.folder.path]} of {self._scheduling.retries}"
            self._retry(run, count, outcome.reason)
        elif outcome.kind == "gpu-memory":  # Each retry has fewer jobs beside it, so they end.
            self._retry(run, "with fewer jobs beside it", "it ran out of GPU memory")
        else:
            self._fail(run, outcome.reason)

    def _retry(self, run: PlannedRun, how: str, reason: str) -> None:
        self._note(run, reason)
        self._display.event(f"retry {how}: {run.title}: {reason}")
        self._put_first(run)

    def _look_elsewhere(self) -> None:
        """Take back the runs that another process has finished or let go of.

        A stuck run gets twice the usual time, so that its own harness acts first.
        """
        waiting, self._elsewhere = self._elsewhere, []
        for run, watchdog in waiting:
            if not run.folder.is_owned():
                self._put_first(run)
            elif watchdog.seconds() > 2 * self._scheduling.silence_seconds:
                self._fail(run, "another process holds the run and shows no progress")
            else:
                self._elsewhere.append((run, watchdog))

    def _finish(self, run: PlannedRun) -> None:
        self._finished += 1
        scores = read_state(run.folder).scores()
        self._display.event(f"finished {self._finished}/{self._total}: {run.title}: {scores}")

    def _fail(self, run: PlannedRun, reason: str) -> None:
        self._failures.append((run, reason))
        self._note(run, reason)
        self._display.event(f"failed: {run.title}: {reason}")
        # A killed worker cannot record its own failure. The disk may be full, or the run taken.
        with suppress(OSError, UsageError, RunError), RunWriter(run.folder) as writer:
            if not run.folder.is_finished():
                writer.update(status="failed", error=reason)

    def _note(self, run: PlannedRun, reason: str) -> None:
        with suppress(OSError), log_file(run.folder).open("a", encoding="utf-8") as log:
            log.write(f"--- ended: {reason}\n")

    def _show(self) -> None:
        watched = [*self._active.values(), *(run for run, _ in self._elsewhere)]
        states = [read_state(run.folder) for run in watched]
        running = [state for state in states if state.status == "running"]
        counts = {"finished": self._finished, "running": len(running)}
        counts["failed"] = len(self._failures)
        self._display.show(counts | {"planned": self._total - sum(counts.values())}, running)
