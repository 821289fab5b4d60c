"""What is plotted for each task and limit, as data. The page and Matplotlib both draw these."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from safebench.report.analysis.curves import Curve, exceedance, learning_curve
from safebench.report.analysis.grouping import Problem, group_by
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.ranking import Board
from safebench.report.slug import slug
from safebench.report.tables.board_table import board_name
from safebench.risk import MEAN
from safebench.runs.records import TOTAL_COST, constraint_columns

Curves = Mapping[str, Curve]
"""By method."""


class OverSteps(NamedTuple):
    label: str
    unit: str
    subtitle: str
    sides: Mapping[str, Curves]
    """Panels that stand side by side, by heading."""
    limit: float | None
    changed: Curves
    """The limit in force over time, for the methods whose limit changed."""


class Distribution(NamedTuple):
    label: str
    lines: Curves
    limit: float


class Tradeoff(NamedTuple):
    constraint: int


class Chart(NamedTuple):
    boards: Sequence[Board]
    """One, except for a frontier."""
    kind: str
    subject: str
    """The named constraint or the recorded value that it shows, if any."""
    description: str
    content: OverSteps | Distribution | Tradeoff

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.subject}" if self.subject else self.kind

    @property
    def name(self) -> str:
        problem = self.boards[0].problem
        if self.kind == "frontier":
            return slug(f"{problem.task_name}-{self.key}-{problem.risk}".removesuffix("-mean"))
        return f"{board_name(problem)}-{slug(self.key)}"


def cost_name(constraint: str) -> str:
    return "cost" if constraint == TOTAL_COST else f"{constraint} cost"


def judged_name(problem: Problem, c: int) -> str:
    label = "Mean episode cost" if problem.risk == MEAN else problem.criterion.subject.capitalize()
    return label.replace("cost", cost_name(problem.constraints[c]))


def make_charts(leaderboard: Leaderboard) -> list[Chart]:
    drawable = [board for board in leaderboard.boards if any(row.finished for row in board.rows)]
    charts: list[Chart] = []
    for boards in group_by(drawable, lambda board: board.problem._replace(limits=())).values():
        for board in boards:
            charts += _board_charts(board, leaderboard.style.smoothing)
        for c, constraint in enumerate(boards[0].problem.constraints):
            limits = {board.problem.limits[c] for board in boards}
            if len(limits) > 1 and boards[0].problem.criterion.kind != "chance":
                text = f"Reward against {cost_name(constraint)} over all limits"
                charts.append(Chart(boards, "frontier", _subject(constraint), text, Tradeoff(c)))
    return charts


def _subject(constraint: str) -> str:
    return "" if constraint == TOTAL_COST else constraint


def _board_charts(board: Board, smoothing: int) -> Iterator[Chart]:
    problem, rows = board.problem, {row.name: row.seeds for row in board.rows if row.finished}
    engines = " and ".join(sorted({seeds.config.engine for seeds in rows.values()}))
    source = f"{engines} engine." + f" Smoothed over {smoothing} epochs." * (smoothing > 1)
    # An offline run has no training episodes.
    phase, episodes = ("select", "Selection") if problem.dataset else ("train", "Training")
    unit = "Gradient updates" if problem.dataset else "Environment steps"

    def curves(column: str, window: int = smoothing) -> Curves:
        found = {name: learning_curve(row.outcomes, column, window) for name, row in rows.items()}
        return {name: curve for name, curve in found.items() if curve}

    def over_steps(
        kind: str, subject: str, label: str, lines: Curves, limit: float | None = None
    ) -> Iterator[Chart]:
        moved = {}
        if limit is not None and any(row.limit_changed for row in rows.values()):
            in_force = curves(constraint_columns("cost_limit", [subject or TOTAL_COST])[0], 1)
            moved = {name: line for name, line in in_force.items() if rows[name].limit_changed}
        content = OverSteps(
            label, unit, f"{episodes} episodes, {source}", {"": lines}, limit, moved
        )
        if lines:
            yield Chart([board], kind, subject, f"{label} during training", content)

    yield from over_steps("reward", "", "Episode reward", curves(f"{phase}_reward"))
    for c, (constraint, limit) in enumerate(zip(problem.constraints, problem.limits, strict=True)):
        cost, subject = cost_name(constraint), _subject(constraint)
        mean, total, multiplier = (
            curves(constraint_columns(prefix, [constraint])[0])
            for prefix in (f"{phase}_cost", "total_cost", "multiplier")
        )
        marked = limit if problem.risk == MEAN else None
        yield from over_steps("cost", subject, f"Episode {cost}", mean, marked)
        if problem.criterion.kind != "chance":
            yield Chart([board], "tradeoff", subject, f"Reward against {cost}", Tradeoff(c))
        found = {name: exceedance(row.outcomes, c) for name, row in rows.items()}
        if lines := {name: curve for name, curve in found.items() if curve}:
            spread = Distribution(f"Episode {cost}", lines, limit)
            yield Chart([board], "distribution", subject, f"Distribution of episode {cost}", spread)
        if not problem.dataset:
            yield from over_steps("total-cost", subject, f"Cumulative {cost}", total)
        yield from over_steps("multiplier", subject, f"Multiplier of {cost}", multiplier)
    columns = {name for row in rows.values() for name in row.outcomes[0].curves}
    for key in sorted({name.partition("_info.")[2] for name in columns} - {""}):
        sides = {
            "Training": curves(f"train_info.{key}"),
            "Evaluation": curves(f"select_info.{key}"),
        }
        if any(sides.values()):
            subtitle = f"Training against selection episodes, {source}"
            both = OverSteps(f"{key}, per episode", unit, subtitle, sides, None, {})
            yield Chart([board], "info", key, f"{key} in training and in evaluation", both)
