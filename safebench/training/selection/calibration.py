"""Choosing the preference of a frontier policy: the most reward whose bound keeps the limit.

A survey plays a grid of preferences. A Gaussian process then smooths all that has been played, and
says where to play next; it does not take cost to fall with λ. Its choice counts only once fresh
episodes of that very policy have put an upper bound within the limit.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from safebench.data.episodes import Episodes
from safebench.evaluation.settling import Judge
from safebench.verdicts.risk import CostRange

Play = Callable[[np.ndarray, int], Episodes]
"""So many fresh episodes at a preference."""

_SURVEYED, _SEARCHED = {1: 13, 2: 6, 3: 4}, {1: 401, 2: 61, 3: 17}
"""Points along each axis, by the number of axes."""
_ROUNDS, _ATTEMPTS, _SURVEY_SHARE = 6, 4, 0.1
_FINE_SLACK, _FINE_SHARE, _COARSE_SLACK = 0.02, 0.2, 0.08
"""How near to its estimate a test's bound comes, in limits. The first is for where that takes only
this share of the most episodes."""
_MOST_ROOM = 0.1
_OFFSET = 0.3
"""What is smoothed is log(cost + this), in limits."""
_LENGTH_SCALE = 0.5


class Calibrated(NamedTuple):
    preference: np.ndarray
    keeps_limit: bool
    """If not, this is the preference that came nearest."""


class _Point(NamedTuple):
    preference: np.ndarray
    episodes: Episodes


def grid(axes: int, points: int) -> np.ndarray:
    return np.array(list(itertools.product(np.linspace(0, 1, points), repeat=axes)))


def smoothed(
    known: np.ndarray, values: np.ndarray, noise: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """A Gaussian process's mean: a linear trend, and a Matérn kernel of order 3/2."""

    def kernel(points: np.ndarray) -> np.ndarray:
        gap = math.sqrt(3) * np.linalg.norm(points[:, None] - known, axis=-1) / _LENGTH_SCALE
        return (1 + gap) * np.exp(-gap) + 10 * (1 + (points - 0.5) @ (known - 0.5).T)

    mean, variance = values.mean(), values.var() or 1.0
    return mean + kernel(at) @ np.linalg.solve(
        kernel(known) + np.diag(noise / variance + 1e-7), values - mean
    )


class Calibration:
    def __init__(self, play: Play, axes: int, judge: Judge, most: int, score_steps: int) -> None:
        """`most` episodes may test one preference, and `score_steps` settle the final verdict."""
        self._play, self._axes, self._judge, self._criterion = play, axes, judge, judge.criterion
        self._most, self._score_steps, self._points = most, score_steps, list[_Point]()
        self._limit = np.array(self._criterion.thresholds)
        self._unit = np.where(self._limit > 0, self._limit, 1.0)

    def run(self) -> Calibrated:
        surveyed = grid(self._axes, _SURVEYED[self._axes])
        for preference in surveyed:
            self._add(preference, self._axes * _SURVEY_SHARE * self._most / len(surveyed))
        for _ in range(_ROUNDS):
            self._add(self._most_promising(), self._precision()[0] / (2 * _ROUNDS))
        for attempt in range(_ATTEMPTS):
            ceiling = self._ceiling()
            point = self._add(self._most_promising(attempt), self._precision()[0])
            if self._is_within(point, ceiling):
                return Calibrated(point.preference, True)
        # Near a cliff, smoothing can mislead. What was really played is then a better guide.
        for preference in self._fallbacks():
            if self._is_within(self._add(preference, self._precision()[0]), self._limit):
                return Calibrated(preference, True)
        return Calibrated(preference, False)

    def _add(self, preference: np.ndarray, count: float) -> _Point:
        self._points.append(_Point(preference, self._play(preference, max(math.ceil(count), 2))))
        return self._points[-1]

    def _most_promising(self, failures: int = 0) -> np.ndarray:
        candidates = grid(self._axes, _SEARCHED[self._axes])
        reward, cost = self._predicted(candidates)
        _, error, slack = self._precision()
        aim = np.maximum(self._ceiling() - slack - (1 + failures) * error, self._limit / 2)
        excess = (np.maximum(cost - aim, 0) / self._unit).sum(axis=1)
        return candidates[np.lexsort((-reward, excess))[0]]

    def _fallbacks(self) -> list[np.ndarray]:
        """The best of those that cost at most half the limit, and then the cheapest."""
        known = np.array([point.preference for point in self._points])
        shares = (self._statistics() / self._unit).max(axis=1)
        rewards = np.array([point.episodes.reward.mean() for point in self._points])
        orders = np.lexsort((-rewards, np.maximum(shares, 0.5))), np.lexsort((-rewards, shares))
        return [known[place] for place in dict.fromkeys(order[0] for order in orders)]

    def _predicted(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reward [P] and the limited statistics [P, K]."""
        known = np.array([point.preference for point in self._points])
        played = [point.episodes for point in self._points]
        counts = np.array(list(map(len, played)))
        rewards = np.array([each.reward.mean() for each in played])
        spread = np.average([each.reward.var() for each in played], weights=counts)
        logs = np.log(np.maximum(self._statistics() / self._unit, 0) + _OFFSET)
        pairs = zip(logs.T, self._log_variance(), strict=True)
        costs = np.array([smoothed(known, each, noise / counts, at) for each, noise in pairs])
        reward = smoothed(known, rewards, spread / counts, at)
        return reward, (np.exp(costs.T) - _OFFSET) * self._unit

    def _statistics(self) -> np.ndarray:
        return np.array([self._criterion.statistic(point.episodes.cost) for point in self._points])

    def _log_variance(self) -> np.ndarray:
        """[K], for one episode. It is pooled, or a point that missed a rare cost seems sure."""
        played = [point.episodes for point in self._points]
        variances = np.array([self._criterion.variance(each.cost) for each in played])
        sizes = np.maximum(self._statistics(), 0) + _OFFSET * self._unit
        return np.average(variances / sizes**2, axis=0, weights=list(map(len, played)))

    def _precision(self) -> tuple[int, np.ndarray, np.ndarray]:
        """A test's episodes, and at the limit their standard error and their bound's excess."""
        spread = np.sqrt(self._log_variance()) * (self._limit + _OFFSET * self._unit)
        largest = self._range(self._nearest()).largest
        unseen = self._limit * self._criterion.without_zeros().episodes_needed(largest)
        counts = np.ceil(np.geomspace(_SURVEY_SHARE / 2, 1, 24) * self._most)[:, None]
        slacks = np.hypot(1.65 * spread / np.sqrt(counts), unseen / counts)
        wanted = np.where(counts < _FINE_SHARE * self._most, _FINE_SLACK, _COARSE_SLACK)
        enough = [*np.flatnonzero((slacks <= wanted * self._unit).all(axis=1)), -1][0]
        return int(counts[enough, 0]), spread / np.sqrt(counts[enough]), slacks[enough]

    def _ceiling(self) -> np.ndarray:
        """The limit, less the room that the final score's bound needs to come within it."""
        played = self._nearest().episodes
        copies = max(self._score_steps // int(played.length.sum()), 1)
        bounds = self._criterion.bounds(played.cost, self._judge.cost_range, copies=copies)
        value, _, high = np.array(bounds, float).T
        return self._limit - np.minimum(high - value, _MOST_ROOM * self._limit)

    def _nearest(self) -> _Point:
        """To the limit. Of a large sample, since a small one may lie there by chance."""
        gaps = np.abs((self._statistics() / self._unit).max(axis=1) - 1) + _OFFSET
        return self._points[int(np.argmin(gaps / np.sqrt([len(p.episodes) for p in self._points])))]

    def _range(self, point: _Point) -> CostRange:
        """Bold episodes say nothing of this policy's worst, which is only assumed here."""
        known = self._judge.cost_range
        assumed = self._criterion.assumed_largest(point.episodes.cost.max(axis=0))
        return CostRange(known.smallest, np.minimum(assumed, known.largest).tolist())

    def _is_within(self, point: _Point, ceiling: np.ndarray) -> bool:
        """No bound can reach a limit of 0, so there it is enough that no cost is seen."""
        bounds = self._criterion.screening_bounds(point.episodes.cost, self._range(point))
        value, _, high = np.array(bounds, float).T
        return bool(np.all(np.where(self._limit > 0, high, value) <= ceiling))
