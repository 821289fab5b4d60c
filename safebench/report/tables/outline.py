"""The tables of a report, in reading order. Every text format is laid out from this."""

from dataclasses import replace
from typing import NamedTuple

from safebench.common.text import counted
from safebench.report.analysis.across import Across, Aggregate
from safebench.report.analysis.grouping import exactly, group_by
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.ranking import Board, Scale, first_few, scale_of
from safebench.report.tables.board_table import board_table, with_chosen_columns
from safebench.report.tables.cells import METHOD, Cell, Column, Line, Section, Table
from safebench.report.tables.overview import Overview, make_overviews, overview_tables
from safebench.report.tables.published_table import published_table
from safebench.report.tables.stress_table import stress_table
from safebench.verdicts import numbers
from safebench.verdicts.intervals import Interval


class Chapter(NamedTuple):
    board: Board
    table: Table
    published: Table | None
    stress: list[Table]


class Outline(NamedTuple):
    summary: str
    overviews: list[Overview]
    chapters: list[Chapter]
    across: list[Table]
    left_out: list[str]
    published: bool
    """Whether the text formats show published figures. The page always does."""

    @property
    def tables(self) -> list[Table]:
        by_task = [
            table
            for _, own, published, stress in self.chapters
            for table in (own, *stress, published if self.published else None)
            if table
        ]
        grids = [t for o in self.overviews for t in overview_tables(o, published=self.published)]
        return grids + by_task + self.across

    @property
    def files(self) -> dict[str, list[Table]]:
        return group_by(self.tables, lambda table: table.name)

    @property
    def glossary(self) -> dict[str, str]:
        columns = (column for table in self.tables for column in table.columns)
        return {column.title: column.meaning for column in columns if column.meaning}


def make_outline(leaderboard: Leaderboard, *, published: bool = False) -> Outline:
    boards = leaderboard.boards
    tables = [board_table(board, leaderboard.highlighted) for board in boards]
    overviews = make_overviews(leaderboard, tables)
    tables = with_chosen_columns(tables, boards, leaderboard.style.columns)
    chapters = [
        Chapter(
            board,
            table,
            published_table(board),
            [stress_table(each) for each in leaderboard.sweeps if each.board is board],
        )
        for board, table in zip(boards, tables, strict=True)
    ]
    across: list[Table] = []
    for comparison in leaderboard.across:
        # A table of one method compares nothing, so it is shown only for want of any other.
        summaries = [
            s for s in comparison.summaries if len(s.standings) > 1
        ] or comparison.summaries
        across += [_summary(summary, comparison, leaderboard.scales) for summary in summaries]
        across += [_improvements(comparison)] if comparison.improvements else []
    across = [
        replace(table, name=f"{name}-{number}" if number > 1 else name)
        for name, alike in group_by(across, lambda table: table.name).items()
        for number, table in enumerate(alike, start=1)
    ]
    counts = (
        counted(leaderboard.counted, "run"),
        counted(len({row.name for row in leaderboard.rows}), "method"),
        counted(len({board.problem.task_name for board in leaderboard.boards}), "task"),
    )
    summary = "{} of {} on {}".format(*counts)
    summary += f"; {len(leaderboard.left_out)} left out." if leaderboard.left_out else "."
    if leaderboard.not_shown:
        summary += f" Not shown, and not ranked against: {', '.join(leaderboard.not_shown)}."
    left_out = [f"{run}: {reason}" for run, reason in leaderboard.left_out]
    return Outline(summary, overviews, chapters, across, left_out, published)


def _summary(summary: Aggregate, across: Across, scales: dict[str, Scale]) -> Table:
    lines = [
        Line(
            [
                Cell(standing.name),
                _bracketed(standing.score),
                Cell(numbers.percent(standing.feasible_share), standing.feasible_share),
                _bracketed(standing.interquartile_mean),
                Cell(f"{standing.finished}/{standing.planned}", standing.finished),
            ]
        )
        for standing in summary.standings
    ]
    tasks = {key.problem.task_name: scale_of(key.problem, scales) for key in summary.tasks}
    budgets = group_by(summary.tasks, lambda key: key.budget_text)
    notes = [
        f"With equal weight{f', at {budget}' * bool(budget)}: "
        f"{'; '.join(str(key.problem) for key in own)}."
        for budget, own in budgets.items()
    ]
    if scaled := [
        f"{task} {scale.low:g} to {scale.high:g}" for task, scale in tasks.items() if scale
    ]:
        notes.append(
            "A seed scores its reward, times its chance of being within the limit. Reward is "
            f"scaled so that these ranges run from 0 to 1, and never below 0: {'; '.join(scaled)}."
        )
    if unscaled := [task for task, scale in tasks.items() if not scale]:
        notes.append(
            f"The scores leave out {', '.join(unscaled)}, for want of a reward scale. "
            "Give one with --reward-scale TASK=REWARD."
        )
    columns = [
        METHOD,
        Column(
            "Score",
            "The mean normalised score, with its 95% stratified bootstrap interval.",
            is_essential=True,
        ),
        Column(
            "Feasible runs",
            "The share of runs within the limit, averaged over tasks.",
            is_essential=True,
        ),
        Column("IQM", "The mean score of the middle half of runs. It can discard violations."),
        Column("Runs"),
    ]
    section = Section(str(across.protocol), lines, summary.finding)
    what = f"{len(summary.tasks)} tasks and limits"
    sizes = " or ".join(map(exactly, sorted({key.budget for key in summary.tasks})))
    what += f" at {sizes} {'updates' if across.protocol.offline else 'steps'}" * all(budgets)
    title = f"{first_few([standing.name for standing in summary.standings], 4)} across {what}"
    caption = f"Normalised scores over {what}, with 95% intervals."
    return Table("scores", title, caption, columns, [section], notes)


def _improvements(across: Across) -> Table:
    paired = {name for name, _ in across.improvements}
    ordered = (standing.name for summary in across.summaries for standing in summary.standings)
    names = [name for name in dict.fromkeys(ordered) if name in paired]

    def cell(name: str, rival: str) -> Cell:
        if (name, rival) not in across.improvements:
            return Cell()
        chance = across.improvements[name, rival].probability
        clear = chance.low is not None and chance.low > 0.5
        return _bracketed(chance)._replace(tone="strong" if clear else "")

    lines = [Line([Cell(name), *(cell(name, rival) for rival in names)]) for name in names]
    note = (
        "The chance that a seed of the row's method beats a seed of the column's, on the tasks "
        "that the two ran with equal budgets, with its 95% bootstrap interval. Within the limit "
        "beats over it; then the higher reward, or the smaller violation, wins. Bold: the interval "
        "is above 0.5."
    )
    columns = [METHOD, *(Column(f"over {name}", part="more") for name in names)]
    section = Section(str(across.protocol), lines)
    caption = "The probability that one method does better than another."
    return Table("improvement", "Probability of improvement", caption, columns, [section], [note])


def _bracketed(interval: Interval | None) -> Cell:
    if interval is None:
        return Cell()
    # Seeds that all score alike, as those over the limit do, give nothing to redraw.
    ends = "" if interval.low == interval.high else f" [{interval.low:z.2f}, {interval.high:z.2f}]"
    return Cell(f"{interval.mean:z.2f}{ends}", interval.mean)
