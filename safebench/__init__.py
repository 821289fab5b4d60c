"""Benchmarks for safe reinforcement learning. docs/reference.md describes every public name.

Names load on first use, so importing the package loads no torch. Editors read `__init__.pyi`.
"""

import importlib
from typing import Any

from safebench.tasks.catalog import register_tasks as _register_tasks

__version__ = "0.3.0"

_HOMES = {
    "Epoch": "training.epochs",
    "GoalTrainer": "training.goals",
    "NavigationTask": "tasks.navigation.declaration",
    "OffPolicyTrainer": "training.trainers",
    "OnPolicyTrainer": "training.trainers",
    "Result": "runs.results",
    "RunError": "common.errors",
    "UsageError": "common.errors",
    "calibrate": "training.api",
    "check": "evaluation.check",
    "certify": "evaluation.certificate",
    "compare": "report.comparison",
    "evaluate": "evaluation.certificate",
    "export": "evaluation.export",
    "load_algorithm": "training.building",
    "load_policy": "policy.files",
    "load_results": "report.frames",
    "make": "tasks.gymnasium_api",
    "make_trainer": "training.api",
    "make_vec": "tasks.gymnasium_api",
    "report": "report.build",
    "score": "evaluation.controller_run",
    "stress": "harness.stress",
    "train": "training.api",
    "tune": "tuning.api",
}
__all__ = list(_HOMES)

_register_tasks()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'safebench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"safebench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
