"""The cores and memory that this process may use, within a container's or a scheduler's limits."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_MEMORY_NAMES = ("memory.max", "memory.current", ("active_file", "inactive_file"))
_MEMORY_NAMES_V1 = (
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)


def usable_memory(*, free: bool = False, root: Path = Path("/")) -> int:
    """In bytes. With `free`, without what programs on the machine or in the container hold now."""
    machine = psutil.virtual_memory()
    rooms = [machine.available if free else machine.total]
    for group, is_v1 in _control_groups(root, "memory"):
        cap, usage, cache = _MEMORY_NAMES_V1 if is_v1 else _MEMORY_NAMES
        with suppress(OSError, ValueError):  # No such file, or "max" for no limit.
            rooms.append(limit := int((group / cap).read_text("utf-8")))
            if free:  # The kernel gives up cached files before it refuses memory.
                stats = (group / "memory.stat").read_text("utf-8").splitlines()
                counts = dict(map(str.split, stats))
                cached = sum(int(counts.get(name, 0)) for name in cache)
                rooms.append(max(limit - int((group / usage).read_text("utf-8")) + cached, 0))
    return min(rooms)


def memory_of_a_process() -> int:
    """Less than the machine's under `ulimit -v`, where what is loaded already counts too."""
    process = psutil.Process()
    cap = process.rlimit(psutil.RLIMIT_AS)[0] if hasattr(process, "rlimit") else -1
    return min(usable_memory(), cap - process.memory_info().vms) if cap > 0 else usable_memory()


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def _control_groups(root: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """The folder of this process's group and of each one above it, and whether it is version 1."""
    membership, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in membership.read_text("utf-8").splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            base = mount / controller if controllers else mount
            path = PurePosixPath(group.lstrip("/"))
            yield from ((base / level, bool(controllers)) for level in (path, *path.parents))


def usable_cores(root: Path = Path("/")) -> int:
    """The cores in the affinity mask, or fewer if a container's quota pays for fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([allowed or 1, *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """In cores."""
    for group, is_v1 in _control_groups(root, "cpu"):
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if is_v1 else ["cpu.max"]
        with suppress(OSError, ValueError):  # No such file, or "max" for no limit.
            words = " ".join((group / name).read_text("utf-8") for name in names).split()
            quota, period = map(int, words)
            if quota > 0:
                yield quota / period


def state_folder() -> Path:
    """This user's own, for what outlasts a command."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "safebench"
