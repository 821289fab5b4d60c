"""A worker reads one assignment a line, and answers each with one outcome.

It imports the slow libraries once, and forks a process for each job. So a job starts at once, and
whatever it leaves in memory or on a GPU ends with it. That process leads its own group, which ends
with the harness however the harness ends.
"""

import faulthandler
import gc
import importlib
import os
import re
import signal
import socket
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NoReturn

import numpy as np
from pydantic import Field

from safebench.common.errors import RunError, UsageError, describe_exit
from safebench.common.processes import end_with_parent, interrupt_on_sigterm
from safebench.harness.jobs import log_file
from safebench.planning.options import RunOptions
from safebench.runs.folder import RunFolder
from safebench.runs.records import Record
from safebench.runs.writer import RunBusy, Superseded

GRACE_SECONDS = 5
Train = Callable[[Path, RunOptions, Mapping[str, Path]], object]
# Only torch's allocator has an error class for this; the driver, cuBLAS and cuDNN have messages.
_OUT_OF_GPU_MEMORY = re.compile(r"CUDA.{0,10} out of memory|_ALLOC(ATION)?_FAILED")


class Assignment(Record):
    path: Path
    sources: dict[str, Path]
    options: RunOptions
    samplers: int
    silence_seconds: float
    environment: dict[str, str] = Field(default_factory=dict)
    """Variables for the job's process alone."""

    @property
    def on_gpu(self) -> bool:
        return self.options.device != "cpu"


class Outcome(Record):
    kind: Literal["finished", "busy", "raised", "died", "gpu-memory"]
    """`busy`: another process owns the run. `gpu-memory`: its GPU had too little memory left.

    Only `died` and `gpu-memory` may go better on another try.
    """
    reason: str = ""


def serve(train: Train, preload: Callable[[], None] = lambda: None) -> None:
    # Private copies, so that nothing that a job reads or prints reaches the harness.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    preload()
    gc.freeze()  # Otherwise each job's collector would visit, and so copy, all that is loaded.
    with suppress(BrokenPipeError):  # The harness has gone.
        for line in requests:
            reading, writing = os.pipe()
            with warnings.catch_warnings(action="ignore"):  # Of libraries' idle threads.
                job = os.fork()
            if not job:
                requests.close()
                answers.close()
                _run_job(train, Assignment.model_validate_json(line), writing)
            os.close(writing)
            answers.write(_outcome_of(job, reading).model_dump_json().encode() + b"\n")
    os._exit(0)  # There is nothing to save, and unloading torch takes half a second.


def _run_job(train: Train, assignment: Assignment, answer: int) -> NoReturn:
    os.setsid()
    end_with_parent()
    os.environ.update(assignment.environment)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)  # Says where a silent job is stuck.
    try:
        with interrupt_on_sigterm(_interrupt_once):
            os.write(answer, _attempt(train, assignment).model_dump_json().encode())
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    signal.alarm(GRACE_SECONDS)
    sys.exit()  # In the ordinary way, so that the user's code can close its files.


def _outcome_of(job: int, answer: int) -> Outcome:
    """Wait for the job's process, and end whatever it started."""

    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(job, number)

    handlers = {each: signal.signal(each, pass_on) for each in (signal.SIGTERM, signal.SIGUSR1)}
    status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
    for number, handler in handlers.items():
        signal.signal(number, handler)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(job, signal.SIGKILL)
    os.set_blocking(answer, False)  # A process that left the job's group may still hold the pipe.
    with os.fdopen(answer, "rb") as pipe:
        if text := pipe.read():
            return Outcome.model_validate_json(text)
    return Outcome(kind="died", reason=f"its process {describe_exit(status)}")


def _attempt(train: Train, assignment: Assignment) -> Outcome:
    try:
        with log_file(RunFolder(assignment.path)).open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        _log(f"--- {time.strftime('%F %T')}, process {os.getpid()} on {socket.gethostname()}")
        # On another machine the originals may be absent, and the folder's copies serve.
        sources = {role: file for role, file in assignment.sources.items() if file.exists()}
        train(assignment.path, assignment.options, sources)
    except (RunBusy, Superseded) as error:
        _log(str(error))
        return Outcome(kind="busy")
    except (Exception, SystemExit) as error:
        _log(traceback.format_exc())
        kind = "" if isinstance(error, UsageError | RunError) else f"{type(error).__name__}: "
        reason = f"{kind}{error}".encode(errors="replace").decode()
        is_out_of_memory = assignment.on_gpu and _OUT_OF_GPU_MEMORY.search(reason)
        return Outcome(kind="gpu-memory" if is_out_of_memory else "raised", reason=reason[:1000])
    return Outcome(kind="finished")


def _log(text: str) -> None:
    with suppress(OSError):  # A full disk must not hide the outcome.
        os.write(2, f"{text}\n".encode(errors="replace"))


def _interrupt_once(*_: object) -> None:
    # A cluster's scheduler signals the worker as well as the harness, which signals it again.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _preload() -> None:
    if sys.platform == "linux":  # Some of macOS's own libraries do not survive a fork.
        with suppress(Exception):  # The job meets the same error, and has a log for it.
            importlib.import_module("safebench.training.api")


def _train(path: Path, options: RunOptions, sources: Mapping[str, Path]) -> None:
    import torch

    from safebench.training.api import train_folder

    # Forks begin with equal global generators. Python reseeds only its own.
    np.random.seed()  # noqa: NPY002
    torch.default_generator.seed()
    train_folder(path, options, sources)


if __name__ == "__main__":
    serve(_train, _preload)
