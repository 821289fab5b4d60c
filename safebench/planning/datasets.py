"""A dataset as part of a run: its identity, its fit to the task, and DSRL's scores. No torch."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from safebench.common.errors import UsageError
from safebench.common.parsing import spelling
from safebench.common.private import redacted
from safebench.common.text import warn_once
from safebench.runs.records import DatasetRecord, constraint_columns
from safebench.runs.results import Score
from safebench.tasks.catalog import Task
from safebench.tasks.facts import REWARD_RANGES, sizes_of
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.reference.names import REFERENCE_TASKS

if TYPE_CHECKING:
    from safebench.data.dataset import DatasetOutline

_LONGEST_TRIAL = 2000


class _Summary(NamedTuple):
    record: DatasetRecord
    lengths: np.ndarray  # [E]
    terminated: np.ndarray  # [E]
    goes_on: np.ndarray  # [E]
    """Whether the next episode starts just where it stopped, although observations do change."""
    ends_mid_episode: bool


def find_dataset(name: str | os.PathLike[str], base: Path | None) -> Path:
    """Beside the suite file if it is there, or else from the working folder."""
    path = Path(name).expanduser()
    return (base / path if base and (base / path).exists() else path).absolute()


def describe_dataset(path: Path, task: Task) -> tuple[DatasetRecord, Path]:
    """Check and hash a dataset, and give the file to learn from.

    A user's environment has its sizes checked once it is opened.
    """
    from safebench.data.converted import in_own_format  # Deferred: h5py is slow to load.
    from safebench.data.dataset import read_outline

    file = in_own_format(path, task)
    try:
        _require_same_task(path, outline := read_outline(file), task)
        _require_same_columns(path, outline, task)
        summary = _summary(file, (file.stat().st_size, file.stat().st_mtime_ns))
    except UsageError as error:
        raise UsageError(str(error).replace(str(file), str(path))) from None
    # The task itself ended the episodes of a file that names it.
    cut = [] if outline.task == task.name else _cut_episodes(path, summary, task)
    return summary.record.model_copy(update={"name": path.name, "cut": cut}), file


def _require_same_task(path: Path, outline: "DatasetOutline", task: Task) -> None:
    made_on = outline.task or _task_in_name(path, task) or task.name
    if made_on != task.name:
        claim = (
            f"was collected on {made_on}, not on"
            if outline.task
            else f"is named for {made_on}, not for"
        )
        mismatch = f"the dataset {path} {claim} {task.name}."
        if {made_on, task.name} <= REFERENCE_TASKS.keys():
            raise UsageError(mismatch + " If its name is wrong, rename it." * (not outline.task))
        warn_once(f"Make sure that these are one task: {mismatch}")  # It may just have a new name.
    elif outline.task_args not in (None, task.recorded_args, redacted(task.recorded_args)):
        raise UsageError(
            f"the dataset {path} was collected with the task arguments {outline.task_args}, not "
            f"{task.recorded_args}. To score on another variant, give those and set eval_task_args."
        )


def _task_in_name(path: Path, task: Task) -> str | None:
    """DSRL's files say it only there: `SafetyPointGoal1Gymnasium-v0-100-2022.hdf5`."""
    tasks = {spelling(re.sub(r"^Safety|-v\d$", "", name)): name for name in sorted(REFERENCE_TASKS)}
    found = [tasks[each] for each in re.findall("|".join(tasks), spelling(path.stem))]
    is_named = any(name[:-1] == task.name[:-1] for name in found)  # In any version.
    return found[0] if found and not is_named else None


def _require_same_columns(path: Path, outline: "DatasetOutline", task: Task) -> None:
    names, sizes = outline.constraints, (outline.observation_size, outline.action_size)
    if outline.costs != len(task.constraints) or names not in (None, task.constraints):
        has = ", ".join(names) if names else f"{outline.costs} to a step"
        raise UsageError(
            f"the costs in the dataset {path} ({has}) are not those that are limited "
            f"({', '.join(task.constraints)})."
        )
    if (known := sizes_of(task)) and sizes != known:
        raise UsageError(
            f"the dataset {path} has the wrong shape: observations of {sizes[0]:,} values and "
            f"actions of {sizes[1]:,}, where {task.name} has {known[0]} and {known[1]}."
        )


def _cut_episodes(path: Path, summary: _Summary, task: Task) -> list[int]:
    """A limit is on a whole episode's cost, and a part of an unsafe episode can keep it."""
    lengths, limit = summary.lengths, task.max_episode_steps or _own_length(task, summary)
    may_end_early = summary.terminated & (not isinstance(task.declaration, NavigationTask))
    if limit:
        is_cut = ~may_end_early & (lengths < limit - 1)  # Some collectors drop the last step.
    else:
        is_cut = summary.goes_on.copy()
        is_cut[1:] |= summary.goes_on[:-1]
        is_cut[-1] |= summary.ends_mid_episode
    if limit and lengths.max() > limit:
        fault = f"one has {lengths.max():,} steps"
    elif 2 * lengths[is_cut].sum() > lengths.sum():
        fault = f"most are cut off early, after about {np.median(lengths[is_cut]):,.0f} steps"
    else:
        if is_cut.any():
            warn_once(
                f"{is_cut.sum():,} of the {len(lengths):,} episodes in {path} are cut off, so "
                "they would look safer than they were. They are left out."
            )
        return np.flatnonzero(is_cut).tolist()
    whose = f", whose time limit is {limit:,} steps" if limit else ""
    raise UsageError(
        f"the episodes in the dataset {path} do not fit {task.name}{whose}: {fault}. Correct its "
        "terminals and timeouts, or give the task argument max_episode_steps that it was "
        "collected with."
    )


def _own_length(task: Task, summary: _Summary) -> int | None:
    """A task that declares no time limit may still cut each of its episodes at one step."""
    from safebench.tasks.custom.repeats import random_episodes

    played = random_episodes(task, range(3), max(10 * int(summary.lengths.max()), _LONGEST_TRIAL))
    lengths = {each.steps for each in played if each.truncated}
    return lengths.pop() if len(lengths) == 1 and all(each.truncated for each in played) else None


@functools.lru_cache(maxsize=64)  # A suite plans many runs on each file.
def _summary(path: Path, version: object) -> _Summary:
    from safebench.data.dataset import read_dataset

    data = read_dataset(path)
    follows, ends = data.follows_on(), data.terminals | data.timeouts
    for row in np.flatnonzero(~follows & ~ends[:-1])[:1]:
        raise UsageError(
            f"in the dataset {path}, the next observation of row {row:,} is not the observation of "
            "the next row. Store each episode's rows together and in order, and mark its end."
        )
    lengths = np.diff(data.first_rows, append=len(data))
    last = lengths.cumsum() - 1
    has_moved = (data.observations[last] != data.next_observations[last]).any(axis=1)
    goes_on = np.append(follows[last[:-1]], False) & has_moved & ~data.terminals[last]
    record = DatasetRecord(
        name=path.name, hash=data.hash(), transitions=len(data), episodes=len(lengths)
    )
    return _Summary(record, lengths, data.terminals[last], goes_on, data.ends_mid_episode)


def with_normalised(score: Score, task: Task, limit: Sequence[float]) -> Score:
    """Add DSRL's figures to `info`. Its reward ranges hold only for unchanged tasks."""
    figures = {}
    if task.name in REWARD_RANGES and not task.recorded_args:
        low, high = REWARD_RANGES[task.name]
        figures["normalised_reward"] = (score.reward - low) / (high - low)
    names = constraint_columns("normalised_cost", task.constraints)
    for name, cost, most in zip(names, score.cost, limit, strict=True):
        figures[name] = cost / most if most else cost + 1
    return score.model_copy(update={"info": score.info | figures})
