"""What is pinned across commits. To change it on purpose: python -m tests.golden.record NAME...

`defaults` is every method's resolved settings and identity on every family of tasks, `updates` how
a short run changes each network's weights, and `tables` the report on the runs in records/.
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import DEFAULT, patch

import numpy as np

import safebench
from benchmarks.gpu.methods import CASES, arguments_of
from safebench.algorithms.registry import METHODS, find_method
from safebench.data.dataset import write_dataset
from safebench.planning import datasets
from safebench.planning.plan import plan_run
from safebench.report.build import write_report
from safebench.runs.folder import find_runs
from tests.support.datasets import episodes_of
from tests.support.runs import ENVS

HERE = Path(__file__).parent
TABLES = ("leaderboard.md", "leaderboard.tex")
TASKS = {
    "other": "SafetyDoggoFadingEasy1-v0",
    "racecar": "SafetyRacecarGoal1-v0",
    "legged": "SafetyAntGoal1-v0",
    "point": "SafetyPointGoal1-v0",
    "point-crowded": "SafetyPointGoal2-v0",
    "point-button": "SafetyPointButton1-v0",
    "point-circle": "SafetyPointCircle1-v0",
    "car": "SafetyCarGoal1-v0",
    "velocity": "SafetyHalfCheetahVelocity-v1",
}
# A dataset's hash is part of an identity, and the release recorded one toy dataset on every task.
_ANY_DATASET_FITS = {"_require_same_columns": DEFAULT, "_cut_episodes": lambda *_: []}
# Several quick steps on each rollout, so that ratios leave 1 and clips and KL terms take effect.
_TELLING = {"minibatch": 8, "passes": 3, "critic_passes": 2, "updates_per_step": 0.25}
_TELLING |= {"lr": 0.02, "critic_lr": 0.02, "tau": 0.2}
# The ceiling on noise would outweigh the steps, and the rest is what some cases change.
_TELLING |= {"final_std": None, "reward_scale": 1.0, "cost_margin": 0.2}
_SLOPE = {"task": f"{ENVS}:Slope", "task_args": {"max_episode_steps": 4}, "cost_limit": 2.5}
_DIRECTIONS = 8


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


def updates(case, folder, **settings):
    """By network, the change in its weights along fixed random directions, which keep distances."""
    arguments = arguments_of(case, folder, **_SLOPE)
    known = find_method(arguments["algo"]).settings.offered()
    telling = {name: value for name, value in _TELLING.items() if name in known}
    arguments["settings"] |= telling | CASES[case].get("settings", {}) | settings
    arguments["steps"] *= 2  # Long enough for cost to cross the limit.
    with safebench.make_trainer(**arguments, device="cpu") as trainer:
        before = _weights(trainer.algorithm)
        trainer.run()
    found = {}
    for network, after in _weights(trainer.algorithm).items():
        directions = np.random.default_rng(0).normal(size=(_DIRECTIONS, len(after)))
        found[network] = [float(f"{x:.4g}") for x in directions @ (after - before[network])]
    return found


def _weights(algorithm):
    networks = {name: list(child.parameters()) for name, child in algorithm.named_children()}
    return {
        name: np.concatenate([weight.numpy(force=True).ravel() for weight in weights])
        for name, weights in networks.items()
        if weights
    }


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
    names, find = {"defaults": (METHODS, defaults), "updates": (CASES, updates)}[kind]
    for name in names:
        found = find(name, scratch / name)
        content |= {f"{name}: {key}": value for key, value in found.items()}
    write_lines(HERE / f"{kind}.json", content)


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            record(wanted, Path(folder))
