"""Which runs are seeds of one row, which rows are ranked together, and what they are called.

A board is one problem: a task under its limits. Its rows are ranked only against those that
were measured in the same way and had the same budget, which `Seeds.ranked_with` decides.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from safebench.common.names import TOTAL_COST
from safebench.report.analysis.loading import FinishedRun, LeftOut, Run, View
from safebench.runs.records import OWN_ORIGIN, RunConfig, RunRecord
from safebench.runs.results import Score
from safebench.tasks.catalog import DEVELOPMENT_TASKS
from safebench.tasks.reference.names import REFERENCE_TASKS
from safebench.verdicts.numbers import compact
from safebench.verdicts.risk import MEAN, Criterion

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_DERIVED = {"checks", "first_limit", "report_episodes", "decision_episodes", "sampled_episodes"}
_DERIVED |= {"settle_steps", "observation_origin", "calibration_episodes", "filter_revision"}
"""These mostly follow from `steps` or `changes`, and would only lengthen a name."""


class LimitedTask(NamedTuple):
    task: str
    variant: str
    """The task's arguments as text; empty for the standard task."""
    dataset: str
    """The name and hash of what offline runs learn from; empty for online ones."""
    constraints: tuple[str, ...]
    limits: tuple[float, ...]
    risk: str = MEAN

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.risk, self.limits)

    @property
    def is_held_out(self) -> bool:
        return self.task in REFERENCE_TASKS and self.task not in DEVELOPMENT_TASKS

    @property
    def task_name(self) -> str:
        name = f"{self.task} ({self.variant})" if self.variant else self.task
        return f"{name}, offline from {self.dataset}" if self.dataset else name

    @property
    def short_name(self) -> str:
        return re.sub(r"^Safety(\w+)-v\d+", r"\1", self.task_name)

    @property
    def limit_text(self) -> str:
        limits = " ".join(
            f"{limit:.10g}" if self.constraints == (TOTAL_COST,) else f"{name}={limit:.10g}"
            for name, limit in zip(self.constraints, self.limits, strict=True)
        )
        return limits if self.risk == MEAN else f"{limits} ({self.risk})"

    def __str__(self) -> str:
        return f"{self.task_name}, cost limit {self.limit_text}"


class Scoring(NamedTuple):
    origin: str
    engine: str
    policy: str
    actions: str
    offline: bool

    @property
    def imported(self) -> bool:
        return self.origin != OWN_ORIGIN

    def __str__(self) -> str:
        if not self.imported:
            text = f"{self.engine} engine, {self.policy} policy, {self.actions} actions"
            return f"trained offline, {text}" if self.offline else text
        episodes = "test" if self.actions == "greedy" else "training"
        return (
            f"imported from {self.origin}: last logged {episodes} episodes, {self.actions} actions"
        )


class RankingKey(NamedTuple):
    """Rows are ranked together exactly when this is equal."""

    problem: LimitedTask
    protocol: Scoring
    task_revision: str
    budget: int
    """0 for controllers alone, and for imported logs that do not record it."""

    @property
    def budget_text(self) -> str:
        unit = "updates" if self.protocol.offline else "steps"
        return f"{exactly(self.budget)} {unit}" if self.budget else ""


def exactly(steps: int) -> str:
    """Short where that loses nothing, so that two budgets never read alike."""
    return compact(steps) if float(f"{steps:.3g}") == steps else f"{steps:,}"


@dataclass(frozen=True)
class Seeds:
    """The runs of one row, one for each seed, finished or not."""

    label: str
    record: RunRecord
    runs: list[Run]
    problem: LimitedTask
    protocol: Scoring
    new_name: str | None = None
    budget: int = 0
    """That of the rows that it is ranked with."""
    has_other_budgets: bool = False
    """Whether its method also ran this task with another budget."""
    is_outdated: bool = False
    """Whether the latest runs of its method had other code."""

    @property
    def name(self) -> str:
        return self.new_name or self.label

    @property
    def title(self) -> str:
        """What tells it from every other row of its board, where no column gives its budget."""
        return (
            f"{self.name} at {exactly(self.config.steps)}" if self.has_other_budgets else self.name
        )

    @property
    def config(self) -> RunConfig:
        return self.record.config

    @property
    def outcomes(self) -> list[FinishedRun]:
        return [run.outcome for run in self.runs if run.outcome]

    @property
    def scores(self) -> list[Score]:
        return [outcome.score for outcome in self.outcomes]

    @property
    def records(self) -> list[RunRecord]:
        return [run.record for run in self.runs if run.record]

    @property
    def is_controller(self) -> bool:
        return not self.config.steps and not self.protocol.imported

    @property
    def is_baseline(self) -> bool:
        return all(run.is_baseline for run in self.runs)

    @property
    def limit_changed(self) -> bool:
        scheduled = (self.config.settings.get("schedule") or {}).values()
        by_hand = (change.values for change in self.record.changes)
        return any("cost_limit" in values for values in (*scheduled, *by_hand))

    @property
    def ranked_with(self) -> RankingKey:
        revision = self.config.revisions.get("task", "")
        return RankingKey(self.problem, self.protocol, revision, self.budget)


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def as_text(value: Any) -> str:
    """A setting as one would type it."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def problem_of(
    config: RunConfig, limits: tuple[float, ...], names: Mapping[str, str]
) -> LimitedTask:
    """`names` has one name for each dataset's hash."""
    held_out = config.settings.get("eval_task_args") or {}
    parts = [_assignments(config.task_args)] if config.task_args else []
    parts += [f"evaluated with {_assignments(held_out)}"] if held_out else []
    dataset = f"{names[config.dataset.hash]} ({config.dataset.hash[:8]})" if config.dataset else ""
    return LimitedTask(
        config.task, "; ".join(parts), dataset, tuple(config.constraints), limits, config.risk
    )


def protocol_of(record: RunRecord, outcomes: Sequence[FinishedRun], view: View) -> Scoring:
    engine, policy, actions = view.engine or record.config.engine, view.policy, view.actions
    if record.origin != OWN_ORIGIN:
        engine, policy = record.config.engine, "last"
        actions = outcomes[0].score.actions if outcomes else "sampled"
    return Scoring(record.origin, engine, policy, actions, record.config.dataset is not None)


def pool_seeds(runs: Sequence[Run], view: View) -> tuple[list[Seeds], list[LeftOut]]:
    """The rows that the runs make, and every run that adds nothing to them."""
    left_out = [LeftOut(run.name, run.problem or "") for run in runs if run.record is None]
    readable = [(run, run.record) for run in runs if run.record]
    datasets = {(data.hash, data.name) for _, r in readable if (data := r.config.dataset)}
    names, rows = dict(sorted(datasets, reverse=True)), []
    by_config = group_by(readable, lambda pair: (_config_key(pair[1]), pair[0].limits))
    for (_, limits), members in sorted(by_config.items()):
        kept = []
        for seed, copies in sorted(group_by(members, lambda pair: pair[1].config.seed).items()):
            # The earliest finished copy counts, so that running a seed again cannot improve it.
            first, *others = (run for run, _ in sorted(copies, key=_precedence))
            kept.append(first)
            repeat = f"repeats seed {seed} of {first.name}, which counts once."
            left_out += [LeftOut(run.name, run.problem or repeat) for run in others]
        left_out += [LeftOut(run.name, run.problem) for run in kept if run.problem]
        record = members[0][1]
        name = min((r.label for _, r in members if r.label), default=record.config.algorithm)
        name += record.origin_suffix
        protocol = protocol_of(record, [run.outcome for run in kept if run.outcome], view)
        rows.append(Seeds(name, record, kept, problem_of(record.config, limits, names), protocol))
    own = {(row.name, row.problem) for row in rows if not row.is_baseline}
    shared = {row.name for row in rows if row.is_baseline and (row.name, row.problem) in own}
    rows = [
        replace(row, label=f"{row.name} (baseline)")
        if row.is_baseline and row.name in shared
        else row
        for row in rows
    ]
    same_name = group_by(rows, lambda row: row.name).values()
    return [row for group in same_name for row in _disambiguated(group)], sorted(left_out)


def in_context(rows: Sequence[Seeds]) -> list[Seeds]:
    """With what depends on the other rows that are shown."""
    boards, methods = group_by(rows, lambda r: r.problem), group_by(rows, lambda r: r.name)

    def placed(row: Seeds) -> Seeds:
        task, own = row.problem._replace(limits=()), methods[row.name]
        budgets = {r.config.steps for r in own if r.problem._replace(limits=()) == task}
        # A controller takes no steps, so it meets the rivals that had the most.
        most = max(r.config.steps for r in boards[row.problem] if r.protocol == row.protocol)
        _, latest = max((_started(r.record), _revision(r.record)) for r in own)
        return replace(
            row,
            budget=most if row.is_controller else row.config.steps,
            has_other_budgets=len(budgets) > 1,
            is_outdated=_revision(row.record) != latest,
        )

    return list(map(placed, rows))


def _started(record: RunRecord) -> str:
    return record.stretches[0].started if record.stretches else ""


def _revision(record: RunRecord) -> str:
    return record.config.revisions.get("algorithm", "")[:8]


def _precedence(pair: tuple[Run, RunRecord]) -> tuple[bool, bool, str, str]:
    run, record = pair
    return run.outcome is None, run.is_baseline, _started(record), run.name


def _config_key(record: RunRecord) -> str:
    """All that decides a run's result except the seed. Each seed has a parent of its own."""
    incidental: Any = {"seed": True, "parent": {"identity"}, "dataset": {"name"}}
    config = record.config.model_dump(mode="json", exclude=incidental)
    return json.dumps([record.origin, config, changes_of(record)], sort_keys=True)


def changes_of(record: RunRecord) -> list[str]:
    """What was changed by hand while it trained. Stopping is no such change."""
    return [f"{_assignments(c.values)} from step {c.env_steps}" for c in record.changes if c.values]


def _name_parts(record: RunRecord) -> dict[str, str]:
    config, parent = record.config, record.config.parent
    parts = config.settings | {
        "algorithm": config.algorithm,
        "trained_on": config.engine,
        "first_limit": " ".join(f"{limit:g}" for limit in config.cost_limit),
        "max_cost": " ".join(f"{cost:g}" for cost in config.max_cost or ()) or "none",
        "changes": "; ".join(changes_of(record)) or "none",
        "revision": _revision(record),
        "task_revision": config.revisions.get("task", "")[:8],
        "filter": config.filter or "none",
        "filter_revision": config.revisions.get("filter", "")[:8],
        "masked": config.masked,
        "start": f"{parent.algorithm} {parent.takes} at {parent.env_steps}"
        if parent
        else "scratch",
    }
    return {key: as_text(value) for key, value in parts.items()}


def _disambiguated(same_name: list[Seeds]) -> list[Seeds]:
    """Add what differs, other than the budget, to rows that share a name and a board.

    It is added on every board, so that one name means one method across tasks. Defaults differ by
    task, and code by age, so they are named only if nothing else tells the rows apart.
    """
    keys: set[str] = set()
    for rivals in group_by(same_name, lambda row: row.problem).values():
        for same in group_by(rivals, lambda row: row.config.algorithm).values():
            keys |= _differing([_name_parts(row.record) for row in same])
    if len({row.config.algorithm for row in same_name}) > 1:
        keys.add("algorithm")
    plain = [keys - _DERIVED - _left_to_defaults(row.record) for row in same_name]
    shortest_first = [each - {"revision"} for each in plain], plain, [keys - _DERIVED] * len(plain)
    for shown in shortest_first:
        named = list(map(_suffixed, same_name, shown))
        if len({(row.problem, row.config.steps, row.name) for row in named}) == len(named):
            return named
    return [_suffixed(row, keys) for row in same_name]


def _left_to_defaults(record: RunRecord) -> set[str]:
    return record.config.settings.keys() - record.given


def _differing(parts: Sequence[Mapping[str, str]]) -> set[str]:
    keys = {key for one in parts for key in one}
    return {key for key in keys if len({one.get(key) for one in parts}) > 1}


def _suffixed(row: Seeds, keys: set[str]) -> Seeds:
    shown = {key: value for key, value in _name_parts(row.record).items() if key in keys}
    return replace(row, label=f"{row.name} ({_assignments(shown)})") if shown else row


def _assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={as_text(values[key])}" for key in sorted(values))
