"""How plots are laid out: panels, their legends and their axes.

Margins are fixed in inches. An automatic layout would draw every figure twice more, and drawing
is most of a report's time.
"""

import math
import textwrap
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from safebench.common.text import in_even_parts, printable
from safebench.report.plots.charts import LineStyle
from safebench.verdicts.numbers import compact

PER_PANEL = 7
_FEASIBLE = "#009E73"
_DPI = 160
_WIDTH, _LEFT, _RIGHT = 4.8, 0.62, 0.16
_AXES_HEIGHT, _LEAST_AXES_HEIGHT, _AXIS_LABELS, _LINE = 2.15, 0.8, 0.42, 0.15
_SAMPLE, _GAP, _CHARACTER, _LEGEND_LINE = 0.26, 0.14, 0.056, 0.125


class FigureStyle(NamedTuple):
    styles: dict[str, LineStyle]
    """By method, in the order of the legends."""
    size: tuple[float, float] | None = None
    titles: bool = True


Legend = list[list[list[str]]]
"""Rows of labels, each of one or more lines."""


def in_panels(names: Collection[str], look: FigureStyle) -> list[list[str]]:
    """Methods in even groups that are few enough to tell apart."""
    return in_even_parts([name for name in look.styles if name in names], PER_PANEL)


def make_figure(
    title: str, subtitle: str, methods: Collection[str], look: FigureStyle, columns: int = 1
) -> tuple[Figure, list[tuple[list[str], list[Axes]]]]:
    """Rows of panels on the same scales, each row with some of the methods and their legend."""
    panels = in_panels(methods, look)
    full_width = look.size[0] if look.size else _WIDTH
    titles = _wrap(title, 13 * full_width, 3) if look.titles else []
    subtitles = _wrap(subtitle, 15.9 * full_width, 4) if look.titles else []
    header = (0.22 if look.titles else 0.16) + _LINE * (len(titles) + len(subtitles))
    legends = [_legend_layout(names, full_width) for names in panels]
    around = _AXIS_LABELS + (0.18 if columns > 1 else 0) + 0.26
    fixed = header - 0.22 + sum(around + _legend_height(legend) for legend in legends)
    axes_height = look.size[1] - fixed / len(panels) if look.size else _AXES_HEIGHT
    axes_height = max(axes_height, _LEAST_AXES_HEIGHT)
    height = fixed + axes_height * len(panels)
    figure = Figure(figsize=(full_width, height), dpi=_DPI)
    figure.text(0.02, 1 - 0.07 / height, "\n".join(titles), va="top", weight="bold")
    below = 1 - (0.09 + _LINE * len(titles)) / height
    figure.text(0.02, below, "\n".join(subtitles), va="top", size=7.5, color="#555555")
    width = (full_width - _LEFT - _RIGHT - 0.25 * (columns - 1)) / columns
    grid: list[list[Axes]] = []
    top = height - header
    for names, legend in zip(panels, legends, strict=True):
        bottom = top - axes_height - (0.18 if columns > 1 else 0)
        grid.append([])
        for column in range(columns):
            left, first = _LEFT + column * (width + 0.25), figure.axes[0] if figure.axes else None
            box = (left / full_width, bottom / height, width / full_width, axes_height / height)
            axes = figure.add_axes(box, sharex=first, sharey=first)
            # Fixed places, or every draw measures all the tick labels to find them.
            axes.xaxis.set_label_coords(0.5, -0.25 / axes_height)
            axes.yaxis.set_label_coords(-0.45 / width, 0.5)
            axes.tick_params(labelleft=column == 0)
            grid[-1].append(axes)
        _draw_legend(figure, [look.styles[name] for name in names], legend, bottom - _AXIS_LABELS)
        top -= axes_height + around + _legend_height(legend)
    for axis in (figure.axes[0].xaxis, figure.axes[0].yaxis):
        axis.set_major_locator(
            MaxNLocator(3 if axis.axis_name == "x" and columns > 1 else 6, steps=[1, 2, 5, 10])
        )
        axis.set_major_formatter(FuncFormatter(_tick))
    return figure, list(zip(panels, grid, strict=True))


def _tick(value: float, _: Any) -> str:
    plain = abs(value) < 10_000 or float(f"{value:.3g}") != round(value)
    return (f"{round(value, 9):z.6g}" if plain else compact(value)).replace("-", "−")


def _wrap(text: str, width: float, lines: int) -> list[str]:
    return textwrap.wrap(printable(text), int(width), max_lines=lines, placeholder="…") or [""]


def _legend_layout(names: Sequence[str], width: float) -> Legend:
    rows: Legend = [[]]
    for label in (_wrap(name, (width - 0.95) / _CHARACTER, 3) for name in names):
        if sum(map(_label_width, [*rows[-1], label])) > width - 0.1:
            rows.append([])
        rows[-1].append(label)
    return rows


def _label_width(label: list[str]) -> float:
    return _SAMPLE + _GAP + _CHARACTER * max(map(len, label))


def _legend_height(legend: Legend) -> float:
    return _LEGEND_LINE * sum(max(map(len, row)) for row in legend)


def _draw_legend(figure: Figure, styles: Sequence[LineStyle], legend: Legend, top: float) -> None:
    """Placed by hand, as matplotlib's own legend takes as long to lay out as all the rest."""
    remaining, (width, height) = iter(styles), figure.get_size_inches()
    for row in legend:
        x, y = (width - sum(map(_label_width, row)) + _GAP) / 2, top - 0.06
        for label in row:
            sample = [x / width, (x + _SAMPLE / 2) / width, (x + _SAMPLE) / width], [y / height] * 3
            figure.add_artist(Line2D(*sample, **next(remaining)._asdict(), markevery=[1]))
            for index, line in enumerate(label):
                baseline = (y - 0.035 - index * _LEGEND_LINE) / height
                figure.text((x + _SAMPLE + 0.04) / width, baseline, line, size=7)
            x += _label_width(label)
        top -= _legend_height([row])


def label_places(axes: Axes, labels: Sequence[tuple[str, tuple[float, float], str]]) -> None:
    """Write each text, in its colour, at a free corner of its place. With none it is left out."""
    spots = [axes.transData.transform(place) * 72 / _DPI for _, place, _ in labels]
    taken = [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in spots]
    for (text, place, colour), (x, y) in zip(labels, spots, strict=True):
        width = 4.5 * len(text)
        for dx, dy in ((4, -9), (4, 4), (-4 - width, 4), (-4 - width, -9)):
            if not (box := Bbox.from_bounds(x + dx, y + dy, width, 8)).count_overlaps(taken):
                look: Any = {"size": 7, "color": colour, "zorder": 5}
                axes.annotate(text, place, (dx, dy), textcoords="offset points", **look)
                taken.append(box)
                break


def scale_cost_axis(axes: Axes, which: str, limit: float, costs: tuple[float, float]) -> str:
    """Fit the axis to the range of costs and the limit; return what its label should add.

    Unconstrained methods can cost forty times the limit, which would flatten all the others.
    """
    low, high = min(costs[0], 0), max(costs[1], limit * 1.15) or 1.0
    if not (limit > 0 and high > 8 * limit and low == 0):
        axes.set(**{f"{which}lim": (low - 0.02 * (high - low), high + 0.05 * (high - low))})
        return ""
    getattr(axes, f"set_{which}scale")("symlog", linthresh=limit, linscale=0.7)
    axes.set(**{f"{which}lim": (-0.05 * limit, high * 1.15)})
    exponents = range(math.floor(math.log10(limit)), math.ceil(math.log10(high)) + 1)
    ticks = [m * 10.0**e for e in exponents for m in ((1, 3) if high < 200 * limit else (1,))]
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(FixedLocator([0, limit, *(t for t in ticks if t > 1.8 * limit)]))
    axis.set_major_formatter(FuncFormatter(_tick))
    axis.set_minor_locator(NullLocator())
    return f" (log above {limit:g})"


def scale_step_axis(axes: Axes, steps: Sequence[np.ndarray]) -> str:
    """Fit the x axis to the curves; return what its label should add.

    A model-based method's whole run can be a hundredth of an on-policy one's.
    """
    start, ends = min(x[0] for x in steps), [x[-1] for x in steps]
    if start <= 0 or max(ends) <= 8 * min(ends):
        axes.set_xlim(0, 1.02 * max(ends) or 1)
        return ""
    axes.set(xscale="log", xlim=(start / 1.1, 1.1 * max(ends)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
    axes.xaxis.set_minor_locator(NullLocator())
    return " (log)"


def mark_limit(axes: Axes, which: str, limit: float, text: str = "limit") -> None:
    line = axes.axhline if which == "y" else axes.axvline
    line(limit, color="#555555", linewidth=0.9, linestyle=(0, (5, 3)), zorder=1.8)
    along_y = which == "y"
    axes.annotate(
        text,
        (1, limit) if along_y else (limit, 1),
        xycoords=("axes fraction", "data") if along_y else ("data", "axes fraction"),
        xytext=(2, 0) if along_y else (0, 1),
        textcoords="offset points",
        ha="left" if along_y else "center",
        va="center" if along_y else "bottom",
        rotation=90 * along_y,
        size=7,
        color="#555555",
    )


def shade_feasible(axes: Axes, limit: float, alpha: float = 0.09) -> None:
    axes.axvspan(axes.get_xlim()[0], limit, color=_FEASIBLE, alpha=alpha, linewidth=0, zorder=0)
