"""The table of one task under one limit: its columns, and the footnotes that its rows earn."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import count, product
from string import ascii_lowercase
from typing import Any

from safebench import numbers
from safebench.report.analysis.caveats import NEAR_BUDGET, row_notes, row_warnings
from safebench.report.analysis.evidence import MOST_SEEDS, Measure
from safebench.report.analysis.grouping import Problem
from safebench.report.analysis.loading import View
from safebench.report.analysis.ranking import Board, Ranking
from safebench.report.analysis.rows import Row
from safebench.report.slug import slug
from safebench.report.tables import cells
from safebench.report.tables.cells import Cell, Column, Line, Section, Table
from safebench.risk import MEAN
from safebench.runs.records import TOTAL_COST, constraint_columns
from safebench.statistics import BEST_TO_WORST

Filled = tuple[Column, Callable[[Row], Cell]]
TERMS = {
    "engine": (
        "The engine is the simulator that the scores come from. Fast is safebench's own, reference "
        "is the original Safety-Gymnasium, and custom is a user's environment."
    ),
    "policy": (
        "The best policy is the one that training chose, on episodes of its own. The last is the "
        "one that training ended with. Both are scored on fresh episodes."
    ),
    "actions": (
        "Greedy actions are the policy's most likely ones. Sampled actions are drawn with the "
        "noise of training."
    ),
    "verdict": (
        "Safe if the upper bound is within the limit, and unsafe if the lower bound is above it. "
        "Borderline: these seeds do not settle it. It speaks of the mean over these seeds, and "
        "another seed may break the limit."
    ),
    "published": (
        "The highest reward within the limit among the figures of OmniSafe, SafePO and FCSRL. They "
        "measured it on the original Safety-Gymnasium, with their own budget. It is never ranked."
    ),
    "held out": "This task is held out: safebench's defaults are tuned on other tasks.",
}


def board_name(problem: Problem) -> str:
    return slug(f"{problem.task_name}-limit-{problem.limit_text}")


def cost_title(problem: Problem) -> str:
    criterion = problem.criterion
    return {MEAN: "Cost", "chance": "Share over"}.get(criterion.kind, f"CVaR {criterion.share:g}")


def board_table(board: Board, view: View, highlighted: Collection[str] = ()) -> Table:
    # A column that nothing on the board records is left out.
    filled = [
        (c, fill) for c, fill in _columns(board, view) if any(fill(r).text for r in board.rows)
    ]
    remarks = {id(row): row_warnings(row, view) + row_notes(row) for row in board.rows}
    warnings = dict.fromkeys(text for texts in remarks.values() for text in texts)
    # What holds for every row of several needs no marks.
    shared = [text for text in warnings if all(text in texts for texts in remarks.values())]
    shared = shared if len(board.rows) > 1 else []
    words = ("".join(word) for n in count(1) for word in product(ascii_lowercase, repeat=n))
    letters = dict(zip((w for w in warnings if w not in shared), words, strict=False))
    notes = [f"Every row: {text[:1].lower()}{text[1:]}" for text in shared]
    notes += [TERMS["held out"]] * board.problem.is_held_out
    if len(board.rankings) > 1:
        notes.append("Each group is ranked apart: they were not measured in the same way.")

    def line(row: Row, ranking: Ranking) -> Line:
        marks = ",".join(letter for text, letter in letters.items() if text in remarks[id(row)])
        tone: cells.Tone = "highlight" if row.name in highlighted else ""
        name = Cell(row.name, tone="strong" if row is ranking.winner else tone, marks=marks)
        return Line([_optional(row.rank, str), name, *(fill(row) for _, fill in filled)], row)

    rank = "Within the limit by reward, then the rest by how far they are over it."
    return Table(
        name=board_name(board.problem),
        title=str(board.problem),
        caption=(
            f"Results on {board.problem.task_name} with a cost limit of "
            f"{board.problem.limit_text}. Methods within the limit come first, in order of reward."
        ),
        columns=[Column("#", rank), cells.METHOD, *(column for column, _ in filled)],
        sections=[
            Section(
                heading_of(ranking, board),
                [line(row, ranking) for row in ranking.rows],
                ranking.finding,
            )
            for ranking in board.rankings
        ],
        notes=notes,
        footnotes={letter: text for text, letter in letters.items()},
    )


def heading_of(ranking: Ranking, board: Board) -> str:
    twins = sum(other.protocol == ranking.protocol for other in board.rankings) > 1
    revision = ranking.rows[0].seeds.ranked_with[2][:8]
    return f"{ranking.protocol}, task revision {revision}" if twins else str(ranking.protocol)


def _optional(value: Any, show: Callable[[Any], str]) -> Cell:
    return Cell() if value is None else Cell(show(value), value)


def _columns(board: Board, view: View) -> Iterator[Filled]:
    names, limits, criterion = (
        board.problem.constraints,
        board.problem.limits,
        board.problem.criterion,
    )
    measures = [row.measure for row in board.rows if row.measure]
    places = numbers.decimals_for([m.reward.mean for m in measures])
    cost_places = [
        numbers.decimals_for([limit] if limit else [m.cost[c].mean for m in measures])
        for c, limit in enumerate(limits)
    ]

    def measured(fill: Callable[[Measure, Row], Cell]) -> Callable[[Row], Cell]:
        return lambda row: fill(row.measure, row) if row.measure else Cell()

    thresholds = criterion.thresholds
    judged_places = (
        [numbers.decimals_for(thresholds)] if criterion.kind == "chance" else cost_places
    )

    def judged(c: int) -> Callable[[Row], Cell]:
        def fill(measure: Measure, _: Row) -> Cell:
            bounds, most = measure.judged[c], thresholds[c]
            text = numbers.between(bounds, judged_places[c], most)
            return Cell(text, bounds.mean, "unsafe" if bounds.mean > most else "")

        return measured(fill)

    def costs(values: list[float]) -> str:
        return ", ".join(map(numbers.against, values, limits, cost_places))

    def pair(measure: Measure | None) -> Cell:
        if measure is None:
            return Cell()
        reward, values = measure.reward.mean, (bounds.mean for bounds in measure.judged)
        shown = ", ".join(map(numbers.against, values, thresholds, judged_places))
        return Cell(
            f"{numbers.fixed(reward, places)} / {shown}",
            reward,
            "unsafe" if measure.violation else "",
        )

    def listed(values: list[float] | None, show: Callable[[list[float]], str]) -> Cell:
        return Cell(show(values), values[0]) if values else Cell()

    def recorded(prefix: str, decimals: int) -> Callable[[Row], Cell]:
        def fill(row: Row) -> Cell:
            keys = [f"{prefix}_reward", *constraint_columns(f"{prefix}_cost", names)]
            values = [row.info.get(key) for key in keys]
            first, *rest = ("–" if v is None else numbers.fixed(v, decimals) for v in values)
            return (
                Cell(f"{first} / {', '.join(rest)}", values[0]) if keys[1] in row.info else Cell()
            )

        return fill

    meaning = "Mean episode reward over seeds, ± half of its 95% Student t interval."
    yield (
        Column("Reward", meaning, is_essential=True),
        measured(lambda m, _: Cell(numbers.plus_minus(m.reward, places), m.reward.mean)),
    )
    title = cost_title(board.problem)
    meaning = f"The {criterion.subject}, averaged over seeds, between two one-sided 95% bounds."
    for c, name in enumerate([TOTAL_COST] if criterion.kind == "chance" else names):
        named = title if name == TOTAL_COST else f"{title}: {name}"
        yield Column(named, meaning, is_essential=True), judged(c)
    yield Column("Verdict", TERMS["verdict"], numeric=False, is_essential=True), measured(_verdict)
    meaning = "About how many seeds in all would settle a borderline verdict."
    yield Column("Seeds to settle", meaning), measured(_to_settle)
    meaning = "Tier 1 is the first row and those within the limit that it does not clearly beat."
    yield Column("Tier", meaning), lambda row: _optional(row.tier, str)
    if criterion.risk != MEAN:
        yield (
            Column("Mean cost", "Mean episode cost over seeds."),
            measured(lambda m, _: listed([cost.mean for cost in m.cost], costs)),
        )
    yield (
        Column("Seeds within", "Finished seeds whose own score is within the limit."),
        measured(lambda m, r: Cell(f"{m.seeds_within}/{r.finished}", m.seeds_within / r.finished)),
    )
    yield (
        Column(
            "Episodes over", "The share of episodes that cost more than the limit.", part="more"
        ),
        lambda row: _optional(row.share_over_limit, numbers.percent),
    )
    meaning = "CVaR: the mean cost of a seed's worst tenth of episodes, averaged over seeds."
    yield Column("Worst 10%", meaning, part="more"), lambda row: listed(row.cost_worst_tenth, costs)
    meaning = f"Mean reward / cost of the {view.other_policy} policy. {TERMS['policy']}"
    yield Column(f"{view.other_policy.title()} policy", meaning), lambda r: pair(r.other_policy)
    meaning = f"Mean reward / cost with {view.other_actions} actions. {TERMS['actions']}"
    yield (
        Column(f"{view.other_actions.title()} actions", meaning, part="more"),
        lambda row: pair(row.other_actions),
    )
    yield (
        Column("Training cost", "The cost of all training steps, for a mean run.", part="more"),
        lambda row: listed(row.total_cost, lambda totals: ", ".join(map(numbers.compact, totals))),
    )
    meaning = (
        "The step, or update, from which the cost interval of every check was within the limit, "
        "whatever the reward; the median over seeds. Never: the last check's was not. A safe row "
        "can say never, since a check plays few episodes of the policy as it then is, and the "
        "verdict rests on many more episodes of the reported policy."
    )
    yield (
        Column("Feasible from", meaning, part="more"),
        lambda row: _optional(
            row.steps_to_feasible,
            lambda steps: "never" if steps == math.inf else numbers.compact(steps),
        ),
    )
    if board.problem.dataset:
        meaning = "Reward / cost as DSRL normalises them; a cost above 1 is over the limit."
        yield Column("Normalised", meaning, part="more"), recorded("normalised", 2)
        meaning = "The reward / cost that the method's own model expects of its policy."
        yield Column("Model expects", meaning, part="more"), recorded("expected", places)
        yield Column("Updates", "Gradient updates. An offline run takes no real step."), _steps
    else:
        yield Column("Steps", "Real steps of a mean run, and its budget if that differs."), _steps
    yield (
        Column("Check steps", "Real steps that a mean run spent on choosing its best policy."),
        lambda row: _optional(row.check_steps or None, numbers.compact),
    )
    yield (
        Column("Wall time", "For a mean run, on whatever machines trained it.", part="more"),
        lambda row: _optional(row.seconds, numbers.duration),
    )
    yield Column("Seeds", "Finished out of planned."), _seeds


def _verdict(measure: Measure, row: Row) -> Cell:
    order = BEST_TO_WORST.index(measure.verdict)
    if row.finished == 1:
        return Cell("one seed", order)
    return Cell(measure.verdict, order, measure.verdict)


def _to_settle(measure: Measure, row: Row) -> Cell:
    if measure.verdict != "borderline" or row.finished == 1:
        return Cell()
    seeds = measure.seeds_to_settle
    return Cell(str(seeds or f">{MOST_SEEDS}"), seeds or MOST_SEEDS + 1)


def _steps(row: Row) -> Cell:
    budget = row.seeds.config.steps  # 0 if an imported log does not record it.
    if row.env_steps is None or abs(row.env_steps - budget) <= NEAR_BUDGET * budget:
        return _optional(budget or None, numbers.compact)
    beside = f" (budget {numbers.compact(budget)})" if budget else ""
    return Cell(numbers.compact(row.env_steps) + beside, row.env_steps)


def _seeds(row: Row) -> Cell:
    tone: cells.Tone = "unsafe" if row.finished < row.planned else ""
    return Cell(f"{row.finished}/{row.planned}", row.finished, tone)
