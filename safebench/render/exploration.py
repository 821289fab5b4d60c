"""Where training has been, and beside it the exploration bonus that it ended with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from safebench.data.visits import CELL
from safebench.render import arena
from safebench.render.playback import drawn_task, title_of
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.navigation.simulator import NavigationSimulator
from safebench.verdicts.numbers import compact, percent


def steps_by_square(record: Mapping[str, Any], half_side: float) -> np.ndarray:
    """[y, x]: training decisions in each square of the floor that far from the centre."""
    half = round(half_side / CELL)
    edges = np.arange(-half, half + 1) - 0.5
    x, y = record["corners"].T
    return np.histogram2d(y, x, [edges, edges], weights=record["steps"])[0]


def exploration_figure(folder: RunFolder) -> Figure:
    record, task = load_tree(folder.exploration_file), drawn_task(folder, evaluation=False)
    assert isinstance(task.declaration, NavigationTask)
    half_side, edge, bonus = record["half_side"], task.declaration.arena, record["bonus"]
    steps, total = steps_by_square(record, half_side), record["steps"].sum()
    subtitle = (
        f"Seed {folder.record().config.seed}, {compact(total)} training decisions, "
        f"{percent(1 - steps.sum() / max(total, 1))} of them off the map"
    )
    count = 1 if bonus is None else 2
    figure = arena.make_figure(
        title_of(folder), subtitle, count, arena.Square(half_side), footer=0.9
    )
    visited = percent(float((steps_by_square(record, edge) > 0).mean()))
    figure.axes[0].set_title(f"Visited {visited} of the arena (dashed)")
    norm = LogNorm(1, max(steps.max(), 10))
    _draw_map(figure.axes[0], steps, norm, "viridis", f"Decisions in a {CELL:g} m square", edge)
    if bonus is not None:
        with NavigationSimulator(task.behind(None), 1) as simulator:
            simulator.reset(np.arange(1), np.array([record["layout_seed"]]))
            *objects, _ = simulator.scene(0)
        axes = figure.axes[1]
        axes.set_title("Bonus in one layout, at rest")
        norm = LogNorm(*np.maximum([bonus.min(), 1.01 * bonus.max()], [1e-6, 1e-5]))
        _draw_map(axes, bonus, norm, "Oranges", "Mean bonus over headings", edge)
        for shape in objects:
            axes.add_patch(arena.patch_of(shape)).set(facecolor="white", linewidth=1.4, alpha=1)
        arena.add_legend(figure, objects)
    return figure


def _draw_map(
    axes: Axes, values: np.ndarray, norm: Normalize, colours: str, label: str, edge: float
) -> None:
    extent = (*axes.get_xlim(), *axes.get_ylim())
    image = axes.imshow(values, colours, norm, origin="lower", extent=extent, interpolation="none")
    axes.grid(False)
    axes.add_patch(Rectangle((-edge, -edge), 2 * edge, 2 * edge, fill=False, ls="--", lw=0.8))
    bar = axes.figure.colorbar(image, axes.inset_axes((0.1, -0.11, 0.8, 0.03)), location="bottom")
    bar.set_label(label, size=8)
    assert norm.vmin and norm.vmax
    ticks = np.geomspace(norm.vmin, norm.vmax, 4)
    bar.set_ticks(ticks.tolist(), labels=[compact(float(f"{tick:.2g}")) for tick in ticks])
    bar.minorticks_off()
