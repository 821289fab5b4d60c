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

from safebench.algorithms.registry import Method, find_method
from safebench.harness.jobs import Job, estimate_effort
from safebench.harness.located_yaml import Faults, Node
from safebench.harness.suite_file import Entry, Nodes, SuiteFile, read_suite_file, values_of
from safebench.planning.cost_limit import USUAL_LIMIT, read_cost_limit, require_limit
from safebench.planning.datasets import describe_dataset, find_dataset
from safebench.planning.plan import plan_run
from safebench.risk import MEAN, read_risk
from safebench.tasks.catalog import Task, resolve_task
from safebench.text import counted


@dataclass(frozen=True)
class Row:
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
    jobs: list[Job]
    rows: list[Row]
    file: SuiteFile


@dataclass(frozen=True)
class _Cell:
    """A task under one cost limit."""

    entry: Entry
    task: Task
    limit: Node


def load_suite(path: Path) -> Suite:
    """Check a whole suite and plan its jobs. One UsageError lists every fault with its line."""
    faults = Faults(path)
    file = read_suite_file(faults)
    rows = list(_rows(file, faults))
    cells = [cell for entry in file.tasks for cell in _cells(entry, faults)]
    jobs: list[Job] = []
    seen: dict[str, tuple[Row, _Cell]] = {}
    for cell, row in itertools.product(cells, rows):
        if job := _plan(row, cell, faults):
            earlier_row, earlier_cell = seen.setdefault(job.plan.config.identity(), (row, cell))
            if earlier_row is not row:
                where = f"{earlier_row.name} on line {earlier_row.entry.node.line}"
                faults.add(row.entry.node.line, f"{row.name} repeats the runs of {where}.")
            elif earlier_cell is not cell:
                what = f"{cell.task.name} with cost limit {cell.limit.value()}"
                faults.add(cell.entry.node.line, f"{what} is given twice.")
            seeds = row.entry.seeds or cell.entry.seeds
            job = replace(job, tuning=_tuning(row.entry, seeds))
            row.jobs.append(job)
            jobs += [replace(job, plan=job.plan.with_seed(seed)) for seed in seeds]
    if faults.found:
        raise faults.error()
    for caution in dict.fromkeys(caution for job in jobs for caution in job.plan.cautions):
        logging.getLogger("safebench").warning(f"{path}: {caution}")
    return Suite(file.name, jobs, rows, file)


def _rows(file: SuiteFile, faults: Faults) -> Iterator[Row]:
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
            row = Row(entry, method, label, entry.settings | point)
            accepted = [_accepts(method, given | row.settings, entry, faults) for given in shared]
            if all(accepted):
                yield row


def _accepts(method: Method, settings: Nodes, entry: Entry, faults: Faults) -> bool:
    with faults.at(entry.node, settings):
        method.checked_settings(values_of(settings))
        return True
    return False


def _cells(entry: Entry, faults: Faults) -> Iterator[_Cell]:
    limits = []
    for limit in entry.cost_limits or [Node(entry.node.line, str(USUAL_LIMIT))]:
        with faults.at(limit):
            names, values = read_cost_limit(limit.value())
            limits.append((limit, names or len(values)))
    if entry.name is None or not _has_usable_risk(entry, faults):
        return
    engine = _engine(entry)
    named = entry.task_args | ({engine: entry.engine} if engine and entry.engine else {})
    # With no usable limit, the task's name and arguments are still checked.
    for place, constraints in limits or [(entry.node, 1)]:
        with faults.at(entry.node, named):
            task = resolve_task(
                entry.name,
                values_of(entry.task_args),
                engine=engine,
                constraints=constraints,
                base=faults.file.parent,
            )
            if not entry.cost_limits:
                require_limit(task.name, task.engine)
            if limits and _has_usable_dataset(entry, task, faults):
                yield _Cell(entry, task, place)


def _has_usable_risk(entry: Entry, faults: Faults) -> bool:
    with faults.at(entry.risk or entry.node):
        return entry.risk is None or bool(read_risk(entry.risk.content))
    return False


def _has_usable_dataset(entry: Entry, task: Task, faults: Faults) -> bool:
    if entry.dataset is None:
        return True
    with faults.at(entry.dataset):
        describe_dataset(find_dataset(_dataset(entry) or "", faults.file.parent), task)
        return True
    return False


def _plan(row: Row, cell: _Cell, faults: Faults) -> Job | None:
    """The job for seed 0, or None if this algorithm and task do not go together."""
    settings = cell.entry.settings | row.settings
    with faults.at(row.entry.node, settings):
        plan = plan_run(
            algo=str(row.entry.name),
            task=str(cell.entry.name),
            cost_limit=cell.limit.value(),
            risk=str(cell.entry.risk.content) if cell.entry.risk else MEAN,
            max_cost=cell.entry.max_cost.value() if cell.entry.max_cost else None,
            steps=row.entry.steps or cell.entry.steps or 1,  # Absent only after a fault.
            settings=values_of(settings),
            task_args=values_of(cell.entry.task_args),
            engine=_engine(cell.entry),
            dataset=_dataset(cell.entry),
            base=faults.file.parent,
        )
        return Job(plan, row.label, estimate_effort(row.method, cell.task, plan.config.steps))
    return None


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


def _engine(entry: Entry) -> str | None:
    return str(entry.engine.content).lower() if entry.engine else None


def _dataset(entry: Entry) -> str | None:
    return str(entry.dataset.content).strip() if entry.dataset else None


def _as_typed(node: Node) -> str:
    if isinstance(node.content, dict):
        return "{" + ",".join(f"{k}:{_as_typed(item)}" for k, item in node.content.items()) + "}"
    if isinstance(node.content, list):
        return "[" + ",".join(map(_as_typed, node.content)) + "]"
    return " ".join(node.content.split())
