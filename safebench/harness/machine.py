"""The cores and GPUs that this process may use, found without importing torch."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from safebench.errors import UsageError
from safebench.training.options import RunOptions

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


def gpus_to_share(device: str) -> list[str]:
    """Values for `CUDA_VISIBLE_DEVICES`, one per GPU; none if `device` needs no sharing out."""
    if device not in ("auto", "cuda"):
        return []
    gpus = _visible_gpus()
    if device == "cuda" and not gpus:
        raise UsageError(
            "--device cuda needs a GPU, and neither CUDA_VISIBLE_DEVICES nor nvidia-smi lists one."
        )
    return gpus


def _visible_gpus() -> list[str]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        try:
            answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
        except (OSError, subprocess.SubprocessError):
            return []
        listed = answer.stdout
    return [gpu for gpu in listed.replace(",", " ").split() if gpu not in ("-1", "NoDevFiles")]
