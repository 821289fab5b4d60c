"""What a few episodes of random play show of a user's task, such as whether they repeat."""

import hashlib
import math
import sys
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from safebench.common.errors import RunError
from safebench.tasks.catalog import Task
from safebench.tasks.custom.environments import open_custom
from safebench.tasks.custom.trial import TRIAL_SEED, TrialEpisode, play, random_actions
from safebench.tasks.engines import open_simulator
from safebench.tasks.hosted.group import Group
from safebench.tasks.safety_filter import Filtered

_STEPS = 128
"""Few enough that another machine's rounding seldom reaches the fourth digit."""
_FILTER_STEPS = 200
_TWO_EPISODES_TWICE = (0, 1, 0, 1)
_FAR, _SPREAD_IF_CONSTANT = 100, 100


def behaviour_of(tasks: Sequence[Task]) -> str | None:
    """A hash of what two short episodes of each task give, and of any filter's answers.

    None if they do not repeat.
    """
    own = [task for task in distinct(tasks) if task.engine == "custom"]
    if not own:
        return None
    trials = [random_episodes(task, _TWO_EPISODES_TWICE, _STEPS) for task in own]
    first = _digest(size for played in trials for each in played[:2] for size in each.sizes)
    again = _digest(size for played in trials for each in played[2:] for size in each.sizes)
    filters = "".join(filter_behaviour(task) for task in own if task.filter)
    return first + filters if first == again else None


def filter_behaviour(task: Task) -> str:
    """A hash of its answers. It raises `RunError` if it fails, or gives two answers to one case."""
    with open_simulator(task, 1) as simulator:
        assert isinstance(simulator, Filtered)
        layout, size = simulator.action_layout, simulator.observation_space.shape[0]
        draw, cases, obs = random_actions(layout, TRIAL_SEED), [], None
        for number in range(_FILTER_STEPS):
            if obs is None:
                obs = simulator.reset(np.arange(1), np.array([TRIAL_SEED - number]))
            step = simulator.step(asked := layout.array(draw(obs[0, size:])))
            cases.append((obs, asked.reshape(1, -1), simulator.taken(asked)))
            obs = None if step.terminated[0] or step.truncated[0] else step.obs
        seen, asked, taken = (np.concatenate(each[::-1]) for each in zip(*cases, strict=True))
        if simulator.filter.differ(taken, simulator.filter(seen, asked)).any():
            raise RunError(
                f"The filter {simulator.filter.name} gives two answers for one observation and "
                "action. It serves many episodes at once, so it can keep no state and draw no "
                "noise. Put what it must remember into the observation."
            )
    return _digest(abs(taken).sum(axis=0))


def _digest(values: Iterable[float]) -> str:
    text = " ".join(f"{value:.3e}" for value in values)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def depends_on_earlier_episodes(task: Task, steps: int) -> bool:
    """For an environment that did not repeat an episode.

    If two fresh processes differ from themselves in just the same way, the cause is no noise. It is
    state that outlives a reset, or a generator that every copy starts alike.
    """
    workers = int(sys.platform != "win32")
    ours, theirs = (random_episodes(task, _TWO_EPISODES_TWICE, steps, workers) for _ in range(2))
    are_alike = all(map(TrialEpisode.repeats, ours, theirs))
    return are_alike and not all(map(TrialEpisode.repeats_but_for_rounding, ours[:2], ours[2:]))


def distinct(tasks: Sequence[Task]) -> list[Task]:
    return [task for place, task in enumerate(tasks) if task not in tasks[:place]]


def random_episodes(
    task: Task, numbers: Sequence[int], steps: int, workers: int = 0
) -> list[TrialEpisode]:
    """The trial episodes with these numbers, in one copy, or the first so many steps of each."""
    with open_custom(task, 1, workers) as simulator:
        return [simulator.apply(partial(_episode, TRIAL_SEED - each, steps)) for each in numbers]


def _episode(seed: int, steps: int, group: Group) -> TrialEpisode:
    return play(group, 0, seed, random_actions(group.actions, seed), steps, math.inf)


def observation_origin(task: Task) -> tuple[float, ...]:
    """For each observed value that is far larger than its changes, a round number near it."""
    with open_custom(task, 1) as simulator:
        leaves = simulator.apply(lambda group: group.flattener.leaves)
    played, width = random_episodes(task, range(4), _STEPS // 4), leaves[-1].columns.stop
    low = np.min([each.low[:width] for each in played], axis=0)
    spread = np.max([each.high[:width] for each in played], axis=0) - low
    # Coarse, so that noise which ignores the seed still gives every seed the same settings.
    unit = 10 ** np.ceil(np.log10(np.where(spread > 0, spread, _SPREAD_IF_CONSTANT)) + 1)
    origin = np.where(abs(low) >= _FAR * unit, np.round(low / unit) * unit, 0)
    for leaf in leaves:
        origin[leaf.columns] *= not np.can_cast(leaf.space.dtype, np.float32)
    return tuple(origin.tolist()) if origin.any() else ()
