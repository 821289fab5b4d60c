"""Run folders as tidy pandas frames.

results = safebench.load_results("runs/sweep")
results.runs.groupby(["task", "lr"])[["reward", "cost"]].mean()
"""

import os
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from safebench.report.analysis.grouping import as_text
from safebench.report.analysis.leaderboard import Leaderboard, make_leaderboard
from safebench.report.analysis.loading import FinishedRun, Run, View
from safebench.report.tables.exports import by_constraint, row_record
from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.results import Score


class Results:
    """Each frame is built on first use. Run, task, limit, method and seed lead every row."""

    def __init__(self, leaderboard: Leaderboard) -> None:
        self._leaderboard = leaderboard

    def __repr__(self) -> str:
        return (
            f"<Results of {self._leaderboard.counted} runs: "
            ".runs, .scores, .progress, .episodes, .leaderboard, .left_out>"
        )

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run: its chosen score, and what its training took."""
        return self._frame(
            lambda run, outcome: [_score(run, outcome.score) | _totals(run, outcome)]
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each run, policy and action mode."""
        return self._frame(lambda run, outcome: [_score(run, s) for s in outcome.scores.values()])

    @cached_property
    def progress(self) -> pd.DataFrame:
        """One row for each run and epoch."""
        return self._logs(RunFolder.progress)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """One row for each episode. Its own seed is `episode_seed`."""
        return self._logs(lambda folder: folder.episodes().rename(columns={"seed": "episode_seed"}))

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """The rows of `leaderboard.csv`."""
        return pd.DataFrame([row_record(row) for row in self._leaderboard.rows])

    @cached_property
    def left_out(self) -> pd.DataFrame:
        return pd.DataFrame(self._leaderboard.left_out, columns=["run", "reason"])

    def _frame(self, records: Callable[[Run, FinishedRun], list[dict[str, Any]]]) -> pd.DataFrame:
        rows = [
            _joined(keys, record)
            for keys, run, outcome in self._keyed_runs()
            for record in records(run, outcome)
        ]
        return pd.DataFrame(rows)

    def _logs(self, read: Callable[[RunFolder], pd.DataFrame]) -> pd.DataFrame:
        tables = []
        for keys, run, _ in self._keyed_runs():
            if len(log := read(run.folder)):
                columns = {name: log[name] for name in log.columns if log[name].notna().any()}
                tables.append(pd.DataFrame(_joined(keys, columns)))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def _keyed_runs(self) -> Iterator[tuple[dict[str, Any], Run, FinishedRun]]:
        rows = [row for row in self._leaderboard.rows if row.finished]
        values: dict[str, set[str]] = {}
        for row in rows:
            for key, value in row.seeds.config.settings.items():
                values.setdefault(key, set()).add(as_text(value))
        varied = [key for key in sorted(values) if len(values[key]) > 1]
        for row in rows:
            config, problem = row.seeds.config, row.seeds.problem
            shared = {
                "task": problem.task,
                "task_args": problem.variant,
                "dataset": problem.dataset,
                "risk": problem.risk,
                **by_constraint("cost_limit", problem.constraints, problem.limits),
                "algorithm": config.algorithm,
                "label": row.name,
                "origin": row.seeds.record.origin,
                "steps": config.steps,
            }
            settings = {
                f"set.{key}": as_text(value) if isinstance(value, list | dict) else value
                for key in varied
                if (value := config.settings.get(key)) is not None
            }
            for run in row.seeds.runs:
                if run.outcome:
                    keys = {"run": run.name, **shared, "seed": run.outcome.seed, **settings}
                    yield keys, run, run.outcome


def _joined(keys: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """A setting goes by its own name, unless another column has it."""
    taken = {*keys, *values}
    return {
        key if key.removeprefix("set.") in taken else key.removeprefix("set."): value
        for key, value in keys.items()
    } | values


def _constraints(run: Run) -> list[str]:
    return run.record.config.constraints if run.record else []


def _score(run: Run, score: Score) -> dict[str, Any]:
    listed = ("cost", "cost_low", "cost_high", "cost_worst_tenth", "largest_cost")
    judged = ("judged", "judged_low", "judged_high")
    values = score.model_dump(exclude={*listed, *judged, "info"})
    for name in judged + listed if score.judged else listed:
        values |= by_constraint(name, _constraints(run), getattr(score, name))
    return values | {f"info.{key}": value for key, value in score.info.items()}


def _totals(run: Run, outcome: FinishedRun) -> dict[str, Any]:
    totals = outcome.result.training
    values: dict[str, Any] = {"env_steps": outcome.result.env_steps}
    for name in ("total_cost", "cost_per_step", "excess_cost"):
        values |= by_constraint(name, _constraints(run), getattr(totals, name))
    return values | {"seconds": totals.seconds.get("total"), "stop_reason": totals.stop_reason}


def load_results(
    *folders: str | os.PathLike[str],
    policy: str = "best",
    actions: str = "greedy",
    engine: str | None = None,
    baselines: bool = False,
) -> Results:
    """The runs at or below the folders, with each setting that varies among them as a column."""
    view = View(policy, actions, engine)
    leaderboard = make_leaderboard(find_runs(folders), view, baselines=baselines)
    if left_out := leaderboard.left_out:
        first = ": ".join(left_out[0])
        warnings.warn(f"{len(left_out)} left out; see .left_out. The first: {first}", stacklevel=2)
    return Results(leaderboard)
