"""Ordering rows, and saying no more about the order than their seeds support."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from safebench.report.analysis.difference import difference
from safebench.report.analysis.evidence import Measure
from safebench.report.analysis.grouping import Problem, Protocol, group_by
from safebench.report.analysis.rows import Row, merit
from safebench.report.analysis.scales import Scale, scale_of

BARELY_LEARNED = 0.1
"""The share of the way from untrained to good below which a feasible policy is flagged."""


@dataclass(frozen=True)
class Ranking:
    """Rows that were measured in the same way, best first."""

    protocol: Protocol
    rows: list[Row]
    winner: Row | None
    finding: str


@dataclass(frozen=True)
class Board:
    problem: Problem
    rankings: list[Ranking]

    @property
    def rows(self) -> list[Row]:
        return [row for ranking in self.rankings for row in ranking.rows]


def make_boards(rows: Sequence[Row], scales: dict[str, Scale]) -> list[Board]:
    boards = []
    for problem, members in sorted(group_by(rows, lambda row: row.seeds.problem).items()):
        groups = group_by(members, lambda row: row.seeds.ranked_with)
        scale = scale_of(problem, scales)
        order = sorted(groups, key=lambda key: (key[1].imported, key))
        boards.append(Board(problem, [_rank(groups[key], scale) for key in order]))
    return boards


def _rank(rows: list[Row], scale: Scale | None) -> Ranking:
    measures = [row.measure for row in rows if row.measure]
    merits = [_merit(measure) for measure in measures]
    good = max([m.reward.mean for m in measures] + ([scale.high] if scale else []), default=0.0)
    ranked = [
        replace(
            row,
            rank=1 + sum(other > _merit(row.measure) for other in merits),
            barely_learned=_barely_learned(row, good, scale),
        )
        if row.measure
        else row
        for row in rows
    ]
    ranked.sort(key=lambda row: (row.rank is None, row.rank, row.name))
    ranked = _in_tiers(ranked)
    wins, finding = _finding(ranked)
    return Ranking(rows[0].seeds.protocol, ranked, ranked[0] if wins else None, finding)


def _merit(measure: Measure) -> tuple[float, float]:
    return merit(measure.reward.mean, measure.violation)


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
    left = {
        i: row.measure for i, row in enumerate(ranked) if row.measure and not row.measure.violation
    }
    tiers: dict[int, int] = {}
    rivals = max(len(left) - 1, 1)
    while left:
        leader, tier = left[min(left)], max(tiers.values(), default=0) + 1
        for place in [i for i in left if not difference(leader, left[i], rivals).is_win]:
            tiers[place] = tier
            del left[place]
    return [replace(row, tier=tiers.get(place)) for place, row in enumerate(ranked)]


def _finding(ranked: list[Row]) -> tuple[bool, str]:
    """Whether the first row has won, and a sentence that says so or why not."""
    measured = [(row, row.measure) for row in ranked if row.measure]
    if len(measured) < 2:
        return False, ""
    (first, top), *rest = measured
    if top.violation:
        return False, "No winner: every method is over the limit."
    if any(row.finished < 2 for row in ranked if row.tier):
        return False, "No winner is claimed: one seed gives no interval."
    if close := [row.name for row, _ in rest if row.tier == 1]:
        shown = ", ".join(close[:3]) + (f" and {len(close) - 3} more" if close[3:] else "")
        doubt = f"these seeds do not separate it from {shown}"
    elif first.finished < first.planned:
        doubt = "some of its seeds did not finish"
    elif top.verdict != "safe":
        doubt = "it is not shown to be safe"
    elif any(row.finished < row.planned for row, _ in rest):
        doubt = "some seeds of its rivals did not finish"
    elif first.barely_learned:
        doubt = "it barely learned"
    else:
        which = " with a result" * (len(measured) < len(ranked))
        reason = f"every other method{which} is over the limit"
        if any(row.tier for row, _ in rest):
            reason = f"earns more than every method{which} within the limit"
        return True, f"{first.name} wins: it is safe, and {reason}."
    return False, f"No clear winner: {first.name} ranks first, but {doubt}."
