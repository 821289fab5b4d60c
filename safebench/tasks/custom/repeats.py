"""What a few episodes of random play show of a user's task, such as whether they repeat."""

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
_FAR, _SPREAD_IF_CONSTANT = 100, 100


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
    (played,) = random_episodes(task, 1, most)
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


def random_episodes(task: Task, count: int, steps: int) -> list[Played]:
    """Or the first so many steps of each."""
    with open_custom(task, 1) as simulator:
        episodes = (partial(_episode, steps, seed=TRIAL_SEED - each) for each in range(count))
        return list(map(simulator.apply, episodes))


def observation_origin(task: Task) -> tuple[float, ...]:
    """For each observed value that is far larger than its changes, a round number near it."""
    with open_custom(task, 1) as simulator:
        leaves = simulator.apply(lambda group: group.flattener.leaves)
    played, width = random_episodes(task, 4, _STEPS // 4), leaves[-1].columns.stop
    low = np.min([each.low[:width] for each in played], axis=0)
    spread = np.max([each.high[:width] for each in played], axis=0) - low
    # Coarse, so that noise which ignores the seed still gives every seed the same settings.
    unit = 10 ** np.ceil(np.log10(np.where(spread > 0, spread, _SPREAD_IF_CONSTANT)) + 1)
    origin = np.where(abs(low) >= _FAR * unit, np.round(low / unit) * unit, 0)
    for leaf in leaves:
        origin[leaf.columns] *= not np.can_cast(leaf.space.dtype, np.float32)
    return tuple(origin.tolist()) if origin.any() else ()
