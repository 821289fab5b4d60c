"""The device, and a record of the software that a stretch of training ran on."""

import functools
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import torch

import safebench
from safebench.errors import UsageError
from safebench.runs.records import Stretch

_PACKAGES = ("torch", "tianshou", "numpy", "numba", "mujoco-core", "gymnasium")


def choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0)
    if index >= gpus:
        seen = f"sees {gpus} GPU(s)" if torch.version.cuda else "was built without CUDA"
        raise UsageError(f"device {name!r} is not there: this torch {seen}. Use --device cpu.")
    return torch.device("cuda", index)


def package_versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "safebench": safebench.__version__}
    return own | {name: metadata.version(name) for name in _PACKAGES}


def describe_stretch(
    env_steps: int, device: torch.device, threads: int, engine_versions: dict[str, str]
) -> Stretch:
    cpu = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    gpu = f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
    return Stretch(
        from_env_steps=env_steps,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        device=device.type,
        threads=threads,
        machine=f"{platform.system()} {cpu}{gpu}",
        git_commit=_git_commit(),
        versions=package_versions() | engine_versions,
    )


@functools.cache
def _git_commit() -> str | None:
    """Of safebench itself, if it runs from a checkout."""
    root = Path(safebench.__file__).parents[1]
    if not (root / ".git").exists():
        return None
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
