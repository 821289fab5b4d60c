"""A suite's jobs, their order, and the folders that they live in.

A run's folder is `DIR/TASK/LABEL_limit25_seed0_IDENTITY`, and is found again by its identity
alone. So a new label reuses finished work, and a new setting or an edit to the code never does.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from safebench.algorithms.registry import Method
from safebench.errors import UsageError
from safebench.runs.files import DamagedFile, replace_file
from safebench.runs.folder import RunFolder, encode
from safebench.runs.records import RunConfig, RunRecord
from safebench.runs.writer import RunBusy, RunWriter
from safebench.tasks.catalog import Task
from safebench.training.plan import Plan

# Rough time per step, relative to an on-policy step on a Point task. Only the order matters.
_STEP_EFFORT = {
    "point-circle": 0.7,
    "point": 1,
    "point-crowded": 2,
    "point-button": 3,
    "car": 8,
    "velocity": 8,
    "other": 20,
}
_REFERENCE_STEP_EFFORT = 100
_LEARNING_EFFORT = {"off_policy": 50, "model_based": 400, "offline": 400}
_NAME_BYTES = 60


@dataclass(frozen=True)
class Job:
    plan: Plan
    label: str | None
    effort: float

    @property
    def samplers(self) -> int:
        """Processes beside the job's own, each of which needs a core."""
        return self.plan.config.settings.get("samplers", 0)


@dataclass(frozen=True)
class Run:
    """A job with its folder."""

    job: Job
    folder: RunFolder

    @property
    def title(self) -> str:
        return title(self.job.plan.config, self.job.label)


def estimate_effort(method: Method, task: Task, steps: int) -> float:
    simulation = _REFERENCE_STEP_EFFORT if task.engine == "reference" else _STEP_EFFORT[task.family]
    return steps * (simulation + _LEARNING_EFFORT.get(method.location.partition(".")[0], 0))


def title(config: RunConfig, label: str | None) -> str:
    limits = "/".join(f"{limit:g}" for limit in config.cost_limit)
    return f"{label or config.algorithm}, {config.task}, limit {limits}, seed {config.seed}"


def safe_name(text: str) -> str:
    """One visible path component that needs no quoting in a shell, whatever the text."""
    name = re.sub(r"[^\w.=+]+", "-", text).encode()[:_NAME_BYTES].decode(errors="ignore")
    return name.strip("-.") or "run"


def log_file(folder: RunFolder) -> Path:
    """Whatever the run's workers printed, over all attempts."""
    return folder.path / "log.txt"


def longest_first(runs: Sequence[Run]) -> list[Run]:
    """So that no long job starts last while the other cores stand idle."""
    return sorted(runs, key=lambda run: -run.job.effort)


def read_shard(text: str) -> slice:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"--shard expects I/N with I from 0 to N-1, as in 0/4; got {text!r}.")
    return slice(int(match[1]), None, int(match[2]))


def take_shard(runs: Sequence[Run], shard: slice | None) -> list[Run]:
    """Dealt like cards, longest first. It depends on the suite alone, not on what has finished."""
    return longest_first(runs)[shard] if shard else list(runs)


def require_suite_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file; a suite needs a folder.")
    if RunFolder(out).record_file.exists():
        raise UsageError(f"{out} is a single run's folder; a suite needs one of its own.")


def locate(jobs: Sequence[Job], out: Path) -> list[Run]:
    """Each job with the folder that it has or would get. Nothing is written."""
    existing = {path.name[-16:]: path for path in sorted(out.glob("*/*_seed*_*"), reverse=True)}
    runs = []
    for job in jobs:
        config, identity = job.plan.config, job.plan.config.identity()
        limits = safe_name("-".join(f"{limit:g}" for limit in config.cost_limit))
        name = f"{safe_name(job.label or config.algorithm)}_limit{limits}_seed{config.seed}"
        path = existing.get(identity) or out / safe_name(config.task) / f"{name}_{identity}"
        runs.append(Run(job, RunFolder(path)))
    return runs


def lay_out(jobs: Sequence[Job], out: Path) -> list[Run]:
    """Give every job a prepared folder, so that `status` and reports see what is still to come."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / ".layout"):  # Two harnesses must agree on each run's folder.
            runs = locate(jobs, out)
            for run in runs:
                _prepare(run)
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {error}") from None
    return runs


def _prepare(run: Run) -> None:
    plan, label, folder = run.job.plan, run.job.label, run.folder
    try:
        record = folder.prepare(plan.config, plan.sources, label)
    except DamagedFile:
        # The folder's name says which run it holds, so its work need not be lost with the record.
        record = RunRecord(
            config=plan.config,
            label=label,
            status="finished" if folder.is_finished() else "planned",
            notes=["run.json was damaged and written again; what ran on which stack was lost."],
        )
        folder.record_file.replace(folder.record_file.with_suffix(".damaged"))
        replace_file(folder.record_file, encode(record))
    if record.label != label:
        with suppress(RunBusy), RunWriter(folder) as writer:
            writer.update(label=label)
