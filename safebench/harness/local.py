"""Worker processes on this machine: starting them, hearing from them, and ending them."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from safebench.harness.cards import Cards
from safebench.harness.machine import thread_limits
from safebench.harness.worker import GRACE_SECONDS, Assignment, Outcome
from safebench.processes.child import Child
from safebench.runs.folder import RunFolder

# -P: a `random.py` in the user's folder must not stand in for the standard one.
WORKER_COMMAND = [sys.executable, "-P", "-u", "-m", "safebench.harness.worker"]
_LONGEST_TICK = 5


class Silence:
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


class Worker:
    """One worker process. It takes job after job, to save on imports."""

    def __init__(self, environment: Mapping[str, str], cwd: Path | None = None) -> None:
        self._process = Child(
            WORKER_COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment},
            cwd=cwd,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout

    def fileno(self) -> int:
        return self._answers.fileno()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def start(self, assignment: Assignment) -> None:
        self.assignment, self._silence = assignment, Silence(RunFolder(assignment.path))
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
        if self._silence.seconds() > self.assignment.silence_seconds:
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


def wait_for(workers: Iterable[Worker], seconds: float) -> bool:
    """Whether one of them has something to say within that time."""
    poller = select.poll()  # Unlike `select.select`, it takes descriptors past 1,024.
    for worker in workers:
        poller.register(worker, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def stop(workers: Sequence[Worker]) -> None:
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


class LocalExecutor:
    """Up to `jobs` workers at a time, of which those on a GPU are shared out over `cards`."""

    def __init__(self, jobs: int, cards: Cards) -> None:
        self._jobs, self._cards = jobs, cards
        self._idle: list[Worker] = []
        self._busy: dict[Path, Worker] = {}

    def has_room(self, on_gpu: bool) -> bool:
        return len(self._busy) < self._jobs and (not on_gpu or self._cards.has_room())

    def submit(self, assignment: Assignment) -> None:
        if assignment.on_gpu:
            card = self._cards.take(assignment.path)
            assignment = assignment.model_copy(update={"environment": card})
        worker = self._idle_worker() or Worker(thread_limits(assignment.options))
        self._busy[assignment.path] = worker
        worker.start(assignment)

    def collect(self, seconds: float) -> dict[Path, Outcome]:
        wait_for(self._busy.values(), seconds)
        outcomes = {path: worker.poll() for path, worker in self._busy.items()}
        return {path: self._end(path, outcome) for path, outcome in outcomes.items() if outcome}

    def close(self) -> None:
        stop([*self._idle, *self._busy.values()])

    def _idle_worker(self) -> Worker | None:
        while self._idle and not self._idle[-1].is_alive():
            self._idle.pop().kill()
        return self._idle.pop() if self._idle else None

    def _end(self, path: Path, outcome: Outcome) -> Outcome:
        worker = self._busy.pop(path)
        if worker.is_alive():
            self._idle.append(worker)
        if worker.assignment.on_gpu:
            if outcome.kind == "crowded" and not self._cards.thin_out(path):
                outcome = Outcome(kind="raised", reason=outcome.reason)
            self._cards.release(path)
        return outcome
