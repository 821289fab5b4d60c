"""The process that trains. It reads one assignment a line and answers each with one outcome.

It leads its own process group, which ends with the harness however the harness ends.
"""

import faulthandler
import os
import re
import signal
import socket
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from safebench.errors import RunError, UsageError
from safebench.harness.jobs import log_file
from safebench.planning.options import RunOptions
from safebench.processes.child import end_with_parent
from safebench.processes.interrupts import interrupt_on_sigterm
from safebench.runs.folder import RunFolder
from safebench.runs.records import Record
from safebench.runs.writer import RunBusy, Superseded

Train = Callable[[Path, RunOptions, Mapping[str, Path]], object]
# Only torch's allocator has an error class for this; the driver, cuBLAS and cuDNN have messages.
_OUT_OF_GPU_MEMORY = re.compile(r"CUDA.{0,10} out of memory|_ALLOC(ATION)?_FAILED")


class Assignment(Record):
    path: Path
    sources: dict[str, Path]
    options: RunOptions
    samplers: int
    silence_seconds: float
    runs_user_code: bool
    """Such code may leave state behind, so its worker takes no further job."""

    @property
    def on_gpu(self) -> bool:
        return self.options.device != "cpu"


class Outcome(Record):
    kind: Literal["finished", "busy", "raised", "died", "crowded"]
    """`busy`: another process owns the run. `crowded`: its GPU had too little memory left.

    Only `died` and `crowded` may go better on another try.
    """
    reason: str = ""


def serve(train: Train) -> None:
    end_with_parent()
    # Private copies, so that nothing that a job reads or prints reaches the harness.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)  # Says where a silent job is stuck.
    try:
        with interrupt_on_sigterm(_interrupt_once):
            for line in requests:
                outcome = _attempt(train, Assignment.model_validate_json(line))
                answers.write(outcome.model_dump_json().encode() + b"\n")
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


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
        is_crowded = assignment.on_gpu and _OUT_OF_GPU_MEMORY.search(reason)
        return Outcome(kind="crowded" if is_crowded else "raised", reason=reason[:1000])
    return Outcome(kind="finished")


def _log(text: str) -> None:
    with suppress(OSError):  # A full disk must not hide the outcome.
        os.write(2, f"{text}\n".encode(errors="replace"))


def _interrupt_once(*_: object) -> None:
    # A cluster's scheduler signals the worker as well as the harness, which signals it again.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _train(path: Path, options: RunOptions, sources: Mapping[str, Path]) -> None:
    from safebench.training.api import train_folder  # Here, so that the job's log gets any error.

    train_folder(path, options, sources)


if __name__ == "__main__":
    serve(_train)
