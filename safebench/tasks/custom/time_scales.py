"""What a few episodes of random play show of how time passes in a user's task."""

import math
from typing import NamedTuple

import numpy as np

from safebench.tasks.catalog import Task
from safebench.tasks.custom.environments import open_custom
from safebench.tasks.custom.trial import TRIAL_SEED, random_actions
from safebench.tasks.simulator import Simulator

_COPIES = 4
_FEWEST_DECISIONS = 80
"""An episode keeps at least so many."""
_LARGEST_CHANGE = 0.1
_LONGEST_REPEAT = 128


class TimeScales(NamedTuple):
    """The settings of these names."""

    action_repeat: int
    """The most steps for which an action can be held while no observed value changes much. A
    plant that is sampled far more finely than it moves then learns as a coarser one does."""
    bootstrap_time_limit: bool
    """False if an observed value counts the steps, whatever the seed and the actions."""


def time_scales(task: Task) -> TimeScales:
    with open_custom(task, _COPIES) as simulator:
        shows_clock, repeat = _shows_clock(_observations(simulator, 1)), 1
        while repeat < _LONGEST_REPEAT and not task.masked:  # A held action could become barred.
            if _fastest_change(_observations(simulator, 2 * repeat)) > _LARGEST_CHANGE:
                break
            repeat *= 2
    return TimeScales(repeat, not shows_clock)


def _observations(simulator: Simulator, repeat: int) -> np.ndarray:
    """[T, N, O], at the first decisions, until one of the episodes ends."""
    seeds = TRIAL_SEED - np.arange(_COPIES)
    actions = [random_actions(simulator.action_layout, seed) for seed in seeds.tolist()]
    seen = [simulator.reset(np.arange(_COPIES), seeds).copy()]
    size = simulator.observation_space.shape[0]
    for _ in range(_FEWEST_DECISIONS - 1):
        drawn = [draw(row[size:]) for draw, row in zip(actions, seen[-1], strict=True)]
        step = simulator.hold(np.array(drawn), repeat)[0]
        if (step.terminated | step.truncated).any():
            break
        seen.append(step.obs)
    return np.array(seen, float)[..., :size]


def _shows_clock(obs: np.ndarray) -> bool:
    signs = np.sign(np.diff(obs[:, 0], axis=0))
    is_monotonic = abs(signs.sum(0)) == max(len(signs), 2)
    return bool((is_monotonic & (obs == obs[:, :1]).all((0, 1))).any())


def _fastest_change(obs: np.ndarray) -> float:
    """Over all observed values, the largest 1 - autocorrelation from one decision to the next."""
    if len(obs) < _FEWEST_DECISIONS:
        return math.inf
    variance, change = obs.var((0, 1)), np.square(np.diff(obs, axis=0)).mean((0, 1)) / 2
    return float((change / np.where(variance > 0, variance, 1)).max())
