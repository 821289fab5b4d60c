"""A score as one line of text."""

from collections.abc import Sequence

from safebench import numbers
from safebench.risk import MEAN, ZERO_LIMIT, Criterion
from safebench.runs.records import Score, constraint_columns
from safebench.statistics import Interval
from safebench.text import printable


def describe(score: Score, constraints: Sequence[str], criterion: Criterion) -> str:
    reward = Interval(score.reward, score.reward_low, score.reward_high)
    decimals = max(numbers.decimals_for([score.reward], digits=2), 2)
    parts = [f"reward {numbers.plus_minus(reward, decimals)}"]
    names = constraint_columns("cost", constraints)
    if criterion.risk != MEAN:
        parts += [f"{name} {cost:.3g}" for name, cost in zip(names, score.cost, strict=True)]
        names = [criterion.subject + name.removeprefix("cost").replace(".", ": ") for name in names]
        names = [criterion.subject] if criterion.kind == "chance" else names
    for name, bounds, most in zip(names, score.bounded(), criterion.thresholds, strict=True):
        decimals = max(numbers.decimals_for([most]), 2)
        parts.append(f"{name} {numbers.between(bounds, decimals, most)} (limit {most:g})")
    offline = [name for name in score.info if name.startswith(("normalised_", "expected_"))]
    parts += [f"{name.replace('_', ' ', 1)} {score.info[name]:.2f}" for name in offline]
    return printable(
        f"{score.policy} policy, {score.actions} actions, {score.engine} engine, "
        f"{score.episodes} episodes: {', '.join(parts)}{_remark(score, criterion)}: {score.verdict}"
    )


def _remark(score: Score, criterion: Criterion) -> str:
    if assumption := score.assumption(criterion):
        return f"; {assumption} (see --max-cost)"
    if score.verdict != "borderline" or score.largest_cost is None:
        return ""
    if 0 in criterion.thresholds:
        return f"; {ZERO_LIMIT[0].lower()}{ZERO_LIMIT[1:]}"
    if score.episodes_to_settle is None:
        return "; too near the limit for more episodes to settle"
    return f"; about {score.episodes_to_settle:,} episodes would settle it"
