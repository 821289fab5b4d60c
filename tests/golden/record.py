"""What is pinned across commits. To change it on purpose: python -m tests.golden.record NAME...

`defaults` is every method's resolved settings and identity on every family of tasks, `losses` a
short run of each method, and `tables` the report on the runs in records/.
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import DEFAULT, patch

import numpy as np

import safebench
from benchmarks.gpu.methods import arguments_of
from safebench.algorithms.registry import METHODS
from safebench.data.dataset import write_dataset
from safebench.planning import datasets
from safebench.planning.plan import plan_run
from safebench.report.build import write_report
from safebench.runs.folder import RunFolder, find_runs
from tests.support.datasets import episodes_of

HERE = Path(__file__).parent
TABLES = ("leaderboard.md", "leaderboard.tex")
TASKS = {
    "other": "SafetyDoggoGoal1-v0",
    "point": "SafetyPointGoal1-v0",
    "point-crowded": "SafetyPointGoal2-v0",
    "point-button": "SafetyPointButton1-v0",
    "point-circle": "SafetyPointCircle1-v0",
    "car": "SafetyCarGoal1-v0",
    "velocity": "SafetyHalfCheetahVelocity-v1",
}
# A dataset's hash is part of an identity, and the release recorded one toy dataset on every task.
_ANY_DATASET_FITS = {"_require_same_columns": DEFAULT, "_require_whole_episodes": DEFAULT}


def defaults(name, folder):
    """By family. All but `other` have only the settings that differ from it."""
    dataset = None
    if METHODS[name].kind == "offline":
        write_dataset(dataset := folder / "data.hdf5", episodes_of(np.zeros(4)))
    found, usual = {}, {}
    for family, task in TASKS.items():
        with patch.multiple(datasets, **_ANY_DATASET_FITS):
            config = plan_run(algo=name, task=task, dataset=dataset).config
        differing = {k: v for k, v in config.settings.items() if usual.get(k, ...) != v}
        found[family] = {"identity": config.identity(), **dict(sorted(differing.items()))}
        usual = usual or config.settings
    return found


def losses(name, folder):
    safebench.train(**arguments_of(name, folder), out=folder / "run", device="cpu")
    return {"last epoch": last_losses(RunFolder(folder / "run"))}


def last_losses(run):
    latest = run.progress().filter(regex=r"^(loss\.|multiplier)").ffill().iloc[-1]
    return {column: float(f"{value:.6g}") for column, value in sorted(latest.items())}


def tables(folder):
    write_report(find_runs([HERE / "records"]), folder)
    return {name: (folder / name).read_text(encoding="utf-8") for name in TABLES}


def recorded(kind, name):
    lines = json.loads((HERE / f"{kind}.json").read_text())
    return {key.partition(": ")[2]: v for key, v in lines.items() if key.startswith(f"{name}: ")}


def write_lines(file, content):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(kind, scratch):
    if kind == "tables":
        for name, text in tables(scratch).items():
            (HERE / name).write_text(text, encoding="utf-8")
        return
    content = {}
    for name in METHODS:
        found = {"defaults": defaults, "losses": losses}[kind](name, scratch / name)
        content |= {f"{name}: {key}": value for key, value in found.items()}
    write_lines(HERE / f"{kind}.json", content)


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            record(wanted, Path(folder))
