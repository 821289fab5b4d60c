"""Reading run folders for a report. A run that cannot be used is kept, with the reason why."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from safebench.common.errors import UsageError, unknown_name
from safebench.common.parsing import as_list
from safebench.runs.csv_log import CsvLog
from safebench.runs.files import DamagedFile
from safebench.runs.folder import RunFolder
from safebench.runs.records import OWN_ORIGIN, RunRecord, constraint_columns, redactor_of, shareable
from safebench.runs.results import ActionMode, PolicyName, Result, Score
from safebench.tasks.catalog import Engine
from safebench.verdicts.risk import MEAN

_CURVES = ("env_steps", "train_", "select_", "feasible", "total_cost", "multiplier", "cost_limit")


@dataclass(frozen=True)
class View:
    """Which of each run's scores is reported. Without an engine, the one it trained on."""

    policy: str = "best"
    actions: str = "greedy"
    engine: str | None = None

    def __post_init__(self) -> None:
        if self.policy not in get_args(PolicyName):
            raise unknown_name("policy", self.policy, get_args(PolicyName))
        if self.actions not in get_args(ActionMode):
            raise unknown_name("action mode", self.actions, get_args(ActionMode))
        if self.engine not in (None, *get_args(Engine)):
            raise unknown_name("engine", self.engine, get_args(Engine))

    @property
    def other_policy(self) -> str:
        return "last" if self.policy == "best" else "best"

    @property
    def other_actions(self) -> str:
        return "sampled" if self.actions == "greedy" else "greedy"


@dataclass(frozen=True)
class FinishedRun:
    """What a report keeps of a finished run. It is small, so thousands fit in memory."""

    seed: int
    result: Result
    score: Score
    """The one that the view asks for."""
    scores: dict[tuple[str, str], Score]
    """All on that score's engine, by policy and action mode."""
    curves: dict[str, np.ndarray]
    """Columns of `progress.csv`."""
    episode_costs: np.ndarray | None
    """[episodes, C], behind `score`, if the folder still has them."""


@dataclass(frozen=True)
class Run:
    folder: RunFolder = field(repr=False)
    name: str
    """The folder, relative to what all the runs have in common."""
    record: RunRecord | None = None
    outcome: FinishedRun | None = None
    problem: str | None = None
    """Why there is no outcome."""
    is_baseline: bool = False
    """Whether it is one of the records that come with safebench."""

    @property
    def limits(self) -> tuple[float, ...]:
        """Those that it is judged by: the last in force, if they changed while it trained."""
        if self.outcome:
            return tuple(self.outcome.result.cost_limit)
        return tuple(_last_limits(self.record)) if self.record else ()


class LeftOut(NamedTuple):
    run: str
    reason: str


def load_runs(folders: Sequence[RunFolder], view: View) -> list[Run]:
    """One entry for each distinct folder, in an order that does not depend on the one given."""
    by_place = {folder.path.resolve(): folder for folder in folders}
    if not by_place:
        raise UsageError("found no run folder there: none holds a run.json.")
    root = Path(os.path.commonpath([place.parent for place in by_place]))
    runs = [_load(by_place[place], _name(place, root), view) for place in sorted(by_place)]
    return _redacted(_apart_by_behaviour(runs))


def _name(place: Path, root: Path) -> str:
    """The way into the user's home would tell who they are."""
    if root in (home := Path.home().resolve()).parents and home in place.parents:
        return ("home" / place.relative_to(home)).as_posix()
    return place.relative_to(root).as_posix()


def _redacted(runs: list[Run]) -> list[Run]:
    hide = redactor_of(run.record for run in runs if run.record)
    return [
        replace(
            run,
            record=run.record and shareable(run.record, hide),
            problem=run.problem and hide.text(run.problem),
        )
        for run in runs
    ]


def _apart_by_behaviour(runs: list[Run]) -> list[Run]:
    """Where one task's code has behaved in several ways, each counts as a revision of its own."""
    behaviours = defaultdict(set)
    for record in (run.record for run in runs if run.record and run.record.behaviour):
        behaviours[record.config.task_key()].add(record.behaviour)

    def revised(record: RunRecord | None) -> RunRecord | None:
        if not (record and record.behaviour) or len(behaviours[record.config.task_key()]) < 2:
            return record
        revisions = record.config.revisions | {"task": record.behaviour}
        config = record.config.model_copy(update={"revisions": revisions})
        return record.model_copy(update={"config": config})

    return [replace(run, record=revised(run.record)) for run in runs]


def _load(folder: RunFolder, name: str, view: View) -> Run:
    record = None
    try:
        record = _checked_record(folder)
        return Run(folder, name, record, _outcome(folder, record, view))
    except (UsageError, OSError) as error:
        problem = str(error).replace(f"{folder.path}{os.sep}", "")
        return Run(folder, name, record, problem=problem.replace(f"{folder.path} ", "this "))


def _checked_record(folder: RunFolder) -> RunRecord:
    record = folder.record()
    limits = _last_limits(record)
    finite = all(isinstance(limit, int | float) and math.isfinite(limit) for limit in limits)
    if not (finite and 0 < len(limits) == len(record.config.constraints)):
        raise DamagedFile("run.json is damaged: it needs one finite limit for each constraint.")
    return record


def _last_limits(record: RunRecord) -> list[float]:
    changed = (change.values.get("cost_limit") for change in reversed(record.changes))
    return as_list(next(filter(None, changed), record.config.cost_limit))


def _outcome(folder: RunFolder, record: RunRecord, view: View) -> FinishedRun:
    result = folder.result()
    if result is None:
        if record.status == "failed":
            last_line = (record.error or "").strip().rpartition("\n")[2]
            raise UsageError(f"failed: {last_line or 'no cause was recorded.'}")
        state = "its result.json is missing" if record.status == "finished" else record.status
        raise UsageError(f"unfinished ({state}).")
    config, own = record.config, record.origin == OWN_ORIGIN
    engine = (view.engine if own else None) or config.engine
    scores: dict[tuple[str, str], Score] = {
        (score.policy, score.actions): score for score in result.scores if score.engine == engine
    }
    wanted, later_costs = (view.policy, view.actions), None
    # Of several evaluations of one policy, the longest comes last. The result has its own engine's.
    for later in sorted(folder.evaluations(), key=lambda later: len(later.rewards)):
        if later.score.engine == engine != config.engine:
            scores[later.score.policy, later.score.actions] = later.score
        if (shown := scores.get(wanted)) and later.score.engine == engine:
            is_behind_it = result.is_same_play(later.score, shown)
            if is_behind_it and later.score.episodes == shown.episodes:
                later_costs = later.costs
    if not own and scores:
        wanted = max(scores, key=lambda key: key[1] == view.actions)
    if wanted not in scores:
        raise UsageError(
            f"no such score; get it with `safebench evaluate RUN --engine {engine} "
            f"--policy {view.policy} --actions {view.actions}`."
        )
    _require_sound(result, list(scores.values()), record)
    curves = _curves(folder.progress_log, result, config.constraints)
    if later_costs is None:
        costs = _reported_costs(folder, scores[wanted], config.constraints)
    else:
        whole = {len(episode) for episode in later_costs} == {len(config.constraints)}
        costs = np.array(later_costs) if whole else None
    return FinishedRun(config.seed, result, scores[wanted], scores, curves, costs)


def _require_sound(result: Result, scores: list[Score], record: RunRecord) -> None:
    totals, limits = result.training, record.config.cost_limit
    per_constraint = [
        result.cost_limit,
        totals.total_cost,
        totals.cost_per_step,
        totals.excess_cost,
    ]
    per_constraint += [costs for score in scores for costs in (score.cost, score.cost_worst_tenth)]
    present = [costs for costs in per_constraint if costs is not None]
    unexplained = result.cost_limit != limits and not record.changes
    if unexplained or any(len(costs) != len(limits) for costs in present):
        raise DamagedFile("result.json does not have the cost limits of run.json.")
    numbers = [cost for costs in present for cost in costs] + list(totals.seconds.values())
    numbers += [value for score in scores for value in (score.reward, score.share_over_limit or 0)]
    for score in scores:
        judged = score.judged if result.risk != MEAN else score.cost
        if result.risk != record.config.risk or len(judged or ()) != len(
            result.criterion.thresholds
        ):
            raise DamagedFile("result.json does not have the risk of run.json.")
    if not all(map(math.isfinite, numbers)):
        raise DamagedFile("result.json holds a value that is not a finite number.")


def _reported_costs(folder: RunFolder, score: Score, constraints: list[str]) -> np.ndarray | None:
    """Any run may drop `episodes.csv`, and an archive a score's episodes, but not some of them."""
    log = folder.episode_log
    table = log.columns(phase="report", policy=score.policy, actions=score.actions)
    if not any(table.values()):
        if folder.is_archived() or not log.path.exists():
            return None
        raise DamagedFile(f"episodes.csv has none of the {score.episodes} reported episodes.")
    costs = log.numbers(table, constraint_columns("cost", constraints))
    if (whole := np.isfinite(costs).all(axis=1).sum()) != score.episodes:
        raise DamagedFile(f"episodes.csv has {whole} of the {score.episodes} reported episodes.")
    return costs


def _curves(log: CsvLog, result: Result, constraints: list[str]) -> dict[str, np.ndarray]:
    required = ["env_steps", "train_reward", *constraint_columns("train_cost", constraints)]
    steps = log.numbers(table := log.columns(), required[:1])[:, 0]
    if not (steps.size and steps[-1] == result.env_steps and (np.diff(steps) >= 0).all()):
        raise DamagedFile(f"progress.csv does not run in order to step {result.env_steps}.")
    names = [name for name in table if name.startswith(_CURVES)]
    values = log.numbers(table, names)
    values[np.isinf(values)] = np.nan
    return {name: np.full(steps.size, np.nan) for name in required} | dict(
        zip(names, values.T, strict=True)
    )
