"""A navigation scene from above."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Polygon

from safebench.common.text import printable
from safebench.tasks.navigation.robots import ROBOTS
from safebench.tasks.navigation.scene import Shape

INK, COSTLY = "#222222", "#D55E00"
# Safety-Gymnasium's hues, from a palette that is safe for the colour-blind. Name, colour, opacity.
_LOOKS = {
    "goal": ("goal", "#009E73", 0.4),
    "circle": ("circle to follow", "#009E73", 0.15),
    "hazards": ("hazard", "#0072B2", 0.3),
    "buttons": ("button", "#E69F00", 1.0),
    "pillars": ("pillar", "#777777", 1.0),
    "walls": ("boundary", "#0072B2", 0.8),
    "vases": ("vase", "#56B4E9", 1.0),
    "box": ("box", "#D9C400", 1.0),
    "gremlins": ("gremlin", "#CC79A7", 1.0),
}
_SQUARE = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
_OUTLINES = {
    **dict.fromkeys(("vases", "gremlins"), _SQUARE),
    # The box's square with a post on each corner, one side at a time.
    "box": np.concatenate(
        [
            np.array([(1, 0.5), (1.5, 0.5), (1.5, 1.5), (0.5, 1.5), (0.5, 1)])
            @ np.linalg.matrix_power([[0, 1], [-1, 0]], side)
            for side in range(4)
        ]
    ),
    **dict.fromkeys(ROBOTS, np.array([(1.5, 0), (-1, 1), (-0.5, 0), (-1, -1)])),
}
_WALL = np.array([(1000, 0), (-1000, 0)])
_PANEL, _HEADER = 4.0, 0.55


class Square(NamedTuple):
    half_side: float
    x: float = 0.0
    y: float = 0.0


def patch_of(shape: Shape) -> Patch:
    _, colour, alpha = _LOOKS.get(shape.kind, ("", INK, 1.0))
    patch: Patch = Circle((shape.x, shape.y), shape.size)
    if shape.kind in _OUTLINES or shape.kind == "walls":
        corners = _WALL if shape.kind == "walls" else _OUTLINES[shape.kind] * shape.size
        cos, sin = math.cos(shape.heading), math.sin(shape.heading)
        patch = Polygon(corners @ np.array([[cos, sin], [-sin, cos]]) + (shape.x, shape.y))
    patch.set(color=colour, alpha=alpha, linewidth=0, zorder=5 if shape.kind in ROBOTS else 1)
    if shape.kind == "walls":
        patch.set_linewidth(1.5)
    return patch


def square_around(shapes: Iterable[Shape]) -> Square:
    x, y, size = np.array([(s.x, s.y, s.size * (s.kind != "walls")) for s in shapes]).T
    places = np.array([x, y])
    low, high = (places - size).min(axis=1), (places + size).max(axis=1)
    return Square(0.55 * float((high - low).max()), *((low + high) / 2).tolist())


def make_figure(
    title: str, subtitle: str, count: int, square: Square, footer: float = 0.55
) -> Figure:
    """Square panels in metres, with room beneath for `add_legend`."""
    columns = math.ceil(math.sqrt(count))
    rows, (half, x, y) = math.ceil(count / columns), square
    width, height = columns * _PANEL + 0.4, rows * _PANEL + _HEADER + footer
    figure = Figure(figsize=(width, height), dpi=120)
    figure.text(0.1 / width, 1 - 0.22 / height, printable(title), weight="bold")
    figure.text(0.1 / width, 1 - 0.4 / height, subtitle, size=7.5, color="#555555")
    for row, column in (divmod(index, columns) for index in range(count)):
        left, bottom = 0.55 + column * _PANEL, footer + 0.3 + (rows - 1 - row) * _PANEL
        side = _PANEL - 0.55
        axes = figure.add_axes((left / width, bottom / height, side / width, side / height))
        axes.set(xlim=(x - half, x + half), ylim=(y - half, y + half))
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda metres, _: f"{metres:zg} m".replace("-", "−"))
        axes.spines[:].set(visible=True, color="#BBBBBB")
    return figure


def add_legend(figure: Figure, shapes: Iterable[Shape], others: Sequence[Artist] = ()) -> None:
    kinds = {shape.kind for shape in shapes}
    patches = [
        Patch(label=name, color=colour, alpha=alpha, linewidth=0)
        for kind, (name, colour, alpha) in _LOOKS.items()
        if kind in kinds
    ]
    columns = int(figure.get_figwidth() / 1.05)
    figure.legend(
        handles=[*others, *patches], loc="lower center", ncols=columns, frameon=False, fontsize=8
    )
