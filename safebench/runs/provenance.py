"""A record of the software that a training session ran on."""

import functools
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import safebench
from safebench.runs.records import SessionRecord

PACKAGES = ("torch", "tianshou", "numpy", "numba", "mujoco-core", "gymnasium")


@functools.cache
def package_versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "safebench": safebench.__version__}
    return own | {name: metadata.version(name) for name in PACKAGES}


def describe_session(
    env_steps: int, device: str, machine: str, threads: int, engine_versions: dict[str, str]
) -> SessionRecord:
    return SessionRecord(
        from_env_steps=env_steps,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        device=device,
        threads=threads,
        machine=machine,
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
        done = subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8", check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
