"""Opens a user's own environment."""

import os
import sys
from functools import partial

from gymnasium import Env
from gymnasium.vector import VectorEnv

from safebench.errors import UsageError
from safebench.tasks.catalog import Task
from safebench.tasks.custom.environments import build_copies, constraints_of
from safebench.tasks.custom.factory import Factory
from safebench.tasks.custom.vector import VectorCopies, resets_single_rows
from safebench.tasks.hosted.copies import SeparateCopies
from safebench.tasks.hosted.group import Recipe
from safebench.tasks.hosted.hosts import Interpreter
from safebench.tasks.hosted.simulator import HostedSimulator


def open_custom(task: Task, num_envs: int, workers: int = 0) -> HostedSimulator:
    build = partial(build_copies, Factory(task.name, task.file, task.args), task.generators)
    recipe = Recipe(task.name, build, task.constraints, task.info_keys, task.max_episode_steps)
    # Workers import what this process can, and nothing from their own script's folder.
    python = Interpreter([sys.executable, "-P"], {"PYTHONPATH": os.pathsep.join(sys.path)})
    return HostedSimulator(recipe, num_envs, workers, python)


def host_existing(envs: VectorEnv | Env) -> HostedSimulator:
    """Environments that the user has built already. One step is tried, to count their costs."""
    if isinstance(envs, VectorEnv) and not resets_single_rows(envs):
        raise UsageError(
            "this vector environment cannot reset single rows with a list of seeds and "
            "options={'reset_mask': mask}, as Gymnasium's own do."
        )
    copies = VectorCopies([envs]) if isinstance(envs, VectorEnv) else SeparateCopies([envs])
    recipe = Recipe(type(envs).__name__, lambda _: copies, constraints_of(copies, 0), (), None)
    return HostedSimulator(recipe, getattr(envs, "num_envs", 1), 0, Interpreter([], {}))
