"""Opens the simulator that a task calls for. Engines that are slow to import load on demand."""

from dataclasses import replace
from functools import partial

from safebench.common.errors import UsageError
from safebench.tasks.catalog import Task, parts_by_constraint
from safebench.tasks.disturbances import Disturbances
from safebench.tasks.hosted.group import Recipe
from safebench.tasks.hosted.hosts import Interpreter
from safebench.tasks.hosted.simulator import HostedSimulator
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.reference import environments, install
from safebench.tasks.reference.names import REFERENCE_TASKS
from safebench.tasks.safety_filter import Filtered
from safebench.tasks.simulator import Simulator


def require_engine(task: Task) -> None:
    """Refuse a task whose engine is not installed on this machine, before any work starts."""
    if task.engine == "reference":
        install.require_installed(task.name)


def open_simulator(task: Task, num_envs: int, workers: int = 0) -> Simulator:
    """`workers` is how many threads or processes share the stepping; it never changes results."""
    if task.filter:
        return Filtered(open_simulator(task.behind(None), num_envs, workers), task.filter)
    if task.disturbances.as_arguments():
        from safebench.tasks.disturbed import Disturbed

        inner = open_simulator(replace(task, disturbances=Disturbances()), num_envs, workers)
        try:
            return Disturbed(inner, task.disturbances)
        except UsageError:
            inner.close()
            raise
    if task.engine == "reference":
        return open_reference(task, num_envs, workers)
    if task.engine == "custom":
        from safebench.tasks.custom.environments import open_custom

        return open_custom(task, num_envs, workers)
    if isinstance(task.declaration, NavigationTask):
        from safebench.tasks.navigation.simulator import NavigationSimulator

        return NavigationSimulator(task, num_envs, threads=max(workers, 1))
    from safebench.tasks.velocity.simulator import VelocitySimulator

    return VelocitySimulator(task, num_envs, threads=max(workers, 1))


def open_reference(task: Task, num_envs: int, workers: int = 0) -> HostedSimulator:
    versions = install.require_installed(task.name)
    standard = REFERENCE_TASKS[task.name]
    limit = task.max_episode_steps or standard.max_episode_steps
    parts = {name: parts_by_constraint(standard)[name] for name in task.constraints}
    build = partial(environments.build, task.name, parts, limit)
    return HostedSimulator(
        Recipe(task.name, build, task.constraints, task.info_keys, limit),
        num_envs,
        max(workers, 1),
        Interpreter([str(install.interpreter()), "-I"], install.VARIABLES),
        {f"reference.{name}": version for name, version in versions.items()},
    )
