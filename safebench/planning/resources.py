"""What a run needs of a machine: its memory, and whether a GPU would be quicker. No torch.

The thresholds for a GPU follow from the timings in docs/speed.md.
"""

import functools
import json
from collections.abc import Sequence
from itertools import pairwise

from safebench.algorithms.registry import METHODS
from safebench.common.errors import UsageError
from safebench.common.machine import gigabytes, memory_of_a_process
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig
from safebench.tasks.catalog import FAST_TASKS, resolve_task
from safebench.tasks.facts import sizes_of

_VALUE_BYTES = 4
_COPIES_OF_A_WEIGHT = 4  # Itself, its gradient and Adam's two moments.
_LEARNER_BYTES, _SAMPLER_BYTES = 600_000_000, 250_000_000
"""What a process holds before it has any data."""
_LARGE_PRODUCT = 2**24
"""From here on, eager steps on a GPU keep up with a CPU, and graphs are several times ahead."""
_STEPS_THAT_REPAY_A_GPU = 5000
"""Starting CUDA and capturing its graphs take a few seconds."""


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


def belongs_on_gpu(config: RunConfig, folder: RunFolder, *, cards_are_scarce: bool = False) -> bool:
    """A run stays on the kind of device that it last had, because another rounds differently.

    Where more jobs can run than the cards take, small networks gain less than waiting would cost.
    """
    if last := folder.last_session():
        return last.device != "cpu"
    is_captured = config.algorithm in METHODS
    if largest_product(config) >= _LARGE_PRODUCT:
        return True
    return (
        is_captured and not cards_are_scarce and gradient_steps(config) >= _STEPS_THAT_REPAY_A_GPU
    )


def largest_product(config: RunConfig) -> int:
    """The multiplications of one hidden layer on one minibatch."""
    settings = config.settings
    return settings.get("minibatch", 0) * max(settings.get("hidden", ()), default=0) ** 2


def gradient_steps(config: RunConfig) -> float:
    """About how many minibatches the whole run learns from."""
    if config.dataset:
        return config.steps
    settings = config.settings
    decisions = config.steps / settings.get("action_repeat", 1)
    if "updates_per_step" in settings:
        return (decisions - settings["warmup_steps"]) * settings["updates_per_step"]
    takes_natural_steps = "cg_iterations" in settings
    passes = settings["critic_passes"] + (0 if takes_natural_steps else settings["passes"])
    return decisions * passes / settings["minibatch"]
