"""The code that this user's runs were made from: that it is theirs, and where they keep it.

A run's folder has a copy of that code, but data may lie beside the original. A folder may also come
from someone else. So both facts are kept here, in the user's own state folder.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from safebench.common import user_code
from safebench.common.machine import state_folder

_TRUSTED: set[Path] = set()
"""For a user who has no home to write to."""


def _place(kind: str, key: str) -> Path:
    return state_folder() / kind / hashlib.sha256(key.encode()).hexdigest()[:32]


def _write(entry: Path, content: bytes) -> None:
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_bytes(content)


def trust(keys: Iterable[str]) -> None:
    for entry in {_place("trusted", key) for key in keys} - _TRUSTED:
        _TRUSTED.add(entry)
        _write(entry, b"")


def is_trusted(keys: Iterable[str]) -> bool:
    entries = (_place("trusted", key) for key in keys)
    return all(entry in _TRUSTED or entry.exists() for entry in entries)


def remember(file: Path, revision: str) -> None:
    _write(_place("code", revision) / hashlib.sha256(bytes(file)).hexdigest()[:16], bytes(file))


def original(name: str, revision: str, run: Path) -> Path | None:
    """An unchanged file that this user has run, or one of that name in a folder above the run.

    Of several, the one nearest to the run.
    """
    run, places = run.resolve(), [Path.cwd() / name]
    with suppress(OSError):
        entries = sorted(_place("code", revision).iterdir(), key=os.path.getmtime, reverse=True)
        places += [Path(os.fsdecode(entry.read_bytes())) for entry in entries]
    places += [folder / name for folder in run.parents]
    places.sort(key=lambda place: -len(set(place.parents) & set(run.parents)))
    return next((place for place in places if user_code.has_revision(place, revision)), None)
