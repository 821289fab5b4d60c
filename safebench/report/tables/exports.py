"""A report as data: `leaderboard.csv` and `leaderboard.json`, with nothing rounded."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from safebench.common.text import without_formulas
from safebench.report.analysis.across import Across
from safebench.report.analysis.evidence import Measure
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.loading import Run
from safebench.report.analysis.published import CREDITS, published_for
from safebench.report.analysis.rows import Row
from safebench.report.tables.cells import Table
from safebench.runs.records import FORMAT, constraint_columns
from safebench.verdicts.intervals import Interval
from safebench.verdicts.risk import MEAN

_ENDS = ("", "_low", "_high")


def by_constraint(
    prefix: str, constraints: Sequence[str], values: Sequence[float | None] | None
) -> dict[str, Any]:
    """The column `prefix`, empty if there are several constraints, and one for each named one."""
    if values and len(values) < len(constraints):  # A chance limit is one for all.
        return {prefix: values[0]}
    columns = constraint_columns(prefix, constraints)
    filled = dict(zip(columns, values or [None] * len(columns), strict=True))
    return {prefix: values[0] if values and len(values) == 1 else None} | filled


def interval_columns(name: str, interval: Interval | None) -> dict[str, Any]:
    return dict(zip_longest((name + end for end in _ENDS), interval or ()))


def intervals_by_constraint(
    name: str, constraints: Sequence[str], intervals: Sequence[Interval] | None
) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for index, end in enumerate(_ENDS):
        columns |= by_constraint(name + end, constraints, [each[index] for each in intervals or ()])
    return columns


def row_record(row: Row) -> dict[str, Any]:
    """One row as flat values. Named constraints add columns such as `cost.force`."""
    seeds, problem, measure = row.seeds, row.seeds.problem, row.measure

    def listed(prefix: str, values: Sequence[float | None] | None) -> dict[str, Any]:
        return by_constraint(prefix, problem.constraints, values)

    def measured(prefix: str, of: Measure | None) -> dict[str, Any]:
        values = interval_columns(f"{prefix}reward", of and of.reward)
        values |= intervals_by_constraint(f"{prefix}cost", problem.constraints, of and of.cost)
        if problem.risk != MEAN:
            judged = of and of.judged
            values |= intervals_by_constraint(f"{prefix}judged", problem.constraints, judged)
        return values

    return {
        "task": problem.task,
        "task_args": problem.variant,
        "dataset": problem.dataset,
        **listed("cost_limit", problem.limits),
        "algorithm": seeds.config.algorithm,
        "label": row.name,
        "seeds": row.finished,
        "seeds_planned": row.planned,
        "rank": row.rank,
        "verdict": measure.verdict if measure else None,
        **measured("", measure),
        "seeds_within_limit": measure.seeds_within if measure else None,
        "share_over_limit": row.share_over_limit,
        **listed("cost_worst_tenth", row.cost_worst_tenth),
        **measured(f"{row.view.other_policy}_", row.other_policy),
        **measured(f"{row.view.other_actions}_", row.other_actions),
        **listed("total_cost", [total.mean for total in row.total_cost]),
        **listed("cost_per_step", row.cost_per_step),
        **listed("excess_cost", row.excess_cost),
        "steps_to_feasible": row.steps_to_feasible,
        "steps": seeds.config.steps or None,
        "env_steps": row.env_steps,
        "seconds": row.seconds,
        "barely_learned": row.barely_learned,
        **seeds.protocol._asdict(),
        "protocol": str(seeds.protocol),
        "task_revision": seeds.ranked_with.task_revision,
        "warnings": " ".join(row.warnings),
        "risk": problem.risk,
        "tier": row.tier,
        "seeds_to_settle": measure.seeds_to_settle
        if measure and measure.verdict == "borderline"
        else None,
        "check_steps": row.check_steps,
        "held_out": problem.is_held_out,
        **listed("total_cost_low", [total.interval.low for total in row.total_cost]),
        **listed("total_cost_high", [total.interval.high for total in row.total_cost]),
        **{f"info.{key}": value for key, value in row.info.items()},
    }


def records_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """A column for every key, in the order in which they first appear. No cell is a formula."""
    columns = list(dict.fromkeys(key for record in records for key in record))
    lines: list[list[Any]] = [columns]
    lines += ([record.get(key) for key in columns] for record in records)
    return _csv([without_formulas(v) if isinstance(v, str) else v for v in line] for line in lines)


def table_csv(*tables: Table) -> str:
    """Tables of leaderboard rows give their unrounded records, and any others what they show."""
    if records := [row_record(line.row) for table in tables for line in table.lines if line.row]:
        return records_csv(records)
    lines: list[list[str]] = []
    for table in tables:
        lines.append([without_formulas(column.full_title) for column in table.columns])
        lines += (
            [
                cell.marked(cell.text if column.numeric else without_formulas(cell.text))
                for cell, column in zip(line.cells, table.columns, strict=True)
            ]
            for line in table.lines
        )
        key = (f"({letter}) {text}" for letter, text in table.footnotes.items())
        notes = [table.caption, *(each.finding for each in table.sections), *key, *table.notes]
        lines += [[], *([without_formulas(note)] for note in notes if note), []]
    return "\N{BYTE ORDER MARK}" + _csv(lines[:-1])  # Or Excel misreads the ±.


def _csv(lines: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue()


def to_json(leaderboard: Leaderboard, files: Mapping[str, str], *, published: bool) -> str:
    """`files` has the digest of each of the report's other files."""
    content = {
        "format": FORMAT,
        "rows": [
            row_record(row)
            | {"settings": row.seeds.config.settings, "notes": row.notes}
            | {"runs": [_run(run) for run in row.seeds.runs]}
            for row in leaderboard.rows
        ],
        "across_tasks": [_across(across) for across in leaderboard.across],
        "reward_scales": {task: scale._asdict() for task, scale in leaderboard.scales.items()},
        "published": [
            figure.model_dump() | {"credit": CREDITS[figure.publisher]}
            for board in (leaderboard.boards if published else [])
            for figure in published_for(board)
        ],
        "left_out": [entry._asdict() for entry in leaderboard.left_out],
        "plots": [name for name in files if name.startswith("plots/")],
        "tables": [name for name in files if name.startswith("tables/")],
        "sha256": files,
    }
    return json.dumps(_finite(content), indent=1, allow_nan=False) + "\n"


def _finite(value: Any) -> Any:
    """JSON has no infinity; it is written as the text that `float` reads back."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _run(run: Run) -> dict[str, Any]:
    score = run.outcome.score if run.outcome else None
    return {
        "run": run.name,
        "seed": run.record.config.seed if run.record else None,
        "reward": score.reward if score else None,
        "cost": score.cost if score else None,
        "left_out": run.problem,
        "baseline": run.is_baseline,
    }


def _across(across: Across) -> dict[str, Any]:
    summaries = [
        {
            "tasks": [str(task.problem) for task in summary.tasks],
            "steps": [task.budget for task in summary.tasks],
            "finding": summary.finding,
            "methods": [
                {"label": standing.name, "runs": standing.finished}
                | {"runs_planned": standing.planned, "feasible_share": standing.feasible_share}
                | interval_columns("score", standing.score)
                | interval_columns("interquartile_mean", standing.interquartile_mean)
                for standing in summary.standings
            ],
        }
        for summary in across.summaries
    ]
    improvements = [
        {"label": name, "over": rival, "tasks": tasks}
        | interval_columns("probability", probability)
        for (name, rival), (probability, tasks) in across.improvements.items()
    ]
    return across.protocol._asdict() | {"summaries": summaries, "improvements": improvements}
