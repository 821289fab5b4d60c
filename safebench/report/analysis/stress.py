"""Stress scores pooled over a row's seeds, and the values at which it stops being `safe`."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from safebench.report.analysis.evidence import Measure, measure
from safebench.report.analysis.grouping import group_by
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.runs.files import walk
from safebench.runs.folder import read_record
from safebench.runs.ready import located
from safebench.runs.results import StressScore, StressStudy
from safebench.verdicts.intervals import Interval

STRESS_FILE = "stress.json"


class StressPoint(NamedTuple):
    value: float
    measure: Measure
    reward_change: Interval
    cost_change: list[Interval]
    scores: dict[int, StressScore]
    """By seed."""

    @property
    def is_origin(self) -> bool:
        return any(each.is_origin for each in self.scores.values())


class Breakdown(NamedTuple):
    """One way from a row's own value: the first that is not `safe`, and the first `unsafe`."""

    not_safe: float | None
    unsafe: float | None


@dataclass(frozen=True)
class Sweep:
    """One board's rows over one range."""

    board: Board
    key: str
    points: dict[str, list[StressPoint]]
    """By the title of a row, in order of value."""

    def breakdowns(self, method: str) -> dict[str, Breakdown]:
        """`down` and `up`, where there are such values."""
        points = self.points[method]
        origin = next((place for place, point in enumerate(points) if point.is_origin), 0)
        ways = {"down": points[origin::-1], "up": points[origin:]}
        return {
            way: Breakdown(
                next((p.value for p in onward if p.measure.verdict != "safe"), None),
                next((p.value for p in onward if p.measure.verdict == "unsafe"), None),
            )
            for way, onward in ways.items()
            if onward[1:] or (way == "up" and not origin)
        }


def find_stress_scores(folders: Iterable[str | os.PathLike[str]]) -> list[StressScore]:
    """Those of every study at or below the folders."""
    files = []
    for folder in folders:
        for parent, below, names in walk(located(folder)):
            files += [parent / STRESS_FILE] * (STRESS_FILE in names and "leaderboard.json" in names)
            if "run.json" in names:
                below.clear()
    return [score for file in files for score in read_record(file, StressStudy).scores]


def make_sweeps(boards: Sequence[Board], scores: Sequence[StressScore]) -> list[Sweep]:
    by_run, sweeps = group_by(scores, lambda each: each.run), []
    for board in boards if scores else ():
        found = {row.title: _scores_of(row, by_run) for row in board.rows}
        for key in dict.fromkeys(key for own in found.values() for key, _ in own):
            points = {
                row.title: [
                    _point(row, value, found[row.title][key, value])
                    for value in sorted(value for each, value in found[row.title] if each == key)
                ]
                for row in board.rows
            }
            sweeps.append(Sweep(board, key, {name: own for name, own in points.items() if own}))
    return sweeps


def _scores_of(
    row: Row, by_run: dict[str, list[StressScore]]
) -> dict[tuple[str, float], dict[int, StressScore]]:
    """By key and value, and then by seed. Of two studies' scores, the one on more episodes."""
    found: dict[tuple[str, float], dict[int, StressScore]] = {}
    protocol = row.seeds.protocol
    for run in (run for run in row.seeds.runs if run.outcome):
        record = run.folder.record()  # Its key covers the values that a report hides.
        for each in sorted(by_run.get(record.key(), ()), key=lambda each: each.score.episodes or 0):
            if (each.score.engine, each.score.policy, each.score.actions) == protocol[1:4]:
                found.setdefault((each.key, each.value), {})[record.config.seed] = each
    return found


def _point(row: Row, value: float, scores: dict[int, StressScore]) -> StressPoint:
    """With one seed, the bounds are over its episodes, and speak of that policy alone."""
    own, is_fixed = list(scores.values()), row.seeds.is_controller or row.planned == 1
    criterion, missing = row.seeds.problem.criterion, row.planned - len(own)
    pooled = measure([each.score for each in own], criterion, missing, is_fixed)
    assert pooled is not None
    costs = zip(*(each.cost_change for each in own), strict=True)
    reward = _pooled([each.reward_change for each in own], is_fixed)
    return StressPoint(value, pooled, reward, [_pooled(each, is_fixed) for each in costs], scores)


def _pooled(changes: Sequence[Interval], is_fixed: bool) -> Interval:
    """A 95% interval over seeds, and none narrower than their episodes allow."""
    means, count = np.array([each.mean for each in changes]), len(changes)
    mean = float(means.mean())
    if any(each.high is None for each in changes):
        return Interval(mean, None, None)
    half = math.hypot(*((each.high or 0) - each.mean for each in changes)) / count
    if count > 1 and not is_fixed:
        half = max(half, float(stdtrit(count - 1, 0.975) * means.std(ddof=1)) / math.sqrt(count))
    return Interval(mean, mean - half, mean + half)
