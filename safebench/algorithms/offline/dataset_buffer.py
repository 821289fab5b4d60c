"""From a dataset's file to the buffer that an offline method learns from."""

from pathlib import Path

import numpy as np
import torch

from safebench.algorithms.actor import PolicyShape
from safebench.data import seeds
from safebench.data.buffer import CostBuffer
from safebench.data.dataset import Dataset, read_dataset
from safebench.data.units import require_same_units
from safebench.errors import UsageError
from safebench.runs.records import RunConfig
from safebench.tasks.simulator import Simulator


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
    low, high = (np.ravel(shape.action_space[end]) for end in ("low", "high"))
    act = 2 * (data.actions - low) / np.where(high > low, high - low, 1) - 1
    buffer = CostBuffer(len(data), 1, device=device, random=random)
    arrays = {
        "obs": np.hstack(past),
        "act": act.clip(-1, 1),
        "rew": data.rewards,
        "cost": data.costs,
        "terminated": data.terminals,
        "done": data.terminals | data.timeouts,
        "obs_next": np.hstack([reached, *past[:-1]]),
    }
    buffer.load_state_dict(buffer.state_dict() | {"arrays": arrays, "written": len(data)})
    return buffer
