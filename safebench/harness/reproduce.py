"""Training a run again from its folder alone, and saying exactly how the two differ.

Everything recorded is compared exactly, except timings. An archived record, which has no policy
files, is compared in the rows, columns and digits that it kept.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from safebench.common.errors import UsageError
from safebench.planning.changes import changes_to_repeat
from safebench.planning.options import RunOptions
from safebench.planning.plan import Plan, method_of, revisions_of, stored_plan, task_of
from safebench.planning.resources import require_memory
from safebench.planning.stored import require_trusted
from safebench.runs.csv_log import TEXT_COLUMNS, CsvLog
from safebench.runs.files import require_writable
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunRecord, SessionRecord
from safebench.runs.results import PolicyName, Result
from safebench.runs.trees import load_tree
from safebench.runs.writer import RunWriter

_VALUES_SHOWN = 8
_ARCHIVED_PRECISION = 1e-5


@dataclass(frozen=True)
class Differences:
    stack: list[str]
    numbers: list[str]
    """One line per difference; none if the run was reproduced."""
    is_archived: bool = False


def reproduce(original: RunFolder, out: Path, device: str | None = None) -> Differences:
    """Train in `out`, computing as the original did and, unless given, on its kind of device."""
    plan, record = stored_plan(original), original.record()
    if (result := original.result()) is None:
        raise UsageError(f"{original.path} has not finished, so there is nothing to compare with.")
    if out.resolve().is_relative_to(original.path.resolve()):
        raise UsageError("--out must lie outside the run that is reproduced.")
    first = record.stretches[0] if record.stretches else None
    trained_on = "auto" if first and first.device != "cpu" else "cpu"  # A GPU, if there is one.
    values = {"device": device or trained_on, "threads": first.threads if first else 1}
    values["updates"] = first.updates_option() if first else "auto"
    options = RunOptions.from_user(values | {"progress_bar": True}, "option")
    repeat = RunFolder(out)
    if repeat.is_finished():
        raise UsageError(f"{out} already holds a finished run, so nothing would be trained again.")
    _require_all_it_takes(plan, repeat)

    from safebench.training.api import train_folder  # Slow to load, so bad input is refused first.
    from safebench.training.device import choose_device

    choose_device(options.device)
    require_trusted(plan, "algorithm", "task")
    # Built-in and installed code may have moved on.
    revisions = {"algorithm": method_of(plan).revision, **revisions_of(task_of(plan))}
    config = plan.config.model_copy(update={"revisions": revisions})
    changes = changes_to_repeat(record, result)
    repeat.prepare(config, plan.sources, record.label, changes, given=record.given)
    if record.tuning:  # A report on the repeats keeps this footnote.
        with RunWriter(repeat) as writer:
            writer.update(tuning=record.tuning)
    train_folder(out, options)
    return compare(original, repeat)


def _require_all_it_takes(plan: Plan, repeat: RunFolder) -> None:
    config = plan.config
    for copy in plan.sources.values():
        if not copy.is_file():
            raise UsageError(f"{copy} is missing. Put a copy there to train the run again.")
    if config.dataset:
        from safebench.data.dataset import read_dataset  # Deferred: h5py is slow to load.

        if read_dataset(plan.sources["dataset"]).hash() != config.dataset.hash:
            raise UsageError(f"{plan.sources['dataset']} has changed since this run was trained.")
    require_memory(config)
    if repeat.record_file.exists():  # Refused unless it is an earlier try, under any revision.
        repeat.prepare(
            config.model_copy(update={"revisions": repeat.record().config.revisions}), {}
        )
    else:
        repeat.require_unused()
        require_writable(repeat.record_file)


def compare(original: RunFolder, repeat: RunFolder) -> Differences:
    is_archived = original.is_archived()
    before, after = original.result(), repeat.result()
    assert before and after
    # A score that later episodes have replaced is compared by its rows of episodes.csv alone.
    for later in (each.score for each in original.evaluations()):
        before, after = before.updated(later), after.updated(later)
    numbers = [
        *_result_differences(before, after),
        *_log_differences(original.progress_log, repeat.progress_log, is_archived),
        *_log_differences(original.episode_log, repeat.episode_log, is_archived),
    ]
    for policy in () if is_archived else get_args(PolicyName):
        numbers += _policy_differences(policy, original, repeat)
    stack = list(_stack_differences(original.record(), repeat.record()))
    return Differences(stack, numbers, is_archived)


def _stack_differences(before: RunRecord, after: RunRecord) -> Iterator[str]:
    """A run that was resumed may have had several stacks."""
    stacks = [[_stack(session, each) for session in each.stretches] for each in (before, after)]
    for key in dict.fromkeys(key for stack in itertools.chain(*stacks) for key in stack):
        old, new = (dict.fromkeys(str(stack.get(key)) for stack in each) for each in stacks)
        if old != new:
            yield f"{key}: was {' and '.join(old) or 'not recorded'}, now {' and '.join(new)}"


def _stack(session: SessionRecord, record: RunRecord) -> dict[str, Any]:
    revisions = {f"{role} revision": value for role, value in record.config.revisions.items()}
    hardware = session.model_dump(exclude={"from_env_steps", "started", "versions"})
    return hardware | session.versions | revisions


def _result_differences(before: Result, after: Result) -> Iterator[str]:
    untimed: Any = {"format": True, "training": {"seconds"}}
    old, new = (dict(_leaves(r.model_dump(exclude=untimed))) for r in (before, after))
    changed = [key for key in old | new if not _same(old.get(key), new.get(key))]
    for key in changed[:_VALUES_SHOWN]:
        yield f"result.json: {key} was {old.get(key)}, now {new.get(key)}"
    if len(changed) > _VALUES_SHOWN:
        yield f"result.json: {len(changed) - _VALUES_SHOWN} more values differ"


def _log_differences(before: CsvLog, after: CsvLog, is_archived: bool) -> Iterator[str]:
    """The first difference only: it shows where the runs part, and the rest follows from it."""
    old_rows, new_rows, name = before.rows(), after.rows(), before.path.name
    if is_archived:
        kinds = {_kind(row) for row in old_rows}
        new_rows = [row for row in new_rows if _kind(row) in kinds]
    tolerance = _ARCHIVED_PRECISION if is_archived else 0
    for number, (old, new) in enumerate(zip(old_rows, new_rows, strict=False), start=1):
        for column in old if is_archived else old | new:
            is_timing = column.startswith("seconds_")
            if not (is_timing or _same_cell(old.get(column), new.get(column), tolerance)):
                where = f"first in row {number}, at {new.get('env_steps')} steps"
                yield f"{name}: {where}: {column} was {old.get(column)}, now {new.get(column)}"
                return
    if len(old_rows) != len(new_rows):
        yield f"{name}: had {len(old_rows)} rows, now {len(new_rows)}"


def _kind(row: Mapping[str, str]) -> tuple[str | None, ...]:
    return tuple(map(row.get, TEXT_COLUMNS))


def _same_cell(old: Any, new: Any, tolerance: float) -> bool:
    try:
        return old == new or math.isclose(float(old), float(new), rel_tol=tolerance)
    except (TypeError, ValueError):
        return False


def _policy_differences(policy: PolicyName, before: RunFolder, after: RunFolder) -> Iterator[str]:
    files = before.policy_file(policy), after.policy_file(policy)
    if not all(file.exists() for file in files):
        yield f"{files[0].name}: missing, so it cannot be compared"
        return
    old, new = (
        {key: leaf for key, leaf in _leaves(load_tree(file)) if isinstance(leaf, np.ndarray)}
        for file in files
    )
    if {key: a.shape for key, a in old.items()} != {key: a.shape for key, a in new.items()}:
        yield f"{files[0].name}: the arrays have other names or shapes"
    elif changed := [key for key in old if not _same(old[key], new[key])]:
        gap = max(np.abs(old[key].astype(float) - new[key]).max() for key in changed)
        yield f"{files[0].name}: {len(changed)} of {len(old)} arrays differ, by up to {gap:.3g}"


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, np.ndarray):
        return old.tobytes() == new.tobytes()
    return repr(old) == repr(new)  # So that NaN equals NaN.


def _leaves(tree: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, Mapping):
        for key, item in tree.items():
            yield from _leaves(item, f"{name}.{key}" if name else str(key))
    elif isinstance(tree, list):
        for index, item in enumerate(tree):
            yield from _leaves(item, f"{name}[{index}]")
    else:
        yield name, tree
