"""Runs that take a fraction of a second."""

from pathlib import Path

import numpy as np

import safebench
from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.algorithms.registry import find_method
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from tests.support.suites import outcome_of

ENVS = Path(__file__).with_name("envs.py")
SMALL = {
    "epochs": 4,
    "checks": 4,
    "num_envs": 2,
    "collect_steps": 24,
    "minibatch": 12,
    "lr": 0.001,
    "hidden": [8],
    "select_episodes": 3,
    "report_episodes": 3,
}
MANY = {"report_episodes": 60}
"""Enough to settle a verdict."""


def tiny(out=None, algo="ppo-lag", env="SavedDial", settings=None, **arguments):
    """Arguments for eight steps of 24 transitions, in four epochs. Episodes outlast steps."""
    off_policy = issubclass(find_method(algo).settings, OffPolicySettings)
    small = SMALL | ({"warmup_steps": 24} if off_policy else {}) | (settings or {})
    fixed = {"algo": algo, "task": f"{ENVS}:{env}", "steps": 192, "cost_limit": 3, "device": "cpu"}
    return fixed | {"out": out, "settings": small} | arguments


def trainer_for(*arguments, **named):
    return safebench.make_trainer(**tiny(*arguments, **named))


def train(out, *arguments, **named):
    safebench.train(**tiny(out, *arguments, **named))
    return RunFolder(out)


def advance(trainer, steps):
    for _ in range(steps):
        trainer.step()
    return trainer


def assert_same_run(first, second):
    """In results, logs, policies and the whole final state, apart from timings."""
    assert outcome_of(first) == outcome_of(second)
    states = [load_tree(RunFolder(path).checkpoints()[0])["state"] for path in (first, second)]
    for state in states:
        del state["counters"]["seconds"], state["counters"]["counts"]["latest"]
    np.testing.assert_equal(*states)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
