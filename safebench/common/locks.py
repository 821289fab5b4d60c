"""Locks between processes, which a dead holder does not keep."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

__all__ = ["Timeout", "locked"]

LEASE_SECONDS = 60
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # The last is Linux's ENOTSUPP.
_SECONDS_TO_BREAK_A_LEASE = 0.1


@contextmanager
def locked(path: Path, seconds: float | None = None) -> Iterator[None]:
    """Hold the lock, or raise `Timeout` after waiting so many seconds for it.

    A file system without `flock` gets a lease: a file that its holder keeps fresh. filelock's own
    fallback is not used, because each process that tries it deletes the holder's file.
    """
    with ExitStack() as held:
        try:
            lock = FileLock(path, thread_local=False, fallback_to_soft=False)
            held.enter_context(lock.acquire(seconds))
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            lease = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS, thread_local=False)
            wait = None if seconds is None else seconds + _SECONDS_TO_BREAK_A_LEASE
            held.enter_context(lease.acquire(wait))
        yield
