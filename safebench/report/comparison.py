"""One method against its rivals, in a sentence for each task and limit."""

import os
from collections.abc import Sequence

from safebench.common.errors import UsageError, unknown_name
from safebench.common.parsing import as_list
from safebench.report.analysis.evidence import MOST_SEEDS, Difference, Measure, difference
from safebench.report.analysis.leaderboard import make_leaderboard
from safebench.report.analysis.loading import View
from safebench.report.analysis.rows import Row
from safebench.runs.folder import find_runs
from safebench.runs.records import Record
from safebench.verdicts import numbers
from safebench.verdicts.intervals import Verdict


class Comparison(Record):
    problem: str
    method: str
    verdict: Verdict
    rivals: list[str]
    """Those that keep the limit, best first. The figures below are against the first."""
    over_the_limit: list[str]
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    p_value: float | None = None
    more_seeds: int | None = None
    """Of each, about, that would settle an open case."""
    better: bool = False
    """Whether the method is safe, and clearly earns more than every rival."""
    sentence: str
    cautions: list[str]


def compare(
    *folders: str | os.PathLike[str],
    method: str,
    against: str | Sequence[str] | None = None,
    policy: str = "best",
    actions: str = "greedy",
    engine: str | None = None,
) -> list[Comparison]:
    """Compare the row labelled `method` with those named, or with all that it is ranked with."""
    leaderboard = make_leaderboard(find_runs(folders), View(policy, actions, engine))
    known = dict.fromkeys(row.name for row in leaderboard.rows if row.measure)
    wanted = set(as_list(against) if against else known) - {method}
    for name in sorted({method, *wanted} - known.keys()):
        raise unknown_name("label of finished runs:", name, known)
    found = []
    for ranking in (ranking for board in leaderboard.boards for ranking in board.rankings):
        others = [(row, row.measure) for row in ranking.rows if row.measure and row.name in wanted]
        absent = [
            f"{row.name}: It has no finished run here, so it is not compared."
            for row in ranking.rows
            if not row.measure and (row.name in wanted or not against)
        ]
        for row in ranking.rows:
            if row.name == method and row.measure and others:
                found.append(_compared(row, row.measure, others, absent))
    if not found:
        raise UsageError(f"no other method shares a task, a limit and an engine with {method}.")
    return found


def _compared(
    row: Row, ours: Measure, others: list[tuple[Row, Measure]], absent: list[str]
) -> Comparison:
    rivals = [(other, measure) for other, measure in others if not measure.violation]
    over = [other.name for other, measure in others if measure.violation]
    short = [each.name for each, _ in [(row, ours), *others] if each.finished < each.planned]
    undecided = short and f"Some seeds of {short[0]} did not finish, so none is shown to be better."
    better = ours.verdict == "safe" and not (ours.violation or short)
    gain = low = high = p_value = more_seeds = None
    if ours.violation:
        text = f"is over the limit ({ours.verdict}), so its reward is no result."
    elif not rivals:
        text = f"is within the limit ({ours.verdict}), unlike {', '.join(over)}."
        text += f" {undecided}" if short else ""
    else:
        tests = {other.name: difference(ours, measure, len(rivals)) for other, measure in rivals}
        first = tests[rivals[0][0].name]
        (gain, low, high), p_value = first.gain, first.p_value
        better &= all(test.is_win for test in tests.values())
        conclusion, more_seeds = (
            (undecided, None) if short else _conclusion(row.name, ours, rivals, tests)
        )
        text = f"{_figures(row, ours, *rivals[0], first, len(rivals))} {conclusion}"
    shown = [row, *(other for other, _ in rivals[:1])]
    return Comparison(
        problem=str(row.seeds.problem),
        method=row.name,
        verdict=ours.verdict,
        rivals=[other.name for other, _ in rivals],
        over_the_limit=over,
        difference=gain,
        difference_low=low,
        difference_high=high,
        p_value=p_value,
        more_seeds=more_seeds,
        better=better,
        sentence=f"On {row.seeds.problem}, {row.name} {text}",
        cautions=[f"{each.name}: {text}" for each in shown for text in each.warnings] + absent,
    )


def _figures(
    row: Row, ours: Measure, rival: Row, theirs: Measure, test: Difference, count: int
) -> str:
    places = numbers.decimals_for([ours.reward.mean, theirs.reward.mean], digits=4)
    our, their, gain, low, high = (
        numbers.fixed(value or 0, places)
        for value in (ours.reward.mean, theirs.reward.mean, *test.gain)
    )
    which = f"the best of {count} rivals that keep" if count > 1 else "the one rival that keeps"
    text = f"earns {our} against {their} for {rival.name}, {which} the limit"
    budgets = [row.seeds.config.steps, rival.seeds.config.steps]
    if all(budgets) and budgets[0] != budgets[1]:
        text += f", with budgets of {' and '.join(map(numbers.compact, budgets))}"
    if test.p_value is None:
        return f"{text}: a difference of {gain}."
    p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    corrected = ", both with Bonferroni's correction" * (count > 1)
    samples = f"{ours.seeds} and {theirs.seeds} seeds"
    if ours.fixed_episodes or theirs.fixed_episodes:
        samples = " and ".join(
            f"{each.fixed_episodes:,} episodes" if each.fixed_episodes else f"{each.seeds} seeds"
            for each in (ours, theirs)
        )
    return (
        f"{text}: a difference of {gain} (Welch's test on {samples}; "
        f"95% interval {low} to {high}, {p_value}{corrected})."
    )


def _conclusion(
    name: str, ours: Measure, rivals: list[tuple[Row, Measure]], tests: dict[str, Difference]
) -> tuple[str, int | None]:
    """In words, and how many more seeds an open case needs."""
    ahead = [(r, m) for r, m in rivals if tests[r.name].is_clear and not tests[r.name].is_win]
    if safe := [rival.name for rival, theirs in ahead if theirs.verdict == "safe"]:
        return f"So {safe[0]} is better.", None
    if ahead:
        return f"So {ahead[0][0].name} earns more, but it is not shown to be safe.", None
    for rival, theirs in rivals:
        pair = {name: ours, rival.name: theirs}
        learners = {key: each.seeds for key, each in pair.items() if not each.fixed_episodes}
        whose = "each" if len(learners) == 2 else "".join(learners)
        if (test := tests[rival.name]).p_value is None:
            return f"One seed gives no test: run at least three of {whose}.", None
        if not test.is_win:
            more = test.seeds_needed and test.seeds_needed - min(learners.values())
            evidence = "seeds" if learners else "episodes"
            advice = _to_settle(more, whose)
            return f"These {evidence} do not separate it from {rival.name}; {advice}.", more
    if ours.verdict == "safe":
        return f"So {name} is better, and it is safe.", None
    more = ours.seeds_to_settle and ours.seeds_to_settle - ours.seeds
    whose = "" if ours.fixed_episodes else whose
    return f"It earns more, but is not shown to be safe; {_to_settle(more, whose)}.", more


def _to_settle(more: int | None, whose: str) -> str:
    """With more seeds of the methods that learn. A controller gains nothing from them."""
    if not whose:
        return "more episodes, from `safebench evaluate`, may settle it"
    if more is None:
        return f"even {MOST_SEEDS} seeds of {whose} would probably not settle it"
    return f"about {more} more of {whose} would settle it"
