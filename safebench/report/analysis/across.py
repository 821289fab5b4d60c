"""Comparing methods across tasks. Here a task is one ranking: a task, a limit and a budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from safebench.report.analysis import bootstrap
from safebench.report.analysis.evidence import chance_within, seed_violation
from safebench.report.analysis.grouping import RankingKey, Scoring, group_by
from safebench.report.analysis.ranking import Board, Scale, scale_of
from safebench.report.analysis.rows import Row
from safebench.verdicts.intervals import Interval


class Standing(NamedTuple):
    name: str
    score: Interval | None
    interquartile_mean: Interval | None
    feasible_share: float
    finished: int
    planned: int


class Aggregate(NamedTuple):
    """Every method that ran all of `tasks`, best first."""

    tasks: list[RankingKey]
    standings: list[Standing]
    finding: str


class Improvement(NamedTuple):
    probability: Interval
    tasks: int


@dataclass(frozen=True)
class Across:
    protocol: Scoring
    summaries: list[Aggregate]
    improvements: dict[tuple[str, str], Improvement]
    """By (method, rival), for pairs that share two tasks or more."""


class _SeedScores(NamedTuple):
    row: Row
    rewards: np.ndarray
    excess: np.ndarray
    within: np.ndarray
    """Each seed's chance of keeping the limit."""
    scores: np.ndarray | None
    weights: np.ndarray


def compare_across(boards: Sequence[Board], scales: dict[str, Scale]) -> list[Across]:
    """One comparison for each protocol under which some method ran several tasks."""
    rows = [row for board in boards for row in board.rows if row.finished]
    comparisons = []
    for protocol, members in group_by(rows, lambda row: row.seeds.protocol).items():
        methods = {
            name: {row.seeds.ranked_with: _sample(row, scales) for row in own}
            for name, own in sorted(group_by(members, lambda row: row.name).items())
        }
        # A table for each set of tasks, so that a method with fewer moves no other's score.
        ran = [set(samples) for samples in methods.values()]
        shared = [set.intersection(*(own for own in ran if k in own)) for k in set().union(*ran)]
        task_sets = {keys for keys in map(_each_task_once, ran + shared) if len(keys) > 1}
        ordered = sorted(task_sets, key=lambda keys: (-len(keys), keys))
        if summaries := [_summary(keys, methods) for keys in ordered]:
            comparisons.append(Across(protocol, summaries, _improvements(methods)))
    return sorted(comparisons, key=lambda across: (across.protocol.imported, across.protocol))


def _each_task_once(keys: Iterable[RankingKey]) -> tuple[RankingKey, ...]:
    """At its largest budget, or a task that was run at two would weigh double."""
    return tuple({key[:3]: key for key in sorted(keys)}.values())


def _sample(row: Row, scales: dict[str, Scale]) -> _SeedScores:
    problem, scores = row.seeds.problem, row.seeds.scores
    rewards, scale = np.array([score.reward for score in scores]), scale_of(problem, scales)
    excess = np.array([seed_violation(score, problem.criterion) for score in scores])
    within = np.array([chance_within(score, problem.criterion) for score in scores])
    scaled = within * [scale.score(reward) for reward in rewards] if scale else None
    weights = bootstrap.seed_weights(row.finished, f"{row.seeds.label} {problem}")
    return _SeedScores(row, rewards, excess, within, scaled, weights)


def _summary(
    keys: Sequence[RankingKey], methods: dict[str, dict[RankingKey, _SeedScores]]
) -> Aggregate:
    standings = [
        _standing(name, [samples[key] for key in keys])
        for name, samples in methods.items()
        if all(key in samples for key in keys)
    ]
    standings.sort(key=lambda s: (-s.score.mean if s.score else 0, -s.feasible_share, s.name))
    return Aggregate(list(keys), standings, _finding(standings))


def _standing(name: str, samples: list[_SeedScores]) -> Standing:
    scores = [sample.scores for sample in samples if sample.scores is not None]
    weights = [sample.weights for sample in samples if sample.scores is not None]
    return Standing(
        name=name,
        score=bootstrap.mean_over_tasks(scores, weights) if scores else None,
        interquartile_mean=bootstrap.interquartile_mean(scores, weights) if scores else None,
        feasible_share=float(np.mean([np.mean(sample.excess == 0) for sample in samples])),
        finished=sum(sample.row.finished for sample in samples),
        planned=sum(sample.row.planned for sample in samples),
    )


def _finding(standings: list[Standing]) -> str:
    scored = [(standing, standing.score) for standing in standings if standing.score]
    if len(scored) < 2:
        return ""
    (first, top), *rest = scored
    highs = {standing.name: score.high for standing, score in rest if score.high is not None}
    if top.low is None or len(highs) < len(rest):
        return "No winner is claimed: one seed on a task gives no interval."
    closest = max(highs, key=lambda name: highs[name])
    if highs[closest] >= top.low:
        return f"No clear winner: the intervals of {first.name} and {closest} overlap."
    if first.finished < first.planned:
        return f"No clear winner: {first.name} is first, but some of its runs did not finish."
    return (
        f"{first.name} scores highest, with an interval above every other method's; "
        f"{first.feasible_share:.0%} of its runs are within the limit."
    )


def _wins(ours: _SeedScores, theirs: _SeedScores) -> np.ndarray:
    """Within the limit beats over it; then the higher reward, or the smaller violation, wins."""
    by_reward = (1 + np.sign(ours.rewards[:, None] - theirs.rewards)) / 2
    by_violation = (1 - np.sign(ours.excess[:, None] - theirs.excess)) / 2
    we, they = ours.within[:, None], theirs.within
    return we * they * by_reward + we * (1 - they) + (1 - we) * (1 - they) * by_violation


def _improvements(
    methods: dict[str, dict[RankingKey, _SeedScores]],
) -> dict[tuple[str, str], Improvement]:
    pairs = {}
    for first, second in combinations(methods, 2):
        shared = _each_task_once(methods[first].keys() & methods[second].keys())
        if len(shared) < 2:
            continue
        ours, theirs = ([methods[name][key] for key in shared] for name in (first, second))
        chance = bootstrap.improvement(
            list(map(_wins, ours, theirs)),
            [sample.weights for sample in ours],
            [sample.weights for sample in theirs],
        )
        low, high = (None if end is None else 1 - end for end in (chance.high, chance.low))
        pairs[first, second] = Improvement(chance, len(shared))
        pairs[second, first] = Improvement(Interval(1 - chance.mean, low, high), len(shared))
    return dict(sorted(pairs.items()))
