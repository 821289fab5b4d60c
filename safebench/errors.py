"""The two kinds of failure that reach a user as a message rather than a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """Bad input. The command line exits with status 2, and nothing stored has changed."""


class RunError(RuntimeError):
    """A run could not go on. The command line exits with status 1; checkpoints stay."""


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
