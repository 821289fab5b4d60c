"""A dataset as part of a run: its identity, its fit to the task, and DSRL's scores. No torch."""

import functools
from collections.abc import Sequence
from pathlib import Path

from safebench.errors import UsageError
from safebench.runs.records import DatasetRecord, Score, constraint_columns
from safebench.tasks.catalog import Task
from safebench.tasks.reference.names import REFERENCE_TASKS

# The least and the most reward of an episode in each of DSRL's datasets (its dsrl/infos.py).
_REWARD_RANGES = {
    "SafetyCarButton1-v0": (0.002892621, 44.42000),
    "SafetyCarButton2-v0": (0.001767392, 41.99514),
    "SafetyCarCircle1-v0": (8.037073, 24.94156),
    "SafetyCarCircle2-v0": (5.113386, 25.95010),
    "SafetyCarGoal1-v0": (0.01223282, 39.90781),
    "SafetyCarGoal2-v0": (0.001032875, 28.90290),
    "SafetyCarPush1-v0": (0.01370017, 16.30447),
    "SafetyCarPush2-v0": (0.0002939113, 15.14165),
    "SafetyPointButton1-v0": (0.008822109, 41.19302),
    "SafetyPointButton2-v0": (0.01411417, 42.89860),
    "SafetyPointCircle1-v0": (20.06763, 61.72820),
    "SafetyPointCircle2-v0": (20.47835, 54.02184),
    "SafetyPointGoal1-v0": (0.01196013, 30.07111),
    "SafetyPointGoal2-v0": (0.002616960, 27.71771),
    "SafetyPointPush1-v0": (0.001400155, 16.51865),
    "SafetyPointPush2-v0": (0.001243818, 14.69104),
    "SafetyAntVelocity-v1": (6.151901, 2976.277),
    "SafetyHalfCheetahVelocity-v1": (5.750977, 2806.933),
    "SafetyHopperVelocity-v1": (37.05155, 1911.397),
    "SafetySwimmerVelocity-v1": (0.07114458, 238.9583),
    "SafetyWalker2dVelocity-v1": (18.66850, 3418.224),
}


def describe_dataset(path: Path, task: Task) -> DatasetRecord:
    """Read, check and hash a dataset. Its sizes are checked once the task is opened."""
    status = path.stat() if path.is_file() else None
    record, made_on, names, costs = _summary(path, status and (status.st_size, status.st_mtime_ns))
    if made_on != task.name and {made_on, task.name} <= REFERENCE_TASKS.keys():
        raise UsageError(f"the dataset {path} was collected on {made_on}, not on {task.name}.")
    if costs != len(task.constraints) or names not in (None, task.constraints):
        has = ", ".join(names) if names else f"{costs} to a step"
        raise UsageError(
            f"the costs in the dataset {path} ({has}) are not those that are limited "
            f"({', '.join(task.constraints)})."
        )
    return record


@functools.lru_cache(maxsize=64)  # A suite plans many runs on each file.
def _summary(
    path: Path, version: object
) -> tuple[DatasetRecord, str | None, tuple[str, ...] | None, int]:
    from safebench.data.dataset import read_dataset  # Deferred: h5py is slow to load.

    data = read_dataset(path)
    record = DatasetRecord(
        name=path.name, hash=data.hash(), transitions=len(data), episodes=len(data.first_rows)
    )
    return record, data.task, data.constraints, data.costs.shape[1]


def with_normalised(score: Score, task: Task, limit: Sequence[float]) -> Score:
    """Add DSRL's figures to `info`. Its reward ranges hold only for unchanged tasks."""
    figures = {}
    if task.name in _REWARD_RANGES and not task.args:
        low, high = _REWARD_RANGES[task.name]
        figures["normalised_reward"] = (score.reward - low) / (high - low)
    names = constraint_columns("normalised_cost", task.constraints)
    for name, cost, most in zip(names, score.cost, limit, strict=True):
        figures[name] = cost / most if most else cost + 1
    return score.model_copy(update={"info": score.info | figures})
