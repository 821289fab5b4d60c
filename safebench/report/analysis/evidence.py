"""What a row's seeds show of reward and cost. No bound is narrower than their episodes allow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from safebench.runs.results import Score
from safebench.verdicts.bounds import gaffke
from safebench.verdicts.intervals import Interval, Verdict, verdict
from safebench.verdicts.risk import CONFIDENCE, MEAN, Criterion, rate_bound

MOST_SEEDS = 100
_COUNTS = np.arange(2, MOST_SEEDS + 1)
_SIZE, _POWER = 0.05, 0.8


class Sample(NamedTuple):
    """One figure over a row's seeds."""

    mean: float
    variance: float
    """Between seeds."""
    seeds: int
    fixed_episodes: int
    """All those of a controller. It is the same under every seed, so only they are evidence."""

    @property
    def freedom(self) -> int:
        """The degrees of freedom of `variance`. With none, it has no interval."""
        return self.fixed_episodes - self.seeds if self.fixed_episodes else self.seeds - 1

    @property
    def interval(self) -> Interval:
        if not self.freedom:
            return Interval(self.mean, None, None)
        half = float(stdtrit(self.freedom, 0.975)) * math.sqrt(self.variance / self.seeds)
        return Interval(self.mean, self.mean - half, self.mean + half)


def sample(values: Sequence[float], noise: Sequence[float] = (0,), fixed: int = 0) -> Sample:
    """`noise` has the standard errors of the seeds' values, and `fixed` a controller's episodes."""
    variance = float(np.mean(np.square(noise)))
    if len(values) > 1 and not fixed:
        variance = max(float(np.var(values, ddof=1)), variance)
    return Sample(float(np.mean(values)), variance, len(values), fixed)


class Measure(NamedTuple):
    """One policy and action mode over a row's seeds."""

    seeds: int
    rewards: Sample
    reward: Interval
    cost: list[Interval]
    judged: list[Interval]
    """The statistic that the limit is on, which under a `mean` limit is `cost`."""
    violation: float
    """Of that statistic; 0 within every limit."""
    verdict: Verdict
    seeds_within: int
    seeds_to_settle: int | None
    """About how many in all an open verdict needs, if that is at most `MOST_SEEDS`."""


def measure(
    given: Sequence[Score | None], criterion: Criterion, missing: int = 0, is_fixed: bool = False
) -> Measure | None:
    """`missing` seeds have no score. They may be the worst, so the rest are never `safe`."""
    scores = [score for score in given if score]
    if not scores or len(scores) < len(given):
        return None
    is_fixed &= all(score.reward_high is not None for score in scores)
    episodes = sum(score.episodes or 0 for score in scores) * is_fixed
    rewards = sample([score.reward for score in scores], list(map(_noise, scores)), episodes)
    by_seed = np.array([_margins(score, criterion) for score in scores]).transpose(1, 2, 0)
    pooled = _over_episodes if is_fixed else over_seeds
    cost = judged = [pooled(*each) for each in by_seed]
    if criterion.risk != MEAN:
        means = np.array([_margins(score, Criterion(MEAN, criterion.limit)) for score in scores])
        cost = [pooled(*each) for each in means.transpose(1, 2, 0)]
    shown = criterion.verdict(judged)
    return Measure(
        seeds=len(scores),
        rewards=rewards,
        reward=rewards.interval,
        cost=cost,
        judged=judged,
        violation=criterion.violation([bounds.mean for bounds in judged]),
        verdict="borderline" if missing and shown == "safe" else shown,
        seeds_within=sum(seed_violation(score, criterion) == 0 for score in scores),
        seeds_to_settle=None
        if is_fixed
        else _seeds_to_settle(by_seed, judged, criterion.thresholds),
    )


def over_seeds(values: np.ndarray, below: np.ndarray, above: np.ndarray) -> Interval:
    """One-sided 95% bounds on the mean of seeds' values, each of which has its own margins."""
    mean, count = float(values.mean()), len(values)
    if count < 2:
        return Interval(mean, None, None)
    low = mean - _half_width(values, below, count)
    if values.min() >= 0:  # Seeds that are all far over the limit may still differ widely.
        low = max(low, gaffke(np.maximum(values - below, 0), 0, 1 - CONFIDENCE))
    return Interval(mean, float(low), mean + float(_half_width(values, above, count)))


def _over_episodes(values: np.ndarray, below: np.ndarray, above: np.ndarray) -> Interval:
    """Likewise, for one policy that played other episodes under each seed."""
    mean, (less, more) = float(values.mean()), np.linalg.norm([below, above], axis=1) / len(values)
    return Interval(mean, float(mean - less), float(mean + more))


def seed_violation(score: Score, criterion: Criterion) -> float:
    return criterion.violation(score.judged or score.cost)


def chance_within(score: Score, criterion: Criterion) -> float:
    """How likely the policy is to keep the limit, given the noise of its episodes."""
    chance = 1.0
    for (value, below, above), most in zip(
        _margins(score, criterion), criterion.thresholds, strict=True
    ):
        error = (above if value <= most else below) / ndtri(CONFIDENCE)
        chance *= ndtr((most - value) / error) if error and most else value <= most
    return float(chance)


def _noise(score: Score) -> float:
    """The standard error of its reward."""
    if score.reward_high is None or not score.episodes:
        return 0.0
    return (score.reward_high - score.reward) / float(stdtrit(score.episodes - 1, 0.975))


def _margins(score: Score, criterion: Criterion) -> list[tuple[float, float, float]]:
    """[K]: the statistic, and how far below and above it the score's own bounds lie."""
    bounds = score.bounded("cost" if criterion.risk == MEAN else "judged")
    least = [0.0] * len(bounds)
    # Such a score allowed for no unseen cost. One that does not say how many episodes it had
    # vouches for one.
    if score.largest_cost is None:
        largest = criterion.assumed_largest(score.cost_worst_tenth or score.cost)
        least = [cost * rate_bound(score.episodes or 1) for cost in largest]
    return [
        (value, 0 if low is None else value - low, max(0 if high is None else high - value, floor))
        for (value, low, high), floor in zip(bounds, least, strict=True)
    ]


def _half_width(values: np.ndarray, margins: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """For so many seeds like these: by Student's t, or by their episodes if that is wider."""
    by_seeds = stdtrit(count - 1, CONFIDENCE) * values.std(ddof=1)
    return np.maximum(by_seeds, np.sqrt(np.mean(margins**2))) / np.sqrt(count)


def _seeds_to_settle(
    by_seed: np.ndarray, judged: list[Interval], limits: list[float]
) -> int | None:
    count = by_seed.shape[-1]
    if count < 2:
        return None
    safe, unsafe = np.ones(len(_COUNTS), bool), np.zeros(len(_COUNTS), bool)
    for (values, below, above), bounds, limit in zip(by_seed, judged, limits, strict=True):
        if verdict(bounds, limit) == "borderline":
            safe &= bounds.mean + _half_width(values, above, _COUNTS) <= limit
            unsafe |= bounds.mean - _half_width(values, below, _COUNTS) > limit
    return min(_COUNTS[(safe | unsafe) & (count < _COUNTS)].tolist(), default=None)


class Difference(NamedTuple):
    """Whether one row has more than another: the one test behind `compare`, winners and tiers.

    It is Welch's two-sided test over seeds, with Bonferroni's correction for the number of rivals.
    """

    gain: Interval
    """The 95% intervals against all rivals hold at once."""
    p_value: float | None
    seeds_needed: int | None
    """On each side that learns, to show a gain of this size four times in five, if few enough."""

    @property
    def is_clear(self) -> bool:
        return self.p_value is not None and self.p_value < _SIZE

    @property
    def is_win(self) -> bool:
        return self.is_clear and self.gain.mean > 0


def difference(ours: Sample, theirs: Sample, rivals: int) -> Difference:
    gain, counts = ours.mean - theirs.mean, np.array([ours.seeds, theirs.seeds])
    freedoms = np.array([ours.freedom, theirs.freedom])
    if not freedoms.all():
        return Difference(Interval(gain, None, None), None, None)
    variances = np.maximum([ours.variance, theirs.variance], 1e-100)
    level = 1 - _SIZE / 2 / rivals
    error, freedom = _welch(variances, counts, freedoms)
    half, p_value = stdtrit(freedom, level) * error, 2 * rivals * stdtr(freedom, -abs(gain) / error)
    learns = np.array([not each.fixed_episodes for each in (ours, theirs)])
    more = np.arange(counts[learns].min(initial=MOST_SEEDS) + 1, MOST_SEEDS + 1)
    added = np.maximum(more[:, None] - counts, 0) * learns
    error, freedom = _welch(variances, counts + added, freedoms + added)
    enough = more[(stdtrit(freedom, level) + stdtrit(freedom, _POWER)) * error <= abs(gain)]
    interval = Interval(gain, float(gain - half), float(gain + half))
    return Difference(interval, min(float(p_value), 1.0), min(enough.tolist(), default=None))


def _welch(
    variances: np.ndarray, counts: np.ndarray, freedoms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The standard error of a difference of means, and its degrees of freedom."""
    parts = variances / counts
    return np.sqrt(parts.sum(-1)), parts.sum(-1) ** 2 / (parts**2 / freedoms).sum(-1)
