"""How many jobs this machine has the cores and the memory for."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from safebench.planning.options import RunOptions
from safebench.processes.resources import control_groups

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
    """In cores."""
    for group, is_v1 in control_groups(root, "cpu"):
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if is_v1 else ["cpu.max"]
        with suppress(OSError, ValueError):  # No such file, or "max" for no limit.
            words = " ".join((group / name).read_text("utf-8") for name in names).split()
            quota, period = map(int, words)
            yield from [quota / period] if quota > 0 else []


def jobs_that_fit(needs: Iterable[int], memory: int) -> int:
    """How many jobs may run at a time, whichever they are. One always may."""
    return max(sum(total <= memory for total in accumulate(sorted(needs, reverse=True))), 1)


def cores_per_job(options: RunOptions) -> int:
    """Collection and updates take turns, so a job needs the larger of their counts."""
    return max(options.threads, options.workers)


def thread_limits(options: RunOptions) -> dict[str, str]:
    """Without these, each library in each worker starts a thread for every core."""
    limits = dict.fromkeys(_THREAD_POOLS, str(options.threads))
    return limits | {"NUMBA_NUM_THREADS": str(cores_per_job(options))}
