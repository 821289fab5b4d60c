"""A score as one line of text."""

from collections.abc import Sequence

from safebench.runs.records import Score, constraint_columns


def describe(score: Score, constraints: Sequence[str], limits: Sequence[float]) -> str:
    highs: Sequence[float | None] = score.cost_high or [None] * len(limits)
    costs = zip(constraint_columns("cost", constraints), score.cost, highs, limits, strict=True)
    parts = [f"reward {_with_interval(score.reward, score.reward_high)}"]
    parts += [
        f"{name} {_with_interval(c, high)} (limit {limit:g})" for name, c, high, limit in costs
    ]
    offline = [name for name in score.info if name.startswith(("normalised_", "expected_"))]
    parts += [f"{name.replace('_', ' ', 1)} {score.info[name]:.2f}" for name in offline]
    return (
        f"{score.policy} policy, {score.actions} actions, {score.engine} engine, "
        f"{score.episodes} episodes: {', '.join(parts)}: {score.verdict}"
    )


def _with_interval(mean: float, high: float | None) -> str:
    return f"{mean:.2f}" + ("" if high is None else f" ± {high - mean:.2f}")
