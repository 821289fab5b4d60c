"""`safebench doctor`: what is installed, what works, and how to get what is missing.

Each part is tried for real. The exit status is 1 if one is broken, and 0 if it is only absent.
"""

import argparse
import importlib.metadata
import platform
from collections.abc import Callable

from safebench import __version__
from safebench.evaluation.provenance import PACKAGES

_TRIAL_TASKS = ("SafetyPointGoal1-v0", "SafetyHopperVelocity-v1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def main(args: argparse.Namespace) -> int:
    checks: dict[str, Callable[[], str]] = {
        "safebench": _machine,
        "packages": _packages,
        "devices": _devices,
        "fast engine": _fast_engine,
        "reference engine": _reference_engine,
        "clusters": lambda: _extra("ray", "ray"),
        "video": lambda: _extra("video", "mujoco", "imageio-ffmpeg"),
        "live curves": lambda: _extra("wandb", "wandb"),
    }
    status = 0
    for part, check in checks.items():
        try:
            finding = check()
        except Exception as error:  # A broken installation can raise anything.
            finding, status = f"BROKEN: {type(error).__name__}: {error}", 1
        print(f"{part:<18}{finding}", flush=True)
    return status


def _machine() -> str:
    return f"{__version__} on Python {platform.python_version()}, {platform.platform(terse=True)}"


def _packages() -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)


def _devices() -> str:
    import torch

    from safebench.harness.machine import usable_cores

    cards = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    absent = "no CUDA device" if torch.version.cuda else "this torch is built without CUDA"
    return f"{usable_cores()} CPU core(s); {', '.join(cards) or absent}"


def _fast_engine() -> str:
    from safebench.tasks.catalog import FAST_TASKS

    _try("fast")
    return f"works; {len(FAST_TASKS)} tasks"


def _reference_engine() -> str:
    from safebench.tasks.catalog import REFERENCE_TASKS
    from safebench.tasks.reference import install

    versions = install.installed_versions()
    if versions is None:
        return "not installed; run: safebench reference install"
    try:
        _try("reference")
    except Exception as error:
        raise RuntimeError(f"{error} To rebuild it, run: safebench reference install") from error
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"works; {len(REFERENCE_TASKS)} tasks; {listed}; {install.interpreter()}"


def _try(engine: str) -> None:
    from safebench.tasks.gymnasium_api import make

    for task in _TRIAL_TASKS:
        with make(task, engine=engine) as env:
            env.reset(seed=0)
            env.step(env.action_space.sample())


def _extra(extra: str, *packages: str) -> str:
    try:
        return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    except importlib.metadata.PackageNotFoundError as missing:
        return f"optional; needs {missing.name}, which safebench's `{extra}` extra installs"
