"""The memory that this process may use, and the limits that a container or a scheduler sets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil


def usable_memory(*, free: bool = False, root: Path = Path("/")) -> int:
    """In bytes. With `free`, without what other programs on the machine hold now."""
    machine = psutil.virtual_memory()
    caps = limits(root, "memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([machine.available if free else machine.total, *(cap for (cap,) in caps)])


def memory_of_a_process() -> int:
    """Less than the machine's under `ulimit -v`, where what is loaded already counts too."""
    process = psutil.Process()
    cap = process.rlimit(psutil.RLIMIT_AS)[0] if hasattr(process, "rlimit") else -1
    return min(usable_memory(), cap - process.memory_info().vms) if cap > 0 else usable_memory()


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def limits(
    root: Path, controller: str, files: Sequence[str], older_files: Sequence[str]
) -> Iterator[list[int]]:
    """The numbers in those files, for this process's control group and each one above it."""
    membership, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in membership.read_text("utf-8").splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        base, names = (mount / controller, older_files) if controllers else (mount, files)
        path = PurePosixPath(group.lstrip("/"))
        for level in (path, *path.parents):
            with suppress(OSError, ValueError):  # No such file, or "max" for no limit.
                text = " ".join((base / level / name).read_text("utf-8") for name in names)
                yield [int(word) for word in text.split()]
