"""How many episodes a run spends on judging its policy, where the user does not say."""

from typing import Any

from safebench.algorithms.settings import Settings
from safebench.errors import UsageError
from safebench.risk import MOST_EPISODES, Criterion
from safebench.tasks.catalog import Task

_PLENTY, _FEWEST = 1000, 32
_SHARE_OF_STEPS = 0.1
"""Of the budget, for all checks together, and for each final score where episodes are dear."""
_USUAL_LENGTH = 200
_FEWEST_CHECKS, _USUAL_CHECKS = 3, 10


def episode_counts(
    settings: Settings, given: dict[str, Any], task: Task, criterion: Criterion, steps: int | None
) -> dict[str, int]:
    """Values for the settings that were not given. An offline run has no budget of `steps`."""
    if settings.checks is not None and settings.checks > settings.epochs:
        raise UsageError(f"checks={settings.checks} is more than epochs={settings.epochs}.")
    affordable = int(_SHARE_OF_STEPS * (steps or 0) / (task.max_episode_steps or _USUAL_LENGTH))
    is_cheap = task.engine == "fast" and task.family.startswith("point")
    # On a built-in task a step costs at most 1. Of a user's task nothing is known yet.
    known = task.max_episode_steps if task.engine != "custom" else 0
    needed = criterion.episodes_needed(
        criterion.assumed_largest([known or 0] * len(criterion.limit))
    )
    report = min(
        max(_PLENTY if is_cheap else min(affordable, _PLENTY), 2 * needed, _FEWEST), MOST_EPISODES
    )
    report = settings.report_episodes if "report_episodes" in given else report
    counts = {"report_episodes": report, "sampled_episodes": min(max(report // 4, _FEWEST), report)}
    if not settings.select_episodes:
        counts["checks"] = settings.epochs
    else:
        checks = (
            affordable // settings.select_episodes
            if steps and task.max_episode_steps
            else _USUAL_CHECKS
        )
        counts["checks"] = min(max(checks, _FEWEST_CHECKS), settings.epochs)
        counts["decision_episodes"] = min(max(report // 3, _FEWEST), report)
    return {k: v for k, v in counts.items() if k not in given or getattr(settings, k) is None}
