"""Child processes that lead their own group and end with their parent, and orderly stops."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from safebench.common.errors import describe_exit

_RETRY_SECONDS = 0.05


class Child(subprocess.Popen[bytes]):
    """The command, or its forks, must call `end_with_parent`, which takes its last argument."""

    def __init__(self, command: Sequence[str], pass_fds: Sequence[int] = (), **popen: Any) -> None:
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        try:
            super().__init__(
                [*command, str(theirs)],
                pass_fds=[*pass_fds, theirs],
                start_new_session=True,
                **popen,
            )
        finally:
            os.close(theirs)

    def end(self, after: float = 0) -> None:
        """Kill it and whatever it started, once it has had `after` seconds to exit."""
        if self._lifeline.closed:
            return
        with suppress(subprocess.TimeoutExpired):
            self.wait(after)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        self._lifeline.close()

    def cause_of_death(self) -> str:
        return f"its process {describe_exit(self.returncode)}"


def end_with_parent() -> None:
    """Kill this process group once a pipe closes whose other end only the parent holds."""
    lifeline = int(sys.argv[-1])
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":  # The kernel does it, even to a process stuck in native code.
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def wait() -> None:
        os.read(lifeline, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def interrupt_on_sigterm(handler: Callable[..., Any]) -> Iterator[None]:
    """`handler` raises KeyboardInterrupt.

    Python drops an exception that is raised inside `__del__` or a callback from C, and numba's
    compiler runs many of both. Such an interrupt is sent again, a moment later.
    """
    retries: list[threading.Timer] = []

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt or not hasattr(signal, "pthread_kill"):
            return previous_hook(dropped)
        signal.signal(signal.SIGTERM, handler)  # It may have disarmed itself.
        to_this_thread = (threading.get_ident(), signal.SIGTERM)
        retries.append(threading.Timer(_RETRY_SECONDS, signal.pthread_kill, to_this_thread))
        retries[-1].start()

    previous_handler = signal.signal(signal.SIGTERM, handler)
    previous_hook, sys.unraisablehook = sys.unraisablehook, on_dropped
    try:
        yield
    finally:
        for retry in retries:
            retry.cancel()
        sys.unraisablehook = previous_hook
        signal.signal(signal.SIGTERM, previous_handler)
