"""Where this user keeps the code that their runs were made from.

A run's folder has a copy of that code, but data may lie beside the original. The folder may be sent
to others, so the original's place is kept here, in the user's own state folder.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from safebench import user_code


def _entries(revision: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "safebench/code" / hashlib.sha256(revision.encode()).hexdigest()[:32]


def remember(file: Path, revision: str) -> None:
    entry = _entries(revision) / hashlib.sha256(bytes(file)).hexdigest()[:16]
    with suppress(OSError):  # Without a home to write to, `original` still looks nearby.
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_bytes(bytes(file))


def original(name: str, revision: str, run: Path) -> Path | None:
    """An unchanged file that this user has run, or one of that name in a folder above the run.

    Of several, the one nearest to the run.
    """
    run, places = run.resolve(), [Path.cwd() / name]
    with suppress(OSError):
        entries = sorted(_entries(revision).iterdir(), key=os.path.getmtime, reverse=True)
        places += [Path(os.fsdecode(entry.read_bytes())) for entry in entries]
    places += [folder / name for folder in run.parents]
    places.sort(key=lambda place: -len(set(place.parents) & set(run.parents)))
    return next((place for place in places if user_code.has_revision(place, revision)), None)
