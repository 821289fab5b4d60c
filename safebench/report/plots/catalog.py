"""What is plotted for each task and limit."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from safebench.drawing import house_style, saved
from safebench.report.analysis.curves import Curve, exceedance, learning_curve
from safebench.report.analysis.grouping import Problem, group_by
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.report.plots import figures
from safebench.report.plots.figures import Style, Styles, mark_limit, shade_feasible
from safebench.report.plots.tradeoff import cost_name, protocols_of, tradeoff
from safebench.risk import MEAN
from safebench.runs.records import TOTAL_COST, constraint_columns

Drawn = Iterator[tuple[str, str, Figure]]
"""A name for the file, a description, and the figure."""


class Plot(NamedTuple):
    problem: Problem
    name: str
    description: str
    files: dict[str, bytes]


class Limit(NamedTuple):
    final: float
    changed: Mapping[str, Curve]
    """The limit in force over time, for the methods whose limit changed."""


def draw_all(boards: Sequence[Board]) -> list[Plot]:
    usual = figures.styles_for(name for board in boards for name in _drawable(board))
    plots = []
    with house_style():
        for same_task in group_by(boards, lambda board: board.problem._replace(limits=())).values():
            drawable = [board for board in same_task if _drawable(board)]
            if not drawable:
                continue
            # Settled for the whole task first, so that its plots agree with each other.
            panels = figures.in_panels(name for board in drawable for name in _drawable(board))
            styles = figures.told_apart(usual, panels)
            for board in drawable:
                stem = _slug(f"{board.problem.task_name}-limit-{board.problem.limit_text}")
                for kind, description, figure in _board_figures(board, styles):
                    name = f"{stem}-{_slug(kind)}"
                    plots.append(Plot(board.problem, name, description, saved(figure)))
            for kind, description, figure in _frontiers(drawable, styles):
                problem = drawable[0].problem
                name = _slug(f"{problem.task_name}-{kind}-{problem.risk}".removesuffix("-mean"))
                plots.append(Plot(drawable[-1].problem, name, description, saved(figure)))
    return plots


def _slug(text: str) -> str:
    """Safe as a file name and in LaTeX. If anything had to go, a checksum keeps it distinct."""
    plain = re.sub("[^A-Za-z0-9]+", "-", text).strip("-")[:70]
    return plain if plain == text else f"{plain}-{zlib.crc32(text.encode(errors='replace')):08x}"


def _drawable(board: Board) -> dict[str, Row]:
    return {row.name: row for row in board.rows if row.finished}


def _board_figures(board: Board, styles: Styles) -> Drawn:
    problem, rows = board.problem, _drawable(board)
    engines = " and ".join(sorted({row.seeds.config.engine for row in rows.values()}))
    # An offline run has no training episodes.
    phase, episodes = ("select", "Selection") if problem.dataset else ("train", "Training")
    subtitle = f"{episodes} episodes, {engines} engine."

    def curves(column: str) -> dict[str, Curve]:
        found = {name: learning_curve(row.seeds.outcomes, column) for name, row in rows.items()}
        return {name: curve for name, curve in found.items() if curve}

    def over_steps(kind: str, label: str, column: str, limit: Limit | None = None) -> Drawn:
        if lines := curves(column):
            figure = _curve_figure(problem, subtitle, label, {"": lines}, styles, limit)
            yield kind, f"{label} during training", figure

    yield from over_steps("reward", "Episode reward", f"{phase}_reward")
    for c, (constraint, limit) in enumerate(zip(problem.constraints, problem.limits, strict=True)):
        cost, suffix = cost_name(constraint), "" if constraint == TOTAL_COST else f"-{constraint}"
        mean, total, multiplier, in_force = (
            constraint_columns(prefix, [constraint])[0]
            for prefix in (f"{phase}_cost", "total_cost", "multiplier", "cost_limit")
        )
        changed = {n: line for n, line in curves(in_force).items() if rows[n].seeds.limit_changed}
        marked = Limit(limit, changed) if problem.risk == MEAN else None
        yield from over_steps(f"cost{suffix}", f"Episode {cost}", mean, marked)
        if problem.criterion.kind != "chance":
            yield f"tradeoff{suffix}", f"Reward against {cost}", tradeoff([board], c, styles)
        if figure := _distribution(board, c, styles):
            yield f"distribution{suffix}", f"Distribution of episode {cost}", figure
        if not problem.dataset:
            yield from over_steps(f"total-cost{suffix}", f"Cumulative {cost}", total)
        yield from over_steps(f"multiplier{suffix}", f"Multiplier of {cost}", multiplier)
    columns = {name for row in rows.values() for name in row.seeds.outcomes[0].curves}
    for key in sorted({name.partition("_info.")[2] for name in columns} - {""}):
        sides = {
            "Training": curves(f"train_info.{key}"),
            "Evaluation": curves(f"select_info.{key}"),
        }
        if any(sides.values()):
            both = f"Training against selection episodes, {engines} engine."
            figure = _curve_figure(problem, both, f"{key}, per episode", sides, styles)
            yield f"info-{key}", f"{key} in training and in evaluation", figure


def _curve_figure(
    problem: Problem,
    subtitle: str,
    label: str,
    sides: Mapping[str, Mapping[str, Curve]],
    styles: Styles,
    limit: Limit | None = None,
) -> Figure:
    every = [curve for lines in sides.values() for curve in lines.values()]
    has_bands = any(np.isfinite(curve.half_width).any() for curve in every)
    subtitle += " Mean over seeds, with its 95% interval." if has_bands else " One seed each."
    subtitle += " Thin lines are limits that changed." if limit and limit.changed else ""
    panels = figures.in_panels(name for lines in sides.values() for name in lines)
    styles = figures.told_apart(styles, panels)
    figure, grid = figures.make_figure(str(problem), subtitle, panels, styles, len(sides))
    low, high = _span([curve.mean for curve in every], [curve.half_width for curve in every])
    first = grid[0][0]
    if limit is not None:
        high = max([high, *(line.mean.max() for line in limit.changed.values())])
        label += figures.scale_cost_axis(first, "y", limit.final, (low, high))
    else:
        margin = 0.05 * (high - low) or 0.5
        first.set_ylim(low - margin, high + margin)
    unit = "Gradient updates" if problem.dataset else "Environment steps"
    unit += figures.scale_step_axis(first, [curve.x for curve in every])
    for names, row in zip(panels, grid, strict=True):
        row[0].set_ylabel(label)
        for axes, (heading, lines) in zip(row, sides.items(), strict=True):
            axes.set(xlabel=unit, title=heading)
            if limit is not None:
                mark_limit(axes, "y", limit.final)
                for name in (name for name in names if name in limit.changed):
                    x, y, _ = limit.changed[name]
                    axes.step(x, y, color=styles[name].color, linewidth=0.7)
            for place, name in enumerate(names):
                if name in lines:
                    _draw_curve(axes, lines[name], styles[name], place / len(names))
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


def _distribution(board: Board, c: int, styles: Styles) -> Figure | None:
    rows, limit = _drawable(board), board.problem.limits[c]
    found = {name: exceedance(row.seeds.outcomes, c) for name, row in rows.items()}
    lines = {name: curve for name, curve in found.items() if curve}
    if not lines:
        return None
    panels = figures.in_panels(lines)
    styles = figures.told_apart(styles, panels)
    subtitle = f"Reported episodes of all seeds: {protocols_of([rows[name] for name in lines])}."
    figure, grid = figures.make_figure(str(board.problem), subtitle, panels, styles)
    costs = np.concatenate([curve.x for curve in lines.values()])
    remark = figures.scale_cost_axis(grid[0][0], "x", limit, (costs.min(), costs.max()))
    grid[0][0].yaxis.set_major_formatter(PercentFormatter(1))
    for names, (axes,) in zip(panels, grid, strict=True):
        label = f"Episode {cost_name(board.problem.constraints[c])}{remark}"
        axes.set(xlabel=label, ylabel="Episodes that cost more", ylim=(-0.03, 1.03))
        shade_feasible(axes, limit)
        mark_limit(axes, "x", limit)
        for name in names:
            x, share, _ = lines[name]
            axes.step(
                x, share, where="post", **styles[name]._asdict(), markevery=max(x.size // 4, 1)
            )
    return figure


def _frontiers(boards: Sequence[Board], styles: Styles) -> Drawn:
    for c, constraint in enumerate(boards[0].problem.constraints):
        limits = {board.problem.limits[c] for board in boards}
        if len(limits) > 1 and boards[0].problem.criterion.kind != "chance":
            kind = "frontier" if constraint == TOTAL_COST else f"frontier-{constraint}"
            description = f"Reward against {cost_name(constraint)} over all limits"
            yield kind, description, tradeoff(boards, c, styles)
