"""Machines unlike the one that the tests run on, each imitated."""

import errno
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import safebench
from safebench.common import locks
from safebench.runs.folder import RunFolder
from tests.support.runs import ENVS, trainer_for
from tests.support.suites import wait_until

ROOT = Path(__file__).parents[1]
TINY = "--steps 40 --task-arg max_episode_steps=5 --set select_episodes=2 report_episodes=2"
# Other packages are loaded first: they have their own Windows code, which cannot run here.
ON_WINDOWS = """
import os, select, shlex, signal, sys, warnings
import filelock, h5py, matplotlib.pyplot, mujoco.batch, numba, pandas, rich.progress, scipy.stats
import tianshou.trainer, torch

class Platform(str):
    def __eq__(self, other):
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("safebench")
        return other == ("win32" if is_ours else str(self))
    __hash__ = str.__hash__

sys.platform = Platform(sys.platform)
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
del os.fork, os.killpg, os.setsid, os.sched_getaffinity, os.O_ASYNC
del select.poll, signal.SIGKILL, signal.SIGUSR1
warnings.filterwarnings("error", category=EncodingWarning, module="safebench")

from safebench.cli.main import COMMANDS, main
for command in COMMANDS:
    try:
        main([command, "--help"])
    except SystemExit as end:
        assert not end.code
print("statuses:", *(main(shlex.split(line)) for line in sys.argv[1:]))
"""


@pytest.mark.slow
def test_on_windows_single_runs_and_reports_work_and_the_rest_points_to_wsl(tmp_path):
    circle = f"--task SafetyPointCircle1-v0 {TINY}"
    works = [
        f"train --algo ppo-lag --out runs/a --workers 2 --save-transitions {circle}",
        f"train --algo sac-lag --out runs/b --task {ENVS}:SavedDial --cost-limit 3 {TINY}",
        "evaluate runs",
        "status runs",
        "report runs --out report --published",
        "reproduce runs/a",
        "render runs/a --out paths.png",
        "list algorithms cvpo",
        "run quickstart --dry-run",
    ]
    refused = [
        "run quickstart --out no",
        "reference install",
        f"train --algo sac-lag --out no --samplers 1 {circle}",
        f"train --algo ppo --out no --engine reference {circle}",
        f"train --algo ppo --out no --workers 1 --task {ENVS}:SavedDial --cost-limit 3",
    ]
    done = subprocess.run(
        [sys.executable, "-X", "warn_default_encoding", "-c", ON_WINDOWS, *works, *refused],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        encoding="cp1252",
    )
    statuses = done.stdout.rpartition("statuses:")[2].split()
    assert statuses == ["0"] * len(works) + ["2"] * len(refused), done.stderr
    assert len(re.findall(r"^safebench: .* WSL\.$", done.stderr, re.MULTILINE)) == len(refused)
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize(("platform", "system"), [("win32", "Windows"), ("darwin", "Darwin")])
def test_no_pin_contradicts_what_a_package_asks_for_on_another_system(platform, system):
    machine = {"sys_platform": platform, "platform_system": system, "extra": ""}

    def that_apply(lines):
        parsed = (Requirement(line) for line in lines if line.strip())
        return [each for each in parsed if not each.marker or each.marker.evaluate(machine)]

    lines = (line.partition("#")[0] for line in (ROOT / "constraints.txt").read_text().splitlines())
    pins = {canonicalize_name(p.name): next(iter(p.specifier)).version for p in that_apply(lines)}
    for package in metadata.distributions():
        if canonicalize_name(package.name) in pins:
            for need in that_apply(package.requires or []):
                pinned = pins.get(canonicalize_name(need.name))
                assert pinned is None or pinned in need.specifier, (package.name, need)


@pytest.mark.parametrize(
    ("package", "private"), [("torch", r"torch\._\w"), ("numba", r"numba\.core")]
)
def test_a_package_whose_private_names_are_used_has_an_upper_bound(package, private):
    sources = "".join(file.read_text() for file in (ROOT / "safebench").rglob("*.py"))
    (declared,) = re.findall(rf'"({package}>[^"]*)"', (ROOT / "pyproject.toml").read_text())
    assert bool(re.search(private, sources)) == ("<" in declared)


@pytest.mark.slow
def test_a_read_only_installation_trains_with_a_read_only_home(tmp_path):
    """Permissions do not stop root, so files stand where the cache folders would be made."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(ROOT / "safebench", tmp_path / "safebench", ignore=ignored)
    for marker in package.rglob("__init__.py"):
        marker.with_name("__pycache__").touch()
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    script = "import safebench.tasks.navigation.simulator, safebench.cli.main as m; exit(m.main())"
    words = f"train --algo ppo --task SafetyHopperVelocity-v1 --out run {TINY}".split()
    done = subprocess.run(
        [sys.executable, "-c", script, *words],
        cwd=tmp_path,
        env=variables | {"HOME": os.devnull},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Set NUMBA_CACHE_DIR") == 1


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_without_flock_a_live_owner_is_seen_and_keeps_its_run(tmp_path, no_flock):
    folder = RunFolder(tmp_path)
    with trainer_for(tmp_path) as trainer:
        assert folder.is_owned() and folder.is_owned()
        with pytest.raises(safebench.UsageError, match="another process"):
            trainer_for(tmp_path)
        trainer.step()
    assert not folder.is_owned()


def test_without_flock_an_owner_that_died_on_another_machine_loses_its_run(tmp_path, no_flock):
    folder, lease = RunFolder(tmp_path), tmp_path / ".lock.lease"
    with folder.lock():
        left_behind = lease.read_text().replace(os.uname().nodename, "elsewhere")
    lease.write_text(left_behind)
    assert folder.is_owned()
    os.utime(lease, (time.time() - locks.LEASE_SECONDS - 1,) * 2)
    assert not folder.is_owned()


def test_the_slurm_example_requeues_its_own_shard_before_the_time_limit(tmp_path):
    (script,) = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/suites.md").read_text(), re.DOTALL)
    waits = "until [ -e scontrol.got ]; do sleep 0.05; done"
    for name, then in {"safebench": waits, "scontrol": ""}.items():
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" > {name}.got\n{then}\n')
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    variables |= {"SLURM_ARRAY_JOB_ID": "70", "SLURM_ARRAY_TASK_ID": "3"}
    with subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=variables) as job:
        wait_until((tmp_path / "safebench.got").exists)
        job.send_signal(signal.Signals["SIG" + re.search(r"--signal=B:(\w+)@", script)[1]])
    assert (tmp_path / "scontrol.got").read_text() == "requeue 70_3\n"
    assert "--shard 3/10" in (tmp_path / "safebench.got").read_text()
