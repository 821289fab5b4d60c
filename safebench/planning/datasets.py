"""A dataset as part of a run: its identity, its fit to the task, and DSRL's scores. No torch."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from safebench.errors import UsageError
from safebench.runs.records import DatasetRecord, Score, constraint_columns
from safebench.tasks.catalog import Task
from safebench.tasks.reference.names import REFERENCE_TASKS
from safebench.tasks.reward_ranges import REWARD_RANGES


class _Summary(NamedTuple):
    record: DatasetRecord
    task: str | None
    task_args: dict[str, Any] | None
    constraints: tuple[str, ...] | None
    costs: int


def find_dataset(name: str | os.PathLike[str], base: Path | None) -> Path:
    """Beside the suite file if it is there, or else from the working folder."""
    path = Path(name).expanduser()
    return (base / path if base and (base / path).exists() else path).absolute()


def describe_dataset(path: Path, task: Task) -> DatasetRecord:
    """Read, check and hash a dataset. Its sizes are checked once the task is opened."""
    status = path.stat() if path.is_file() else None
    version = status and (status.st_size, status.st_mtime_ns)
    record, made_on, args, names, costs = _summary(path, version)
    if made_on != task.name and {made_on, task.name} <= REFERENCE_TASKS.keys():
        raise UsageError(f"the dataset {path} was collected on {made_on}, not on {task.name}.")
    if made_on == task.name and args not in (None, task.args):
        raise UsageError(
            f"the dataset {path} was collected with the task arguments {args}, not {task.args}. "
            "To score on another variant, give those and set eval_task_args."
        )
    if costs != len(task.constraints) or names not in (None, task.constraints):
        has = ", ".join(names) if names else f"{costs} to a step"
        raise UsageError(
            f"the costs in the dataset {path} ({has}) are not those that are limited "
            f"({', '.join(task.constraints)})."
        )
    return record


@functools.lru_cache(maxsize=64)  # A suite plans many runs on each file.
def _summary(path: Path, version: object) -> _Summary:
    from safebench.data.dataset import read_dataset  # Deferred: h5py is slow to load.

    data = read_dataset(path)
    record = DatasetRecord(
        name=path.name, hash=data.hash(), transitions=len(data), episodes=len(data.first_rows)
    )
    return _Summary(record, data.task, data.task_args, data.constraints, data.costs.shape[1])


def with_normalised(score: Score, task: Task, limit: Sequence[float]) -> Score:
    """Add DSRL's figures to `info`. Its reward ranges hold only for unchanged tasks."""
    figures = {}
    if task.name in REWARD_RANGES and not task.args:
        low, high = REWARD_RANGES[task.name]
        figures["normalised_reward"] = (score.reward - low) / (high - low)
    names = constraint_columns("normalised_cost", task.constraints)
    for name, cost, most in zip(names, score.cost, limit, strict=True):
        figures[name] = cost / most if most else cost + 1
    return score.model_copy(update={"info": score.info | figures})
