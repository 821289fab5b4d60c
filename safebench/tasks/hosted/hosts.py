"""Where a `Group` lives. A call is split into `send` and `receive`, so that workers overlap."""

import contextlib
import os
import subprocess
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from safebench.errors import RunError, blamed_on, describe_exit, require_posix
from safebench.processes.child import Child
from safebench.tasks.hosted import wire
from safebench.tasks.hosted.group import Group, Recipe

_SECONDS_TO_CLOSE = 3


class Interpreter(NamedTuple):
    """The Python that workers run on."""

    command: Sequence[str]
    variables: Mapping[str, str]


class InProcess:
    def __init__(self, recipe: Recipe, count: int) -> None:
        self._name = recipe.name
        with blamed_on(self._name):
            self._group = Group(recipe, count)

    def send(self, method: str, *arguments: Any) -> None:
        with blamed_on(self._name):
            self._reply = getattr(self._group, method)(*arguments)

    def receive(self) -> Any:
        return self._reply

    def step(self, ids: list[int], actions: Any) -> tuple[Any, ...]:
        """`send` and `receive` in one, which enters `blamed_on` only if there is a failure."""
        try:
            return self._group.step(ids, actions)
        except BaseException:
            with blamed_on(self._name):
                raise

    def close(self) -> None:
        self._group.close()


class Worker:
    def __init__(self, recipe: Recipe, count: int, python: Interpreter) -> None:
        require_posix("stepping a task in worker processes (--workers)")
        self._name = recipe.name
        self._waiting = False
        self.process = Child(
            [*python.command, str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OMP_NUM_THREADS": "1", **os.environ, **python.variables},
        )
        self.close = weakref.finalize(self, _stop, self.process, os.getpid())
        self._write((recipe, count))

    def send(self, method: str, *arguments: Any) -> None:
        if self._waiting:
            raise RunError(f"{self._name}: an earlier call was cut short. Open the task again.")
        self._write((method, arguments))
        self._waiting = True

    def receive(self) -> Any:
        """The reply, which is a `RunError` if the call failed."""
        assert self.process.stdout is not None
        try:
            reply = wire.receive(self.process.stdout)
        except EOFError:
            self.close()
            fate = describe_exit(self.process.returncode)
            reply = RunError(f"{self._name}: worker process {self.process.pid} {fate}.")
        self._waiting = False
        return reply

    def _write(self, message: Any) -> None:
        assert self.process.stdin is not None
        if not self.close.alive:
            raise RunError(f"{self._name}: its workers have stopped. Open the task again.")
        with contextlib.suppress(BrokenPipeError):  # `receive` says how the worker died.
            wire.send(self.process.stdin, message)


def _stop(process: Child, owner: int) -> None:
    assert process.stdin is not None and process.stdout is not None
    if os.getpid() != owner:  # A user's forked child inherits this finalizer.
        return
    with contextlib.suppress(BrokenPipeError), process.stdin:
        wire.send(process.stdin, ("close", ()))
    process.end(after=_SECONDS_TO_CLOSE)
    process.stdout.close()
