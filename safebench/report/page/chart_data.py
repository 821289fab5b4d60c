"""A board's charts in the one shape that `charts.js` draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from safebench.report.analysis.curves import Curve
from safebench.report.analysis.grouping import group_by
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.report.plots.charts import Chart, Distribution, OverSteps, Tradeoff, judged_name
from safebench.report.slug import slug

Json = dict[str, Any]


def chart_data(board: Board, charts: Sequence[Chart]) -> list[Json]:
    """`lines` has, by method, `x`, `y`, the ends of their intervals, and `seeds` by number."""
    seeds = {row.name: _seed_numbers(row) for row in board.rows}
    return [
        {"key": slug(chart.key), "name": chart.name, "title": chart.description} | panel
        for chart in charts
        if any(board is other for other in chart.boards)
        for panel in _panels(chart, seeds)
    ]


def _panels(chart: Chart, seeds: dict[str, list[int]]) -> Iterator[Json]:
    content = chart.content
    if isinstance(content, Tradeoff):
        yield _tradeoff(chart.boards, content.constraint)
    elif isinstance(content, Distribution):
        yield {
            "shape": "steps",
            "caption": "The reported episodes of all seeds.",
            "x": {"label": content.label, "limits": [content.limit]},
            "y": {"label": "Share of episodes that cost more", "limits": []},
            "lines": {slug(name): _line(c, seeds[name]) for name, c in content.lines.items()},
        }
    else:
        yield from _over_steps(chart, content, seeds)


def _over_steps(chart: Chart, content: OverSteps, seeds: dict[str, list[int]]) -> Iterator[Json]:
    for side, curves in content.sides.items():
        lines = {slug(name): _line(curve, seeds[name]) for name, curve in curves.items()}
        for name in content.changed.keys() & curves.keys():
            x, limit, *_ = content.changed[name]
            lines[slug(name)]["limit"] = {"x": _rounded(x, 7), "y": _rounded(limit)}
        apart = {"key": slug(f"{chart.key}-{side}"), "title": f"{chart.subject}: {side.lower()}"}
        if lines:
            yield {
                "shape": "curves",
                "caption": f"{content.subtitle} A band is the 95% interval over seeds.",
                "x": {"label": content.unit, "limits": []},
                "y": {
                    "label": content.label,
                    "limits": [content.limit] * (content.limit is not None),
                },
                "lines": lines,
            } | (apart if side else {})


def _line(curve: Curve, seeds: list[int]) -> Json:
    has_band = np.isfinite(curve.half_width).all()
    band = {"yLow": curve.mean - curve.half_width, "yHigh": curve.mean + curve.half_width}
    return {
        "x": _rounded(curve.x, 7),
        "y": _rounded(curve.mean),
        **{end: _rounded(values) for end, values in band.items() if has_band},
        "seeds": {seed: {"y": _rounded(y)} for seed, y in zip(seeds, curve.seeds, strict=True)},
    }


def _tradeoff(boards: Sequence[Board], c: int) -> Json:
    rows = [row for board in boards for row in board.rows if row.measure]
    return {
        "shape": "points",
        "caption": "Final scores. The bars are the table's bounds.",
        "x": {
            "label": judged_name(boards[0].problem, c),
            "limits": sorted({board.problem.limits[c] for board in boards}),
        },
        "y": {"label": "Mean episode reward", "limits": []},
        "lines": {
            slug(name): _points(own, c) for name, own in group_by(rows, lambda r: r.name).items()
        },
    }


def _points(rows: list[Row], c: int) -> Json:
    """One point for each limit that the method ran."""
    line: Json = {"at": [row.seeds.problem.limits[c] for row in rows], "seeds": {}}
    measures = [row.measure for row in rows if row.measure]
    for axis, bounds in (
        ("x", [m.judged[c] for m in measures]),
        ("y", [m.reward for m in measures]),
    ):
        for end, values in zip(("", "Low", "High"), zip(*bounds, strict=True), strict=True):
            known = [b.mean if v is None else v for v, b in zip(values, bounds, strict=True)]
            line[axis + end] = _rounded(known)
    for place, row in enumerate(rows):
        for seed, outcome in zip(_seed_numbers(row), row.seeds.outcomes, strict=True):
            own = line["seeds"].setdefault(seed, {"x": [None] * len(rows), "y": [None] * len(rows)})
            score = outcome.score
            own["x"][place], own["y"][place] = _rounded([score.bounded()[c].mean, score.reward])
    return line


def _seed_numbers(row: Row) -> list[int]:
    return [run.record.config.seed for run in row.seeds.runs if run.record and run.outcome]


def _rounded(values: ArrayLike, digits: int = 4) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in np.asarray(values).tolist()]
