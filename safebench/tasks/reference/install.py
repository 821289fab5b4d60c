"""The side environment that holds the original package, in the user's cache folder.

Its record is written last, so an interrupted installation counts as none and is redone.
"""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from safebench.common.errors import RunError, UsageError, require_posix
from safebench.common.locks import Timeout, locked

PYTHON = "3.10"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_RECORD = "installed.json"
_SELF_CHECK = """
import importlib.metadata, json, platform, safety_gymnasium
env = safety_gymnasium.make("SafetyPointGoal1-v0")
env.reset(seed=0)
env.step(env.action_space.sample())
names = ["safety-gymnasium", "gymnasium", "mujoco", "numpy"]
versions = {name: importlib.metadata.version(name) for name in names}
print(json.dumps({**versions, "python": platform.python_version()}))
"""
# The original imports MuJoCo's renderer, which fails where the chosen OpenGL backend is missing.
VARIABLES = {"MUJOCO_GL": "disable"}


def folder() -> Path:
    """Named after the pins, so that two versions of safebench never share the wrong ones."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "safebench"
    cache = Path(os.environ.get("SAFEBENCH_CACHE") or shared).expanduser().absolute()
    lines = REQUIREMENTS.read_text().splitlines()
    pins = " ".join(line for line in lines if not line.startswith("#"))
    return cache / f"reference-{hashlib.sha256(pins.encode()).hexdigest()[:8]}"


def interpreter() -> Path:
    return folder() / "venv" / "bin" / "python"


def installed_versions() -> dict[str, str] | None:
    """None unless an installation is complete and its Python is still there."""
    try:
        versions = json.loads((folder() / _RECORD).read_text())
    except (OSError, ValueError):
        return None
    return versions if interpreter().exists() else None


def require_installed(task: str) -> dict[str, str]:
    require_posix("the reference engine")
    versions = installed_versions()
    if versions is None:
        raise UsageError(
            f"{task} runs on the reference engine here, which is not installed. "
            "Install it with: safebench reference install"
        )
    return versions


def install(python: str | None, say: Callable[[str], None]) -> dict[str, str]:
    """Build the side environment unless a working one is there; return its versions."""
    require_posix("the reference engine")
    if python is not None and not _is_suitable(python):
        raise UsageError(f"{python!r} is not a Python {PYTHON} with the venv module.")
    folder().mkdir(parents=True, exist_ok=True)
    with ExitStack() as lock:
        try:
            lock.enter_context(locked(folder() / "lock", seconds=0))
        except Timeout:
            say("Waiting for another installation to end.")
            lock.enter_context(locked(folder() / "lock"))
        if installed_versions() is None or _self_check().returncode != 0:
            _build(python or _find_python(say), say)
    return require_installed("Safety-Gymnasium")


def _build(python: str, say: Callable[[str], None]) -> None:
    record = folder() / _RECORD
    record.unlink(missing_ok=True)
    say(f"Installing Safety-Gymnasium on {python}.")
    _require(_run(python, "-I", "-m", "venv", "--clear", folder() / "venv"), "creating a venv")
    pip = ("-I", "-m", "pip", "install", "--no-deps", "--disable-pip-version-check")
    _require(_run(interpreter(), *pip, "-r", REQUIREMENTS), "pip")
    record.write_text(_require(_self_check(), "a trial episode").splitlines()[-1])


def _find_python(say: Callable[[str], None]) -> str:
    """The one on the PATH, or else one that uv finds or fetches."""
    if _is_suitable(f"python{PYTHON}"):
        return f"python{PYTHON}"
    say(f"Fetching Python {PYTHON} with uv.")
    uv = [sys.executable, "-m", "uv", "run", "--no-project", "--managed-python", "--python", PYTHON]
    outcome = _run(*uv, "python", "-c", "import sys; print(sys._base_executable)")
    if outcome.returncode != 0:
        raise RunError(
            f"Safety-Gymnasium needs Python {PYTHON}, and none was found. Name one with --python, "
            f"or run `pip install uv` so that one can be fetched.\n{_last_lines(outcome, 1)}"
        )
    return outcome.stdout.strip()


def _is_suitable(python: str | Path) -> bool:
    question = "import ensurepip, sys, venv; print(*sys.version_info[:2], sep='.')"
    return _run(python, "-I", "-c", question).stdout.strip() == PYTHON


def _self_check() -> subprocess.CompletedProcess[str]:
    return _run(interpreter(), "-I", "-c", _SELF_CHECK)


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | VARIABLES | {"PYENV_VERSION": PYTHON},  # So that its shim answers.
        )
    except OSError as error:
        return subprocess.CompletedProcess(command, 127, "", str(error))


def _require(outcome: subprocess.CompletedProcess[str], step: str) -> str:
    if outcome.returncode != 0:
        raise RunError(f"the installation failed at {step}:\n{_last_lines(outcome, 8)}")
    return outcome.stdout


def _last_lines(outcome: subprocess.CompletedProcess[str], count: int) -> str:
    return "\n".join((outcome.stderr or outcome.stdout).strip().splitlines()[-count:])
