"""The table of one task under one limit: its columns, and the footnotes that its rows earn."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, product
from string import ascii_lowercase
from typing import Any, NamedTuple

from safebench.common.errors import unknown_name
from safebench.common.names import TOTAL_COST
from safebench.common.text import slug
from safebench.report.analysis.evidence import MOST_SEEDS, Measure
from safebench.report.analysis.grouping import LimitedTask, exactly
from safebench.report.analysis.ranking import Board, Ranking
from safebench.report.analysis.rows import NEAR_BUDGET, Row
from safebench.report.tables.cells import METHOD, Cell, Column, Line, Section, Table, Tone
from safebench.runs.records import constraint_columns
from safebench.verdicts import numbers
from safebench.verdicts.intervals import BEST_TO_WORST, Interval
from safebench.verdicts.risk import MEAN

TERMS = {
    "limit": (
        "An episode's cost is the sum of the costs of its unsafe steps. The limit is the most that "
        "episodes may cost on average. With cvar:A it applies to the worst share A of episodes, "
        "and with chance:P at most a share P of episodes may break it."
    ),
    "budget": (
        "The steps in the environment that each training run may take. Only methods with the same "
        "budget are ranked together."
    ),
    "winner": (
        "A method wins if it is safe, and clearly earns more than every other within the limit. "
        "No rival: no other method has a result on this task with this limit and budget."
    ),
    "action repeat": (
        "With an action repeat of 4, the policy holds each action for 4 steps, which can make a "
        "task much easier to learn. With a history of 4, it sees its last 4 observations."
    ),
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
        "measured it on the original Safety-Gymnasium, with their own budget. It is never ranked. "
        "Compare it with the last policy of our leader, which stands below it."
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
    letters = lettered(text for text in warnings if text not in shared)
    notes = [f"Every row: {text[:1].lower()}{text[1:]}" for text in shared]
    notes += [TERMS["held out"]] * board.problem.is_held_out
    if len(board.rankings) > 1:
        notes.append("Each group is ranked apart: its budget or its way of scoring differs.")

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
                f"{ranking.key.protocol}{revision_of(ranking, board)}"
                + f", {ranking.key.budget_text}" * bool(ranking.key.budget),
                [line(row, ranking) for row in ranking.rows],
                ranking.finding,
            )
            for ranking in board.rankings
        ],
        notes=notes,
        footnotes={letter: text for text, letter in letters.items()},
    )


def lettered(texts: Iterable[str], taken: Collection[str] = ()) -> dict[str, str]:
    """A footnote's letter for each text."""
    words = ("".join(word) for n in count(1) for word in product(ascii_lowercase, repeat=n))
    return dict(zip(dict.fromkeys(texts), (w for w in words if w not in taken), strict=False))


def revision_of(ranking: Ranking, board: Board) -> str:
    """What to add to a heading where the board has several revisions of its task."""
    keys = (other.key for other in board.rankings if other.key.protocol == ranking.key.protocol)
    several = len({key.task_revision for key in keys}) > 1
    return f", task revision {ranking.key.task_revision[:8]}" * several


def with_chosen_columns(
    tables: list[Table], boards: Sequence[Board], titles: Sequence[str]
) -> list[Table]:
    """Each table with its rank, its method and those of the columns that it has, in one band."""
    if not titles:
        return tables
    known = {c.title: c for b in boards for r in b.rows for c, _ in _figures(r, _decimals(b))}
    for title in (title for title in titles if title not in known):
        raise unknown_name("column in the style:", title, known)

    def chosen(table: Table) -> Table:
        places = {column.title: place for place, column in enumerate(table.columns)}
        table = table.with_columns([0, 1, *(places[t] for t in titles if t in places)])
        rest = (column._replace(part="main") for column in table.columns[2:])
        return replace(table, columns=[*table.columns[:2], *rest])

    return list(map(chosen, tables))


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
        title, meaning = "Updates", "Gradient updates. An offline run takes no real step."
    else:
        title, meaning = "Steps", "Real steps of a mean run, and its budget if that differs."
    yield Column(title, meaning, is_essential=True), _steps(row)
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
    meaning = (
        "Each row clearly earns more than every row of a later tier. The chance that any of a "
        "group's divisions is false is at most 5%."
    )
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
    totals = [_compact(total.interval) for total in row.total_cost]
    total = Cell(", ".join(totals), row.total_cost[0].mean) if totals else Cell()
    meaning = "The cost of all training steps, ± half of its 95% Student t interval over seeds."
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


def _compact(interval: Interval) -> str:
    half = "" if interval.high is None else f" ± {numbers.compact(interval.high - interval.mean)}"
    return numbers.compact(interval.mean) + half


def _recorded(row: Row, prefix: str, decimals: int) -> Cell:
    costs = constraint_columns(f"{prefix}_cost", row.seeds.problem.constraints)
    values = [row.info.get(key) for key in (f"{prefix}_reward", *costs)]
    first, *rest = ("–" if value is None else numbers.fixed(value, decimals) for value in values)
    return Cell(f"{first} / {', '.join(rest)}", values[0]) if costs[0] in row.info else Cell()


def _verdict(measure: Measure) -> Cell:
    order = BEST_TO_WORST.index(measure.verdict)
    if not measure.rewards.freedom:
        return Cell("one seed", order)
    return Cell(measure.verdict, order, measure.verdict)


def _to_settle(measure: Measure) -> Cell:
    if measure.verdict != "borderline" or measure.seeds == 1 or measure.rewards.fixed_episodes:
        return Cell()
    seeds = measure.seeds_to_settle
    return Cell(str(seeds or f">{MOST_SEEDS}"), seeds or MOST_SEEDS + 1)


def _steps(row: Row) -> Cell:
    budget = row.seeds.config.steps  # 0 if an imported log does not record it.
    if row.env_steps is None or abs(row.env_steps - budget) <= NEAR_BUDGET * budget:
        return _optional(budget or None, exactly)
    beside = f" (budget {numbers.compact(budget)})" if budget else ""
    return Cell(numbers.compact(row.env_steps) + beside, row.env_steps)
