"""The two kinds of failure that reach a user as a message rather than a traceback."""

import difflib
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class UsageError(ValueError):
    """Bad input. The command line exits with status 2, and nothing stored has changed."""


class RunError(RuntimeError):
    """A run could not go on. The command line exits with status 1; checkpoints stay."""


def require_posix(feature: str) -> None:
    """For what rests on process groups, signals or a child's knowing its parent."""
    if sys.platform == "win32":
        raise UsageError(f"{feature} cannot work on Windows itself; use it under WSL.")


def describe_exit(status: int) -> str:
    """How a process ended, given its `returncode`."""
    if status >= 0:
        return f"exited with status {status}"
    name = next((s.name for s in signal.Signals if s == -status), f"signal {-status}")
    return f"was killed by {name}" + ", perhaps for lack of memory" * (name == "SIGKILL")


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> UsageError:
    """An error for a name that is not among `valid`, pointing to the nearest one that is."""
    by_lowercase = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0.5)
    parts = [f"unknown {kind} {name!r}."]
    if nearest:
        parts.append(f"Did you mean {by_lowercase[nearest[0]]!r}?")
    if not by_lowercase:
        parts.append("None is accepted here.")
    elif len(by_lowercase) <= 8 or not nearest:
        parts.append(f"Expected one of: {', '.join(by_lowercase.values())}.")
    return UsageError(" ".join(parts))


@contextmanager
def blamed_on(name: str, kind: type[Exception] = RunError) -> Iterator[None]:
    """Report any failure as `kind`, with the task's name and the line that raised it."""
    try:
        yield
    except (UsageError, RunError) as error:
        raise kind(f"{name}: {error}") from error
    except (Exception, SystemExit) as error:  # An exit must not pass for a finished run.
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        places = ", from ".join(f"{Path(at.filename).name}:{at.lineno}" for at in frames[::-1])
        raise kind(f"{name} raised {type(error).__name__}: {error} (at {places})") from error
