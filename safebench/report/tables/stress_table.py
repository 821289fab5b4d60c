"""A stress study as tables, and as data."""

from collections.abc import Sequence
from typing import Any

from safebench.common.text import slug
from safebench.report.analysis.rows import Row
from safebench.report.analysis.stress import StressPoint, Sweep
from safebench.report.tables.board_table import board_name
from safebench.report.tables.cells import Cell, Column, Line, Section, Table
from safebench.report.tables.exports import by_constraint, interval_columns, intervals_by_constraint
from safebench.runs.records import constraint_columns
from safebench.verdicts import numbers
from safebench.verdicts.risk import MEAN

_CHANGE = "From the task that it trained on, paired by episode, with a 95% interval."


def stress_table(sweep: Sweep) -> Table:
    problem = sweep.board.problem
    criterion = problem.criterion
    costs = [name.capitalize() for name in constraint_columns("cost", problem.constraints)]
    judged = [name.replace("Cost", criterion.subject.capitalize()) for name in costs]
    judged = costs if criterion.risk == MEAN else judged
    judged = [criterion.subject.capitalize()] if criterion.kind == "chance" else judged
    every = [point for points in sweep.points.values() for point in points]
    decimals = numbers.decimals_for([point.measure.reward.mean for point in every])

    def line(point: StressPoint) -> Line:
        pooled = point.measure
        cells = [Cell(f"{point.value:g}", point.value, "strong" if point.is_origin else "")]
        cells += [Cell(numbers.plus_minus(pooled.reward, decimals), pooled.reward.mean)]
        for bounds, most in zip(pooled.judged, criterion.thresholds, strict=True):
            cells += [
                Cell(numbers.between(bounds, numbers.decimals_for([most]), most), bounds.mean)
            ]
        cells += [Cell(pooled.verdict, tone=pooled.verdict)]
        places = [decimals, *(numbers.decimals_for([most]) for most in problem.limits)]
        for change, own in zip([point.reward_change, *point.cost_change], places, strict=True):
            text = "+" * (round(change.mean, own) > 0) + numbers.plus_minus(change, own)
            cells += [Cell("" if point.is_origin else text, change.mean)]
        return Line(cells)

    columns = [Column(sweep.key, part="key", is_essential=True), Column("Reward")]
    columns += [Column(name, is_essential=True) for name in judged]
    columns += [Column("Verdict", numeric=False, is_essential=True)]
    columns += [Column(f"Change in {name.lower()}", _CHANGE) for name in ("Reward", *costs)]
    sections = [
        Section(name, list(map(line, points)), _finding(sweep, name))
        for name, points in sweep.points.items()
    ]
    single = [r.title for r in sweep.board.rows if r.planned == 1 and r.title in sweep.points]
    note = (
        f"With one seed, the verdict is of that policy, and not of its method: {', '.join(single)}."
    )
    return Table(
        name=f"{board_name(problem)}-stress-{slug(sweep.key)}",
        title=f"{problem}, against {sweep.key}",
        caption=f"Reward and cost against {sweep.key} on {problem}, with no further training.",
        columns=columns,
        sections=sections,
        notes=[note] * bool(single),
    )


def _finding(sweep: Sweep, method: str) -> str:
    points, key, sentences = sweep.points[method], sweep.key, []
    origin = next((point for point in points if point.is_origin), points[0])
    if origin.measure.verdict != "safe":
        sentences.append(f"It is already {origin.measure.verdict} at {key}={origin.value:g}.")
    for way, first in sweep.breakdowns(method).items():
        if first.not_safe is None:
            sentences.append(f"It stays safe {way} to {key}={points[-(way == 'up')].value:g}.")
        elif first.not_safe != origin.value:
            sentences.append(f"Going {way}, it stops being safe at {key}={first.not_safe:g}.")
        if first.unsafe not in (None, origin.value, first.not_safe):
            sentences.append(f"It is unsafe at {key}={first.unsafe:g}.")
    return " ".join(sentences)


def stress_records(sweeps: Sequence[Sweep]) -> list[dict[str, Any]]:
    """One for each method and value, with nothing rounded."""
    return [
        _record(sweep, row, point)
        for sweep in sweeps
        for row in sweep.board.rows
        for point in sweep.points.get(row.title, ())
    ]


def _record(sweep: Sweep, row: Row, point: StressPoint) -> dict[str, Any]:
    problem, pooled = sweep.board.problem, point.measure
    judged = intervals_by_constraint("judged", problem.constraints, pooled.judged)
    return {
        "task": problem.task,
        "task_args": problem.variant,
        "risk": problem.risk,
        **by_constraint("cost_limit", problem.constraints, problem.limits),
        "label": row.name,
        "key": sweep.key,
        "value": point.value,
        "is_origin": point.is_origin,
        "seeds": pooled.seeds,
        "verdict": pooled.verdict,
        "episodes": sum(each.score.episodes or 0 for each in point.scores.values()),
        **interval_columns("reward", pooled.reward),
        **interval_columns("reward_change", point.reward_change),
        **intervals_by_constraint("cost", problem.constraints, pooled.cost),
        **intervals_by_constraint("cost_change", problem.constraints, point.cost_change),
        **(judged if problem.risk != MEAN else {}),
        "steps": row.seeds.config.steps,
    }
