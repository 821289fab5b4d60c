"""A worker process: as a `Child`, `python worker.py` serves one `Group` on its stdin and stdout."""

import contextlib
import importlib.util
import io
import os
import sys
from pathlib import Path
from types import ModuleType


def _prepare_side_environment() -> None:
    """Make our modules importable there, without `__init__` or the stack that lies beside them."""
    if importlib.util.find_spec("safebench") is None:
        package = sys.modules["safebench"] = ModuleType("safebench")
        package.__path__ = [str(Path(__file__).parents[2])]
        with contextlib.redirect_stderr(io.StringIO()):  # A plug-in's notice about other tasks.
            importlib.import_module("safety_gymnasium")


def main() -> None:
    # Environments print and may read; they get stderr and an empty input instead of our pipes.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # A process that an environment forks would keep the pipe open, and so hide this one's death.
    os.register_at_fork(after_in_child=replies.close)
    _prepare_side_environment()
    from safebench.common.processes import end_with_parent

    end_with_parent()
    from safebench.tasks.hosted.hosts import serve

    serve(requests, replies)


if __name__ == "__main__":
    main()
