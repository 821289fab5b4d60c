"""The table of one task under one limit: its columns, and the footnotes that its rows earn."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import count, product
from string import ascii_lowercase
from typing import Any, NamedTuple

from safebench.common.names import TOTAL_COST
from safebench.common.text import slug
from safebench.report.analysis.evidence import MOST_SEEDS, Measure
from safebench.report.analysis.grouping import LimitedTask
from safebench.report.analysis.ranking import Board, Ranking
from safebench.report.analysis.rows import NEAR_BUDGET, Row
from safebench.report.tables.cells import METHOD, Cell, Column, Line, Section, Table, Tone
from safebench.runs.records import constraint_columns
from safebench.verdicts import numbers
from safebench.verdicts.intervals import BEST_TO_WORST
from safebench.verdicts.risk import MEAN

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


def board_name(problem: LimitedTask) -> str:
    return slug(f"{problem.task_name}-limit-{problem.limit_text}")


def cost_title(problem: LimitedTask) -> str:
    criterion = problem.criterion
    return {MEAN: "Cost", "chance": "Share over"}.get(criterion.kind, f"CVaR {criterion.share:g}")


def board_table(board: Board, highlighted: Collection[str] = ()) -> Table:
    decimals = _decimals(board)
    figures = {id(row): dict(_figures(row, decimals)) for row in board.rows}
    # A column that nothing on the board records is left out.
    used = {column for own in figures.values() for column, cell in own.items() if cell.text}
    columns = [column for column in max(figures.values(), key=len) if column in used]
    remarks = {id(row): row.warnings + row.notes for row in board.rows}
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
        tone: Tone = "highlight" if row.name in highlighted else ""
        name = Cell(row.name, tone="strong" if row is ranking.winner else tone, marks=marks)
        rest = (figures[id(row)].get(column, Cell()) for column in columns)
        return Line([_optional(row.rank, str), name, *rest], row)

    rank = "Within the limit by reward, then the rest by how far they are over it."
    return Table(
        name=board_name(board.problem),
        title=str(board.problem),
        caption=(
            f"Results on {board.problem.task_name} with a cost limit of "
            f"{board.problem.limit_text}. Methods within the limit come first, in order of reward."
        ),
        columns=[Column("#", rank), METHOD, *columns],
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


class _Decimals(NamedTuple):
    """Decimal places, which are the same down a column."""

    reward: int
    cost: list[int]
    judged: list[int]


def _decimals(board: Board) -> _Decimals:
    measures, criterion = [r.measure for r in board.rows if r.measure], board.problem.criterion
    cost = [
        numbers.decimals_for([limit] if limit else [m.cost[c].mean for m in measures])
        for c, limit in enumerate(board.problem.limits)
    ]
    judged = [numbers.decimals_for(criterion.thresholds)] if criterion.kind == "chance" else cost
    return _Decimals(numbers.decimals_for([m.reward.mean for m in measures]), cost, judged)


def _figures(row: Row, decimals: _Decimals) -> Iterator[tuple[Column, Cell]]:
    """A row's cells. One without a finished seed has only the last few."""
    if row.measure:
        yield from _scores(row, row.measure, decimals)
        yield from _training(row, decimals)
    if row.seeds.problem.dataset:
        yield Column("Updates", "Gradient updates. An offline run takes no real step."), _steps(row)
    else:
        meaning = "Real steps of a mean run, and its budget if that differs."
        yield Column("Steps", meaning), _steps(row)
    meaning = "Real steps that a mean run spent on choosing its best policy."
    yield Column("Check steps", meaning), _optional(row.check_steps or None, numbers.compact)
    meaning = "For a mean run, on whatever machines trained it."
    yield Column("Wall time", meaning, part="more"), _optional(row.seconds, numbers.duration)
    tone: Tone = "unsafe" if row.finished < row.planned else ""
    seeds = Cell(f"{row.finished}/{row.planned}", row.finished, tone)
    yield Column("Seeds", "Finished out of planned."), seeds


def _scores(row: Row, measure: Measure, decimals: _Decimals) -> Iterator[tuple[Column, Cell]]:
    problem, criterion, view = row.seeds.problem, row.seeds.problem.criterion, row.view

    def costs(values: list[float] | None) -> Cell:
        texts = map(numbers.against, values or [], problem.limits, decimals.cost)
        return Cell(", ".join(texts), values[0]) if values else Cell()

    def pair(other: Measure | None) -> Cell:
        if other is None:
            return Cell()
        reward, values = other.reward.mean, (bounds.mean for bounds in other.judged)
        shown = ", ".join(map(numbers.against, values, criterion.thresholds, decimals.judged))
        text = f"{numbers.fixed(reward, decimals.reward)} / {shown}"
        return Cell(text, reward, "unsafe" if other.violation else "")

    meaning = "Mean episode reward over seeds, ± half of its 95% Student t interval."
    reward = Cell(numbers.plus_minus(measure.reward, decimals.reward), measure.reward.mean)
    yield Column("Reward", meaning, is_essential=True), reward
    meaning = f"The {criterion.subject}, averaged over seeds, between two one-sided 95% bounds."
    for c, name in enumerate([TOTAL_COST] if criterion.kind == "chance" else problem.constraints):
        title = cost_title(problem) + ("" if name == TOTAL_COST else f": {name}")
        bounds, most = measure.judged[c], criterion.thresholds[c]
        text = numbers.between(bounds, decimals.judged[c], most)
        cost = Cell(text, bounds.mean, "unsafe" if bounds.mean > most else "")
        yield Column(title, meaning, is_essential=True), cost
    yield Column("Verdict", TERMS["verdict"], numeric=False, is_essential=True), _verdict(measure)
    meaning = "About how many seeds in all would settle a borderline verdict."
    yield Column("Seeds to settle", meaning), _to_settle(measure)
    meaning = "Tier 1 is the first row and those within the limit that it does not clearly beat."
    yield Column("Tier", meaning), _optional(row.tier, str)
    if criterion.risk != MEAN:
        means = [bounds.mean for bounds in measure.cost]
        yield Column("Mean cost", "Mean episode cost over seeds."), costs(means)
    within = Cell(f"{measure.seeds_within}/{row.finished}", measure.seeds_within / row.finished)
    yield Column("Seeds within", "Finished seeds whose own score is within the limit."), within
    meaning = "The share of episodes that cost more than the limit."
    over = _optional(row.share_over_limit, numbers.percent)
    yield Column("Episodes over", meaning, part="more"), over
    meaning = "CVaR: the mean cost of a seed's worst tenth of episodes, averaged over seeds."
    yield Column("Worst 10%", meaning, part="more"), costs(row.cost_worst_tenth)
    meaning = f"Mean reward / cost of the {view.other_policy} policy. {TERMS['policy']}"
    yield Column(f"{view.other_policy.title()} policy", meaning), pair(row.other_policy)
    meaning = f"Mean reward / cost with {view.other_actions} actions. {TERMS['actions']}"
    title = f"{view.other_actions.title()} actions"
    yield Column(title, meaning, part="more"), pair(row.other_actions)


def _training(row: Row, decimals: _Decimals) -> Iterator[tuple[Column, Cell]]:
    totals = row.total_cost
    total = Cell(", ".join(map(numbers.compact, totals)), totals[0]) if totals else Cell()
    meaning = "The cost of all training steps, for a mean run."
    yield Column("Training cost", meaning, part="more"), total
    meaning = (
        "The step, or update, from which the cost interval of every check was within the limit, "
        "whatever the reward; the median over seeds. Never: the last check's was not. A safe row "
        "can say never, since a check plays few episodes of the policy as it then is, and the "
        "verdict rests on many more episodes of the reported policy."
    )
    steps = row.steps_to_feasible
    feasible = Cell("never", steps) if steps == math.inf else _optional(steps, numbers.compact)
    yield Column("Feasible from", meaning, part="more"), feasible
    if row.seeds.problem.dataset:
        meaning = "Reward / cost as DSRL normalises them; a cost above 1 is over the limit."
        yield Column("Normalised", meaning, part="more"), _recorded(row, "normalised", 2)
        meaning = "The reward / cost that the method's own model expects of its policy."
        expected = _recorded(row, "expected", decimals.reward)
        yield Column("Model expects", meaning, part="more"), expected


def _recorded(row: Row, prefix: str, decimals: int) -> Cell:
    costs = constraint_columns(f"{prefix}_cost", row.seeds.problem.constraints)
    values = [row.info.get(key) for key in (f"{prefix}_reward", *costs)]
    first, *rest = ("–" if value is None else numbers.fixed(value, decimals) for value in values)
    return Cell(f"{first} / {', '.join(rest)}", values[0]) if costs[0] in row.info else Cell()


def _verdict(measure: Measure) -> Cell:
    order = BEST_TO_WORST.index(measure.verdict)
    if not measure.freedom:
        return Cell("one seed", order)
    return Cell(measure.verdict, order, measure.verdict)


def _to_settle(measure: Measure) -> Cell:
    if measure.verdict != "borderline" or measure.seeds == 1 or measure.fixed_episodes:
        return Cell()
    seeds = measure.seeds_to_settle
    return Cell(str(seeds or f">{MOST_SEEDS}"), seeds or MOST_SEEDS + 1)


def _steps(row: Row) -> Cell:
    budget = row.seeds.config.steps  # 0 if an imported log does not record it.
    if row.env_steps is None or abs(row.env_steps - budget) <= NEAR_BUDGET * budget:
        return _optional(budget or None, numbers.compact)
    beside = f" (budget {numbers.compact(budget)})" if budget else ""
    return Cell(numbers.compact(row.env_steps) + beside, row.env_steps)
