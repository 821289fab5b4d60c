"""Files that survive a kill, and the check of their format version."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safebench.errors import UsageError
from safebench.runs.records import FORMAT

PARTIAL_SUFFIX = ".partial"


class DamagedFile(UsageError):
    """A stored file that cannot be read back."""


def require_known_format(path: Path, version: Any) -> None:
    if not isinstance(version, int) or version < 1:
        raise DamagedFile(f"{path} has no format version, so safebench did not write it.")
    if version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, and this safebench reads up to {FORMAT}. Upgrade it."
        )


def replace_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old content or the new. `durable` makes that hold through a power cut."""
    with replacing(path, durable=durable) as partial:
        partial.write_bytes(content)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """What a kill left half written, here or in safetensors."""
    for pattern in (f".*{PARTIAL_SUFFIX}", ".tmp??????"):
        for leftover in folder.rglob(pattern):
            leftover.unlink(missing_ok=True)


def link_or_copy(source: Path, copy: Path) -> None:
    """For a large file that many runs hold. A hard link takes no room."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), copy)
    except OSError:
        replace_file(copy, source.read_bytes())
