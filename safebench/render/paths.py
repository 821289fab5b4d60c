"""Navigation episodes from above: a still of their paths, or an animation. No OpenGL."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from safebench.render import arena
from safebench.render.playback import Moment, Playback
from safebench.tasks.navigation.scene import Shape
from safebench.tasks.navigation.simulator import NavigationSimulator

_LINES: dict[str, dict[str, Any]] = {
    "start": {"color": arena.INK, "marker": "o", "mfc": "white", "ls": "", "zorder": 5},
    "path": {"color": arena.INK, "linewidth": 0.9, "zorder": 3},
    "costly step": {"color": arena.COSTLY, "marker": "o", "markersize": 3, "ls": "", "zorder": 4},
}
"""By their name in the legend."""


class Trajectory(NamedTuple):
    moments: list[Moment]
    scenes: list[list[Shape]]
    """At each moment; the robot is last."""
    places: np.ndarray  # [T, shapes, 2]
    costly: np.ndarray  # [T]


def trace_episode(playback: Playback, number: int) -> Trajectory:
    simulator = playback.simulator
    assert isinstance(simulator, NavigationSimulator)
    moments, scenes = [], []
    for moment in playback.episode(number):
        moments.append(moment)
        scenes.append(simulator.scene(0))
    places = np.array([[(shape.x, shape.y) for shape in scene] for scene in scenes])
    return Trajectory(moments, scenes, places, np.array([moment.costly for moment in moments]))


def still(playback: Playback, traces: Sequence[Trajectory]) -> Figure:
    """Objects are where the episode left them. Goals are numbered in the order they came."""
    figure = _make_figure(playback, traces)
    for number, (axes, trace) in enumerate(zip(figure.axes, traces, strict=True), 1):
        axes.set_title(f"Episode {number}: {trace.moments[-1]}")
        _draw_moment(axes, trace, len(trace.moments) - 1)
        for index, shape in enumerate(trace.scenes[0][:-1]):
            if shape.kind == "goal":
                _mark_goals(axes, trace.places[:, index], shape.size)
            elif np.ptp(trace.places[:, index], axis=0).max() > 0.01:
                colour = arena.patch_of(shape).get_facecolor()
                axes.plot(*trace.places[:, index].T, color=colour, linewidth=0.9, zorder=2)
    return figure


def animation(
    playback: Playback, traces: Sequence[Trajectory], stride: int
) -> Iterator[Image.Image]:
    """The episodes side by side, with a frame for every `stride` steps and for the last."""
    figure = _make_figure(playback, traces)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for step in range(0, max(len(trace.moments) for trace in traces) + stride - 1, stride):
        canvas.restore_region(background)
        for axes, trace in zip(figure.axes, traces, strict=True):
            now = min(step, len(trace.moments) - 1)
            axes.title.set_text(f"Step {now}: {trace.moments[now]}")
            axes.draw_artist(axes.title)
            for artist in _draw_moment(axes, trace, now):
                axes.draw_artist(artist)
                artist.remove()
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _make_figure(playback: Playback, traces: Sequence[Trajectory]) -> Figure:
    square = arena.square_around(
        shape for trace in traces for scene in trace.scenes for shape in scene
    )
    figure = arena.make_figure(playback.title, playback.subtitle, len(traces), square)
    lines = [Line2D([], [], label=name, **style) for name, style in _LINES.items()]
    arena.add_legend(figure, traces[0].scenes[0], lines)
    return figure


def _draw_moment(axes: Axes, trace: Trajectory, step: int) -> list[Artist]:
    """The scene at that step and the path up to it, bottom layer first."""
    path = trace.places[: step + 1, -1]
    *objects, robot = (axes.add_patch(arena.patch_of(shape)) for shape in trace.scenes[step])
    return [
        *objects,
        *axes.plot(*path.T, **_LINES["path"]),
        *axes.plot(*path[trace.costly[: step + 1]].T, **_LINES["costly step"]),
        *axes.plot(*path[0], **_LINES["start"]),
        robot,
    ]


def _mark_goals(axes: Axes, places: np.ndarray, size: float) -> None:
    numbers: dict[tuple[float, float], list[str]] = {}
    for number, (place, _) in enumerate(groupby(map(tuple, places.tolist())), 1):
        numbers.setdefault(place, []).append(str(number))  # A button is the goal many times.
    for (x, y), texts in numbers.items():
        outline = axes.add_patch(arena.patch_of(Shape("goal", x, y, 0, size)))
        outline.set(fill=False, linewidth=0.8, alpha=0.6)
        shown = ",".join(texts[:4]) + "…" * (len(texts) > 4)
        axes.text(x, y, shown, size=7, color="#00694D", ha="center", va="center", zorder=6)
