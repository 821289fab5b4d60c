"""The trained policies that come with safebench. They go by names in `ready/`.

Commands write in a run's folder, so each user works on a copy.
"""

import hashlib
import os
import shutil
from pathlib import Path

from safebench.common.errors import unknown_name
from safebench.common.locks import locked
from safebench.common.machine import state_folder

READY = "ready"
SHIPPED = Path(__file__).resolve().parents[1] / READY


def ready_names() -> list[str]:
    return sorted(f"{READY}/{file.parent.name}" for file in SHIPPED.glob("*/run.json"))


def located(path: str | os.PathLike[str]) -> Path:
    """Where `ready/NAME` is. Any other path, and a folder of the user's own, stays as it is."""
    path = Path(path)
    if path.parts[:1] != (READY,) or Path(READY).exists():
        return path
    if path.parts[1:] and (name := Path(*path.parts[:2]).as_posix()) not in ready_names():
        raise unknown_name("ready policy", name, ready_names())
    records = b"".join(file.read_bytes() for file in sorted(SHIPPED.glob("*/run.json")))
    copy = state_folder() / f"{READY}-{hashlib.sha256(records).hexdigest()[:8]}"
    copy.mkdir(parents=True, exist_ok=True)
    with locked(copy / ".lock"):
        if not (copy / READY).exists():
            partial = copy / "partial"
            shutil.copytree(SHIPPED, partial, copy_function=shutil.copyfile, dirs_exist_ok=True)
            partial.rename(copy / READY)
    return copy / path
