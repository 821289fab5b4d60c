"""Whether a user's episodes follow from their seeds alone, as every bound assumes."""

import hashlib
import math
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

from safebench.tasks.catalog import Task
from safebench.tasks.custom.simulator import open_custom
from safebench.tasks.custom.trial import TRIAL_SEED, Played, play, random_actions
from safebench.tasks.hosted.group import Group

_STEPS = 128
"""Few enough that another machine's rounding seldom reaches the fourth digit."""


def behaviour_of(tasks: Sequence[Task]) -> str | None:
    """A hash of what two short episodes of each task give. None if they do not repeat."""
    hashes = set()
    passes = [_twice_in(task, _STEPS, 0) for task in distinct(tasks) if task.engine == "custom"]
    for episodes in zip(*passes, strict=True):
        totals = [each.sizes for played in episodes for each in played]
        text = " ".join(f"{value:.3e}" for value in np.concatenate(totals))
        hashes.add(hashlib.sha256(text.encode()).hexdigest()[:16])
    return hashes.pop() if len(hashes) == 1 else None


def depends_on_earlier_episodes(task: Task, steps: int) -> bool:
    """For an environment that did not repeat an episode.

    If two fresh processes differ from themselves in just the same way, the cause is no noise. It is
    state that outlives a reset, or a generator that every copy starts alike.
    """
    workers = int(sys.platform != "win32")
    (first, again), other = (_twice_in(task, steps, workers) for _ in range(2))
    are_alike = all(map(Played.repeats, first + again, other[0] + other[1]))
    return are_alike and not all(map(Played.repeats_but_for_rounding, first, again))


def random_episode_length(task: Task, most: int) -> int | None:
    """None if it is longer than `most` steps."""
    with open_custom(task, 1) as simulator:
        played = simulator.apply(partial(_episode, most, seed=TRIAL_SEED))
    return played.steps if played.ended else None


def distinct(tasks: Sequence[Task]) -> list[Task]:
    return [task for place, task in enumerate(tasks) if task not in tasks[:place]]


def _twice_in(task: Task, steps: int, workers: int) -> list[list[Played]]:
    with open_custom(task, 1, workers) as simulator:
        return simulator.apply(partial(_twice, steps))


def _twice(steps: int, group: Group) -> list[list[Played]]:
    return [[_episode(steps, group, TRIAL_SEED - each) for each in range(2)] for _ in range(2)]


def _episode(steps: int, group: Group, seed: int) -> Played:
    return play(group, 0, seed, random_actions(group.copies.action_space, seed), steps, math.inf)
