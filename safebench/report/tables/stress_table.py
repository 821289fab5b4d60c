"""A stress study as tables, and as data."""

from collections.abc import Iterator, Sequence
from typing import Any

from safebench.common.text import slug
from safebench.report.analysis.rows import Row
from safebench.report.analysis.stress import StressPoint, Sweep
from safebench.report.tables.board_table import board_name
from safebench.report.tables.cells import Cell, Column, Line, Section, Table
from safebench.report.tables.exports import by_constraint
from safebench.runs.records import constraint_columns
from safebench.verdicts import numbers
from safebench.verdicts.intervals import Interval

_CHANGE = "From the task that it trained on, paired by episode, with a 95% interval."


def stress_table(sweep: Sweep) -> Table:
    problem = sweep.board.problem
    criterion = problem.criterion
    costs = [name.capitalize() for name in constraint_columns("cost", problem.constraints)]
    judged = [name.replace("Cost", criterion.subject.capitalize()) for name in costs]
    judged = costs if criterion.kind == "mean" else judged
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
    for way, edge in sweep.edges(method).items():
        if edge.not_safe is None:
            sentences.append(f"It stays safe {way} to {key}={points[-(way == 'up')].value:g}.")
        elif edge.not_safe != origin.value:
            sentences.append(f"Going {way}, it stops being safe at {key}={edge.not_safe:g}.")
        if edge.unsafe not in (None, origin.value, edge.not_safe):
            sentences.append(f"It is unsafe at {key}={edge.unsafe:g}.")
    return " ".join(sentences)


def stress_records(sweeps: Sequence[Sweep]) -> Iterator[dict[str, Any]]:
    """One for each method and value, with nothing rounded."""
    for sweep in sweeps:
        for row in sweep.board.rows:
            yield from (_record(sweep, row, point) for point in sweep.points.get(row.title, ()))


def _record(sweep: Sweep, row: Row, point: StressPoint) -> dict[str, Any]:
    problem, pooled = sweep.board.problem, point.measure
    record = {"task": problem.task, "task_args": problem.variant, "risk": problem.risk}
    figures: dict[str, list[Interval]] = {"cost": pooled.cost, "cost_change": point.cost_change}
    figures |= {"judged": pooled.judged} if problem.criterion.kind != "mean" else {}
    found: dict[str, Any] = record | by_constraint(
        "cost_limit", problem.constraints, problem.limits
    )
    found |= {"label": row.name, "key": sweep.key, "value": point.value}
    found |= {"is_origin": point.is_origin, "seeds": pooled.seeds, "verdict": pooled.verdict}
    found["episodes"] = sum(each.score.episodes or 0 for each in point.scores.values())
    for name, interval in (("reward", pooled.reward), ("reward_change", point.reward_change)):
        found |= dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))
    for name, intervals in figures.items():
        for end, values in zip(("", "_low", "_high"), zip(*intervals, strict=True), strict=True):
            found |= by_constraint(name + end, problem.constraints, values)
    return found | {"steps": row.seeds.config.steps}
