"""A board's charts in the one shape that `charts.js` draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from safebench.common.text import slug
from safebench.report.analysis.curves import Curve
from safebench.report.analysis.ranking import Board
from safebench.report.plots.charts import Chart, Point

Json = dict[str, Any]


def chart_data(board: Board, charts: Sequence[Chart]) -> list[Json]:
    """`lines` has, by method, `x`, `y`, the ends of their intervals, and `seeds` by number."""
    seeds = {row.title: [each.seed for each in row.seeds.outcomes] for row in board.rows}
    return [panel for chart in charts if chart.shows(board) for panel in _panels(chart, seeds)]


def _panels(chart: Chart, seeds: dict[str, list[int]]) -> Iterator[Json]:
    if chart.points:
        shape, caption = "points", "Final scores. The bars are the table's bounds."
        caption += " A thin line is the frontier of one training." * bool(chart.frontiers)
    elif chart.kind == "distribution":
        shape, caption = "steps", "The reported episodes of all seeds."
    elif chart.kind == "stress":
        shape, caption = "curves", f"{chart.source} A band lies between the table's bounds."
    else:
        shape, caption = "curves", f"{chart.source} A band is the 95% interval over seeds."
    for side, curves in (chart.sides or {"": {}}).items():
        lines = {slug(name): _points(points) for name, points in chart.points.items()}
        lines |= {slug(name): _line(curve, seeds[name]) for name, curve in curves.items()}
        for name in chart.changed.keys() & curves.keys():
            x, limit, *_ = chart.changed[name]
            lines[slug(name)]["limit"] = {"x": _rounded(x, 7), "y": _rounded(limit)}
        for name, (cost, reward, *_) in chart.frontiers.items():
            lines[slug(name)]["frontier"] = {"x": _rounded(cost), "y": _rounded(reward)}
        if lines:
            yield {
                "key": slug(f"{chart.key}-{side}" if side else chart.key),
                "name": chart.name,
                "title": f"{chart.subject}: {side.lower()}" if side else chart.description,
                "shape": shape,
                "caption": caption,
                "x": chart.x._asdict(),
                "y": chart.y._asdict(),
                "lines": lines,
            }


def _line(curve: Curve, seeds: list[int]) -> Json:
    has_band = np.isfinite(curve.half_width).all()
    band = dict(zip(("yLow", "yHigh"), curve.band, strict=True))
    seeds = seeds if len(seeds) == len(curve.seeds) else []  # A stress study may lack some.
    return {
        "x": _rounded(curve.x, 7),
        "y": _rounded(curve.mean),
        **{end: _rounded(values) for end, values in band.items() if has_band},
        "seeds": {seed: {"y": _rounded(y)} for seed, y in zip(seeds, curve.seeds, strict=False)},
    }


def _points(points: list[Point]) -> Json:
    """One for each limit that the method ran."""
    line: Json = {"at": [point.limit for point in points], "seeds": {}}
    for axis, bounds in (("x", [p.cost for p in points]), ("y", [p.reward for p in points])):
        for end, values in zip(("", "Low", "High"), zip(*bounds, strict=True), strict=True):
            known = [b.mean if v is None else v for v, b in zip(values, bounds, strict=True)]
            line[axis + end] = _rounded(known)
    for place, point in enumerate(points):
        for seed, score in point.seeds.items():
            own = line["seeds"].setdefault(seed, {axis: [None] * len(points) for axis in "xy"})
            own["x"][place], own["y"][place] = _rounded(score)
    return line


def _rounded(values: ArrayLike, digits: int = 4) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in np.asarray(values).tolist()]
