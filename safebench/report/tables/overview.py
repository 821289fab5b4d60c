"""Methods by tasks: the grids that a report opens on, and that a paper prints."""

from typing import NamedTuple

from safebench.common.text import in_even_parts
from safebench.report.analysis.grouping import LimitedTask, Scoring, group_by
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.published import CREDITS, Published, best_published
from safebench.report.analysis.ranking import Ranking, first_few
from safebench.report.analysis.rows import Row
from safebench.report.tables.board_table import cost_title, lettered, revision_of
from safebench.report.tables.cells import METHOD, Cell, Column, Line, Section, Table
from safebench.report.tables.published_table import last_policy

_MOST_TASKS = 7
"""In one grid, so that it fits a screen."""
_VERDICTS = {
    "b": "Borderline: these seeds do not settle whether it keeps the limit.",
    "u": "Unsafe: it is shown to be over the limit.",
}


class OverviewCell(NamedTuple):
    row: Row
    reward: Cell
    cost: Cell
    verdict: Cell


class OverviewColumn(NamedTuple):
    """One column: the rows that are ranked together, best first."""

    problem: LimitedTask
    name: str
    ranking: Ranking
    entries: dict[str, OverviewCell]
    published: Published | None

    @property
    def title(self) -> str:
        return " at ".join(filter(None, (self.name, self.ranking.key.budget_text)))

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

    @property
    def ours(self) -> str:
        """The leader as the published figure was measured, with what else differs."""
        return last_policy(self.ranking.rows[0])


class Grid(NamedTuple):
    """Every one of its methods ran every one of its tasks."""

    tasks: list[OverviewColumn]
    methods: list[str]


class Overview(NamedTuple):
    """The grids of one limit, and one way of scoring."""

    name: str
    """Of its file, which all limits share."""
    title: str
    protocol: Scoring
    limit: str
    tasks: list[OverviewColumn]
    grids: list[Grid]
    highlighted: list[str]


def make_overviews(leaderboard: Leaderboard, tables: list[Table]) -> list[Overview]:
    """Variants of tasks stand apart, and limits rise. `tables` are those of the boards."""
    tasks = []
    for board, table in zip(leaderboard.boards, tables, strict=True):
        essential = table.only(lambda c: c.is_essential and c.title not in ("Steps", "Updates"))
        for ranking, section in zip(board.rankings, essential.sections, strict=True):
            entries = {line.row.name: _entry(line) for line in section.lines if line.row}
            name = board.problem.short_name + revision_of(ranking, board)
            published = best_published(board.problem)
            tasks.append(OverviewColumn(board.problem, name, ranking, entries, published))
    tasks.sort(key=lambda task: (*by_limit(task.problem), -task.ranking.key.budget))
    kinds = group_by(tasks, lambda task: (task.ranking.key.protocol, bool(task.problem.variant)))
    overviews = []
    order = sorted(kinds, key=lambda kind: (kind[0].imported, kind[0].offline, kind[1], kind[0]))
    for number, (protocol, is_variant) in enumerate(order, start=1):
        name = f"overview-{number}" if number > 1 else "overview"
        title = "Methods by tasks" + " with other arguments" * is_variant
        title += (
            f", from {protocol.origin}" if protocol.imported else ", offline" * protocol.offline
        )
        limits = group_by(kinds[protocol, is_variant], lambda task: task.problem.limit_text)
        overviews += [
            Overview(
                name, title, protocol, limit, own, _grids(own, leaderboard), leaderboard.highlighted
            )
            for limit, own in limits.items()
        ]
    return overviews


def by_limit(problem: LimitedTask) -> tuple[tuple[float, ...], int, str]:
    return problem.limits, len(problem.limit_text), problem.limit_text


def _grids(tasks: list[OverviewColumn], leaderboard: Leaderboard) -> list[Grid]:
    """Tasks that ran the same methods share a grid. One that alone ran more stands there too."""
    groups = group_by(tasks, lambda task: frozenset(task.entries))
    alone = [own[0] for own in groups.values() if len(own) == 1]
    grids = []
    for names, own in groups.items():
        if len(own) > 1 and len(names) > 1:
            budgets = {task.ranking.key.budget for task in own}
            more = [
                t for t in alone if names < t.entries.keys() and t.ranking.key.budget in budgets
            ]
            own = sorted(own + more, key=lambda task: (-task.ranking.key.budget, task.problem))
        methods = [name for name in leaderboard.methods if name in names]
        if not leaderboard.style.methods:
            places = {n: sum(list(task.entries).index(n) for task in own) for n in methods}
            methods.sort(key=lambda name: (name not in leaderboard.highlighted, places[name]))
        grids += [Grid(part, methods) for part in in_even_parts(own, _MOST_TASKS)]
    return sorted(grids, key=lambda g: (len(g.methods) == 1, -len(g.tasks), -len(g.methods)))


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


def overview_tables(overview: Overview, *, published: bool) -> list[Table]:
    return [_table(overview, grid, published) for grid in overview.grids]


def _table(overview: Overview, grid: Grid, published: bool) -> Table:
    tasks, shown = grid.tasks, [task.entries[name] for task in grid.tasks for name in grid.methods]
    letters = lettered((text for entry in shown for text in entry.row.warnings), taken=_VERDICTS)

    budgets = {task.ranking.key.budget_text for task in tasks}
    common = "".join(budgets) if len(budgets) == 1 else ""
    setting = f"a cost limit of {overview.limit}" + f" and a budget of {common}" * bool(common)

    def title(task: OverviewColumn) -> str:
        return task.name if common else task.title

    def pair(entry: OverviewCell) -> tuple[Cell, Cell]:
        marks = [entry.verdict.tone[0]] if entry.verdict.tone in ("borderline", "unsafe") else []
        marks += [letter for text, letter in letters.items() if text in entry.row.warnings]
        return entry.reward, entry.cost._replace(marks=",".join(marks))

    lines = [
        Line(
            [
                Cell(name, tone="highlight" if name in overview.highlighted else ""),
                *(cell for task in tasks for cell in pair(task.entries[name])),
            ]
        )
        for name in grid.methods
    ]
    marks = {mark for line in lines for cell in line.cells for mark in cell.marks.split(",")}
    notes = [
        f"{task.title} has more methods, in a table of its own."
        for task in tasks
        if len(task.entries) > len(grid.methods)
    ]
    if held_out := dict.fromkeys(task.name for task in tasks if task.problem.is_held_out):
        notes.append(f"Held out from the tuning of safebench's defaults: {', '.join(held_out)}.")
    if figures := [(task, task.published) for task in tasks if published and task.published]:
        pairs = (
            (Cell(f"{figure.reward:g}"), Cell(f"{figure.cost:g}")) if figure else (Cell(), Cell())
            for figure in (task.published for task in tasks)
        )
        lines.append(Line([Cell("Best published"), *(cell for pair in pairs for cell in pair)]))
        notes.append("Published figures are not ranked. Each is compared with our last policy.")
        notes += [
            f"{task.name}: {figure.origin}" + (f"; ours is {task.ours}." if task.ours else ".")
            for task, figure in figures
        ]
        notes += dict.fromkeys(f"From {CREDITS[figure.publisher]}." for _, figure in figures)
    columns = [
        Column(figure, part="more", group=title(task))
        for task in tasks
        for figure in ("Reward", task.cost_title)
    ]
    outcomes = group_by(tasks, lambda task: task.outcome)
    finding = " ".join(
        f"{outcome}: {', '.join(map(title, own))}." for outcome, own in outcomes.items()
    )
    footnotes = {letter: text for letter, text in _VERDICTS.items() if letter in marks}
    return Table(
        name=overview.name,
        title=f"{overview.title}, limit {overview.limit}: {first_few([t.title for t in tasks], 2)}",
        caption=(
            f"Reward and cost under {setting}, as means over seeds. ± is a 95% interval. Bold is "
            "the highest reward within the limit. A cost is shown to be safe unless its note says "
            "otherwise."
        ),
        columns=[METHOD, *columns],
        sections=[Section(str(overview.protocol), lines, finding)],
        notes=notes,
        footnotes=footnotes | {letter: text for text, letter in letters.items()},
    )
