"""Joining a running Ray cluster. Importing this without the `ray` extra is a UsageError."""

import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from safebench.common.errors import UsageError

try:
    import ray
except ImportError:
    raise UsageError("--ray needs Ray: in the checkout, run `pip install '.[ray]'`.") from None

__all__ = ["joined", "last_line", "ray"]

_CONNECT_SECONDS = 10
_users: list[str] = []


@contextmanager
def joined(address: str) -> Iterator[None]:
    """A process has one connection. Its users share it, and one that we did not open stays open."""
    if _users and _users[0] != address:
        raise UsageError(f"this process is on the Ray cluster at {_users[0]}, not at {address}.")
    if not _users and ray.is_initialized():
        yield
        return
    if not _users:
        _connect(address)
    _users.append(address)
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            ray.shutdown()


def last_line(error: Exception) -> str:
    """Ray's errors carry a whole remote traceback, which ends with the cause."""
    return str(error).strip().splitlines()[-1]


def _connect(address: str) -> None:
    """Ray alone would retry a wrong address for minutes."""
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdecimal() and "/" not in host):
        raise UsageError(f"--ray expects the head node's HOST:PORT, or auto; got {address!r}.")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, OverflowError, RuntimeError, ValueError) as error:
        raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from None
    finally:
        if signal.getsignal(signal.SIGTERM) != on_sigterm:  # Ray's own would skip our stop.
            signal.signal(signal.SIGTERM, on_sigterm)
