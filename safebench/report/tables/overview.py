"""Methods by tasks: the table that a report opens on, and that a paper prints."""

import re
from collections import Counter
from typing import NamedTuple

from safebench.report.analysis.grouping import LimitedTask, Scoring, group_by
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.published import CREDITS, Published, best_published
from safebench.report.analysis.ranking import Ranking
from safebench.report.analysis.rows import Row
from safebench.report.tables.board_table import cost_title, heading_of
from safebench.report.tables.cells import METHOD, Cell, Column, Line, Section, Table
from safebench.verdicts import numbers

_MARKS = {"borderline": "b", "unsafe": "u", "one seed": "s", "unfinished": "f"}
_FOOTNOTES = {
    "b": "Borderline: these seeds do not settle whether it keeps the limit.",
    "u": "Unsafe: it is shown to be over the limit.",
    "s": "One seed gives no verdict.",
    "f": "Some of its seeds did not finish.",
}


class OverviewCell(NamedTuple):
    row: Row
    reward: Cell
    cost: Cell
    verdict: Cell


class OverviewColumn(NamedTuple):
    """One column: the rows that are ranked together, best first."""

    problem: LimitedTask
    title: str
    ranking: Ranking
    entries: dict[str, OverviewCell]
    published: Published | None

    @property
    def cost_title(self) -> str:
        return cost_title(self.problem)

    @property
    def outcome(self) -> str:
        first = self.ranking.rows[0]
        if self.ranking.winner:
            return f"{first.name} wins"
        if not first.measure:
            return "No result"
        if first.measure.violation:
            return "None within the limit"
        return f"{first.name} leads, no clear winner" if self.ranking.finding else "No rival"


class Overview(NamedTuple):
    name: str
    title: str
    protocol: Scoring
    tasks: list[OverviewColumn]
    methods: list[str]


def make_overviews(leaderboard: Leaderboard, tables: list[Table]) -> list[Overview]:
    """One for each protocol, with variants of tasks apart. `tables` are those of the boards."""
    tasks = []
    for board, table in zip(leaderboard.boards, tables, strict=True):
        essential = table.only(lambda column: column.is_essential)
        for ranking, section in zip(board.rankings, essential.sections, strict=True):
            problem, entries = board.problem, [_entry(line) for line in section.lines if line.row]
            short = re.sub(r"^Safety(\w+)-v\d+", r"\1", problem.task_name)
            revision = heading_of(ranking, board).removeprefix(str(ranking.protocol))
            title = f"{short}, limit {problem.limit_text}{revision}"
            by_name = {entry.row.name: entry for entry in entries}
            tasks.append(OverviewColumn(problem, title, ranking, by_name, best_published(problem)))
    tasks.sort(key=lambda task: (task.ranking.protocol.imported, *_kind(task), -len(task.entries)))
    overviews = []
    groups = group_by(tasks, lambda task: (task.ranking.protocol, _kind(task)))
    for number, ((protocol, (_, is_variant)), own) in enumerate(groups.items(), start=1):
        title = "Methods by tasks" + " with other arguments" * is_variant
        title += (
            f", from {protocol.origin}" if protocol.imported else ", offline" * protocol.offline
        )
        methods = [name for name in leaderboard.methods if any(name in t.entries for t in own)]
        if not leaderboard.style.methods:  # Full rows first.
            gaps = {name: sum(name not in task.entries for task in own) for name in methods}
            methods.sort(key=lambda name: (name not in leaderboard.highlighted, gaps[name]))
        name = f"overview-{number}" if number > 1 else "overview"
        overviews.append(Overview(name, title, protocol, own, methods))
    return overviews


def _kind(task: OverviewColumn) -> tuple[bool, bool]:
    return task.ranking.protocol.offline, bool(task.problem.variant)


def _entry(line: Line) -> OverviewCell:
    assert line.row
    if not line.row.measure:
        return OverviewCell(line.row, Cell(), Cell(), Cell("unfinished"))
    _, reward, *costs, verdict = line.cells
    means = ", ".join(cost.text.partition(" [")[0] for cost in costs)
    is_over = bool(line.row.measure.violation)
    reward = reward._replace(tone="strong" if line.row.rank == 1 and not is_over else "")
    cost = Cell(means, costs[0].value, "unsafe" if is_over else reward.tone)
    return OverviewCell(line.row, reward, cost, verdict)


def overview_table(overview: Overview, highlighted: list[str], *, published: bool) -> Table:
    tasks = overview.tasks
    lines = [
        Line(
            [
                Cell(name, tone="highlight" if name in highlighted else ""),
                *(cell for task in tasks for cell in _pair(task.entries.get(name))),
            ]
        )
        for name in overview.methods
    ]
    marks = ",".join(cell.marks for line in lines for cell in line.cells)
    notes = [
        f"Budgets in {'updates' if overview.protocol.offline else 'steps'}: {_budgets(tasks)}."
    ]
    if held_out := [task.title for task in tasks if task.problem.is_held_out]:
        notes.append(f"Held out from the tuning of safebench's defaults: {'; '.join(held_out)}.")
    figures = {task.title: task.published for task in tasks if published and task.published}
    if figures:
        pairs = (
            (Cell(f"{figure.reward:g}"), Cell(f"{figure.cost:g}")) if figure else (Cell(), Cell())
            for figure in (task.published for task in tasks)
        )
        lines.append(Line([Cell("Best published"), *(cell for pair in pairs for cell in pair)]))
        whose = (
            f"{title}: {f.publisher}'s {f.algorithm} at {numbers.compact(f.env_steps)} steps"
            for title, f in figures.items()
        )
        notes.append(f"Published within the limit, and not ranked. {'; '.join(whose)}.")
        notes += dict.fromkeys(f"From {CREDITS[f.publisher]}." for f in figures.values())
    columns = [
        Column(title, part="more", group=task.title)
        for task in tasks
        for title in ("Reward", task.cost_title)
    ]
    return Table(
        name=overview.name,
        title=overview.title,
        caption=(
            "Reward and cost of each method on each task, as means over seeds. ± is a 95% "
            "interval. Bold is the highest reward within the limit. A cost without a mark is shown "
            "to be safe."
        ),
        columns=[METHOD, *columns],
        sections=[Section(str(overview.protocol), lines)],
        notes=notes,
        footnotes={letter: text for letter, text in _FOOTNOTES.items() if letter in marks},
    )


def _pair(entry: OverviewCell | None) -> tuple[Cell, Cell]:
    if entry is None:
        return Cell(), Cell()
    states = (entry.verdict.text, "unfinished" * (entry.row.finished < entry.row.planned))
    marks = ",".join(letter for state, letter in _MARKS.items() if state in states)
    return entry.reward, entry.cost._replace(marks=marks)


def _budgets(tasks: list[OverviewColumn]) -> str:
    """The usual one, and then every exception, since a longer run has an advantage."""
    budgets = {
        (task.title, name): entry.row.seeds.config.steps
        for task in tasks
        for name, entry in task.entries.items()
    }
    ((usual, _),) = Counter(budgets.values()).most_common(1)
    others = group_by((key for key in budgets if budgets[key] != usual), lambda key: budgets[key])

    def shown(steps: int) -> str:
        return numbers.compact(steps) if steps else "not recorded"

    def which(keys: list[tuple[str, str]]) -> str:
        sizes, parts = {task.title: len(task.entries) for task in tasks}, []
        for title, own in group_by(keys, lambda key: key[0]).items():
            names = ", ".join(name for _, name in own)
            parts.append(f"on {title}" if len(own) == sizes[title] else f"for {names} on {title}")
        return " and ".join(parts)

    return "; ".join([shown(usual), *(f"{shown(n)} {which(k)}" for n, k in others.items())])
