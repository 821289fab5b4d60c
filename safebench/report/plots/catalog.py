"""A report's plots as files, drawn with Matplotlib."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from safebench.drawing import house_style, saved
from safebench.report.analysis.curves import Curve
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.plots import figures
from safebench.report.plots.charts import Chart, Distribution, OverSteps, Tradeoff
from safebench.report.plots.figures import Look, mark_limit, shade_feasible
from safebench.report.plots.styles import Style, styles_for
from safebench.report.plots.tradeoff import protocols_of, tradeoff
from safebench.report.style import PlotKind
from safebench.text import say

MANY_ROWS = 100


class Plot(NamedTuple):
    name: str
    files: dict[str, bytes]


def draw_all(leaderboard: Leaderboard, charts: Sequence[Chart]) -> list[Plot]:
    style, kinds = leaderboard.style, _kinds_to_write(leaderboard)
    look = Look(styles_for(leaderboard), style.figure_size, style.titles)
    with house_style():
        return [Plot(c.name, saved(_figure(c, look))) for c in charts if c.kind in kinds]


def _kinds_to_write(leaderboard: Leaderboard) -> Sequence[str]:
    """Drawing is most of a report's time, and the page has every chart in any case."""
    wanted = leaderboard.style.plots
    if wanted is None and len(leaderboard.rows) > MANY_ROWS:
        say(
            f"With more than {MANY_ROWS} rows, plots/ gets only reward against cost. The page has "
            "every chart, and `plots: all` in a --style file writes them all."
        )
        return "tradeoff", "frontier"
    return get_args(PlotKind) if wanted is None or "all" in wanted else wanted


def _figure(chart: Chart, look: Look) -> Figure:
    if isinstance(chart.content, Tradeoff):
        return tradeoff(chart.boards, chart.content.constraint, look)
    if isinstance(chart.content, Distribution):
        return _distribution(chart, chart.content, look)
    return _curve_figure(chart, chart.content, look)


def _curve_figure(chart: Chart, content: OverSteps, look: Look) -> Figure:
    label, unit, subtitle, sides, limit, changed = content
    every = [curve for lines in sides.values() for curve in lines.values()]
    has_bands = any(np.isfinite(curve.half_width).any() for curve in every)
    subtitle += " Mean over seeds, with its 95% interval." if has_bands else " One seed each."
    subtitle += " Thin lines are limits that changed." if changed else ""
    panels = figures.in_panels({name for lines in sides.values() for name in lines}, look)
    title = str(chart.boards[0].problem)
    figure, grid = figures.make_figure(title, subtitle, panels, look, len(sides))
    low, high = _span([curve.mean for curve in every], [curve.half_width for curve in every])
    first = grid[0][0]
    if limit is not None:
        high = max([high, *(line.mean.max() for line in changed.values())])
        label += figures.scale_cost_axis(first, "y", limit, (low, high))
    else:
        margin = 0.05 * (high - low) or 0.5
        first.set_ylim(low - margin, high + margin)
    unit += figures.scale_step_axis(first, [curve.x for curve in every])
    for names, row in zip(panels, grid, strict=True):
        row[0].set_ylabel(label)
        for axes, (heading, lines) in zip(row, sides.items(), strict=True):
            axes.set(xlabel=unit, title=heading)
            if limit is not None:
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


def _draw_curve(axes: Axes, curve: Curve, style: Style, phase: float) -> None:
    every = max(curve.x.size // 5, 1)  # Markers are staggered, so that none hides another.
    axes.plot(curve.x, curve.mean, **style._asdict(), markevery=(int(phase * every), every))
    if not np.isnan(curve.half_width).all():
        low, high = curve.mean - curve.half_width, curve.mean + curve.half_width
        axes.fill_between(curve.x, low, high, color=style.color, alpha=0.13, linewidth=0)


def _distribution(chart: Chart, content: Distribution, look: Look) -> Figure:
    (board,), (label, lines, limit) = chart.boards, content
    panels = figures.in_panels(lines, look)
    protocols = protocols_of([row for row in board.rows if row.name in lines])
    subtitle = f"Reported episodes of all seeds: {protocols}."
    figure, grid = figures.make_figure(str(board.problem), subtitle, panels, look)
    costs = np.concatenate([curve.x for curve in lines.values()])
    label += figures.scale_cost_axis(grid[0][0], "x", limit, (costs.min(), costs.max()))
    grid[0][0].yaxis.set_major_formatter(PercentFormatter(1))
    for names, (axes,) in zip(panels, grid, strict=True):
        axes.set(xlabel=label, ylabel="Episodes that cost more", ylim=(-0.03, 1.03))
        shade_feasible(axes, limit)
        mark_limit(axes, "x", limit)
        for name in names:
            x, share, *_ = lines[name]
            style = look.styles[name]._asdict()
            axes.step(x, share, where="post", **style, markevery=max(x.size // 4, 1))
    return figure
