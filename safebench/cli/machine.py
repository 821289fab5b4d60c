"""The commands that look after this machine: doctor and reference.

`doctor` tries each part for real. It exits with 1 if one is broken, and 0 if it is only absent.
"""

import argparse
import importlib.metadata
import platform
from collections.abc import Callable

from safebench import __version__
from safebench.common.machine import usable_cores
from safebench.common.text import say
from safebench.runs.provenance import PACKAGES
from safebench.tasks.catalog import FAST_TASKS
from safebench.tasks.reference.names import REFERENCE_TASKS

_TRIAL_TASKS = ("SafetyPointGoal1-v0", "SafetyHopperVelocity-v1")


def doctor_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def doctor_command(args: argparse.Namespace) -> int:
    checks: dict[str, Callable[[], str]] = {
        "safebench": _machine,
        "packages": lambda: _versions(*PACKAGES),
        "devices": _devices,
        "fast engine": _fast_engine,
        "reference engine": _reference_engine,
        "clusters": lambda: _extra("ray", "ray"),
        "video": lambda: _extra("video", "mujoco", "imageio-ffmpeg"),
        "Minari datasets": lambda: _extra("minari", "minari"),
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


def _versions(*packages: str) -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)


def _devices() -> str:
    import torch

    cards = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    absent = "no CUDA device" if torch.version.cuda else "this torch is built without CUDA"
    return f"{usable_cores()} CPU core(s); {', '.join(cards) or absent}"


def _fast_engine() -> str:
    _try("fast")
    return f"works; {len(FAST_TASKS)} tasks"


def _reference_engine() -> str:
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
        return _versions(*packages)
    except importlib.metadata.PackageNotFoundError as missing:
        return f"optional; needs {missing.name}, which safebench's `{extra}` extra installs"


def reference_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["install"], help="safe to repeat or interrupt")
    parser.add_argument(
        "--python", metavar="PATH", help="the Python 3.10 to build on (default: find or fetch one)"
    )


def reference_command(args: argparse.Namespace) -> int:
    from safebench.tasks.reference import install

    versions = install.install(args.python, say)
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"The reference engine is ready in {install.folder()}: {listed}.")
    return 0
