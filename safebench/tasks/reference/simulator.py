"""Opens a task on the original Safety-Gymnasium."""

from functools import partial

from safebench.tasks.catalog import Task, parts_by_constraint
from safebench.tasks.hosted.group import Recipe
from safebench.tasks.hosted.hosts import Interpreter
from safebench.tasks.hosted.simulator import HostedSimulator
from safebench.tasks.reference import environments, install
from safebench.tasks.reference.names import REFERENCE_TASKS


def open_reference(
    task: Task, num_envs: int, workers: int = 0, *, textures: bool = False
) -> HostedSimulator:
    """`textures` leaves the package untouched: the same episodes, with far slower resets."""
    versions = install.require_installed(task.name)
    standard = REFERENCE_TASKS[task.name]
    limit = task.max_episode_steps or standard.max_episode_steps
    parts = {name: parts_by_constraint(standard)[name] for name in task.constraints}
    build = partial(environments.build, task.name, parts, limit, textures)
    return HostedSimulator(
        Recipe(task.name, build, task.constraints, task.info_keys, limit),
        num_envs,
        max(workers, 1),
        Interpreter([str(install.interpreter()), "-I"], install.VARIABLES),
        {f"reference.{name}": version for name, version in versions.items()},
    )
