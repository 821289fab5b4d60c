"""The cores that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from safebench.planning.options import RunOptions

_THREAD_POOLS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)


def usable_cores(root: Path = Path("/")) -> int:
    """The cores in the affinity mask, or fewer if a container's quota pays for fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([allowed or 1, *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """In cores, the limit of this process's control group and of each one above it."""
    membership, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            base, names = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            base, names = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        path = PurePosixPath(group.lstrip("/"))
        for level in (path, *path.parents):
            with suppress(OSError, ValueError):  # No such file, or "max" for no limit.
                text = " ".join((base / level / name).read_text() for name in names)
                quota, period = map(int, text.split())
                yield from [quota / period] if quota > 0 else []


def cores_per_job(options: RunOptions) -> int:
    """Collection and updates take turns, so a job needs the larger of their counts."""
    return max(options.threads, options.workers)


def thread_limits(options: RunOptions) -> dict[str, str]:
    """Without these, each library in each worker starts a thread for every core."""
    limits = dict.fromkeys(_THREAD_POOLS, str(options.threads))
    return limits | {"NUMBA_NUM_THREADS": str(cores_per_job(options))}
