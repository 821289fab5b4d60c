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
    from safebench.processes.child import end_with_parent

    end_with_parent()
    from safebench.errors import RunError, blamed_on
    from safebench.tasks.hosted import wire
    from safebench.tasks.hosted.group import Group

    with contextlib.suppress(EOFError, BrokenPipeError):
        recipe, count = wire.receive(requests)
        group, method = None, None
        while method != "close":
            method, arguments = wire.receive(requests)
            try:
                with blamed_on(recipe.name):
                    group = group or Group(recipe, count)
                    wire.send(replies, getattr(group, method)(*arguments))
            except RunError as error:
                wire.send(replies, error)


if __name__ == "__main__":
    main()
