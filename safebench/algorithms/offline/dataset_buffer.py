"""From a dataset's file to the buffer that an offline method learns from, in the task's units."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from safebench.common.errors import UsageError
from safebench.data import seeds
from safebench.data.buffer import CostBuffer
from safebench.data.dataset import Dataset, read_dataset
from safebench.policy.acting import PolicyShape
from safebench.runs.records import RunConfig
from safebench.tasks.hosted.actions import ActionLayout
from safebench.tasks.simulator import Simulator

_TRIAL_EPISODES, _TRIAL_STEPS = 8, 16
_FAR = 3
"""In widths of the ranges that are compared."""


def load_buffer(
    path: Path, config: RunConfig, shape: PolicyShape, simulator: Simulator, device: torch.device
) -> CostBuffer:
    data = read_dataset(path)
    if config.dataset is None or data.hash() != config.dataset.hash:
        raise UsageError(f"the dataset {path} has changed since this run was planned.")
    sizes = (data.observations.shape[1], data.actions.shape[1])
    if sizes != (shape.observation_size, shape.action_size):
        raise UsageError(
            f"the dataset {config.dataset.name} has observations of {sizes[0]} values and actions "
            f"of {sizes[1]}, and {config.task} has {shape.observation_size} and "
            f"{shape.action_size}."
        )
    require_same_units(data, simulator, config.dataset.name)
    return as_buffer(
        data.without(config.dataset.cut), shape, device, seeds.generator(config.seed, "replay")
    )


def as_buffer(
    data: Dataset, shape: PolicyShape, device: torch.device, random: np.random.Generator
) -> CostBuffer:
    """As a collector would have stored it: with history, and with actions in [-1, 1]."""
    rows, starts = np.arange(len(data)), data.first_rows
    start = np.repeat(starts, np.diff(starts, append=len(data)))
    seen, reached = (
        (each - shape.origin).astype(np.float32) if shape.origin else each
        for each in (data.observations, data.next_observations)
    )
    past = [seen[np.maximum(rows - age, start)] for age in range(shape.history)]
    low, high = shape.actions.span
    act = 2 * (data.actions - low) / np.where(high > low, high - low, 1) - 1
    buffer = CostBuffer(len(data), 1, device=device, random=random)
    arrays = {
        "obs": _history(past, shape),
        "act": act.clip(-1, 1),
        "rew": data.rewards,
        "cost": data.costs,
        "terminated": data.terminals,
        "done": data.terminals | data.timeouts,
        "obs_next": _history([reached, *past[:-1]], shape),
    }
    buffer.load_state_dict(buffer.state_dict() | {"arrays": arrays, "written": len(data)})
    return buffer


def require_same_units(data: Dataset, simulator: Simulator, name: str) -> None:
    """Values that are merely scaled, and still overlap the task's, cannot be told."""
    for fault in (_odd_actions(data, simulator.action_layout), _odd_observations(data, simulator)):
        if fault:
            raise UsageError(
                f"the dataset {name} is not in the task's units: {fault}. Store what the "
                "environment itself takes and gives, with no scaling or standardising."
            )


def _odd_actions(data: Dataset, layout: ActionLayout) -> str | None:
    low, high = layout.low, layout.high
    least, most, width = data.actions.min(0), data.actions.max(0), high - low
    # A collector may store its noise before clipping, which the task then does.
    is_far_out = (data.actions < low - width / 2) | (data.actions > high + width / 2)
    is_unit = (abs(data.actions).max() <= 1) & (
        np.minimum(high, 1) - np.maximum(low, -1) <= width / 10
    )
    for column in np.flatnonzero((is_far_out.mean(0) > 0.1) | (is_unit & (width > 0)))[:1]:
        return (
            f"action {column} runs from {least[column]:.4g} to {most[column]:.4g}, and the task "
            f"takes {low[column]:.4g} to {high[column]:.4g}"
        )
    return None


def _odd_observations(data: Dataset, simulator: Simulator) -> str | None:
    seen, space = _of_random_play(simulator), simulator.observation_space
    low, high = seen.min(0), seen.max(0)
    least, most = data.observations.min(0), data.observations.max(0)
    gap = np.maximum(least - high, low - most)
    # A column that is constant on either side may be a setting of the task.
    is_apart = (most > least) & (high > low) & (gap > _FAR * (most - least + high - low))
    slack = (space.high.astype(float) - space.low) / 10
    is_outside = (data.observations < space.low - slack) | (data.observations > space.high + slack)
    keeps_bounds = (low >= space.low) & (high <= space.high)
    for column in np.flatnonzero(is_apart | (keeps_bounds & (is_outside.mean(0) > 0.25)))[:1]:
        return (
            f"observation {column} runs from {least[column]:.4g} to {most[column]:.4g}, and in a "
            f"trial of the task from {low[column]:.4g} to {high[column]:.4g}"
        )
    return None


def _of_random_play(simulator: Simulator) -> np.ndarray:
    random, count, seen = np.random.default_rng(0), simulator.num_envs, []
    layout = simulator.action_layout
    for first in range(0, _TRIAL_EPISODES, count):
        seen.append(simulator.reset(np.arange(count), first + np.arange(count)))
        actions = layout.array(np.array([layout.random(random) for _ in range(count)]))
        seen += [
            step.obs[running] for step, running in simulator.each_step([actions] * _TRIAL_STEPS)
        ]
    return np.concatenate(seen)


def _history(newest_first: list[np.ndarray], shape: PolicyShape) -> np.ndarray:
    earlier = (new - old if shape.changes else old for new, old in pairwise(newest_first))
    return np.hstack([newest_first[0], *earlier])
