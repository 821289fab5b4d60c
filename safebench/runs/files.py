"""Files that survive a kill, and the check of their format version."""

import logging
import os
import shutil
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
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            if durable:
                with partial.open("rb+") as file:
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """The system's error for a full disk names no file, and others name only a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        vanished = isinstance(error, FileNotFoundError) and not path.parent.exists()
        reason = "Its folder has vanished" if vanished else error.strerror
        raise OSError(error.errno, f"{reason}, so cannot write", str(path)) from None


def require_writable(path: Path) -> None:
    """So that a place which can take no file is refused before the work, and not after it."""
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UsageError(f"cannot write {path}: {nearest} is not a folder that can be written to.")


def remove_partial_files(folder: Path) -> None:
    """What a kill left half written, here or in safetensors."""
    for pattern in (f".*{PARTIAL_SUFFIX}", ".tmp??????"):
        for leftover in folder.rglob(pattern):
            leftover.unlink(missing_ok=True)


def copy_file(source: Path, copy: Path) -> None:
    with replacing(copy) as partial:
        shutil.copyfile(source, partial)


def link_or_copy(source: Path, copy: Path) -> None:
    """A hard link takes no room. It changes with `source`, which must not be a user's file."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, copy)
    except OSError:
        copy_file(source, copy)


def walk(top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` in a fixed order, through links, and with a warning for what it cannot enter."""
    warn = logging.getLogger("safebench").warning
    seen = {top.resolve(), *top.resolve().parents}  # A link upwards would take in the neighbours.
    steps = os.walk(top, onerror=lambda error: warn(f"Skipped a folder: {error}"), followlinks=True)
    for name, folders, files in steps:
        parent, listed = Path(name), sorted(folders, key=lambda each: Path(name, each).is_symlink())
        folders.clear()
        for folder in listed:
            if (place := (parent / folder).resolve()) not in seen:
                seen.add(place)
                folders.append(folder)
        folders.sort()
        for link in (parent / file for file in files if not (parent / file).exists()):
            if link.is_symlink():
                warn(f"Skipped {str(link)!r}, a link that leads nowhere.")
        yield parent, folders, files
