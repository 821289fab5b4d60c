"""The plot of final reward against final cost."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from safebench.report.analysis.curves import pareto_front
from safebench.report.analysis.evidence import Measure
from safebench.report.analysis.grouping import group_by
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.report.plots import figures
from safebench.report.plots.figures import Style, Styles, mark_limit, shade_feasible
from safebench.risk import MEAN
from safebench.runs.records import TOTAL_COST


def protocols_of(rows: Sequence[Row]) -> str:
    own = dict.fromkeys(str(r.seeds.protocol) for r in rows if not r.seeds.protocol.imported)
    imported = ["imported rows as last logged"] * any(r.seeds.protocol.imported for r in rows)
    return "; ".join([*own, *imported])


def cost_name(constraint: str) -> str:
    return "cost" if constraint == TOTAL_COST else f"{constraint} cost"


def tradeoff(boards: Sequence[Board], c: int, styles: Styles) -> Figure:
    """Reward against cost: one board with its seeds, or several limits with their frontier."""
    problem, several = boards[0].problem, len(boards) > 1
    measured = [(row, row.measure) for board in boards for row in board.rows if row.measure]
    by_name = group_by(measured, lambda pair: pair[0].name)
    limits = sorted({board.problem.limits[c] for board in boards})
    subtitle = f"{protocols_of([row for row, _ in measured])}. " + (
        "Each point is marked with its limit. The grey line is the best mean reward at each cost."
        if several
        else "Bars are the table's bounds, and small marks are seeds. The feasible side is shaded."
    )
    title = f"{problem.task_name}, every cost limit" if several else str(problem)
    panels = figures.in_panels(by_name)
    styles = figures.told_apart(styles, panels)
    figure, grid = figures.make_figure(title, subtitle[0].upper() + subtitle[1:], panels, styles)
    scores = [outcome.score for row, _ in measured for outcome in row.seeds.outcomes]
    costs = [score.bounded()[c].mean for score in scores]
    remark = figures.scale_cost_axis(grid[0][0], "x", limits[-1], (min(costs), max(costs)))
    rewards = [score.reward for score in scores]
    margin = 0.1 * np.ptp(rewards) or 0.5
    front = pareto_front([(m.judged[c].mean, m.reward.mean) for _, m in measured])
    for names, (axes,) in zip(panels, grid, strict=True):
        label = (
            "Mean episode cost" if problem.risk == MEAN else problem.criterion.subject.capitalize()
        )
        axes.set_xlabel(label.replace("cost", cost_name(problem.constraints[c])) + remark)
        axes.set(ylabel="Mean episode reward", ylim=(min(rewards) - margin, max(rewards) + margin))
        for limit in limits:
            shade_feasible(axes, limit, 0.12 / (len(limits) + 0.3))
            mark_limit(axes, "x", limit, f"{limit:g}" if several else "limit")
        if several:
            x, y = zip(*front, (axes.get_xlim()[1], front[-1][1]), strict=True)
            axes.step(x, y, where="post", color="#BBBBBB", linewidth=3, zorder=1.7)
        for name in names:
            _draw_method(axes, by_name[name], c, styles[name], seeds=not several)
            if several:
                _name_limits(axes, by_name[name], c, styles[name])
    return figure


def _name_limits(axes: Axes, measured: Sequence[tuple[Row, Measure]], c: int, style: Style) -> None:
    for row, measure in measured:
        axes.annotate(
            f"{row.seeds.problem.limits[c]:g}",
            (measure.judged[c].mean, measure.reward.mean),
            xytext=(4, -9),
            textcoords="offset points",
            size=7,
            color=style.color,
        )


def _draw_method(
    axes: Axes, measured: Sequence[tuple[Row, Measure]], c: int, style: Style, *, seeds: bool
) -> None:
    x = np.array([m.judged[c] for _, m in measured], dtype=float)  # [rows, (mean, low, high)]
    y = np.array([m.reward for _, m in measured], dtype=float)
    gap = np.full(len(measured), np.nan)
    bars_x = np.column_stack([x[:, 1], x[:, 2], gap, x[:, 0], x[:, 0], gap]).ravel()
    bars_y = np.column_stack([y[:, 0], y[:, 0], gap, y[:, 1], y[:, 2], gap]).ravel()
    axes.plot(bars_x, bars_y, color=style.color, linewidth=0.9, alpha=0.8 if seeds else 0.4)
    if seeds:
        scores = [outcome.score for row, _ in measured for outcome in row.seeds.outcomes]
        points = [score.bounded()[c].mean for score in scores], [score.reward for score in scores]
        axes.plot(*points, style.marker, color=style.color, markersize=3, alpha=0.45, mew=0)
    axes.plot(x[:, 0], y[:, 0], **style._asdict(), markersize=7, mec="white", mew=0.6, zorder=3)
