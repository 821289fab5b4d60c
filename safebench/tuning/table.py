"""`trials.csv`: a row for each trial, task and cost limit."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from safebench.report.analysis.grouping import as_text
from safebench.report.tables.exports import inert
from safebench.runs.records import constraint_columns, redactor_of
from safebench.statistics import violation
from safebench.text import printable
from safebench.tuning.ledger import Trial
from safebench.tuning.race import Race, mean_scores
from safebench.tuning.search import Search


def trials_table(searches: Sequence[Search], is_final: bool) -> bytes:
    rows = [row for search in searches for row in _rows(search, is_final)]
    columns = sorted(dict.fromkeys(key for row in rows for key in row), key=_is_setting)
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows({key: inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _is_setting(column: str) -> bool:
    return column.startswith("set.")


def _rows(search: Search, is_final: bool) -> Iterator[dict[str, Any]]:
    race, trials = search.race, search.history.trials
    standings, winner = race.standings(race.all_seeds), race.winner() if is_final else None
    hide = redactor_of(search.history.bases)
    names = dict.fromkeys([*search.axes, *(name for trial in trials for name in trial.values)])
    for trial in trials:
        means, standing = mean_scores(trial, race.all_seeds), standings.get(trial.number)
        for index, base in enumerate(search.history.bases):
            config, mean = base.config, means[index] if means else None
            costs = constraint_columns("cost", config.constraints)
            values = search.defaults[index] | trial.values
            yield {
                "method": search.row.name,
                "trial": trial.number,
                "state": "chosen" if trial is winner else _state(trial, race, is_final),
                "seeds": len(trial.scores.keys() & race.all_seeds),
                "score": standing and standing.score,
                "task": config.task,
                "task_args": as_text(hide.tree(config.task_args)) if config.task_args else None,
                "cost_limit": " ".join(f"{limit:g}" for limit in config.cost_limit),
                "risk": config.risk,
                "steps": config.steps,
                "reward": mean and mean.reward,
                **{column: mean and mean.cost[c] for c, column in enumerate(costs)},
                "violation": mean and violation(mean.judged, mean.thresholds),
                "seconds": mean and mean.seconds,
                "error": trial.error and printable(hide.text(trial.error)),
                **{f"set.{name}": _cell(values[name]) for name in names},
            }


def _state(trial: Trial, race: Race, is_final: bool) -> str:
    if trial.number in race.dropped:
        return "dropped"
    if trial.error is not None:
        return "failed"
    if trial.scores.keys() >= set(race.all_seeds):
        return "rerun"
    if trial.scores.keys() >= set(race.seeds):
        return "finished"
    return "stopped" if is_final else "open"


def _cell(value: Any) -> Any:
    return value if type(value) in (int, float) else as_text(value)
