"""SIGTERM as an orderly stop, which a finaliser cannot swallow."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_RETRY_SECONDS = 0.05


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
