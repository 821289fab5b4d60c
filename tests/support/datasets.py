"""Small datasets, and a short way to train on one."""

from dataclasses import replace

import numpy as np

from safebench.algorithms.offline.dataset_buffer import as_buffer
from safebench.data.dataset import Dataset


def episodes_of(actions, horizon=1, size=2, **replaced):
    """The bandit's steps for these actions, cut by a time limit every `horizon` of them."""
    a, rows = np.asarray(actions, np.float32)[:, None], len(actions)
    ends = np.arange(1, rows + 1) % horizon == 0
    fields = {
        "observations": np.ones((rows, size), np.float32),
        "next_observations": np.ones((rows, size), np.float32),
        "actions": a,
        "costs": a**2,
        "rewards": -((a[:, 0] - 0.8) ** 2),
        "terminals": ends & (horizon == 1),
        "timeouts": ends & (horizon > 1),
    }
    return Dataset(**fields | replaced)


def give(algorithm, data):
    buffer = as_buffer(data, algorithm.policy.shape, algorithm.device, np.random.default_rng(0))
    algorithm.take_dataset(buffer)
    return buffer


def learn(algorithm, data, blocks, count=5):
    buffer = give(algorithm, data)
    for done in range(blocks):
        algorithm.progress = done / blocks
        algorithm.losses = algorithm.update(buffer, count=count).losses
    return algorithm


def driven(horizon, episodes=1, size=60, **replaced):
    """Episodes with the sizes of a Point task; by default, of its Goal levels."""
    rows = horizon * episodes
    return replace(
        episodes_of([0] * rows, horizon, size, **replaced), actions=np.zeros((rows, 2), np.float32)
    )
