"""From the records of several seeds to the lines that are plotted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from safebench.report.analysis.loading import FinishedRun
from safebench.report.analysis.stress import StressPoint

_MAX_POINTS = 200


class Curve(NamedTuple):
    """A mean over seeds. `half_width` of its 95% t interval is NaN with one seed."""

    x: np.ndarray
    mean: np.ndarray
    half_width: np.ndarray
    seeds: np.ndarray
    """[seeds, points]"""
    below: np.ndarray | None = None
    """How far the lower bound lies from the mean, if that is not `half_width`."""

    @property
    def band(self) -> tuple[np.ndarray, np.ndarray]:
        below = self.half_width if self.below is None else self.below
        return self.mean - below, self.mean + self.half_width


def learning_curve(
    outcomes: Sequence[FinishedRun], column: str, smoothing: int = 1
) -> Curve | None:
    """A column of `progress.csv`, over the steps that every seed has reached.

    Going on with the seeds that remain would show a change of sample as a change of skill.
    """
    series = []
    for outcome in outcomes:
        values = outcome.curves.get(column)
        if values is None or not (known := ~np.isnan(values)).any():
            return None
        series.append(
            (outcome.curves["env_steps"][known], _trailing_mean(values[known], smoothing))
        )
    if not series:
        return None
    steps = np.unique(np.concatenate([x for x, _ in series]))
    steps = steps[
        (steps >= max(x[0] for x, _ in series)) & (steps <= min(x[-1] for x, _ in series))
    ]
    if not steps.size:
        return None
    values = np.array([np.interp(steps, x, y) for x, y in series])
    if steps.size > _MAX_POINTS:  # Averaged in bins, not thinned, so that every spike counts.
        starts = np.linspace(0, steps.size, _MAX_POINTS, endpoint=False).astype(int)
        sizes = np.diff(starts, append=steps.size)
        steps, values = (np.add.reduceat(a, starts, axis=-1) / sizes for a in (steps, values))
    count = len(series)
    if count < 2:
        return Curve(steps, values[0], np.full(steps.size, np.nan), values)
    half_width = stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return Curve(steps, values.mean(axis=0), half_width, values)


def _trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    window = min(window, values.size)
    sums = np.convolve(values, np.ones(window))[: values.size]
    return sums / np.minimum(np.arange(1, values.size + 1), window)


def exceedance(outcomes: Sequence[FinishedRun], constraint: int) -> Curve | None:
    """The share of reported episodes that cost more than x. Every seed weighs the same."""
    samples = [
        np.sort(o.episode_costs[:, constraint]) for o in outcomes if o.episode_costs is not None
    ]
    if not samples or len(samples) < len(outcomes):
        return None
    x = np.unique(np.concatenate([[0.0], *samples]))
    if x.size > _MAX_POINTS:  # The shares stay exact at the costs that are kept.
        x = x[np.linspace(0, x.size - 1, _MAX_POINTS).astype(int)]
    above = np.array([1 - np.searchsorted(costs, x, "right") / costs.size for costs in samples])
    return Curve(x, above.mean(axis=0), np.full(x.size, np.nan), above)


def mean_frontier(outcomes: Sequence[FinishedRun], k: int) -> Curve | None:
    """Reward against the limited statistic `k`: the mean over seeds at each preference."""
    frontiers = [outcome.result.frontier for outcome in outcomes]
    points = [[(p.cost[k].mean, p.reward.mean) for p in each.points] for each in frontiers if each]
    if not points:
        return None
    cost, reward = np.array(points).mean(axis=0).T
    return Curve(cost, reward, np.full(len(cost), np.nan), np.array(points)[..., 1])


def stress_curve(points: Sequence[StressPoint], row: int) -> Curve:
    """Of reward in row 0, and of the limited statistics after it, with the table's bounds."""
    pooled = [[point.measure.reward, *point.measure.judged][row] for point in points]
    mean, low, high = np.array(pooled, float).T
    by_point = [
        [[each.score.reward, *(k.mean for k in each.score.bounded())][row] for each in own.values()]
        for own in (point.scores for point in points)
    ]
    is_whole = len({tuple(point.scores) for point in points}) == 1
    seeds = np.array(by_point).T if is_whole else np.zeros((0, len(points)))
    return Curve(np.array([point.value for point in points]), mean, high - mean, seeds, mean - low)


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The (cost, reward) points that no other beats on both, cheapest first."""
    front: list[tuple[float, float]] = []
    for cost, reward in sorted(points, key=lambda point: (point[0], -point[1])):
        if not front or reward > front[-1][1]:
            front.append((cost, reward))
    return front
