"""Opens a user's own environment."""

import os
import sys
from functools import partial

from safebench.tasks.catalog import Task
from safebench.tasks.custom.environments import build_copies
from safebench.tasks.custom.factory import Factory
from safebench.tasks.hosted.group import Recipe
from safebench.tasks.hosted.hosts import Interpreter
from safebench.tasks.hosted.simulator import HostedSimulator


def open_custom(task: Task, num_envs: int, workers: int = 0) -> HostedSimulator:
    build = partial(build_copies, Factory(task.name, task.file, task.args))
    recipe = Recipe(task.name, build, task.constraints, task.info_keys, task.max_episode_steps)
    # Workers import what this process can, and nothing from their own script's folder.
    python = Interpreter([sys.executable, "-P"], {"PYTHONPATH": os.pathsep.join(sys.path)})
    return HostedSimulator(recipe, num_envs, workers, python)
