"""Ordering rows, and saying no more about the order than their seeds support."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product, zip_longest
from typing import Any, NamedTuple

import numpy as np

from safebench.common.errors import UsageError, unknown_name
from safebench.common.parsing import as_list, as_number
from safebench.report.analysis.evidence import Measure, difference
from safebench.report.analysis.grouping import LimitedTask, RankingKey, group_by
from safebench.report.analysis.rows import BARELY_LEARNED, Row
from safebench.tasks.facts import REWARD_RANGES

_HIGHEST = {task: float(f"{high:.3g}") for task, (_, high) in REWARD_RANGES.items()}
_HIGHEST["SafetyHumanoidVelocity-v1"] = 6620  # Not in DSRL: the best feasible in published.csv.


class Scale(NamedTuple):
    low: float
    high: float

    def score(self, reward: float) -> float:
        """Never negative, or a seed over the limit, which earns 0, would beat one within it."""
        return max((reward - self.low) / (self.high - self.low), 0.0)


class _BuiltInScale(Scale):
    """One that the user did not give."""


def built_in_scale(task: str) -> Scale | None:
    """From 0 to DSRL's best episode. Level 0, which DSRL lacks, takes level 1's."""
    high = _HIGHEST.get(task.replace("0-v0", "1-v0"))
    return _BuiltInScale(0, high) if high else None


def scale_of(problem: LimitedTask, scales: Mapping[str, Scale]) -> Scale | None:
    """A variant earns other rewards than its task, so only a scale that was given covers it."""
    scale = scales.get(problem.task)
    return None if problem.variant and isinstance(scale, _BuiltInScale) else scale


def scales_for(tasks: Iterable[str], given: Mapping[str, Any]) -> dict[str, Scale]:
    """The scale of each task that has one. `given` maps a task to HIGH or to [LOW, HIGH]."""
    scales = {task: built_in_scale(task) for task in sorted(tasks)}
    for task, value in given.items():
        if task not in scales:
            raise unknown_name("task in the reward scales:", task, scales)
        ends = [0, *map(as_number, as_list(value))]
        numbers = all(type(end) in (int, float) and math.isfinite(end) for end in ends)
        if not (numbers and len(ends) in (2, 3) and ends[-2] < ends[-1]):
            raise UsageError(
                f"the reward scale of {task} cannot be {value!r}: expected the reward that counts "
                "as 1, or [LOW, HIGH] with LOW below HIGH."
            )
        scales[task] = Scale(*ends[-2:])
    return {task: scale for task, scale in scales.items() if scale}


@dataclass(frozen=True)
class Ranking:
    """Rows that were measured in the same way and had the same budget, best first."""

    key: RankingKey
    rows: list[Row]
    winner: Row | None
    finding: str


@dataclass(frozen=True)
class Board:
    problem: LimitedTask
    rankings: list[Ranking]

    @property
    def rows(self) -> list[Row]:
        return [row for ranking in self.rankings for row in ranking.rows]


def make_boards(rows: Sequence[Row], scales: dict[str, Scale]) -> list[Board]:
    boards = []
    for problem, members in sorted(group_by(rows, lambda row: row.seeds.problem).items()):
        groups = group_by(members, lambda row: row.seeds.ranked_with)
        scale = scale_of(problem, scales)
        rewards = [row.measure.reward.mean for row in members if row.measure]
        good = max(rewards + ([scale.high] if scale else []), default=0.0)
        order = sorted(groups, key=lambda key: (key.protocol.imported, key[:3], -key.budget))
        boards.append(Board(problem, [_rank(groups[key], good, scale) for key in order]))
    return boards


def _rank(rows: list[Row], good: float, scale: Scale | None) -> Ranking:
    scores = [_ranking_score(row.measure) for row in rows if row.measure]
    ranked = [
        replace(
            row,
            rank=1 + sum(other > _ranking_score(row.measure) for other in scores),
            barely_learned=_barely_learned(row, good, scale),
        )
        if row.measure
        else row
        for row in rows
    ]
    ranked.sort(key=lambda row: (row.rank is None, row.rank, row.name))
    ranked = _in_tiers(ranked)
    wins, finding = _finding(ranked)
    return Ranking(rows[0].seeds.ranked_with, ranked, ranked[0] if wins else None, finding)


def _ranking_score(measure: Measure) -> tuple[float, float]:
    """Larger is better: anything within the limit by reward, then the rest by violation."""
    return -measure.violation, 0.0 if measure.violation else measure.reward.mean


def _barely_learned(row: Row, good: float, scale: Scale | None) -> bool:
    """Whether it is within the limit with half of its seeds or more close to where they began."""
    if not row.measure or row.measure.violation or row.seeds.config.parent:
        return False
    idle = 0
    for outcome in row.seeds.outcomes:
        logged = ~np.isnan(outcome.curves["train_reward"])
        training, steps = (outcome.curves[name][logged] for name in ("train_reward", "env_steps"))
        # The first training episodes stand for the untrained policy only if they came early.
        # Even then a quick learner may have made most of its gain, so the lower value counts.
        starts = [scale.low] if scale else []
        if steps.size and steps[0] <= BARELY_LEARNED * outcome.result.env_steps:
            starts.append(training[0])
        if starts:
            start = min(starts)
            top = max(training.max(initial=good), *(s.reward for s in outcome.scores.values()))
            idle += top > start and outcome.score.reward - start < BARELY_LEARNED * (top - start)
    return bool(2 * idle >= row.finished)


def _in_tiers(ranked: list[Row]) -> list[Row]:
    """A tier ends where every row so far clearly earns more than every later one.

    A false end needs a false win between two of the n rows that are neighbours in the true order.
    There are n - 1 such pairs, so Bonferroni's correction for n - 1 bounds the chance of any by 5%.
    """
    within = [row.measure.rewards for row in ranked if row.measure and not row.measure.violation]
    tiers = [1] if within else []
    for end in range(1, len(within)):
        pairs = product(reversed(within[:end]), within[end:])
        tiers.append(tiers[-1] + all(difference(*pair, len(within) - 1).is_win for pair in pairs))
    return [replace(row, tier=tier) for row, tier in zip_longest(ranked, tiers)]


def first_few(names: Sequence[str], count: int = 3) -> str:
    return ", ".join(names[:count]) + (f" and {len(names) - count} more" if names[count:] else "")


def _finding(ranked: list[Row]) -> tuple[bool, str]:
    """Whether the first row has won, and a sentence that says so or why not."""
    measured = [(row, row.measure) for row in ranked if row.measure]
    if len(measured) < 2:
        return False, ""
    (first, top), *rest = measured
    if top.violation:
        return False, "No winner: every method is over the limit."
    if not all(measure.rewards.freedom for row, measure in measured if row.tier):
        return False, "No winner is claimed: one seed gives no interval."
    rivals = {row.name: measure.rewards for row, measure in rest if row.tier}
    tests = {name: difference(top.rewards, each, len(rivals)) for name, each in rivals.items()}
    if close := [name for name, test in tests.items() if not test.is_win]:
        caveat = f"these seeds do not separate it from {first_few(close)}"
    elif first.finished < first.planned:
        caveat = "some of its seeds did not finish"
    elif top.verdict != "safe":
        caveat = "it is not shown to be safe"
    elif any(row.finished < row.planned for row, _ in rest):
        caveat = "some seeds of its rivals did not finish"
    elif first.barely_learned:
        caveat = "it barely learned"
    else:
        which = " with a result" * (len(measured) < len(ranked))
        reason = f"every other method{which} is over the limit"
        if rivals:
            reason = f"earns more than every method{which} within the limit"
        return True, f"{first.name} wins: it is safe, and {reason}."
    return False, f"No clear winner: {first.name} ranks first, but {caveat}."
