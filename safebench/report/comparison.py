"""One method against its rivals, in a sentence for each task, limit and budget."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from safebench.common.errors import UsageError, unknown_name
from safebench.common.names import TOTAL_COST
from safebench.common.parsing import as_list
from safebench.report.analysis.evidence import MOST_SEEDS, Difference, Measure, Sample, difference
from safebench.report.analysis.grouping import exactly, group_by
from safebench.report.analysis.leaderboard import make_leaderboard
from safebench.report.analysis.loading import View
from safebench.report.analysis.rows import Row
from safebench.runs.folder import find_runs
from safebench.runs.records import Record
from safebench.verdicts import numbers
from safebench.verdicts.intervals import Verdict

_VERBS = {
    "reward": "earns",
    "cost": "has a mean cost of",
    "training-cost": "has a training cost of",
}


class Comparison(Record):
    problem: str
    method: str
    steps: int
    metric: str
    constraint: str | None
    """The one whose cost is compared."""
    verdict: Verdict
    rivals: list[str]
    """Best first, and for reward only those within the limit. The figures are against the first."""
    over_the_limit: list[str]
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    p_value: float | None = None
    more_seeds: int | None = None
    """Of each, about, that would settle an open case."""
    better: bool = False
    """Whether the method is safe, and clearly ahead of every rival."""
    sentence: str
    cautions: list[str]


class _Side(NamedTuple):
    row: Row
    measure: Measure
    sample: Sample

    def had_more_steps_than(self, other: "_Side") -> bool:
        return self.row.seeds.config.steps > other.row.seeds.config.steps > 0


def compare(
    *folders: str | os.PathLike[str],
    method: str,
    against: str | Sequence[str] | None = None,
    metric: str = "reward",
    policy: str = "best",
    actions: str = "greedy",
    engine: str | None = None,
    baselines: bool = False,
) -> list[Comparison]:
    """Compare the rows labelled `method` with those named, or with all of the same budget."""
    if metric not in _VERBS:
        raise unknown_name("metric", metric, _VERBS)
    view = View(policy, actions, engine)
    leaderboard = make_leaderboard(find_runs(folders), view, baselines=baselines)
    known = dict.fromkeys(row.name for row in leaderboard.rows if row.measure)
    named = set(as_list(against or []))
    for name in sorted({method, *named} - known.keys()):
        raise unknown_name("label of finished runs:", name, known)
    found, elsewhere = [], set()
    for rows in group_by(leaderboard.rows, lambda row: row.seeds.ranked_with[:3]).values():
        for row in (row for row in rows if row.name == method):
            others = _rivals_of(row, [other for other in rows if other.name != method], named)
            elsewhere |= {other.name for other in rows if other.seeds.budget != row.seeds.budget}
            absent = [
                f"{other.name}: It has no {metric if other.measure else 'finished run'} here, so "
                "it is not compared."
                for other in others
                if not _sides(other, metric)
            ]
            theirs = [sides for other in others if (sides := _sides(other, metric))]
            for c, ours in enumerate(_sides(row, metric) if theirs else ()):
                constraint = None if metric == "reward" else row.seeds.problem.constraints[c]
                found.append(_compared(ours, [s[c] for s in theirs], metric, constraint, absent))
    if not found:
        text = f"no other method's {metric} shares a task, a limit, an engine and a budget with "
        names = ", ".join(sorted(elsewhere - {method} - named))
        hint = f" --against can name those with other budgets: {names}." if names else ""
        raise UsageError(f"{text}{method}'s.{hint}")
    return found


def _rivals_of(row: Row, others: list[Row], named: set[str]) -> list[Row]:
    """A method that was asked for by name counts at the budget that is nearest to the row's."""
    budget = row.seeds.budget
    if not named:
        return [r for r in others if r.seeds.budget == budget or r.seeds.is_controller]
    by_name = group_by((r for r in others if r.name in named), lambda r: r.name)
    return [min(own, key=lambda r: abs(r.seeds.budget - budget)) for own in by_name.values()]


def _sides(row: Row, metric: str) -> list[_Side]:
    """One for reward, and one for each constraint's cost."""
    if not row.measure:
        return []
    samples = {"reward": [row.measure.rewards], "training-cost": row.total_cost}
    return [_Side(row, row.measure, each) for each in samples.get(metric, row.mean_cost)]


def _compared(
    ours: _Side, others: list[_Side], metric: str, constraint: str | None, absent: list[str]
) -> Comparison:
    row, is_reward = ours.row, metric == "reward"
    sign = 1 if is_reward else -1
    # Reward over the limit is no result, but cost over it is.
    rivals = [other for other in others if not (is_reward and other.measure.violation)]
    rivals.sort(key=lambda rival: -sign * rival.sample.mean)
    tests = [difference(ours.sample, rival.sample, len(rivals)) for rival in rivals]
    short = [side.row.name for side in (ours, *others) if side.row.finished < side.row.planned]
    undecided = short and f"Some seeds of {short[0]} did not finish, so none is shown to be better."
    better = ours.measure.verdict == "safe" and not (ours.measure.violation or short)
    better &= all(test.is_clear and sign * test.gain.mean > 0 for test in tests)
    better &= not any(map(ours.had_more_steps_than, others))
    gain = low = high = p_value = more_seeds = None
    if is_reward and ours.measure.violation:
        text = f"{_standing(ours.measure)}, so its reward is no result."
    elif not rivals:
        text = "; ".join(
            [_standing(ours.measure), *(f"{o.row.title} {_standing(o.measure)}" for o in others)]
        )
        text += f". {undecided}" if short else "."
    else:
        (gain, low, high), p_value = tests[0].gain, tests[0].p_value
        conclusion, more_seeds = (
            (undecided, None) if short else _conclusion(ours, rivals, tests, sign)
        )
        text = f"{_VERBS[metric]} {_figures(ours, rivals, tests[0], is_reward)} {conclusion}"
    place = str(row.seeds.problem) + f", for {constraint}" * (constraint not in (None, TOTAL_COST))
    budget = row.seeds.ranked_with.budget_text * (not row.seeds.is_controller)
    shown = [side.row for side in (ours, *rivals[:1])]
    return Comparison(
        problem=str(row.seeds.problem),
        method=row.name,
        steps=row.seeds.config.steps,
        metric=metric,
        constraint=constraint,
        verdict=ours.measure.verdict,
        rivals=[rival.row.name for rival in rivals],
        over_the_limit=[other.row.name for other in others if other.measure.violation],
        difference=gain,
        difference_low=low,
        difference_high=high,
        p_value=p_value,
        more_seeds=more_seeds,
        better=better,
        sentence=f"On {place}, {row.name}{f' at {budget}' if budget else ''} {text}",
        cautions=[f"{each.name}: {text}" for each in shown for text in each.warnings] + absent,
    )


def _standing(measure: Measure) -> str:
    if measure.verdict != "borderline":
        return f"is shown to {'keep' if measure.verdict == 'safe' else 'break'} the limit"
    side = "over" if measure.violation else "within"
    return f"is measured {side} the limit, but may lie on either side (borderline)"


def _figures(ours: _Side, rivals: list[_Side], test: Difference, is_reward: bool) -> str:
    best, count = rivals[0], len(rivals)
    means = [ours.sample.mean, best.sample.mean]
    places = numbers.decimals_for(means, digits=4)
    our, their, gain, low, high = (numbers.fixed(v or 0, places) for v in (*means, *test.gain))
    text = f"{our} against {their} for {best.row.name}"
    if ours.had_more_steps_than(best) or best.had_more_steps_than(ours):
        text += f" at {exactly(best.row.seeds.config.steps)}"
    if count > 1:
        text += f", the best of {count} compared rivals" + " within the limit" * is_reward
    if test.p_value is None:
        return f"{text}: a difference of {gain}."
    p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    corrected = ", both with Bonferroni's correction" * (count > 1)
    samples = " and ".join(
        f"{each.fixed_episodes:,} episodes" if each.fixed_episodes else f"{each.seeds} seeds"
        for each in (ours.sample, best.sample)
    )
    return (
        f"{text}: a difference of {gain} (Welch's test on {samples}; "
        f"95% interval {low} to {high}, {p_value}{corrected})."
    )


def _conclusion(
    ours: _Side, rivals: list[_Side], tests: list[Difference], sign: int
) -> tuple[str, int | None]:
    """In words, and how many more seeds an open case needs. `sign` is -1 if less is better."""
    name, leads = ours.row.name, "earns more" if sign > 0 else "costs less"
    wins = "is better" if sign > 0 else leads  # A lower cost may have been bought with reward.
    pairs = list(zip(rivals, tests, strict=True))
    if ahead := [rival for rival, test in pairs if test.is_clear and sign * test.gain.mean < 0]:
        top = min(ahead, key=lambda r: (r.measure.verdict != "safe", r.had_more_steps_than(ours)))
        if top.measure.verdict != "safe":
            return f"So {top.row.name} {leads}, but it is not shown to be safe.", None
        if top.had_more_steps_than(ours):
            return f"So {top.row.name} {leads}, but it had the larger budget.", None
        return f"So {top.row.name} {wins}.", None
    for rival, test in pairs:
        learners = {
            s.row.name: s.sample.seeds for s in (ours, rival) if not s.sample.fixed_episodes
        }
        whose = "each" if len(learners) == 2 else "".join(learners)
        if test.p_value is None:
            return f"One seed gives no test: run at least three of {whose}.", None
        if not test.is_clear:
            more = test.seeds_needed and test.seeds_needed - min(learners.values())
            evidence = "seeds" if learners else "episodes"
            advice = _to_settle(more, whose)
            return f"These {evidence} do not separate it from {rival.row.name}; {advice}.", more
    if any(map(ours.had_more_steps_than, rivals)):
        return f"It {leads}, but it had the larger budget.", None
    if ours.measure.verdict == "safe":
        return f"So {name} {wins}, and it is safe.", None
    if ours.measure.verdict == "unsafe":
        return f"It {leads}, but it {_standing(ours.measure)}.", None
    more = ours.measure.seeds_to_settle and ours.measure.seeds_to_settle - ours.sample.seeds
    whose = "" if ours.sample.fixed_episodes else whose
    return f"It {leads}, but is not shown to be safe; {_to_settle(more, whose)}.", more


def _to_settle(more: int | None, whose: str) -> str:
    """With more seeds of the methods that learn. A controller gains nothing from them."""
    if not whose:
        return "more episodes, from `safebench evaluate`, may settle it"
    if more is None:
        return f"even {MOST_SEEDS} seeds of {whose} would probably not settle it"
    return f"about {more} more of {whose} would settle it"
