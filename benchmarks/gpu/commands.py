"""Checks of the command line on a GPU: a killed run, suites, and runs of full size."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch

import safebench
from benchmarks.gpu import stand_in
from benchmarks.gpu.methods import HERE, TASK, brief, require_identical
from safebench.runs.folder import RunFolder, find_runs

_POLL_SECONDS = 0.01
_UPDATES = "compiled" if torch.cuda.is_available() else "plain"
"""Brief runs would not capture graphs by themselves, and the stand-in cannot."""


def _command(*words: object) -> list[str]:
    python = [sys.executable, "-m"] if torch.cuda.is_available() else stand_in.PYTHON
    return [*python, "safebench", *map(str, words), "--device", "cuda", "--updates", _UPDATES]


def _run_suite(folder: Path, algorithms: list[str], seeds: int, steps: int = 160) -> str:
    """Trains all of its runs at once, and gives what was printed."""
    suite = {
        "algorithms": [{"name": name, "set": brief(name)["settings"]} for name in algorithms],
        "tasks": [{"name": TASK["task"], "task_args": TASK["task_args"]}],
        "seeds": seeds,
        "steps": steps,
    }
    (folder / "suite.yaml").write_text(json.dumps(suite))
    count = len(algorithms) * seeds
    command = _command("run", folder / "suite.yaml", "--out", folder / "out", "--jobs", count)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-1000:]
    devices = [run.record().stretches[-1].device for run in find_runs([folder / "out"])]
    assert len(devices) == count and "cpu" not in devices, f"the runs were on {devices}"
    return done.stderr


def check_kill(folder: Path) -> dict[str, Any]:
    """A run that gets SIGKILL and is resumed ends exactly as an undisturbed one."""
    arguments, killed = brief("sac-lag", steps=960), RunFolder(folder / "killed")
    safebench.make_trainer(**arguments, out=killed.path, device="cuda").close()
    command = _command("train", "--out", killed.path, "--checkpoint-seconds", 0)
    with subprocess.Popen(command) as process:
        while process.poll() is None and int(killed.checkpoints()[0].stem) < 5:
            time.sleep(_POLL_SECONDS)
        process.kill()
    assert not killed.is_finished(), "the run ended before it could be killed"
    safebench.train(**arguments, out=killed.path, device="cuda")
    safebench.train(**arguments, out=folder / "undisturbed", device="cuda", updates="plain")
    require_identical(folder / "undisturbed", killed.path)
    resumed_at = killed.record().stretches[-1].from_env_steps
    assert resumed_at > 0, "the run began again"
    return {"resumed_at": resumed_at}


def check_suite(folder: Path) -> dict[str, Any]:
    """Several jobs share the card, and a report is written."""
    _run_suite(folder, ["ppo-lag", "sac-lag"], seeds=2)
    assert (folder / "out/report/index.html").exists(), "there is no report"
    return {}


def check_memory(folder: Path) -> dict[str, Any]:
    """Two jobs that do not fit on the card together both finish."""
    printed = _run_suite(folder, [f"{HERE}/own.py:Greedy"], seeds=2, steps=16_000)
    assert "GPU memory" in printed, "no job ran out of memory, so nothing was shown"
    return {}


def check_samplers(folder: Path) -> dict[str, Any]:
    """Sampler processes feed a learner on the GPU."""
    arguments = brief("sac-lag", {"samplers": 1}, steps=320)
    result = safebench.train(**arguments, out=folder, device="cuda", updates=_UPDATES)
    updates = result.training.updates
    assert updates, "the learner made no update"
    return {"updates": updates}


def check_learning(algo: str, steps: str, folder: Path) -> dict[str, Any]:
    """With shipped settings it learns PointCircle1, where an untrained policy earns about 0."""
    result = safebench.train(algo=algo, task=TASK["task"], steps=steps, out=folder)
    assert RunFolder(folder).record().stretches[0].updates == "cuda-graph", "`auto` did not capture"
    assert result.reward > 30 and result.cost <= result.cost_limit, (result.reward, result.cost)
    return {"reward": result.reward, "cost": result.cost[0]}
