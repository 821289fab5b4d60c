"""From a suite file to its jobs: algorithms x tasks x cost limits x seeds.

Each algorithm and each task is checked alone before they are combined, so that one fault hides no
other and is reported once. Nothing here writes, and only files that the suite names are run.
"""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from safebench.algorithms.registry import Method, find_method
from safebench.common import user_code
from safebench.common.located_yaml import Faults, Node
from safebench.common.text import counted
from safebench.harness.jobs import Job, estimate_effort
from safebench.harness.suite_file import (
    PATH_KEYS,
    Entry,
    Nodes,
    SuiteFile,
    keys_of,
    read_suite_file,
    values_of,
)
from safebench.planning.datasets import describe_dataset, find_dataset
from safebench.planning.plan import plan_problem, plan_run
from safebench.tasks.catalog import Family, Task
from safebench.verdicts.limits import USUAL_LIMIT


@dataclass(frozen=True)
class SuiteRow:
    """An algorithm at one point of its grid: a row of the leaderboard."""

    entry: Entry
    method: Method
    label: str | None
    settings: Nodes
    jobs: list[Job] = field(default_factory=list)
    """One for each task and cost limit, with seed 0."""

    @property
    def name(self) -> str:
        return self.label or self.method.name


@dataclass(frozen=True)
class Suite:
    name: str
    path: Path
    jobs: list[Job]
    rows: list[SuiteRow]
    file: SuiteFile


class _Cell(NamedTuple):
    """A task under one cost limit."""

    entry: Entry
    task: Task
    arguments: dict[str, Any]
    limit: list[float]


def load_suite(path: Path) -> Suite:
    """Check a whole suite and plan its jobs. One UsageError lists every fault with its line."""
    faults = Faults(path)
    file = read_suite_file(faults)
    rows = list(_rows(file, faults))
    jobs: list[Job] = []
    seen: dict[str, tuple[SuiteRow, _Cell]] = {}
    for task in file.tasks:
        cells = list(_cells(task, faults))
        limits = [cell.limit for cell in cells]
        for cell, row in itertools.product(cells, _rows_of(task, rows, faults)):
            if (job := _plan(row, cell, limits, faults)) is None:
                continue
            earlier_row, earlier_cell = seen.setdefault(job.plan.config.identity(), (row, cell))
            if earlier_row is not row:
                where = f"{earlier_row.name} on line {earlier_row.entry.node.line}"
                faults.add(row.entry.node.line, f"{row.name} repeats the runs of {where}.")
            elif earlier_cell is not cell:
                limit = cell.arguments.get("cost_limit", USUAL_LIMIT)
                what = f"{cell.task.name} with cost limit {limit}"
                faults.add(task.node.line, f"{what} is given twice.")
            seeds = row.entry.seeds or task.seeds
            job = replace(job, tuning=_tuning(row.entry, seeds))
            row.jobs.append(job)
            jobs += [replace(job, plan=job.plan.with_seed(seed)) for seed in seeds]
    if not faults.found:  # Another fault can leave a row without jobs too.
        for row in (each for each in rows if not each.jobs):
            faults.add(row.entry.node.line, f"no task's `only` names {row.method.name}.")
    if faults.found:
        raise faults.error()
    for caution in dict.fromkeys(caution for job in jobs for caution in job.plan.cautions):
        logging.getLogger("safebench").warning(f"{path}: {caution}")
    return Suite(file.top.name or path.stem, path, jobs, rows, file)


def paths_of(entry: Entry, base: Path) -> dict[str, tuple[str, Path]]:
    """By key, each path that an entry names: as it is written, and where it leads."""
    code, paths = {"name": entry.name, "filter": values_of(entry.arguments).get("filter")}, {}
    for key, reference in code.items():
        if reference and (file := user_code.file_of(reference.strip(), base)):
            paths[key] = (reference.strip().rpartition(":")[0], file)
    written = {key: node.value() for key, node in entry.arguments.items() if key in PATH_KEYS}
    return paths | {key: (text, find_dataset(text, base)) for key, text in written.items()}


def _rows(file: SuiteFile, faults: Faults) -> Iterator[SuiteRow]:
    found = []
    for entry in file.algorithms:
        with faults.at(entry.node):
            found += [(entry, find_method(entry.name, faults.file.parent))] if entry.name else []
    unlabelled = Counter(method.name for entry, method in found if not entry.label)
    labelled: dict[str, Entry] = {}
    distinct = {repr(task.settings): task.settings for task in file.tasks}
    shared = list(distinct.values()) or [{}]
    for entry, method in found:
        if entry.label and labelled.setdefault(entry.label, entry) is not entry:
            faults.add(entry.node.line, f"the label {entry.label!r} is given twice.")
        # Entries of one algorithm are told apart by what they set, unless they have labels.
        shown = entry.settings if not entry.label and unlabelled[method.name] > 1 else {}
        for values in itertools.product(*entry.grid.values()):
            point = dict(zip(entry.grid, values, strict=True))
            words = [f"{key}={_as_typed(node)}" for key, node in (shown | point).items()]
            label = " ".join([entry.label or method.name, *words]) if words else entry.label
            row = SuiteRow(entry, method, label, entry.settings | point)
            accepted = [_accepts(method, given | row.settings, entry, faults) for given in shared]
            if all(accepted):
                yield row


def _rows_of(task: Entry, rows: list[SuiteRow], faults: Faults) -> list[SuiteRow]:
    names = set()
    for node in task.only:
        with faults.at(node):
            names.add(find_method(str(node.content), faults.file.parent).name)
    return [row for row in rows if row.method.name in names or not task.only]


def _accepts(method: Method, settings: Nodes, entry: Entry, faults: Faults) -> bool:
    with faults.at(entry.node, settings):
        method.checked_settings(values_of(settings))
        return True
    return False


def _cells(entry: Entry, faults: Faults) -> Iterator[_Cell]:
    if entry.name is None:
        return
    base, given = faults.file.parent, entry.arguments
    # A message that quotes a task argument's name, or another key's value, gets that key's line.
    named = {str(node.value()): node for node in given.values()}
    named |= keys_of(given["task_args"]) if "task_args" in given else {}
    for limit in [{"cost_limit": node.value()} for node in entry.cost_limits] or [{}]:
        arguments: Any = values_of(given) | limit | {"task": entry.name}
        arguments |= {key: find_dataset(arguments[key], base) for key in PATH_KEYS if key in given}
        with faults.at(entry.node, named):
            task, config = plan_problem(arguments, (), base)
            with faults.at(given.get("dataset", entry.node)):
                if "dataset" in given:
                    describe_dataset(arguments["dataset"], task)
                yield _Cell(entry, task, arguments, config.cost_limit)


def _plan(row: SuiteRow, cell: _Cell, limits: list[list[float]], faults: Faults) -> Job | None:
    """The job for seed 0, or None if this algorithm and task do not go together."""
    settings = cell.entry.settings | row.settings
    arguments: Any = cell.arguments | values_of(row.entry.arguments) | {"algo": row.entry.name}
    with faults.at(row.entry.node, settings):
        shared = one_training(row.method, cell.task.family, limits) | values_of(settings)
        plan = plan_run(**arguments, settings=shared, base=faults.file.parent)
        return Job(plan, row.label, estimate_effort(row.method.kind, cell.task, plan.config.steps))
    return None


def one_training(method: Method, family: Family, limits: list[list[float]]) -> dict[str, Any]:
    """A frontier trains for the middle one of a task's limits, and reaches all the others."""
    usual = method.settings.first_values() | method.defaults(family)
    if "training_limit" not in usual or len(limits) < 2 or len({*map(len, limits)}) > 1:
        return {}
    middle, (least, most) = sorted(limits)[len(limits) // 2], usual["reach"]
    pairs = (pair for each in limits for pair in zip(each, middle, strict=True))
    shares = [limit / unit for limit, unit in pairs if limit and unit]
    reach = (
        min([least, *(each / 2 for each in shares)]),
        max([most, *(2 * each for each in shares)]),
    )
    return {"training_limit": middle} | ({} if reach == (least, most) else {"reach": reach})


def _tuning(entry: Entry, seeds: Sequence[int]) -> str | None:
    """Rows that were tuned alike get the same words, so that they share a footnote."""
    sentences = []
    if entry.tuned:
        reused = not set(entry.tuned.seeds).isdisjoint(seeds)
        where = "seeds that are reported here too, which flatters it" if reused else "other seeds"
        sentences.append(f"It was tuned with {counted(entry.tuned.trials, 'trial')}, on {where}.")
    if (points := math.prod(map(len, entry.grid.values()))) > 1:
        sentences.append(
            f"It is one of {points:,} points of a grid, ranked on report episodes. That is not a "
            "fair way to choose settings, since the winner's score includes its luck. "
            "`safebench tune` chooses on other seeds."
        )
    return " ".join(sentences) or None


def _as_typed(node: Node) -> str:
    if isinstance(node.content, dict):
        return "{" + ",".join(f"{k}:{_as_typed(item)}" for k, item in node.content.items()) + "}"
    if isinstance(node.content, list):
        return "[" + ",".join(map(_as_typed, node.content)) + "]"
    return " ".join(node.content.split())
