"""A report's plots as files, drawn with Matplotlib."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from safebench.common.drawing import house_style, saved
from safebench.common.text import printable, say
from safebench.report.analysis.curves import Curve, pareto_front
from safebench.report.analysis.grouping import group_by
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.plots import figures
from safebench.report.plots.charts import Chart, LineStyle, Point, styles_for
from safebench.report.plots.figures import FigureStyle, mark_limit, shade_feasible
from safebench.report.style import PlotKind
from safebench.report.tables.board_table import board_name

MANY_ROWS = 100


def draw_all(leaderboard: Leaderboard, charts: Sequence[Chart]) -> dict[str, dict[str, bytes]]:
    """The files of each plot, by its name and their extension."""
    style, kinds = leaderboard.style, _kinds_to_write(leaderboard)
    look = FigureStyle(styles_for(leaderboard), style.figure_size, style.titles)
    with house_style():
        wanted = [chart for chart in charts if chart.kind in kinds]
        files = {c.name: saved(_figure(c, look)) for c in wanted if c.kind != "stress"}
        studies = group_by((c for c in wanted if c.kind == "stress"), lambda c: c.boards[0].problem)
        for problem, own in studies.items():
            files[f"{board_name(problem)}-stress"] = saved(_stress(own, look))
        return files


def _kinds_to_write(leaderboard: Leaderboard) -> Sequence[str]:
    """Drawing is most of a report's time, and the page has every chart in any case."""
    wanted = leaderboard.style.plots
    if wanted is None and len(leaderboard.rows) > MANY_ROWS:
        say(
            f"With more than {MANY_ROWS} rows, plots/ gets only reward against cost. The page has "
            "every chart, and `plots: all` in a --style file writes them all."
        )
        return "tradeoff", "frontier", "stress"
    return get_args(PlotKind) if wanted is None or "all" in wanted else wanted


def _figure(chart: Chart, look: FigureStyle) -> Figure:
    if chart.points:
        return _tradeoff(chart, look)
    return _distribution(chart, look) if chart.kind == "distribution" else _curves(chart, look)


def _curves(chart: Chart, look: FigureStyle) -> Figure:
    sides, changed, label = chart.sides, chart.changed, chart.y.label
    every = [curve for lines in sides.values() for curve in lines.values()]
    has_bands = any(np.isfinite(curve.half_width).any() for curve in every)
    subtitle = chart.source
    subtitle += " Mean over seeds, with its 95% interval." if has_bands else " One seed each."
    subtitle += " Thin lines are limits that changed." if changed else ""
    title, methods = str(chart.boards[0].problem), {n for lines in sides.values() for n in lines}
    figure, panels = figures.make_figure(title, subtitle, methods, look, len(sides))
    low, high = _span([curve.mean for curve in every], [curve.half_width for curve in every])
    first = figure.axes[0]
    if chart.y.limits:
        high = max([high, *(line.mean.max() for line in changed.values())])
        label += figures.scale_cost_axis(first, "y", chart.y.limits[0], (low, high))
    else:
        margin = 0.05 * (high - low) or 0.5
        first.set_ylim(low - margin, high + margin)
    unit = chart.x.label + figures.scale_step_axis(first, [curve.x for curve in every])
    for names, row in panels:
        row[0].set_ylabel(label)
        for axes, (heading, lines) in zip(row, sides.items(), strict=True):
            axes.set(xlabel=unit, title=heading)
            for limit in chart.y.limits:
                mark_limit(axes, "y", limit)
            for name in (name for name in names if name in changed):
                axes.step(*changed[name][:2], color=look.styles[name].color, linewidth=0.7)
            for place, name in enumerate(names):
                if name in lines:
                    _draw_curve(axes, lines[name], look.styles[name], place / len(names))
    return figure


def _span(means: Sequence[np.ndarray], half_widths: Sequence[np.ndarray]) -> tuple[float, float]:
    """Every mean, and the intervals as far as they leave the means most of the room."""
    mean, half_width = np.concatenate(means), np.nan_to_num(np.concatenate(half_widths))
    room = 0.25 * (np.ptp(mean) if mean.size > 1 else np.inf) or np.inf
    floor = 0 if mean.min() >= 0 else -np.inf
    low = max((mean - half_width).min(), mean.min() - room, floor)
    return float(low), float(min((mean + half_width).max(), mean.max() + room))


def _draw_curve(axes: Axes, curve: Curve, style: LineStyle, phase: float) -> None:
    every = max(curve.x.size // 5, 1)  # Markers are staggered, so that none hides another.
    axes.plot(curve.x, curve.mean, **style._asdict(), markevery=(int(phase * every), every))
    if not np.isnan(curve.half_width).all():
        axes.fill_between(curve.x, *curve.band, color=style.color, alpha=0.13, linewidth=0)


def _stress(charts: Sequence[Chart], look: FigureStyle) -> Figure:
    """A column for each range, with reward above cost."""
    columns = list(group_by(charts, lambda chart: chart.x.label).values())
    size = look.size or (2.6 * len(columns) + 0.9, 1.8 * len(columns[0]) + 1.0)
    figure = Figure(figsize=size, dpi=160, layout="constrained")
    grid = figure.subplots(len(columns[0]), len(columns), sharex="col", sharey="row", squeeze=False)
    drawn = {}
    for column, panels in zip(columns, grid.T, strict=True):
        for chart, axes, first in zip(column, panels, grid[:, 0], strict=True):
            for name, curve in chart.sides[""].items():
                style = look.styles[name]
                drawn[printable(name)] = axes.plot(curve.x, curve.mean, **style._asdict())[0]
                axes.fill_between(curve.x, *curve.band, color=style.color, alpha=0.13, linewidth=0)
            for limit in chart.y.limits:
                mark_limit(axes, "y", limit, "limit" * (column is columns[-1]))
            first.set_ylabel(printable(chart.y.label))
        panels[-1].set_xlabel(printable(column[0].x.label))
    figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=3, frameon=False)
    if look.titles:
        figure.suptitle(printable(str(charts[0].boards[0].problem)), weight="bold", wrap=True)
    return figure


def _distribution(chart: Chart, look: FigureStyle) -> Figure:
    (board,), (lines,), (limit,) = chart.boards, chart.sides.values(), chart.x.limits
    subtitle = f"Reported episodes of all seeds: {chart.source}."
    figure, panels = figures.make_figure(str(board.problem), subtitle, lines, look)
    first, costs = figure.axes[0], np.concatenate([curve.x for curve in lines.values()])
    label = chart.x.label + figures.scale_cost_axis(first, "x", limit, (costs.min(), costs.max()))
    first.yaxis.set_major_formatter(PercentFormatter(1))
    for names, (axes,) in panels:
        axes.set(xlabel=label, ylabel="Episodes that cost more", ylim=(-0.03, 1.03))
        shade_feasible(axes, limit)
        mark_limit(axes, "x", limit)
        for name in names:
            x, share, *_ = lines[name]
            style = look.styles[name]._asdict()
            axes.step(x, share, where="post", **style, markevery=max(x.size // 4, 1))
    return figure


def _tradeoff(chart: Chart, look: FigureStyle) -> Figure:
    """Reward against cost: one limit with its seeds, or several limits with their frontier."""
    problem, limits, several = chart.boards[0].problem, chart.x.limits, chart.kind == "frontier"
    subtitle = f"{chart.source[0].upper()}{chart.source[1:]}. " + (
        "Each point is marked with its limit. The grey line is the best mean reward at each cost."
        if several
        else "Bars are the table's bounds, and small marks are seeds. The feasible side is shaded."
    )
    subtitle += " A thin line is the frontier of one training." * bool(chart.frontiers)
    subtitle += " A star is the best published figure within a limit." * bool(chart.published)
    title = f"{problem.task_name}, every cost limit" if several else str(problem)
    figure, panels = figures.make_figure(title, subtitle, chart.points, look)
    every = [point for points in chart.points.values() for point in points]
    stars = [(f"{f.publisher}, {f.cost_limit:g}", (f.cost, f.reward), "k") for f in chart.published]
    places = [seed for point in every for seed in point.seeds.values()]
    costs, rewards = zip(*places, *(place for _, place, _ in stars), strict=True)
    remark = figures.scale_cost_axis(figure.axes[0], "x", limits[-1], (min(costs), max(costs)))
    margin = 0.1 * np.ptp(rewards) or 0.5
    front = pareto_front([(point.cost.mean, point.reward.mean) for point in every])
    for names, (axes,) in panels:
        axes.set_xlabel(chart.x.label + remark)
        axes.set(ylabel=chart.y.label, ylim=(min(rewards) - margin, max(rewards) + margin))
        free_from = -np.inf
        for limit in limits:
            shade_feasible(axes, limit, 0.12 / (len(limits) + 0.3))
            text = f"{limit:g}" if several else "limit"
            centre, half = axes.transData.transform((limit, 0))[0], 0.035 * figure.dpi * len(text)
            is_free = centre - half >= free_from
            mark_limit(axes, "x", limit, text * bool(is_free))
            free_from = centre + half if is_free else free_from
        if several:
            x, y = zip(*front, (axes.get_xlim()[1], front[-1][1]), strict=True)
            axes.step(x, y, where="post", color="#BBBBBB", linewidth=3, zorder=1.7)
        for name in (name for name in names if name in chart.frontiers):
            axes.plot(
                *chart.frontiers[name][:2], ".-", color=look.styles[name].color, linewidth=0.8
            )
        for _, place, colour in stars:
            axes.plot(*place, "*", color=colour, markersize=9, mew=0, zorder=4)
        for name in names:
            _draw_points(axes, chart.points[name], look.styles[name], on_frontier=several)
        labels = [
            (f"{point.limit:g}", (point.cost.mean, point.reward.mean), look.styles[name].color)
            for name in (names if several else ())
            for point in chart.points[name]
        ]
        figures.label_places(axes, [*stars, *labels])
    return figure


def _draw_points(
    axes: Axes, points: Sequence[Point], style: LineStyle, *, on_frontier: bool
) -> None:
    x = np.array([point.cost for point in points], dtype=float)  # [points, (mean, low, high)]
    y = np.array([point.reward for point in points], dtype=float)
    gap = np.full(len(points), np.nan)
    bars_x = np.column_stack([x[:, 1], x[:, 2], gap, x[:, 0], x[:, 0], gap]).ravel()
    bars_y = np.column_stack([y[:, 0], y[:, 0], gap, y[:, 1], y[:, 2], gap]).ravel()
    axes.plot(bars_x, bars_y, color=style.color, linewidth=0.9, alpha=0.4 if on_frontier else 0.8)
    if not on_frontier:
        seeds = np.array([seed for point in points for seed in point.seeds.values()])
        axes.plot(*seeds.T, style.marker, color=style.color, markersize=3, alpha=0.45, mew=0)
    axes.plot(x[:, 0], y[:, 0], **style._asdict(), markersize=7, mec="white", mew=0.6)
