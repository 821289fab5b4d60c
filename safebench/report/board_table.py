"""The table of one task under one limit: its columns, and the footnotes that its rows earn."""

import math
from collections.abc import Callable, Iterator
from string import ascii_lowercase
from typing import Any

from safebench.report import cells
from safebench.report.cells import Cell, Column, Line, Section, Table
from safebench.report.loading import View
from safebench.report.ranking import BARELY_LEARNED, Board, Ranking
from safebench.report.rows import Measure, Row
from safebench.runs.records import TOTAL_COST

Filled = tuple[Column, Callable[[Row], Cell]]


def board_table(board: Board, view: View) -> Table:
    filled = list(_columns(board, view))
    warnings = dict.fromkeys(text for row in board.rows for text in row_warnings(row, view))
    letters = dict(zip(warnings, ascii_lowercase, strict=False))

    def line(row: Row, ranking: Ranking) -> Line:
        marks = ",".join(sorted(letters[text] for text in row_warnings(row, view)))
        name = Cell(row.name, tone="strong" if row is ranking.winner else "", marks=marks)
        return Line([_optional(row.rank, str), name, *(fill(row) for _, fill in filled)], row)

    rank = "Within the limit by reward, then the rest by how far their mean cost is over it."
    return Table(
        title=str(board.problem),
        columns=[
            Column("#", rank),
            Column("Method", numeric=False, part="key"),
            *(column for column, _ in filled),
        ],
        sections=[
            Section(
                _heading(ranking, board),
                [line(row, ranking) for row in ranking.rows],
                ranking.finding,
            )
            for ranking in board.rankings
        ],
        notes=["Each group is ranked apart: they were not measured in the same way."]
        * (len(board.rankings) > 1),
        footnotes={letter: text for text, letter in letters.items()},
    )


def row_warnings(row: Row, view: View) -> list[str]:
    """What a reader could miss. The sentences are fixed, so that rows can share a footnote."""
    within = bool(row.measure and not row.measure.violation)
    stopped = row.env_steps is not None and row.env_steps < 0.95 * row.seeds.config.steps
    cases = {
        "Not every seed counts. The figures cover those that do, and may flatter the method.": (
            row.finished < row.planned
        ),
        "One seed gives no interval, so it cannot be called safe or unsafe.": row.finished == 1,
        (
            "Within the limit, but it barely learned: half of its seeds or more came less than "
            f"{BARELY_LEARNED:.0%} of the way from their untrained reward to a good one."
        ): row.barely_learned,
        f"Its {view.other_policy} policy is over the limit.": within and _over(row.other_policy),
        f"It is over the limit with {view.other_actions} actions.": (
            within and _over(row.other_actions)
        ),
        "It stopped before its budget of steps was spent.": stopped,
        "It started from another run's policy, whose steps and cost are not counted.": (
            row.seeds.config.parent is not None and row.seeds.config.parent.takes == "policy"
        ),
    }
    return [text for text, applies in cases.items() if applies]


def _over(measure: Measure | None) -> bool:
    return bool(measure and measure.violation)


def _heading(ranking: Ranking, board: Board) -> str:
    twins = sum(other.protocol == ranking.protocol for other in board.rankings) > 1
    revision = ranking.rows[0].seeds.ranked_with[2][:8]
    return f"{ranking.protocol}, task revision {revision}" if twins else str(ranking.protocol)


def _optional(value: Any, show: Callable[[Any], str]) -> Cell:
    return Cell() if value is None else Cell(show(value), value)


def _columns(board: Board, view: View) -> Iterator[Filled]:
    names, limits = board.problem.constraints, board.problem.limits
    measures = [row.measure for row in board.rows if row.measure]
    places = cells.decimals_for([m.reward.mean for m in measures])
    cost_places = [
        cells.decimals_for([limit] if limit else [m.cost[c].mean for m in measures])
        for c, limit in enumerate(limits)
    ]

    def measured(fill: Callable[[Measure, Row], Cell]) -> Callable[[Row], Cell]:
        return lambda row: fill(row.measure, row) if row.measure else Cell()

    def cost(c: int) -> Callable[[Row], Cell]:
        return measured(
            lambda m, _: Cell(
                cells.plus_minus(m.cost[c], cost_places[c], limits[c]), m.cost[c].mean
            )
        )

    def costs(values: list[float]) -> str:
        return ", ".join(map(cells.against, values, limits, cost_places))

    def pair(measure: Measure | None) -> Cell:
        if measure is None:
            return Cell()
        reward = measure.reward.mean
        text = f"{cells.fixed(reward, places)} / {costs([cost.mean for cost in measure.cost])}"
        return Cell(text, reward, "unsafe" if measure.violation else "")

    def listed(values: list[float] | None, show: Callable[[list[float]], str]) -> Cell:
        return Cell(show(values), values[0]) if values else Cell()

    interval = "over seeds, ± half of its 95% Student t interval."
    yield (
        Column("Reward", f"Mean episode reward {interval}"),
        measured(lambda m, _: Cell(cells.plus_minus(m.reward, places), m.reward.mean)),
    )
    for c, name in enumerate(names):
        title = "Cost" if name == TOTAL_COST else f"Cost: {name}"
        yield Column(title, f"Mean episode cost {interval}"), cost(c)
    meaning = "Safe if the whole cost interval is within the limit, unsafe if all of it is above."
    yield Column("Verdict", meaning, numeric=False), measured(_verdict)
    yield (
        Column("Seeds within", "Finished seeds whose own mean cost is within the limit."),
        measured(lambda m, r: Cell(f"{m.seeds_within}/{r.finished}", m.seeds_within / r.finished)),
    )
    yield (
        Column(
            "Episodes over", "The share of episodes that cost more than the limit.", part="more"
        ),
        lambda row: _optional(row.share_over_limit, cells.percent),
    )
    meaning = "CVaR: the mean cost of a seed's worst tenth of episodes, averaged over seeds."
    yield Column("Worst 10%", meaning, part="more"), lambda row: listed(row.cost_worst_tenth, costs)
    meaning = f"Mean reward / cost of the {view.other_policy} policy."
    yield Column(f"{view.other_policy.title()} policy", meaning), lambda r: pair(r.other_policy)
    meaning = f"Mean reward / cost with {view.other_actions} actions."
    yield (
        Column(f"{view.other_actions.title()} actions", meaning, part="more"),
        lambda row: pair(row.other_actions),
    )
    yield (
        Column("Training cost", "The cost of all training steps, for a mean run.", part="more"),
        lambda row: listed(row.total_cost, lambda totals: ", ".join(map(cells.compact, totals))),
    )
    meaning = "The step from which every check was feasible; the median over seeds."
    yield (
        Column("Feasible from", meaning, part="more"),
        lambda row: _optional(
            row.steps_to_feasible,
            lambda steps: "never" if steps == math.inf else cells.compact(steps),
        ),
    )
    yield (
        Column("Steps", "The budget of environment steps for each seed."),
        lambda row: _optional(row.seeds.config.steps, cells.compact),
    )
    yield (
        Column("Wall time", "For a mean run, on whatever machines trained it.", part="more"),
        lambda row: _optional(row.seconds, cells.duration),
    )
    yield Column("Seeds", "Finished out of planned."), _seeds


def _verdict(measure: Measure, row: Row) -> Cell:
    order = ("safe", "borderline", "unsafe").index(measure.verdict)
    if row.finished == 1:
        return Cell("one seed", order, "unsafe" if measure.violation else "")
    return Cell(measure.verdict, order, measure.verdict)


def _seeds(row: Row) -> Cell:
    tone: cells.Tone = "unsafe" if row.finished < row.planned else ""
    return Cell(f"{row.finished}/{row.planned}", row.finished, tone)
