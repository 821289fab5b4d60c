"""Where a `Group` lives. A call is split into `send` and `receive`, so that workers overlap."""

import contextlib
import io
import os
import pickle
import subprocess
import sys
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from gymnasium import spaces

from safebench.common.errors import RunError, blamed_on, describe_exit, require_posix
from safebench.common.processes import Child
from safebench.tasks.hosted.group import Group, Recipe

_SECONDS_TO_CLOSE = 3


class Interpreter(NamedTuple):
    """A Python for workers to run on, other than this one."""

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
    def __init__(self, recipe: Recipe, count: int, python: Interpreter | None) -> None:
        require_posix("stepping a task in worker processes (--workers)")
        self._name = recipe.name
        self._waiting = False
        if python is None:  # It imports what this process can, and nothing from its own folder.
            python = Interpreter([sys.executable, "-P"], {"PYTHONPATH": os.pathsep.join(sys.path)})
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
            reply = _receive(self.process.stdout)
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
            _send(self.process.stdin, message)


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """The other end of a `Worker`, in its process."""
    with contextlib.suppress(EOFError, BrokenPipeError):
        recipe, count = _receive(requests)
        group, method = None, None
        while method != "close":
            method, arguments = _receive(requests)
            try:
                with blamed_on(recipe.name):
                    group = group or Group(recipe, count)
                    _send(replies, getattr(group, method)(*arguments))
            except RunError as error:
                _send(replies, error)


def _stop(process: Child, owner: int) -> None:
    assert process.stdin is not None and process.stdout is not None
    if os.getpid() != owner:  # A user's forked child inherits this finalizer.
        return
    with contextlib.suppress(BrokenPipeError), process.stdin:
        _send(process.stdin, ("close", ()))
    process.end(after=_SECONDS_TO_CLOSE)
    process.stdout.close()


class _Pickler(pickle.Pickler):
    """NumPy 2 and Gymnasium 1 pickle their objects in ways that older versions cannot read."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if type(value) is spaces.Box:
            return spaces.Box, (value.low, value.high, value.shape, np.dtype(value.dtype).str)
        return NotImplemented


def _send(stream: IO[bytes], message: Any) -> None:
    whole = io.BytesIO()  # A message that cannot be pickled must leave nothing in the stream.
    _Pickler(whole, protocol=5).dump(message)
    stream.write(whole.getvalue())
    stream.flush()


def _receive(stream: IO[bytes]) -> Any:
    """The next message. Raises EOFError if the other side is gone."""
    try:
        return pickle.load(stream)
    except pickle.UnpicklingError:
        raise EOFError from None
