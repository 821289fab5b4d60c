"""A suite's jobs, their names and their order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from safebench.common.errors import UsageError
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig
from safebench.verdicts.risk import MEAN

if TYPE_CHECKING:  # `status` needs no methods or tasks, which are slow to load.
    from safebench.planning.plan import Plan
    from safebench.tasks.catalog import Task

# Rough time per step, relative to an on-policy step on a Point task. Only the order matters.
_STEP_EFFORT = {
    "point-circle": 0.7,
    "point": 1,
    "point-crowded": 2,
    "point-button": 3,
    "car": 8,
    "velocity": 8,
    "legged": 100,
    "racecar": 200,
    "other": 20,
}
_REFERENCE_STEP_EFFORT = 100
_LEARNING_EFFORT = {"off-policy": 50, "model-based": 400, "offline": 400}
_NAME_BYTES = 60


@dataclass(frozen=True)
class Job:
    plan: "Plan"
    label: str | None
    effort: float
    tuning: str | None = None
    """How its settings were chosen, in sentences for its row of the report."""


@dataclass(frozen=True)
class PlannedRun:
    """A job with its folder."""

    job: Job
    folder: RunFolder
    is_outdated: bool = False
    """Whether it keeps older defaults, or an older revision, than a new folder would get."""

    @property
    def config(self) -> RunConfig:
        return self.job.plan.config

    @property
    def title(self) -> str:
        return title(self.config, self.job.label)


def estimate_effort(kind: str, task: "Task", steps: int) -> float:
    simulation = _REFERENCE_STEP_EFFORT if task.engine == "reference" else _STEP_EFFORT[task.family]
    return steps * (simulation + _LEARNING_EFFORT.get(kind, 0))


def title(config: RunConfig, label: str | None) -> str:
    limits = "/".join(f"{limit:g}" for limit in config.cost_limit)
    limits += "" if config.risk == MEAN else f" ({config.risk})"
    return f"{label or config.algorithm}, {config.task}, limit {limits}, seed {config.seed}"


def safe_name(text: str) -> str:
    """One visible path component that needs no quoting in a shell, whatever the text."""
    name = re.sub(r"[^\w.=+]+", "-", text).encode()[:_NAME_BYTES].decode(errors="ignore")
    return name.strip("-.") or "run"


def log_file(folder: RunFolder) -> Path:
    """Whatever the run's workers printed, over all attempts."""
    return folder.path / "log.txt"


def longest_first(runs: Sequence[PlannedRun]) -> list[PlannedRun]:
    """So that no long job starts last while the other cores stand idle."""
    return sorted(runs, key=lambda run: -run.job.effort)


def read_shard(text: str) -> slice:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"--shard expects I/N with I from 0 to N-1, as in 0/4; got {text!r}.")
    return slice(int(match[1]), None, int(match[2]))


def take_shard(runs: Sequence[PlannedRun], shard: slice | None) -> list[PlannedRun]:
    """Round-robin, longest first. It depends on the suite alone, not on what has finished."""
    if not shard:
        return list(runs)
    ordered = [(run.config.training_key(), run) for run in longest_first(runs)]
    taken = set(list(dict(ordered))[shard])  # Runs that share a training stay together.
    return [run for key, run in ordered if key in taken]
