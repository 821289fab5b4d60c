"""Files that survive a kill, and the check of their format version."""

import hashlib
import logging
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from safebench.common.errors import UsageError
from safebench.runs.records import FORMAT

PARTIAL_SUFFIX = ".partial"
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_OWNER = re.compile(r"\.(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8}\.partial$")
_LONGEST_WRITE = 24 * 3600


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
    partial = _partial_of(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            if durable:
                _flush(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def replace_together(files: Mapping[Path, bytes | None], *, durable: bool = True) -> None:
    """A command's outputs: after a failure or an interrupt, all are as they were. None deletes."""
    new = {path: _partial_of(path) for path, content in files.items() if content is not None}
    old = {path: _partial_of(path) for path in files if path.is_file()}
    changed = []
    for folder in {path.parent for path in files}:
        remove_abandoned_files(folder)
    try:
        for path, partial in new.items():
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(files[path] or b"")
                if durable:
                    _flush(partial)
        for path, kept in old.items():
            link_or_copy(path, kept)
        for path in files:
            with writing(path):
                changed.append(path)
                new[path].replace(path) if path in new else path.unlink(missing_ok=True)
    except BaseException:
        for path in changed:
            with suppress(OSError):
                old[path].replace(path) if path in old else path.unlink()
        raise
    finally:
        for partial in (*new.values(), *old.values()):
            with suppress(OSError):
                partial.unlink()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_as_written(path: Path, written: str | None) -> bool:
    """`written` is the digest that a command recorded, or "" if it only noted the name."""
    return written is not None and path.is_file() and written in ("", digest(path.read_bytes()))


def require_replaceable(path: Path, written: str | None, command: str) -> None:
    """A command replaces only what it wrote itself, and only while that is unchanged."""
    if os.path.lexists(path) and not is_as_written(path, written):
        fault = "did not write it" if written is None else "wrote it otherwise, so it was edited"
        raise UsageError(
            f"{path} would be overwritten, and `safebench {command}` {fault}. Move or delete it, "
            "or choose another place."
        )


def _partial_of(path: Path) -> Path:
    """Its name tells which process writes it."""
    owner = f"{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    return path.with_name(f".{path.name}.{owner}{PARTIAL_SUFFIX}")


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def remove_abandoned_files(folder: Path) -> None:
    """What killed commands left half written, in a folder where others may be at work."""
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        if owner := _OWNER.search(partial.name):
            with suppress(OSError):
                is_recent = time.time() - partial.stat().st_ctime < _LONGEST_WRITE
                is_here = owner["host"] == _HOST
                if not (psutil.pid_exists(int(owner["pid"])) if is_here else is_recent):
                    partial.unlink()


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
