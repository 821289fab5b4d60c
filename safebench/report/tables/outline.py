"""The tables of a report, in reading order. Every text format is laid out from this."""

from typing import NamedTuple

from safebench import numbers
from safebench.parsing import spelling
from safebench.report.analysis.across import Across, Summary
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.loading import View
from safebench.report.analysis.published import CREDIT, LIMIT, published_for
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.report.analysis.scales import Scale, scale_of
from safebench.report.tables import cells
from safebench.report.tables.board_table import board_table
from safebench.report.tables.cells import Cell, Column, Line, Section, Table
from safebench.text import counted

_METHOD = Column("Method", numeric=False, part="key")


class Chapter(NamedTuple):
    board: Board
    table: Table
    published: Table | None


class Outline(NamedTuple):
    summary: str
    chapters: list[Chapter]
    across: list[Table]
    glossary: dict[str, str]
    left_out: list[str]

    @property
    def tables(self) -> list[Table]:
        by_task = [table for _, *both in self.chapters for table in both if table]
        return by_task + self.across


def make_outline(leaderboard: Leaderboard, *, published: bool = False) -> Outline:
    view = leaderboard.view
    chapters = [
        Chapter(board, board_table(board, view), _published(board, view) if published else None)
        for board in leaderboard.boards
    ]
    across = []
    for comparison in leaderboard.across:
        # A table of one method compares nothing, so it is shown only for want of any other.
        summaries = [
            s for s in comparison.summaries if len(s.standings) > 1
        ] or comparison.summaries
        across += [_summary(summary, comparison, leaderboard.scales) for summary in summaries]
        across += [_improvements(comparison)] if comparison.improvements else []
    columns = [c for table in [c.table for c in chapters] + across for c in table.columns]
    counts = (
        counted(leaderboard.counted, "run"),
        counted(len({row.name for row in leaderboard.rows}), "method"),
        counted(len({board.problem.task_name for board in leaderboard.boards}), "task"),
    )
    omitted = f"; {len(leaderboard.left_out)} left out" if leaderboard.left_out else ""
    return Outline(
        summary="{} of {} on {}".format(*counts) + f"{omitted}.",
        chapters=chapters,
        across=across,
        glossary={column.title: column.meaning for column in columns if column.meaning},
        left_out=[f"{run}: {reason}" for run, reason in leaderboard.left_out],
    )


def _summary(summary: Summary, across: Across, scales: dict[str, Scale]) -> Table:
    lines = [
        Line(
            [
                Cell(standing.name),
                cells.bracketed(standing.score),
                Cell(numbers.percent(standing.feasible_share), standing.feasible_share),
                cells.bracketed(standing.interquartile_mean),
                Cell(f"{standing.finished}/{standing.planned}", standing.finished),
            ]
        )
        for standing in summary.standings
    ]
    tasks = {problem.task_name: scale_of(problem, scales) for problem in summary.problems}
    limits: dict[str, list[str]] = {}
    for problem in summary.problems:
        limits.setdefault(problem.task_name, []).append(problem.limit_text)
    covered = "; ".join(f"{task} at {' and '.join(texts)}" for task, texts in limits.items())
    notes = [f"Tasks and limits, with equal weight: {covered}."]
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
        _METHOD,
        Column("Score", "The mean normalised score, with its 95% stratified bootstrap interval."),
        Column("Feasible runs", "The share of runs within the limit, averaged over tasks."),
        Column("IQM", "The mean score of the middle half of runs. It can discard violations."),
        Column("Runs"),
    ]
    section = Section(str(across.protocol), lines, summary.finding)
    return Table(f"Across {len(summary.problems)} tasks and limits", columns, [section], notes)


def _improvements(across: Across) -> Table:
    paired = {name for name, _ in across.improvements}
    ordered = (standing.name for summary in across.summaries for standing in summary.standings)
    names = [name for name in dict.fromkeys(ordered) if name in paired]

    def cell(name: str, rival: str) -> Cell:
        if (name, rival) not in across.improvements:
            return Cell()
        chance = across.improvements[name, rival].probability
        clear = chance.low is not None and chance.low > 0.5
        return cells.bracketed(chance)._replace(tone="strong" if clear else "")

    lines = [Line([Cell(name), *(cell(name, rival) for rival in names)]) for name in names]
    note = (
        "The chance that a seed of the row's method beats a seed of the column's, on the tasks "
        "that the two share, with its 95% bootstrap interval. Within the limit beats over it; then "
        "the higher reward, or the smaller violation, wins. Bold: the interval is above 0.5."
    )
    columns = [_METHOD, *(Column(f"over {name}", part="more") for name in names)]
    section = Section(str(across.protocol), lines)
    return Table("Probability of improvement", columns, [section], [note])


def _published(board: Board, view: View) -> Table | None:
    if not (figures := published_for(board)):
        return None
    places = numbers.decimals_for([figure.reward for figure in figures])

    def ours(row: Row) -> list[str]:
        last = row.measure if view.policy == "last" else row.other_policy
        if last is None or row.seeds.protocol.imported:
            return []
        cost = numbers.against(last.cost[0].mean, LIMIT, 1)
        pair = f"{numbers.fixed(last.reward.mean, places)} / {cost}"
        return [f"{row.name}: {pair} at {numbers.compact(row.seeds.config.steps)}"]

    lines = []
    for figure in figures:
        same = [
            r
            for r in board.rows
            if spelling(r.seeds.config.algorithm) == spelling(figure.algorithm)
        ]
        reward = (
            f"{numbers.fixed(figure.reward, places)} ± {numbers.fixed(figure.reward_std, places)}"
        )
        cost = f"{numbers.against(figure.cost, LIMIT, 1)} ± {figure.cost_std:.1f}"
        row = [
            Cell(figure.algorithm),
            Cell(reward, figure.reward),
            Cell(cost, figure.cost, "unsafe" if figure.cost > LIMIT else ""),
            Cell(numbers.compact(figure.env_steps), figure.env_steps),
            Cell("; ".join(text for match in same for text in ours(match))),
        ]
        lines.append(Line(row))
    columns = [_METHOD, *map(Column, ("Reward ± SD", "Cost ± SD", "Steps"))]
    columns.append(Column("Our last policy, reward / cost", numeric=False))
    note = (
        f"From {CREDIT}: the methods above, and its best within the limit. They were measured on "
        "the original Safety-Gymnasium, with seeds and episodes that the tables do not state."
    )
    section = Section("published by OmniSafe, not ranked", lines)
    return Table(f"Published figures for {board.problem}", columns, [section], [note])
