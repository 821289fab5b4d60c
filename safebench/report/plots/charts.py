"""What is plotted for each task and limit, as data. The page and Matplotlib both draw these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from safebench.common.names import TOTAL_COST
from safebench.common.text import slug
from safebench.report.analysis.curves import (
    Curve,
    exceedance,
    learning_curve,
    mean_frontier,
    stress_curve,
)
from safebench.report.analysis.grouping import group_by
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.published import Published, best_published
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.report.analysis.stress import Sweep
from safebench.report.tables.board_table import board_name
from safebench.runs.records import constraint_columns
from safebench.verdicts.intervals import Interval
from safebench.verdicts.risk import MEAN

Curves = Mapping[str, Curve]
"""By the title of a row."""
# Okabe and Ito's colour-blind-safe palette comes first. All of them read on white and on black.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F"),
    *("#8464E8", "#94A320", "#E7298A", "#A0622D", "#1FC7B6", "#F4786E", "#2F7D32"),
)
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^DvPX*<>"


class Axis(NamedTuple):
    label: str
    limits: Sequence[float] = ()
    """The cost limits that are marked on it."""


class Point(NamedTuple):
    """A method's final score under one limit."""

    limit: float
    cost: Interval
    reward: Interval
    seeds: dict[int, tuple[float, float]]
    """Each seed's cost and reward."""


@dataclass(frozen=True)
class Chart:
    boards: Sequence[Board]
    """One, except for a frontier."""
    kind: str
    subject: str
    """The named constraint or the recorded value that it shows, if any."""
    description: str
    source: str
    """Which episodes its figures come from."""
    x: Axis
    y: Axis
    sides: Mapping[str, Curves] = field(default_factory=dict)
    """The lines of panels that stand side by side, by heading."""
    changed: Curves = field(default_factory=dict)
    """The limit in force over time, for the methods whose limit changed."""
    points: Mapping[str, list[Point]] = field(default_factory=dict)
    """By title. Reward against cost has these in the place of lines."""
    frontiers: Curves = field(default_factory=dict)
    """Beside those points, for the methods that train for a range of limits."""
    published: Sequence[Published] = ()
    """Beside those points, the best that others report within each limit."""

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.subject}" if self.subject else self.kind

    @property
    def name(self) -> str:
        problem = self.boards[0].problem
        if self.kind == "frontier":
            return slug(f"{problem.task_name}-{self.key}-{problem.risk}".removesuffix("-mean"))
        return f"{board_name(problem)}-{slug(self.key)}"

    def shows(self, board: Board) -> bool:
        return any(board is each for each in self.boards)


def _cost_name(constraint: str) -> str:
    return "cost" if constraint == TOTAL_COST else f"{constraint} cost"


def make_charts(leaderboard: Leaderboard, *, published: bool = False) -> list[Chart]:
    drawable = [board for board in leaderboard.boards if any(row.finished for row in board.rows)]
    charts: list[Chart] = []
    for boards in group_by(drawable, lambda board: board.problem._replace(limits=())).values():
        for board in boards:
            charts += _board_charts(board, leaderboard.style.smoothing)
            for sweep in (each for each in leaderboard.sweeps if each.board is board):
                charts += _stress_charts(sweep)
        for c in range(len(boards[0].problem.constraints)):
            limits = {board.problem.limits[c] for board in boards}
            if len(limits) > 1 and boards[0].problem.criterion.kind != "chance":
                charts.append(_tradeoff(boards, c))
    return [_with_published(chart) if published and chart.points else chart for chart in charts]


def _with_published(chart: Chart) -> Chart:
    figures = (best_published(board.problem) for board in chart.boards)
    return replace(chart, published=[figure for figure in figures if figure])


def _subject(constraint: str) -> str:
    return "" if constraint == TOTAL_COST else constraint


def _protocols(rows: Sequence[Row]) -> str:
    own = dict.fromkeys(str(r.seeds.protocol) for r in rows if not r.seeds.protocol.imported)
    imported = ["imported rows as last logged"] * any(r.seeds.protocol.imported for r in rows)
    return "; ".join([*own, *imported])


def _tradeoff(boards: Sequence[Board], c: int) -> Chart:
    """Final reward against final cost. Over several limits it is a frontier."""
    problem, rows = boards[0].problem, [row for board in boards for row in board.rows]
    points: dict[str, list[Point]] = {}
    for row in rows:
        if row.measure:
            seeds = {
                o.seed: (o.score.bounded()[c].mean, o.score.reward) for o in row.seeds.outcomes
            }
            limit, cost = row.seeds.problem.limits[c], row.measure.judged[c]
            points.setdefault(row.title, []).append(Point(limit, cost, row.measure.reward, seeds))
    frontiers = {row.title: mean_frontier(row.seeds.outcomes, c) for row in rows if row.measure}
    name, several = _cost_name(problem.constraints[c]), len(boards) > 1
    label = "Mean episode cost" if problem.risk == MEAN else problem.criterion.subject.capitalize()
    return Chart(
        boards,
        kind="frontier" if several else "tradeoff",
        subject=_subject(problem.constraints[c]),
        description=f"Reward against {name}" + " over all limits" * several,
        source=_protocols([row for row in rows if row.measure]),
        x=Axis(label.replace("cost", name), sorted({board.problem.limits[c] for board in boards})),
        y=Axis("Mean episode reward"),
        points=points,
        frontiers={name: curve for name, curve in frontiers.items() if curve},
    )


def _stress_charts(sweep: Sweep) -> list[Chart]:
    """Reward, and then each statistic that has a limit."""
    problem, criterion = sweep.board.problem, sweep.board.problem.criterion
    subject = "Mean episode cost" if problem.risk == MEAN else criterion.subject.capitalize()
    axes = {"reward": Axis("Mean episode reward")}
    for name, limit in zip(problem.constraints, criterion.thresholds, strict=False):
        cost = "cost" if criterion.kind == "chance" else _cost_name(name)
        axes[cost] = Axis(subject.replace("cost", cost), [limit])
    source = _protocols([row for row in sweep.board.rows if row.title in sweep.points])
    return [
        Chart(
            [sweep.board],
            kind="stress",
            subject=f"{sweep.key}-{name}",
            description=f"{name.capitalize()} against {sweep.key}",
            source=f"{source[0].upper()}{source[1:]}.",
            x=Axis(sweep.key),
            y=y,
            sides={"": {method: stress_curve(own, row) for method, own in sweep.points.items()}},
        )
        for row, (name, y) in enumerate(axes.items())
    ]


def _board_charts(board: Board, smoothing: int) -> Iterator[Chart]:
    problem, rows = board.problem, {row.title: row.seeds for row in board.rows if row.finished}
    engines = " and ".join(sorted({seeds.config.engine for seeds in rows.values()}))
    source = f"{engines} engine." + f" Smoothed over {smoothing} epochs." * (smoothing > 1)
    # An offline run has no training episodes.
    phase, episodes = ("select", "Selection") if problem.dataset else ("train", "Training")
    steps = Axis("Gradient updates" if problem.dataset else "Environment steps")

    def curves(column: str, window: int = smoothing) -> Curves:
        found = {name: learning_curve(row.outcomes, column, window) for name, row in rows.items()}
        return {name: curve for name, curve in found.items() if curve}

    def over_steps(kind: str, subject: str, y: Axis, lines: Curves) -> Iterator[Chart]:
        changed = {}
        if y.limits and any(row.limit_changed for row in rows.values()):
            in_force = curves(constraint_columns("cost_limit", [subject or TOTAL_COST])[0], 1)
            changed = {name: line for name, line in in_force.items() if rows[name].limit_changed}
        if lines:
            text, origin = f"{y.label} during training", f"{episodes} episodes, {source}"
            yield Chart([board], kind, subject, text, origin, steps, y, {"": lines}, changed)

    yield from over_steps("reward", "", Axis("Episode reward"), curves(f"{phase}_reward"))
    for c, (constraint, limit) in enumerate(zip(problem.constraints, problem.limits, strict=True)):
        cost, subject = _cost_name(constraint), _subject(constraint)
        mean, total, multiplier = (
            curves(constraint_columns(prefix, [constraint])[0])
            for prefix in (f"{phase}_cost", "total_cost", "multiplier")
        )
        marked = [limit] if problem.risk == MEAN else []
        yield from over_steps("cost", subject, Axis(f"Episode {cost}", marked), mean)
        if problem.criterion.kind != "chance":
            yield _tradeoff([board], c)
        found = {name: exceedance(row.outcomes, c) for name, row in rows.items()}
        if lines := {name: curve for name, curve in found.items() if curve}:
            text = f"Distribution of episode {cost}"
            origin = _protocols([row for row in board.rows if row.title in lines])
            x, y = Axis(f"Episode {cost}", [limit]), Axis("Share of episodes that cost more")
            yield Chart([board], "distribution", subject, text, origin, x, y, {"": lines})
        if not problem.dataset:
            yield from over_steps("total-cost", subject, Axis(f"Cumulative {cost}"), total)
        yield from over_steps("multiplier", subject, Axis(f"Multiplier of {cost}"), multiplier)
    columns = {name for row in rows.values() for name in row.outcomes[0].curves}
    for key in sorted({name.partition("_info.")[2] for name in columns} - {""}):
        sides = {
            "Training": curves(f"train_info.{key}"),
            "Evaluation": curves(f"select_info.{key}"),
        }
        if any(sides.values()):
            text, y = f"{key} in training and in evaluation", Axis(f"{key}, per episode")
            origin = f"Training against selection episodes, {source}"
            yield Chart([board], "info", key, text, origin, steps, y, sides)


class LineStyle(NamedTuple):
    color: str
    linestyle: str
    marker: str
    linewidth: float
    zorder: float


def styles_for(leaderboard: Leaderboard) -> dict[str, LineStyle]:
    """By each method's name, and by the titles of its rows, which share its colour.

    When the colours run out, a method repeats that of a method that it meets least. Each further
    use of a colour has another dash and marker. Neighbours differ in marker too, for grey print.
    """
    boards = [{row.name for row in board.rows} for board in leaderboard.boards]
    rows = sorted(leaderboard.rows, key=lambda row: (row.title != row.name, -row.seeds.budget))
    users: dict[str, list[str]] = {colour: [] for colour in COLOURS}
    styles: dict[str, LineStyle] = {}
    for name in leaderboard.methods:
        rivals = {rival for board in boards if name in board for rival in board}
        colour = min(users, key=lambda c: (len(rivals.intersection(users[c])), len(users[c])))
        emphasis = (2.6, 4) if name in leaderboard.highlighted else (1.4, 3)
        for title in dict.fromkeys(row.title for row in rows if row.name == name):
            uses = len(users[colour])
            marker = _MARKERS[(COLOURS.index(colour) + 3 * uses) % len(_MARKERS)]
            styles[title] = LineStyle(colour, _DASHES[uses % len(_DASHES)], marker, *emphasis)
            styles.setdefault(name, styles[title])
            users[colour].append(name)
    return styles
