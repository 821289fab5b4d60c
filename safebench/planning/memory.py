"""How much memory a run needs, from its config alone. Nothing here imports torch or runs a task.

The estimate counts only what grows with the settings, and errs low, so that a refusal is sure.
"""

import functools
import json
from collections.abc import Sequence
from itertools import pairwise

from safebench.errors import UsageError
from safebench.processes.resources import gigabytes, memory_of_a_process
from safebench.runs.records import RunConfig
from safebench.tasks.catalog import FAST_TASKS, resolve_task
from safebench.tasks.sizes import sizes_of

_VALUE_BYTES = 4
_COPIES_OF_A_WEIGHT = 4  # Itself, its gradient and Adam's two moments.
_LEARNER_BYTES, _SAMPLER_BYTES = 600_000_000, 250_000_000
"""What a process holds before it has any data."""


def memory_of_a_job(config: RunConfig) -> int:
    """In bytes, at its peak: while a checkpoint is loaded, what it holds is there twice."""
    processes = _LEARNER_BYTES + _SAMPLER_BYTES * config.settings.get("samplers", 0)
    return processes + 2 * sum(memory_by_cause(config).values())


def require_memory(config: RunConfig, observation_size: int | None = None) -> None:
    causes, memory = memory_by_cause(config, observation_size), memory_of_a_process()
    if (needed := sum(causes.values())) > memory:
        raise UsageError(
            f"{config.algorithm} on {config.task} needs at least {gigabytes(needed)} of memory, "
            f"and there are {gigabytes(memory)}. Most is for {max(causes, key=causes.__getitem__)}."
        )


def memory_by_cause(config: RunConfig, observation_size: int | None = None) -> dict[str, int]:
    """In bytes. Observations whose size is not known count as one value."""
    settings, signals = config.settings, 1 + len(config.constraints)
    observed, actions = _sizes(config.task, json.dumps(config.task_args))
    inputs = (observation_size or observed) * settings.get("history", 1)
    row = 2 * inputs + actions + signals
    steps = config.steps // settings.get("action_repeat", 1)
    rows = {
        name: min(settings.get(name) or 0, steps)
        for name in ("replay_size", "archive_size", "collect_steps", "batch_steps")
    }
    if "replay_size" in settings:  # It collects straight into its replay.
        del rows["collect_steps"]
    if settings.get("real_share", 1) < 1:
        rows["rollouts"] = settings["rollouts"] * settings["rollout_length"]
    values = {f"{name}={settings[name]:,}": count * row for name, count in rows.items() if count}
    if config.dataset:
        values[f"the dataset {config.dataset.name}"] = config.dataset.transitions * row
    networks = {
        "hidden": 2 if "critic_lr" in settings else 1,
        "model_hidden": settings.get("members", 1),
    }
    for name in networks.keys() & settings.keys():
        weights = networks[name] * _weights([inputs, *settings[name]])
        values[f"{name}={list(settings[name])}"] = _COPIES_OF_A_WEIGHT * weights
    if minibatch := settings.get("minibatch"):
        drawn = min(minibatch, rows.get("collect_steps") or minibatch)
        values[f"minibatch={minibatch:,}"] = drawn * (inputs + sum(settings.get("hidden", ())))
    return {cause: _VALUE_BYTES * count for cause, count in values.items()}


def _weights(widths: Sequence[int]) -> int:
    return sum(fan_in * width for fan_in, width in pairwise(widths))


@functools.lru_cache(maxsize=256)  # A suite has many runs on each task.
def _sizes(task: str, args: str) -> tuple[int, int]:
    return (task in FAST_TASKS and sizes_of(resolve_task(task, json.loads(args)))) or (1, 1)
