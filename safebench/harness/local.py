"""Worker processes on this machine: starting and ending them, and their cores and GPUs."""

import os
import select
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from safebench.common.processes import Child
from safebench.harness.worker import GRACE_SECONDS, Assignment, Outcome
from safebench.planning.options import RunOptions
from safebench.runs.folder import RunFolder

# -P: a `random.py` in the user's folder must not stand in for the standard one.
WORKER_COMMAND = [sys.executable, "-P", "-u", "-m", "safebench.harness.worker"]
_LONGEST_TICK = 5
_THREAD_POOLS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
JOBS_PER_GPU = 4
"""Each job holds its own CUDA context, and the card serves one context at a time."""


def cores_per_job(options: RunOptions) -> int:
    """Collection and updates take turns, so a job needs the larger of their counts."""
    return max(options.threads, options.workers)


def thread_limits(options: RunOptions) -> dict[str, str]:
    """Without these, each library in each worker starts a thread for every core."""
    limits = dict.fromkeys(_THREAD_POOLS, str(options.threads))
    return limits | {"NUMBA_NUM_THREADS": str(cores_per_job(options))}


class Watchdog:
    """How long a run's pulse has stood still.

    It compares no two machines' clocks, and leaves out time in which the watcher did not run
    either, as when a laptop sleeps or a scheduler suspends the whole job.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._pulse = folder, folder.pulse()
        self._checked, self._seconds = time.monotonic(), 0.0

    def seconds(self) -> float:
        now, pulse = time.monotonic(), self._folder.pulse()
        tick = min(now - self._checked, _LONGEST_TICK)
        self._seconds = self._seconds + tick if pulse == self._pulse else 0.0
        self._checked, self._pulse = now, pulse
        return self._seconds


class JobProcess:
    """One worker process. It takes job after job, to save on imports."""

    def __init__(self, options: RunOptions, cwd: Path | None = None) -> None:
        self._process = Child(
            WORKER_COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | thread_limits(options),
            cwd=cwd,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout

    def fileno(self) -> int:
        return self._answers.fileno()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def start(self, assignment: Assignment) -> None:
        self.assignment, self._watchdog = assignment, Watchdog(RunFolder(assignment.path))
        with suppress(BrokenPipeError):  # `poll` reports the death.
            self._requests.write(assignment.model_dump_json().encode() + b"\n")
            self._requests.flush()

    def poll(self) -> Outcome | None:
        """The job's outcome once there is one."""
        alive = self.is_alive()
        readable = wait_for([self], 0)
        line = self._answers.readline() if readable else b""
        if line.endswith(b"\n"):
            return Outcome.model_validate_json(line)
        if readable or not alive:
            self.kill(after=1)
            return Outcome(kind="died", reason=self._process.cause_of_death())
        if self._watchdog.seconds() > self.assignment.silence_seconds:
            self._process.send_signal(signal.SIGUSR1)
            self.kill(after=1)
            seconds = self.assignment.silence_seconds
            return Outcome(kind="died", reason=f"no sign of progress for {seconds:g} s")
        return None

    def interrupt(self) -> None:
        """Ask it to stop its job, and then to exit."""
        self._process.terminate()
        with suppress(BrokenPipeError):
            self._requests.close()

    def kill(self, after: float = 0) -> None:
        """End the worker and whatever it started, once it has had `after` seconds to exit."""
        self._process.end(after)
        self._answers.close()
        with suppress(BrokenPipeError):
            self._requests.close()


def wait_for(workers: Iterable[JobProcess], seconds: float) -> bool:
    """Whether one of them has something to say within that time."""
    poller = select.poll()  # Unlike `select.select`, it takes descriptors past 1,024.
    for worker in workers:
        poller.register(worker, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def stop(workers: Sequence[JobProcess]) -> None:
    """Give the workers a moment to record where they are. A second Ctrl-C cuts it short."""
    deadline = time.monotonic() + GRACE_SECONDS
    try:
        for worker in workers:
            worker.interrupt()
        for worker in workers:
            worker.kill(after=max(deadline - time.monotonic(), 0))
    finally:
        for worker in workers:
            worker.kill()


class GpuPool:
    """Shares GPUs out. `visible` has a `CUDA_VISIBLE_DEVICES` for each; None leaves it as it is."""

    def __init__(self, visible: Sequence[str | None], jobs_each: int = JOBS_PER_GPU) -> None:
        self._caps = dict.fromkeys(visible, jobs_each)
        self._card: dict[Hashable, str | None] = {}
        self._peak_sharing: dict[Hashable, int] = {}

    def has_room(self) -> bool:
        return bool(self._room())

    def take(self, job: Hashable) -> dict[str, str]:
        """Put a job on the card with most room. Gives the variables that its process needs."""
        ((card, _),) = self._room().most_common(1)
        self._card[job] = card
        together = [other for other, theirs in self._card.items() if theirs == card]
        for other in together:
            self._peak_sharing[other] = max(self._peak_sharing.get(other, 0), len(together))
        return {} if card is None else {"CUDA_VISIBLE_DEVICES": card}

    def halve_capacity(self, job: Hashable) -> bool:
        """Halve the jobs on the card of one that ran out of memory. False if it was there alone."""
        card, together = self._card[job], self._peak_sharing[job]
        if together > 1:
            self._caps[card] = min(self._caps[card], together // 2)
        return together > 1

    def release(self, job: Hashable) -> None:
        del self._card[job], self._peak_sharing[job]

    def _room(self) -> Counter[str | None]:
        return Counter(self._caps) - Counter(self._card.values())


class LocalExecutor:
    """Up to `jobs` workers at a time, of which those on a GPU are shared out over `cards`."""

    def __init__(self, jobs: int, cards: GpuPool) -> None:
        self._jobs, self._cards = jobs, cards
        self._idle: list[JobProcess] = []
        self._busy: dict[Path, JobProcess] = {}

    def has_room(self, on_gpu: bool) -> bool:
        return len(self._busy) < self._jobs and (not on_gpu or self._cards.has_room())

    def submit(self, assignment: Assignment) -> None:
        if assignment.on_gpu:
            card = self._cards.take(assignment.path)
            assignment = assignment.model_copy(update={"environment": card})
        worker = self._idle_worker() or JobProcess(assignment.options)
        self._busy[assignment.path] = worker
        worker.start(assignment)

    def collect(self, seconds: float) -> dict[Path, Outcome]:
        wait_for(self._busy.values(), seconds)
        outcomes = {path: worker.poll() for path, worker in self._busy.items()}
        return {path: self._end(path, outcome) for path, outcome in outcomes.items() if outcome}

    def close(self) -> None:
        stop([*self._idle, *self._busy.values()])

    def _idle_worker(self) -> JobProcess | None:
        while self._idle and not self._idle[-1].is_alive():
            self._idle.pop().kill()
        return self._idle.pop() if self._idle else None

    def _end(self, path: Path, outcome: Outcome) -> Outcome:
        worker = self._busy.pop(path)
        if worker.is_alive():
            self._idle.append(worker)
        if worker.assignment.on_gpu:
            if outcome.kind == "gpu-memory" and not self._cards.halve_capacity(path):
                outcome = Outcome(kind="raised", reason=outcome.reason)
            self._cards.release(path)
        return outcome
