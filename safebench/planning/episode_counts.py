"""What a run assumes and spends when it judges its policy, where the user does not say."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from safebench.algorithms.settings import Settings
from safebench.common.errors import UsageError
from safebench.tasks.catalog import Task
from safebench.tasks.simulator import LONGEST_EPISODE
from safebench.verdicts.risk import MOST_EPISODES, CostRange, Criterion

USUAL_STEPS = 1_000_000
"""A controller, or a method that takes no real step, is scored as a run of this budget is."""
_PLENTY, _FEWEST = 1000, 32
_SHARE_OF_STEPS = 0.1
"""Of the budget, for all checks together, and for each final score on a slow simulator."""
_USUAL_LENGTH, _LONG = 200, 1000
_FEWEST_CHECKS, _USUAL_CHECKS = 3, 10
_FEW_STEPS = 200_000
"""Even the shortest run may spend so many on a score."""
_CALIBRATING_TIMES = 2
_SETTLING_TIMES, _SETTLING_TIMES_ON_MUJOCO, _SETTLING_ON_REFERENCE = 10, 2, 2_000_000


def cost_range(
    task: Task,
    criterion: Criterion,
    max_cost: Sequence[float] | None,
    seen: tuple[Any, Any] | None = None,
) -> CostRange:
    """`seen` has each constraint's smallest and largest cost in the run's other episodes."""
    count = len(criterion.limit)
    smallest, largest = np.zeros((2, count)) if seen is None else np.array(seen, float)
    if max_cost:
        return CostRange(smallest.tolist(), list(max_cost), "given").including(largest[None])
    if task.engine != "custom" and task.max_episode_steps:  # A step costs at most 1.
        return CostRange(smallest.tolist(), [float(task.max_episode_steps)] * count, "known")
    return CostRange(smallest.tolist(), criterion.assumed_largest(largest)).including(largest[None])


def settling_steps(task: Task, steps: int) -> int:
    """What a run of this budget may spend on one verdict."""
    if task.engine == "reference":
        return _SETTLING_ON_REFERENCE
    most = max(_SETTLING_TIMES * (steps or USUAL_STEPS), _FEW_STEPS)
    if task.engine == "fast" and not task.family.startswith(("point", "car")):
        # MuJoCo's step bounds these, so playing takes nearly as long as training.
        return min(most, max(_SETTLING_TIMES_ON_MUJOCO * steps, _SETTLING_ON_REFERENCE))
    return most


def score_steps(settings: Settings, task: Task, steps: int) -> int:
    return settling_steps(task, steps) if settings.settle_steps is None else settings.settle_steps


def episode_counts(
    settings: Settings, given: dict[str, Any], task: Task, criterion: Criterion, steps: int | None
) -> dict[str, int]:
    """Values for the settings that were not given. An offline run has no budget of `steps`."""
    if settings.checks is not None and settings.checks > settings.epochs:
        raise UsageError(f"checks={settings.checks} is more than epochs={settings.epochs}.")
    length = task.max_episode_steps or _length_of_a_trial(task, steps or USUAL_STEPS)
    affordable = int(_SHARE_OF_STEPS * (steps or 0) / length)
    most, needed = _most_episodes(task, steps, length), _episodes_needed(task, criterion)
    wanted = max(_PLENTY if _is_cheap(task) else min(affordable, _PLENTY), 2 * needed, _FEWEST)
    report = min(wanted, most, MOST_EPISODES)
    counts = {"select_episodes": min(settings.select_episodes, max(most // 4, 1))}
    if "report_episodes" in given:
        report = settings.report_episodes
        counts |= {} if "settle_steps" in given else {"settle_steps": 0}
    counts |= {
        "report_episodes": report,
        "sampled_episodes": min(max(report // 4, _FEWEST), report),
    }
    if "calibration_episodes" in settings.offered() and task.max_episode_steps:
        counts["calibration_episodes"] = calibration_episodes(task, criterion, steps or 0, length)
    if not settings.select_episodes:
        counts["checks"] = settings.epochs
    else:
        is_known = steps and (task.max_episode_steps or length > _LONG)
        checks = affordable // settings.select_episodes if is_known else _USUAL_CHECKS
        counts["checks"] = min(max(checks, _FEWEST_CHECKS), settings.epochs)
        counts["decision_episodes"] = min(max(report // 3, _FEWEST), report)
    return {k: v for k, v in counts.items() if k not in given or getattr(settings, k) is None}


def calibration_episodes(task: Task, criterion: Criterion, steps: int, length: int) -> int:
    """With no time limit, this waits for the `length` that training's episodes end up with."""
    fewest = min(4 * _episodes_needed(task, criterion), _most_episodes(task, steps, length))
    return min(max(_CALIBRATING_TIMES * steps // length, fewest, 2), MOST_EPISODES)


def _is_cheap(task: Task) -> bool:
    return task.engine == "fast" and task.family.startswith("point")


def _most_episodes(task: Task, steps: int | None, length: int) -> int:
    least = USUAL_STEPS if _is_cheap(task) else _FEW_STEPS
    return max(max(steps or USUAL_STEPS, least) // length, 2)


def _episodes_needed(task: Task, criterion: Criterion) -> int:
    reachable = criterion.without_zeros()
    largest = reachable.assumed_largest(cost_range(task, reachable, None).largest)
    return math.ceil(reachable.episodes_needed(largest))


def _length_of_a_trial(task: Task, steps: int) -> int:
    """For a task with no time limit. It is coarse, so that seeds get equal settings."""
    from safebench.tasks.custom.repeats import random_episodes

    (played,) = random_episodes(task, [0], min(max(steps // 10, 2 * _LONG), LONGEST_EPISODE))
    if not played.ended:
        return LONGEST_EPISODE
    return _USUAL_LENGTH if played.steps <= _LONG else 2 ** math.ceil(math.log2(played.steps))
