"""The fixed rewards that count as 0 and as 1 on each task. No run can move them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from safebench.errors import UsageError, unknown_name
from safebench.parsing import as_list, as_number
from safebench.report.analysis.grouping import Problem
from safebench.tasks.reward_ranges import REWARD_RANGES

_HIGHEST = {task: float(f"{high:.3g}") for task, (_, high) in REWARD_RANGES.items()}
_HIGHEST["SafetyHumanoidVelocity-v1"] = 6620  # Not in DSRL: the best feasible in published.csv.


class Scale(NamedTuple):
    low: float
    high: float

    def score(self, reward: float) -> float:
        """Never negative, or a seed over the limit, which earns 0, would beat one within it."""
        return max((reward - self.low) / (self.high - self.low), 0.0)


def built_in_scale(task: str) -> Scale | None:
    """From 0 to DSRL's best episode. Level 0, which DSRL lacks, takes level 1's."""
    high = _HIGHEST.get(task.replace("0-v0", "1-v0"))
    return Scale(0, high) if high else None


def scale_of(problem: Problem, scales: Mapping[str, Scale]) -> Scale | None:
    """A variant earns other rewards than its task, so only a scale that was given covers it."""
    scale = scales.get(problem.task)
    return None if problem.variant and scale == built_in_scale(problem.task) else scale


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
